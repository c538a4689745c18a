package workload

import (
	"cmp"
	"slices"
	"sync"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/minicp-dev/minicp/controllers/internal/controllerref"
	"github.com/minicp-dev/minicp/internal/informer"
	"github.com/minicp-dev/minicp/internal/kube"
	"github.com/minicp-dev/minicp/internal/reconcile"
)

// PodIndex is what a controller remembers of one owner's pods, so that a plan need not read them all.
type PodIndex interface {
	// Replace reports a change to a pod of the owner. old is nil if the pod is new to the owner, and current is nil if
	// it is no longer the owner's.
	Replace(old, current *corev1.Pod)
}

// Tracker keeps a PodIndex for each owner of one kind, and feeds it only the pods that changed since the owner's last
// plan. It also works out which pods to adopt and release.
type Tracker[X PodIndex] struct {
	kind      schema.GroupVersionKind
	pods      informer.Cache[*corev1.Pod]
	children  controllerref.Children[*corev1.Pod]
	claimable func(*corev1.Pod) bool

	mu    sync.Mutex
	byKey map[kube.Key]*Tracked[X]
	byUID map[types.UID]*Tracked[X]
}

// Tracked is one owner's state. Only the worker that holds the owner's key may use it.
type Tracked[X PodIndex] struct {
	// Index is the zero value until Reset is called.
	Index X

	tracker  *Tracker[X]
	uid      types.UID
	selector labels.Selector
	owned    map[string]*corev1.Pod
	// recheck names the pods that the next Sync reads even if they have not changed.
	recheck []string
	// These are guarded by tracker.mu.
	changedPods, changedNodes sets.Set[string]
}

// NewTracker returns a tracker that calls queue for an owner that might adopt a pod. A pod for which claimable returns
// false stays with the controller that it has, whatever its labels. Call NewTracker before adding any handler that queues
// the owners.
func NewTracker[X PodIndex, O kube.Pointer](kind schema.GroupVersionKind, owners informer.Cache[O], pods informer.Cache[*corev1.Pod],
	selector func(O) labels.Selector, claimable func(*corev1.Pod) bool, queue func(kube.Key),
) *Tracker[X] {
	t := &Tracker[X]{
		kind: kind, pods: pods, children: controllerref.ChildrenIn(pods), claimable: claimable,
		byKey: map[kube.Key]*Tracked[X]{}, byUID: map[types.UID]*Tracked[X]{},
	}
	pods.OnChange(func(old, current *corev1.Pod) {
		t.mu.Lock()
		defer t.mu.Unlock()
		if len(t.byUID) == 0 {
			return
		}
		for _, pod := range [...]*corev1.Pod{old, current} {
			if pod == nil {
				continue
			}
			if ref := metav1.GetControllerOfNoCopy(pod); ref != nil && t.byUID[ref.UID] != nil {
				t.byUID[ref.UID].changedPods.Insert(pod.Name)
			}
		}
	})
	reconcile.OnOrphan(pods, owners, selector, func(owner kube.Key, pod *corev1.Pod) {
		t.mu.Lock()
		if tracked := t.byKey[owner]; tracked != nil {
			tracked.changedPods.Insert(pod.Name)
		}
		t.mu.Unlock()
		queue(owner)
	})
	return t
}

// AnyPod is the claimable function of an owner that adopts and releases pods in any state.
func AnyPod(*corev1.Pod) bool { return true }

// Track returns owner's state, and records changes for it from now on.
func (t *Tracker[X]) Track(owner metav1.Object) *Tracked[X] {
	t.mu.Lock()
	defer t.mu.Unlock()
	key := kube.KeyOf(owner)
	if tracked := t.byKey[key]; tracked != nil && tracked.uid == owner.GetUID() {
		return tracked
	}
	t.forget(key)
	tracked := &Tracked[X]{tracker: t, uid: owner.GetUID(), changedPods: sets.New[string]()}
	t.byKey[key], t.byUID[tracked.uid] = tracked, tracked
	return tracked
}

// Forget drops an owner's state.
func (t *Tracker[X]) Forget(key kube.Key) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.forget(key)
}

func (t *Tracker[X]) forget(key kube.Key) {
	if tracked := t.byKey[key]; tracked != nil {
		delete(t.byKey, key)
		delete(t.byUID, tracked.uid)
	}
}

// MarkNode records that something which matters to owner has changed on a node.
func (t *Tracker[X]) MarkNode(owner types.UID, node string) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if tracked := t.byUID[owner]; tracked != nil {
		if tracked.changedNodes == nil {
			tracked.changedNodes = sets.New[string]()
		}
		tracked.changedNodes.Insert(node)
	}
}

// Reset starts again with an empty index, which the next Sync fills. Call it whenever the owner's selector changes.
func (t *Tracked[X]) Reset(owner metav1.Object, selector labels.Selector, index X) {
	t.Index, t.selector, t.owned, t.recheck = index, selector, map[string]*corev1.Pod{}, nil
	for _, pod := range t.tracker.children.Candidates(owner) {
		if metav1.GetControllerOfNoCopy(pod) != nil || selector.Matches(labels.Set(pod.Labels)) {
			t.recheck = append(t.recheck, pod.Name)
		}
	}
}

// Sync brings the index up to date, and returns the nodes that were marked since the last call. If it returns any
// claims, which adopt and release pods, the index is incomplete: send them, and reconcile again.
func (t *Tracked[X]) Sync(owner kube.Object) (claims []reconcile.Write, markedNodes sets.Set[string]) {
	t.tracker.mu.Lock()
	changed, markedNodes := t.changedPods, t.changedNodes
	t.changedPods, t.changedNodes = sets.New[string](), nil
	t.tracker.mu.Unlock()
	changed.Insert(t.recheck...)
	t.recheck = nil

	for name := range changed {
		pod, writes := t.claim(owner, t.tracker.pods.Get(owner.GetNamespace(), name))
		if len(writes) > 0 {
			claims, t.recheck = append(claims, writes...), append(t.recheck, name)
		}
		old := t.owned[name]
		if pod == nil {
			delete(t.owned, name)
		} else {
			t.owned[name] = pod
		}
		if old != pod {
			t.Index.Replace(old, pod)
		}
	}
	slices.SortFunc(claims, func(a, b reconcile.Write) int { return cmp.Compare(a.Object.GetName(), b.Object.GetName()) })
	return claims, markedNodes
}

// claim returns pod if it is the owner's, or the write that adopts or releases it.
func (t *Tracked[X]) claim(owner kube.Object, pod *corev1.Pod) (*corev1.Pod, []reconcile.Write) {
	switch {
	case pod == nil:
	case t.tracker.claimable(pod):
		owned, writes := controllerref.Claim(owner, t.tracker.kind, controllerref.Matching[*corev1.Pod](t.selector), []*corev1.Pod{pod})
		if len(owned) == 0 {
			return nil, writes
		}
		return pod, nil
	case metav1.IsControlledBy(pod, owner):
		return pod, nil
	}
	return nil, nil
}
