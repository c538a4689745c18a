package cli

import (
	"bufio"
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"runtime/debug"
	"runtime/pprof"
	"strings"

	"github.com/minicp-dev/minicp/cmd/minicp/internal/bench"
	"github.com/minicp-dev/minicp/controlplane"
)

func (o *benchOptions) otherCluster() (target bench.Target, err error) {
	if target.Config, _, err = o.cluster.config(); err != nil {
		return target, err
	}
	target.Label, target.Throwaway = cmp.Or(o.label, strings.TrimPrefix(target.Config.Host, "https://")), o.throwaway
	if o.pids != nil {
		target.Usage, err = bench.UsageOf(o.pids...)
	}
	return target, err
}

func (o *benchOptions) ownTarget(setup benchSetup) bench.Target {
	target := bench.Target{Label: setup.label, Own: true, Throwaway: true, Seed: setup.config.Seed, Fsync: "off"}
	if o.fsync {
		target.Fsync = "on"
	}
	return target
}

// ownCluster starts a cluster in this process, so the measured CPU and memory include the client's.
func (o *benchOptions) ownCluster(ctx context.Context, setup benchSetup, fail context.CancelCauseFunc) (target bench.Target, stop func() error, err error) {
	o.Progress("starting a cluster")
	debug.FreeOSMemory()
	config := setup.config
	if o.fsync {
		if config.DataDir, err = os.MkdirTemp("", "minicp-bench-"); err != nil {
			return target, nil, err
		}
	}
	cluster, err := controlplane.Start(ctx, config)
	if err != nil {
		return target, nil, errors.Join(err, os.RemoveAll(config.DataDir))
	}
	var profileErr error
	target = o.ownTarget(setup)
	target.Config, target.Usage, target.Batch = cluster.RESTConfig(), bench.OwnUsage(), cluster.Batch
	target.Timed = func() func() { return o.profile(&profileErr) }
	j := &joiner{cluster: cluster, kubeconfig: o.writeKubeconfig, program: o.program, fail: fail}
	stop = func() error { return errors.Join(profileErr, j.leave(), cluster.Close(), os.RemoveAll(config.DataDir)) }
	if o.program != "" || o.awaitClient {
		target.Join = j.join
	} else if o.writeKubeconfig != "" {
		if err := j.writeKubeconfig(); err != nil {
			return target, nil, errors.Join(err, stop())
		}
	}
	return target, stop, nil
}

func (o *benchOptions) profile(failure *error) (end func()) {
	var cpu bytes.Buffer
	if o.cpuProfile != "" {
		*failure = pprof.StartCPUProfile(&cpu)
	}
	return func() {
		if o.cpuProfile != "" {
			pprof.StopCPUProfile()
			*failure = errors.Join(*failure, os.WriteFile(o.cpuProfile, cpu.Bytes(), 0o644))
		}
		if o.memProfile != "" {
			runtime.GC()
			*failure = errors.Join(*failure, writeFile(o.memProfile, pprof.WriteHeapProfile))
		}
	}
}

func (o *benchOptions) runStartup(ctx context.Context, setup benchSetup) (bench.Result, error) {
	options := o.Options
	if setup.fromFile || o.program+o.writeKubeconfig != "" {
		return bench.Result{}, errors.New("startup times the default cluster: leave out --config, --scheduler-config, --run and --write-kubeconfig")
	}
	if o.cluster.kubeconfig == "" {
		options.Size = cmp.Or(options.Size, 5)
		return bench.RunStartup(ctx, func(ctx context.Context) (bench.Target, func() error, error) { return o.launchSelf(ctx, setup) }, options)
	}
	if o.launch == "" {
		return bench.Result{}, errors.New("startup cannot time a cluster that is up already: name the program that starts it with --launch")
	}
	options.Size = 1
	return bench.RunStartup(ctx, func(ctx context.Context) (bench.Target, func() error, error) {
		if output, err := exec.CommandContext(ctx, o.launch).CombinedOutput(); err != nil {
			return bench.Target{}, nil, fmt.Errorf("--launch %s: %w: %s", o.launch, err, output)
		}
		target, err := o.otherCluster()
		return target, func() error { return nil }, err
	}, options)
}

// launchSelf runs `minicp up` as a user would, so that the start of the process counts too.
func (o *benchOptions) launchSelf(ctx context.Context, setup benchSetup) (target bench.Target, stop func() error, err error) {
	self, err := os.Executable()
	if err != nil {
		return target, nil, err
	}
	dir, err := os.MkdirTemp("", "minicp-bench-")
	if err != nil {
		return target, nil, err
	}
	access, data := clusterFlags{kubeconfig: filepath.Join(dir, "kubeconfig")}, "--ephemeral"
	if o.fsync {
		data = "--data-dir=" + filepath.Join(dir, "data")
	}
	up := exec.CommandContext(ctx, self, "up", data, "--kubeconfig", access.kubeconfig, fmt.Sprint("--seed=", setup.config.Seed), fmt.Sprint("--lenient=", setup.config.Lenient))
	up.Stderr = os.Stderr
	up.Cancel = func() error {
		if runtime.GOOS == "windows" {
			return up.Process.Kill()
		}
		return up.Process.Signal(os.Interrupt)
	}
	var output io.Reader
	if output, err = up.StdoutPipe(); err == nil {
		err = up.Start()
	}
	if err != nil {
		return target, nil, errors.Join(err, os.RemoveAll(dir))
	}
	stop = func() error {
		// Its exit status is not part of the measurement.
		_, _ = up.Cancel(), up.Wait()
		return os.RemoveAll(dir)
	}
	target = o.ownTarget(setup)
	if _, err = bufio.NewReader(output).ReadString('\n'); err == nil {
		target.Config, _, err = access.config()
	}
	if err != nil {
		return target, nil, errors.Join(fmt.Errorf("minicp up did not get ready: %w", err), stop())
	}
	return target, stop, nil
}
