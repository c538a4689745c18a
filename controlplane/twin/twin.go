// Package twin answers questions about any cluster, live or dumped, by running minicp's controllers and scheduler on a
// copy of it in memory. It only reads its source, and gives the same answer every time.
//
// For example, to explain a Pending pod:
//
//  1. The source's objects are imported, and a cluster whose scheduler is paused explains the pod as it was found.
//  2. A second cluster runs until nothing changes any more. What it then stores is the baseline.
//  3. Each candidate fix is made in a fork of the baseline, which runs in virtual time until it too is stable. A
//     fix is reported only if it places the pod, along with all else that differs from the baseline.
//
// A what-if question is step 3 with the user's change.
package twin

import (
	"context"
	"errors"
	goruntime "runtime"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"

	"github.com/minicp-dev/minicp/controlplane"
	"github.com/minicp-dev/minicp/controlplane/internal/dump"
	"github.com/minicp-dev/minicp/controlplane/internal/etcd"
	"github.com/minicp-dev/minicp/controlplane/readiness"
	"github.com/minicp-dev/minicp/internal/claimstate"
	"github.com/minicp-dev/minicp/internal/lazy"
	"github.com/minicp-dev/minicp/kubeletsim"
	"github.com/minicp-dev/minicp/scheduler"
)

// Options configure a Twin.
type Options struct {
	// Scheduler should be configured as the source's is. An extender is never asked to bind.
	Scheduler scheduler.Config
	// Scores makes Explain import a live cluster even for a pod that has a node, to score the nodes for it.
	Scores bool
}

// Twin is a copy of a cluster as it was at the first question that needed one. It is safe for concurrent use.
type Twin struct {
	source  controlplane.Source
	options Options
	// live is nil for a dump.
	live     *liveSource
	isMinicp func() bool

	dump     lazy.Value[*dump.Dump]
	imported lazy.Value[*importedState]
	view     lazy.Value[*simulation]
	baseline lazy.Value[*state]

	// unreadable is kept, since standard input cannot be read twice. The lock of dump guards it.
	unreadable error
	// added is what WithNodes has done.
	added *Result
	// dryRun is set if the twin has objects that the source lacks.
	dryRun bool
}

// New returns a twin of a source, and reads no object yet.
func New(source controlplane.Source, options Options) (_ *Twin, err error) {
	if source, err = source.Resolve(); err != nil {
		return nil, err
	} else if source.RESTConfig == nil && len(source.Paths) == 0 {
		return nil, errors.New("a twin needs a source: a dump, or a live cluster")
	} else if err := options.Scheduler.Validate(); err != nil {
		return nil, err
	}
	t := &Twin{source: source, options: options}
	if source.RESTConfig != nil {
		t.live, err = connect(source.RESTConfig)
	}
	t.isMinicp = sync.OnceValue(func() (is bool) {
		if t.live != nil {
			is, _ = kubeletsim.ServedByMinicp(t.live.client.Discovery())
		}
		return is
	})
	return t, err
}

// Close releases the twin. No call may be under way.
func (t *Twin) Close() {
	if view := t.view.Peek(); view != nil {
		view.close()
	}
	if t.live != nil {
		t.live.readiness.Close()
	}
}

// importedState is the source's objects, before any component has run.
type importedState struct {
	*state
	*dump.Import
}

func (t *Twin) read(ctx context.Context) (*dump.Dump, error) {
	return t.dump.Get(func() (*dump.Dump, error) {
		if t.live != nil {
			return dump.ReadLive(ctx, t.source.RESTConfig, dump.LiveOptions{Namespace: t.source.Namespace, ForSimulation: true})
		}
		if t.unreadable != nil {
			return nil, t.unreadable
		}
		d, err := dump.ReadFiles(ctx, t.source.Stdin, t.source.Paths...)
		if ctx.Err() == nil {
			t.unreadable = err
		}
		return d, err
	})
}

func (t *Twin) load(ctx context.Context, options dump.Options) (*importedState, error) {
	d, err := t.read(ctx)
	if err != nil {
		return nil, err
	}
	prepared, err := d.Prepare(ctx, options)
	if err != nil {
		return nil, err
	}
	store := etcd.NewStore()
	backend := etcd.OpenMemory(store)
	defer backend.Close()
	origin := prepared.Time.Truncate(time.Second).Add(time.Second)
	return &importedState{&state{store: store, origin: origin, schedulers: prepared.Schedulers}, prepared}, prepared.Load(ctx, backend)
}

// importForSimulation returns the objects that bear on pods.
func (t *Twin) importForSimulation(ctx context.Context) (*importedState, error) {
	return t.imported.Get(func() (*importedState, error) { return t.load(ctx, dump.Options{ForSimulation: true}) })
}

var (
	errNoNodes     = errors.New("the dump has no nodes")
	errHiddenNodes = errors.New("these credentials may not list nodes")
)

// checkNodes fails if the source does not show its nodes, since nothing true could then be said of scheduling.
func (t *Twin) checkNodes(ctx context.Context) error {
	switch i, err := t.importForSimulation(ctx); {
	case err != nil:
		return err
	case i.Unreadable("nodes"):
		return errHiddenNodes
	case !i.Has("Node") && t.source.RESTConfig == nil:
		return errNoNodes
	}
	return nil
}

// asFound returns a cluster that shows the source as it was found, and in which nothing runs.
func (t *Twin) asFound(ctx context.Context) (*simulation, error) {
	return t.view.Get(func() (*simulation, error) {
		if t.dryRun || t.added != nil {
			return t.start(ctx, t.baseline.Peek(), mode{paused: true})
		}
		load := func(ctx context.Context) (*importedState, error) { return t.load(ctx, dump.Options{}) }
		if t.live != nil {
			// What else a diagnosis needs is read from the source.
			load = t.importForSimulation
		}
		i, err := load(ctx)
		if err != nil {
			return nil, err
		}
		return t.start(ctx, i.state, mode{paused: true})
	})
}

// RESTConfig leads to the source's objects as they were found, in a cluster in memory in which nothing runs. Only read from it.
func (t *Twin) RESTConfig(ctx context.Context) (*rest.Config, error) {
	view, err := t.asFound(ctx)
	if err != nil {
		return nil, err
	}
	return rest.CopyConfig(view.env.Config), nil
}

// baselineState returns the baseline: the state that the source comes to if nobody changes anything.
func (t *Twin) baselineState(ctx context.Context) (*state, error) {
	return t.baseline.Get(func() (*state, error) {
		i, err := t.importForSimulation(ctx)
		if err == nil {
			err = t.checkNodes(ctx)
		}
		if err != nil {
			return nil, err
		}
		s, err := t.start(ctx, i.state, mode{})
		if err != nil {
			return nil, err
		}
		defer s.close()
		if !i.Has("StorageClass") {
			if err := s.create(ctx, claimstate.Standard()); err != nil {
				return nil, err
			}
		}
		if err := s.stabilize(ctx); err != nil {
			return nil, err
		}
		return s.save(), nil
	})
}

// fork runs an experiment on a copy of the baseline.
func (t *Twin) fork(ctx context.Context, m mode, experiment func(*simulation) error) error {
	baseline, err := t.baselineState(ctx)
	if err != nil {
		return err
	}
	s, err := t.start(ctx, baseline, m)
	if err != nil {
		return err
	}
	defer s.close()
	s.before = s.summarize()
	return experiment(s)
}

// derive returns a twin whose baseline is this one's after a change. Close it too.
func (t *Twin) derive(ctx context.Context, m mode, change func(*simulation) error) (*Twin, error) {
	derived := &Twin{isMinicp: t.isMinicp, source: t.source, options: t.options, added: t.added, dryRun: t.dryRun}
	return derived, t.fork(ctx, m, func(s *simulation) error {
		err := change(s)
		derived.dump.Set(t.dump.Peek())
		derived.imported.Set(t.imported.Peek())
		derived.baseline.Set(s.save())
		return err
	})
}

// gaps returns what the source lacks, and that may make an answer wrong.
func (t *Twin) gaps(ctx context.Context) []string {
	i, err := t.importForSimulation(ctx)
	if err != nil {
		return nil
	}
	gaps := i.Gaps()
	if !i.Has("PodDisruptionBudget") && t.source.RESTConfig == nil {
		gaps = append(gaps, "The dump has no PodDisruptionBudgets.")
	}
	return gaps
}

// maxForks bounds the memory of experiments that run at once.
const maxForks = 4

// inParallel calls do for 0 to n-1.
func inParallel(ctx context.Context, n int, do func(ctx context.Context, i int) error) error {
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(min(goruntime.GOMAXPROCS(0), maxForks))
	for i := range n {
		group.Go(func() error { return do(ctx, i) })
	}
	return group.Wait()
}

// liveSource reads a live cluster.
type liveSource struct {
	client    kubernetes.Interface
	readiness *readiness.Client
}

func connect(config *rest.Config) (_ *liveSource, err error) {
	live := &liveSource{}
	if live.client, err = kubernetes.NewForConfig(config); err != nil {
		return nil, err
	}
	live.readiness, err = readiness.New(config)
	return live, err
}

// reader returns the clients with which the source's objects are diagnosed.
func (t *Twin) reader(ctx context.Context) (kubernetes.Interface, *readiness.Client, error) {
	if t.live != nil {
		return t.live.client, t.live.readiness, nil
	}
	view, err := t.asFound(ctx)
	if err != nil {
		return nil, nil, err
	}
	return view.env.Client(), view.readiness, nil
}
