package controlplane

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"net/netip"
	"strings"
	"sync"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apiserver/pkg/authentication/user"

	"github.com/minicp-dev/minicp/controllers"
	"github.com/minicp-dev/minicp/controlplane/internal/apiserver"
	"github.com/minicp-dev/minicp/controlplane/internal/inmemory"
	"github.com/minicp-dev/minicp/controlplane/internal/simulated"
	"github.com/minicp-dev/minicp/internal/claimstate"
	"github.com/minicp-dev/minicp/internal/component"
	"github.com/minicp-dev/minicp/kubeletsim"
	"github.com/minicp-dev/minicp/scheduler"
)

const (
	// startedFile records that a data dir's first start completed.
	startedFile    = "started"
	checkpointFile = "probes.db"
	// A cluster that is started again in the middle of some work is usable long before it is idle.
	restartSettle = time.Second
)

// envFor returns the environment of one built-in component, whose events have the given source.
func (c *Cluster) envFor(source string, who inmemory.Identity) (component.Env, error) {
	clients, err := c.server.Clients(who)
	env := c.env
	env.Component, env.Log = source, c.config.Log.WithName(source)
	env.Config, env.Client, env.API = clients.Config, clients.Typed, c.server.API(who, clients)
	return env, err
}

// buildComponents constructs the enabled components, each with the identity that it has in Kubernetes.
func (c *Cluster) buildComponents(on map[string]bool) (components component.Group, err error) {
	add := func(name, source string, who inmemory.Identity, construct func(component.Env) (component.Runnable, error)) {
		if !on[name] || err != nil {
			return
		}
		var (
			env      component.Env
			runnable component.Runnable
		)
		if env, err = c.envFor(source, who); err == nil {
			env.Events.WriteAs(source, env.API)
			if name != schedulerName {
				env.Workqueue = env.Metrics.Workqueue(workqueueName(name))
			}
			runnable, err = construct(env)
		}
		if err != nil {
			err = fmt.Errorf("%s: %w", name, err)
		}
		components = append(components, monitored{runnable, source, c.env.Health})
	}
	for _, controller := range controllers.All(controllers.Config{
		RootCA: c.serverCA(), SigningCert: c.keys.Authority.Certificate, SigningKey: c.keys.Authority.Key,
		LegacyToken: c.server.Tokens.ForSecret, ClusterCIDR: netip.MustParsePrefix(podRange), Provisioners: c.provisioners(),
		TypeCheck: c.server.TypeCheck, UnlimitedEviction: c.config.UnlimitedEviction, On: on,
	}) {
		add(controller.Name, controller.Component, controllerIdentity(controller.Account), func(env component.Env) (component.Runnable, error) { return controller.New(env), nil })
	}
	add(schedulerName, "default-scheduler", identity("kube-scheduler", user.KubeScheduler), func(env component.Env) (_ component.Runnable, err error) {
		config := c.config.Scheduler
		config.Seed = cmp.Or(config.Seed, c.config.Seed)
		c.scheduler, err = scheduler.New(env, config)
		if simulation := c.harness.Simulation; simulation != nil && err == nil {
			if simulation.Scheduler = c.scheduler; simulation.Paused {
				c.scheduler.Pause()
			}
		}
		return c.scheduler, err
	})
	add(kubeletName, "kubelet", kubeletIdentity(), func(env component.Env) (component.Runnable, error) {
		config := kubeletsim.Config{Version: apiserver.GitVersion(), Behaviors: simulated.Behaviors(env.Informers), ControllerAttachDetach: on["attach-detach"]}
		config.Lenient, config.SkipProbeDelays, config.TrustBundles = c.config.Lenient, c.config.SkipProbeDelays, true
		config.Runtime = c.runtime
		config.DeviceClaims = true
		if simulation := c.harness.Simulation; simulation != nil {
			config.IgnoreCommands, config.IgnoreReadinessGates, config.EndlessJobs = true, true, simulation.EndlessJobs
		}
		if !c.dir.Temporary() {
			config.Checkpoint = c.dir.Path(checkpointFile)
		}
		if c.inherited != nil {
			config.ProbeState = c.inherited.probeState
		}
		c.fleet = kubeletsim.New(env, config)
		c.releases = append(c.releases, c.fleet.Close)
		if warning := c.fleet.Warning(); warning != nil {
			env.Log.Error(warning, "Lost the probe checkpoint")
			c.warnings = append(c.warnings, warning.Error())
		}
		return c.fleet, nil
	})
	if c.env.Turns != nil {
		components = append(components, c.env.Turns)
	}
	return append(components, monitored{c.env.Events, "event-recorder", c.env.Health},
		monitored{c.system, "system-objects", c.env.Health}, monitored{c.server.Aggregator, "aggregator", c.env.Health}), err
}

func (c *Cluster) startComponents(ctx context.Context, on map[string]bool) error {
	components, err := c.buildComponents(on)
	if err != nil {
		return err
	}
	c.serveExplanations()
	if c.harness.SaveTo != nil {
		c.releases = append(c.releases, c.saveState)
	}
	var (
		stop    context.CancelFunc
		stopped sync.WaitGroup
	)
	c.running, stop = context.WithCancel(context.Background())
	// This starts the informers of the few kinds that are views of others.
	c.env.Informers.Start(c.running.Done())
	stopped.Go(func() { components.Run(c.running) })
	c.onClose(func() {
		stop()
		stopped.Wait()
	})

	_, err = c.dir.ReadFile(startedFile)
	first := errors.Is(err, fs.ErrNotExist)
	if first && on["provisioner"] && !c.imported.Has("StorageClass") && c.harness.Simulation == nil {
		err := c.write(ctx, func() error {
			_, err := c.env.API.Create(ctx, claimstate.Standard())
			return err
		})
		if err != nil && !apierrors.IsAlreadyExists(err) {
			return fmt.Errorf("creating the default storage class: %w", err)
		}
	}
	pools := []kubeletsim.NodePool{{Count: c.config.Nodes}}
	if c.config.Nodes == 0 && len(c.config.NodePools) == 0 && first && !c.imported.Has("Node") {
		pools[0].Count = defaultNodes
	}
	pools = append(pools, c.config.NodePools...)
	if c.fleet != nil {
		if err := c.write(ctx, func() error { return c.fleet.Register(ctx, pools...) }); !first && rejectedByAdmission(err) {
			c.warnings = append(c.warnings, "some nodes are missing: "+err.Error())
		} else if err != nil {
			return fmt.Errorf("registering nodes: %w", err)
		}
	}
	if !first {
		brief, cancel := context.WithTimeout(ctx, restartSettle)
		defer cancel()
		_ = c.env.Activity.Wait(brief)
		return ctx.Err()
	}
	if err := c.env.Activity.Wait(ctx); err != nil {
		return err
	}
	return c.dir.WriteFile(startedFile, nil)
}

// rejectedByAdmission tells whether a policy or a webhook may be behind an error. The
// cluster has to start for its user to be able to remove that.
func rejectedByAdmission(err error) bool {
	var status apierrors.APIStatus
	return errors.As(err, &status) && (!apierrors.IsInvalid(err) || strings.Contains(err.Error(), "denied"))
}
