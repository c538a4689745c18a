package bench

import (
	"context"
	"errors"
	"fmt"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// Startup names the workload that launches clusters instead of using one.
const Startup = "startup"

// Launcher starts a new cluster of three nodes, and returns once it is usable.
type Launcher func(ctx context.Context) (target Target, stop func() error, err error)

// RunStartup launches a cluster options.Size times, and times each until a first pod is Ready. The result is the
// median.
func RunStartup(ctx context.Context, launch Launcher, options Options) (Result, error) {
	result := Result{Workload: Startup, Nodes: 3, Size: options.Size, Unit: "launches"}
	var took []float64
	for i := range options.Size {
		options.Progress(fmt.Sprintf("%s: launch %d of %d", Startup, i+1, options.Size))
		began := time.Now()
		target, stop, err := launch(ctx)
		if err != nil {
			return Result{}, err
		}
		r, err := newRun(target, options, metav1.NamespaceDefault)
		if err != nil {
			return Result{}, errors.Join(err, stop())
		}
		r.result = result
		r.namespaces.Insert(r.namespace)
		ended, err := r.firstPod(ctx)
		if err = errors.Join(err, stop()); err != nil {
			return Result{}, err
		}
		took = append(took, millis(ended.Sub(began)))
		result.Cluster, result.Fsync, result.Version = target.Label, target.Fsync, r.result.Version
	}
	stage := newStage(ready, took, took)
	stage.Arrival = nil
	result.Stages, result.Seconds, result.PerSecond = []Stage{stage}, stage.P50/1000, 1000/stage.P50
	return result, nil
}

func (r *run) firstPod(ctx context.Context) (ended time.Time, err error) {
	ctx, stop := context.WithCancel(ctx)
	defer r.tracker.watches.Wait()
	defer stop()
	if err := r.watch(ctx, "pods", &corev1.Pod{}); err != nil {
		return ended, err
	}
	if err := r.untilReady(ctx, 1, func() error { return r.createPod(ctx, "first", template(smallCPU)) }); err != nil {
		return ended, err
	}
	ended = time.Now()
	version, err := r.client.Discovery().ServerVersion()
	if err == nil {
		r.result.Version = version.GitVersion
	}
	return ended, err
}
