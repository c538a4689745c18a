package dump

import (
	"context"
	"encoding/json"
	"fmt"
	"path"
	"slices"
	"time"

	etcdclient "go.etcd.io/etcd/client/v3/kubernetes"
	"golang.org/x/sync/errgroup"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/minicp-dev/minicp/controlplane/internal/etcd"
	"github.com/minicp-dev/minicp/controlplane/internal/storage"
)

// concurrentPuts is how many writes may share one of etcd's commits.
const concurrentPuts = 256

// Import is a dump that is ready to be stored. A nil one has nothing.
type Import struct {
	// Time is the latest time that the objects show.
	Time time.Time
	// Schedulers names those that have placed pods.
	Schedulers []string

	entries []entry
	counts  map[string]int
	// covered has the objects that need not be applied.
	covered sets.Set[key]
	notes   notes
}

type entry struct {
	key     key
	etcdKey string
	value   []byte
	// generated is set for what a controller or a kubelet has made.
	generated bool
}

func (c *cluster) encode(ctx context.Context) (*Import, error) {
	i := &Import{Time: c.time(), entries: make([]entry, len(c.objects)), counts: c.counts, covered: c.leftOut, notes: c.notes}
	schedulers := sets.New[string]()
	for _, pod := range list[*corev1.Pod](c) {
		if pod.Spec.NodeName != "" {
			schedulers.Insert(pod.Spec.SchedulerName)
		}
	}
	i.Schedulers = sets.List(schedulers)
	return i, inParallel(ctx, len(c.objects), func(n int) (err error) {
		obj, e := c.objects[n], &i.entries[n]
		e.key = keyOf(obj)
		stored, _ := c.stored(e.key.kind)
		e.etcdKey = storage.Key(stored.GroupResource(), e.key.namespace, e.key.name)
		e.generated = metav1.GetControllerOfNoCopy(obj) != nil || slices.Contains([]string{"Node", "Pod", "Event"}, e.key.kind.String())
		if stored.codec == nil {
			e.value, err = json.Marshal(obj)
		} else {
			e.value, err = runtime.Encode(stored.codec, obj)
		}
		return err
	})
}

// Load stores the objects, once. Those that the backend has already stay as they are.
func (i *Import) Load(ctx context.Context, backend etcd.Backend) error {
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(concurrentPuts)
	stored := make([]bool, len(i.entries))
	for n, e := range i.entries {
		group.Go(func() error {
			response, err := backend.Client().Kubernetes.OptimisticPut(ctx, e.etcdKey, e.value, 0, etcdclient.PutOptions{})
			if stored[n] = response.Succeeded; err != nil {
				return fmt.Errorf("storing %s %s: %w", e.key.kind.Kind, path.Join(e.key.namespace, e.key.name), err)
			}
			return nil
		})
	}
	err := group.Wait()
	for n, e := range i.entries {
		if stored[n] || e.generated {
			i.covered.Insert(e.key)
		}
	}
	i.entries = nil
	return err
}

// Covers reports whether Load has dealt with an object of a manifest. One that the cluster had already is left to be
// applied, unless a controller or a kubelet has made it.
func (i *Import) Covers(obj *unstructured.Unstructured) bool {
	return i != nil && obj.GetUID() != "" && i.covered.HasAny(manifestKeys(obj)...)
}

// Count returns how many objects of a built-in kind the source has.
func (i *Import) Count(kind string) int {
	if i == nil {
		return 0
	}
	return i.counts[kind]
}

// Has reports whether the source has any object of a built-in kind.
func (i *Import) Has(kind string) bool { return i.Count(kind) > 0 }

// Unreadable reports whether a resource of a live source could not be listed.
func (i *Import) Unreadable(resource string) bool {
	_, failed := i.notes[unreadable][resource]
	return failed
}

// Summary says what was loaded, skipped and made up.
func (i *Import) Summary() []string {
	if i == nil {
		return nil
	}
	return i.notes.lines(loaded, unreadable, partial, noDevices, skipped, unserved, unknown, switchOff, madeUp, ownerless, simulated, held)
}

// Gaps is the part of the summary that may make a simulation differ from its source.
func (i *Import) Gaps() []string {
	gaps := i.notes.clone()
	for _, harmless := range []string{"Secret", "ConfigMap", "ServiceAccount", "Namespace", "ControllerRevision"} {
		delete(gaps[madeUp], harmless)
	}
	return gaps.lines(unreadable, partial, noDevices, unserved, madeUp)
}
