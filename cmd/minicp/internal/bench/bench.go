// Package bench times workloads on any cluster, as seen by a client over HTTPS.
package bench

import (
	"cmp"
	"context"
	"errors"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/rand"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"

	"github.com/minicp-dev/minicp/controlplane/readiness"
)

// Options configure a run. A zero Size or Nodes means the workload's default.
type Options struct {
	Size, Nodes, Clients int
	// Patience is how long a run may go without progress before it fails.
	Patience time.Duration
	// Grace is how long a known cause may block it.
	Grace time.Duration
	// AllowPending lets a run succeed if all that is left are pods that fit on no node.
	AllowPending bool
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
	// Own is set for a new cluster that was started for this run, with all its nodes.
	Own bool
	// Seed is the cluster's, if it is known. Batch is then the cluster's Batch.
	Seed  uint64
	Batch func(ctx context.Context, send func() error) error
	// Join, if set, is called before the timed part, which then waits until another client has started a watch.
	Join func() error
}

// run is one execution of a workload on one cluster.
type run struct {
	Options
	target    Target
	config    *rest.Config
	client    kubernetes.Interface
	readiness *readiness.Client
	// namespace is for the objects that name none. namespaces has all that the workload uses.
	namespace  string
	namespaces sets.Set[string]
	tracker    *tracker
	result     Result
	undo       []func(context.Context) error

	pendingChecked time.Time
	// endedAt, if set, ends the timed part before its work returns.
	endedAt time.Time
	// untimedCPU was used only to confirm that the work had ended.
	untimedCPU time.Duration
}

func newRun(target Target, options Options, namespace string) (_ *run, err error) {
	config := rest.CopyConfig(target.Config)
	config.QPS, config.UserAgent, config.DisableCompression = -1, userAgent, true
	r := &run{Options: options, target: target, config: config, namespace: namespace, namespaces: sets.New[string](), tracker: newTracker()}
	if r.readiness, err = readiness.New(config); err != nil {
		return nil, err
	}
	config = rest.CopyConfig(config)
	config.ContentType = runtime.ContentTypeProtobuf
	r.client, err = kubernetes.NewForConfig(config)
	return r, err
}

// scope is the namespace whose watches and lists cover the workload.
func (r *run) scope() string {
	if r.namespaces.Len() == 1 {
		return r.namespaces.UnsortedList()[0]
	}
	return metav1.NamespaceAll
}

// key names an object in the tracker.
func (r *run) key(obj metav1.Object) string {
	if obj.GetNamespace() == r.namespace {
		return obj.GetName()
	}
	return obj.GetNamespace() + "/" + obj.GetName()
}

// owns reports whether a pod is in one of the workload's namespaces, and was not there before it.
func (r *run) owns(pod *corev1.Pod) bool {
	return r.namespaces.Has(pod.Namespace) && !r.tracker.isForeign(r.key(pod))
}

// NodesFor returns how many nodes the workload gets on a cluster that has none.
func (w Workload) NodesFor(options Options) int {
	if w.size == 0 { // one for each node
		return cmp.Or(options.Nodes, options.Size, w.nodes)
	}
	return cmp.Or(options.Nodes, w.nodes)
}

// Run times a workload, checks its final state, and deletes what it created. If the timed part fails, the result has
// what was measured until then; after an earlier failure it is empty.
func (w Workload) Run(ctx context.Context, target Target, options Options) (_ Result, err error) {
	namespace := "minicp-bench-" + rand.String(5)
	if target.Own && w.ofUser {
		namespace = metav1.NamespaceDefault
	} else if target.Own {
		namespace = "minicp-bench"
	}
	r, err := newRun(target, options, namespace)
	if err != nil {
		return Result{}, err
	}
	defer r.readiness.Close()
	if !w.ofUser {
		r.namespaces.Insert(namespace)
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
	r.result = Result{Workload: w.Name, Cluster: target.Label, Version: version.GitVersion, Fsync: target.Fsync, Seed: target.Seed, Unit: w.unit}
	if err := r.prepare(ctx, w.NodesFor(options)); err != nil {
		return Result{}, err
	}
	r.Size = cmp.Or(r.Size, w.size)
	return r.conclude(ctx, w.execute(ctx, r))
}

// conclude adds the placement to the result of a workload that ended with the given error.
func (r *run) conclude(ctx context.Context, failure error) (Result, error) {
	if ctx.Err() != nil {
		return Result{}, context.Cause(ctx)
	} else if r.result.Size == 0 {
		return Result{}, failure
	}
	if _, pending := errors.AsType[*pendingError](failure); pending && r.AllowPending {
		failure = nil
	}
	var err error
	if r.result.Placement, err = r.placement(ctx); failure == nil && !apierrors.IsForbidden(err) {
		failure = err
	}
	if failure != nil {
		r.result.Error = failure.Error()
	}
	return r.result, failure
}

// measure times work, which handles size units.
func (r *run) measure(ctx context.Context, size int, work func() error) error {
	if err := r.awaitJoin(ctx); err != nil {
		return err
	}
	r.awaitIdle(ctx)
	dropped, counted := r.droppedEvents(ctx)
	stopCounting := r.countRequests(ctx)
	if r.target.Seed != 0 {
		// A seeded cluster dates a request back to the last whole second, which would shorten the workload's delays.
		time.Sleep(time.Until(time.Now().Truncate(time.Second).Add(time.Second)))
	}
	stopMeter := startMeter(r.target.Usage)
	end := func() {}
	if r.target.Timed != nil {
		end = r.target.Timed()
	}
	began := r.tracker.begin()
	err := work()
	ended := cmp.Or(r.endedAt, time.Now())
	if err != nil {
		ended = latest(r.endedAt, r.tracker.lastMark())
	}
	result := &r.result
	result.cpu, result.PeakMemoryBytes = stopMeter()
	result.cpu -= r.untimedCPU
	end()
	counts := stopCounting()
	result.Seconds, result.Requests, result.Writes = max(ended.Sub(began), 0).Seconds(), counts.Requests, counts.Writes
	result.count(size, r.tracker.stages())
	if now, ok := r.droppedEvents(ctx); ok && counted {
		result.DroppedEvents = new(now - dropped)
	}
	return err
}

func millis(d time.Duration) float64 { return float64(d) / float64(time.Millisecond) }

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
