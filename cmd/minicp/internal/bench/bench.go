// Package bench times workloads on any cluster, as seen by a client over HTTPS.
package bench

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/rand"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"

	"github.com/minicp-dev/minicp/controlplane/readiness"
	"github.com/minicp-dev/minicp/internal/podstate"
)

// Options configure a run. A zero Size or Nodes means the workload's default.
type Options struct {
	Size, Nodes, Clients int
	// Patience is how long a run may go without progress before it fails.
	Patience time.Duration
	// Progress is called with a status line a few times a second.
	Progress func(text string)
}

// Target is the cluster to run on.
type Target struct {
	Label  string
	Config *rest.Config
	// Throwaway skips the cleanup after the run.
	Throwaway bool
	// Fsync is "on", "off", or empty if that is not known.
	Fsync string
	// Usage reads the CPU time and the resident bytes of the cluster's processes. It may be nil.
	Usage func() (time.Duration, int64)
	// Timed, if set, is called when the timed part starts. The function that it returns is called when that part ends.
	Timed func() (end func())
}

// Result is the outcome of one workload.
type Result struct {
	Workload string `json:"workload"`
	Cluster  string `json:"cluster"`
	Version  string `json:"serverVersion"`
	Fsync    string `json:"fsync,omitempty"`
	Nodes    int    `json:"nodes"`
	// Size counts Unit, such as 10000 pods.
	Size      int     `json:"size"`
	Unit      string  `json:"unit"`
	Seconds   float64 `json:"seconds"`
	PerSecond float64 `json:"perSecond"`
	// Stages are the milestones after an object's creation, in order. The last is the one that the run waited for.
	Stages []Stage `json:"stages"`
	// These are left out where they cannot be known.
	CPUMillisPerUnit float64 `json:"cpuMillisPerUnit,omitempty"`
	PeakMemoryBytes  int64   `json:"peakMemoryBytes,omitempty"`
	DroppedEvents    *int64  `json:"droppedEvents,omitempty"`
}

// run is one execution of a workload on one cluster.
type run struct {
	Options
	target    Target
	client    kubernetes.Interface
	namespace string
	tracker   *tracker
	result    Result
	undo      []func(context.Context) error
}

// Sized fills in the workload's default sizes.
func (w Workload) Sized(options Options) Options {
	if w.size == 0 { // one for each node
		options.Nodes = cmp.Or(options.Nodes, options.Size)
	}
	options.Size, options.Nodes = cmp.Or(options.Size, w.size), cmp.Or(options.Nodes, w.nodes)
	return options
}

// Run times a workload, checks its final state, and deletes what it created.
func (w Workload) Run(ctx context.Context, target Target, options Options) (_ Result, err error) {
	r := &run{Options: w.Sized(options), target: target, namespace: "minicp-bench-" + rand.String(5), tracker: newTracker()}
	if r.client, err = newClient(target.Config); err != nil {
		return Result{}, err
	}
	version, err := r.client.Discovery().ServerVersion()
	if err != nil {
		return Result{}, err
	}
	ctx, stop := context.WithCancel(ctx)
	defer func() {
		stop()
		r.tracker.watches.Wait()
		err = errors.Join(err, r.cleanUp(context.WithoutCancel(ctx)))
	}()
	if err := r.prepare(ctx); err != nil {
		return Result{}, err
	}
	r.result = Result{Workload: w.Name, Cluster: target.Label, Version: version.GitVersion, Fsync: target.Fsync, Nodes: r.Nodes, Unit: w.unit}
	err = w.execute(ctx, r)
	return r.result, err
}

func newClient(config *rest.Config) (kubernetes.Interface, error) {
	config = rest.CopyConfig(config)
	config.QPS, config.UserAgent, config.ContentType = -1, "minicp-bench", runtime.ContentTypeProtobuf
	config.DisableCompression = true
	return kubernetes.NewForConfig(config)
}

// measure times work, which handles size units.
func (r *run) measure(ctx context.Context, size int, work func() error) error {
	dropped, counted := r.droppedEvents(ctx)
	stopMeter := startMeter(r.target.Usage)
	end := func() {}
	if r.target.Timed != nil {
		end = r.target.Timed()
	}
	began := r.tracker.begin()
	err := work()
	took := time.Since(began)
	cpu, peak := stopMeter()
	end()
	if err != nil {
		return err
	}
	result := &r.result
	result.Size, result.Seconds, result.PerSecond = size, took.Seconds(), float64(size)/took.Seconds()
	result.CPUMillisPerUnit, result.PeakMemoryBytes, result.Stages = millis(cpu)/float64(size), peak, r.tracker.stages()
	if now, ok := r.droppedEvents(ctx); ok && counted {
		result.DroppedEvents = new(now - dropped)
	}
	return nil
}

func millis(d time.Duration) float64 { return float64(d) / float64(time.Millisecond) }

// await returns once count objects have reached a stage.
func (r *run) await(ctx context.Context, s stage, count int) error {
	ticker := time.NewTicker(250 * time.Millisecond)
	defer ticker.Stop()
	reached := r.tracker.await(s, count)
	for last, since := -1, time.Now(); ; {
		select {
		case <-reached:
			return nil
		case <-ctx.Done():
			return context.Cause(ctx)
		case <-ticker.C:
		}
		have, steps := r.tracker.progress(s)
		if steps != last {
			last, since = steps, time.Now()
		} else if time.Since(since) > r.Patience {
			return fmt.Errorf("only %d of %d are %s, and nothing has happened for %s%s", have, count, s, r.Patience, r.whyStuck(ctx))
		}
		r.Progress(fmt.Sprintf("%s: %d of %d %s", r.result.Workload, have, count, s))
	}
}

// whyStuck diagnoses one unready pod now, because the run's namespace is about to be deleted.
func (r *run) whyStuck(ctx context.Context) string {
	pods, err := r.client.CoreV1().Pods(r.namespace).List(ctx, metav1.ListOptions{})
	if err != nil {
		return ""
	}
	i := slices.IndexFunc(pods.Items, func(pod corev1.Pod) bool { return !podstate.Ready(&pod) && !podstate.Finished(&pod) })
	if i < 0 {
		return ""
	}
	client, err := readiness.New(r.target.Config)
	if err != nil {
		return ""
	}
	defer client.Close()
	d, err := client.Diagnose(ctx, readiness.Ref{Kind: "Pod", Namespace: r.namespace, Name: pods.Items[i].Name})
	if err != nil {
		return ""
	}
	return ": " + d.Root().String()
}

// inParallel calls do for 0 to count-1, from r.Clients goroutines.
func (r *run) inParallel(ctx context.Context, count int, do func(ctx context.Context, i int) error) error {
	group, ctx := errgroup.WithContext(ctx)
	var next atomic.Int64
	for range r.Clients {
		group.Go(func() error {
			for i := int(next.Add(1) - 1); i < count; i = int(next.Add(1) - 1) {
				if err := do(ctx, i); err != nil {
					return err
				}
			}
			return nil
		})
	}
	return group.Wait()
}
