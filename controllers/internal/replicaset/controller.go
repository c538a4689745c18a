// Package replicaset keeps the number of pods that each ReplicaSet and each
// ReplicationController asks for.
package replicaset

import (
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/minicp-dev/minicp/controllers/internal/controllerref"
	"github.com/minicp-dev/minicp/controllers/internal/workload"
	"github.com/minicp-dev/minicp/internal/component"
	"github.com/minicp-dev/minicp/internal/features"
	"github.com/minicp-dev/minicp/internal/informer"
	"github.com/minicp-dev/minicp/internal/kube"
	"github.com/minicp-dev/minicp/internal/podstate"
	"github.com/minicp-dev/minicp/internal/reconcile"
)

var kind = appsv1.SchemeGroupVersion.WithKind("ReplicaSet")

// New returns the ReplicaSet controller.
func New(env component.Env) component.Runnable {
	sets := informer.CacheOf[*appsv1.ReplicaSet](env.Informers.Apps().V1().ReplicaSets())
	pods := informer.CacheOf[*corev1.Pod](env.Informers.Core().V1().Pods())
	backoff := workload.NewBackoff(env, kind, sets, nil)
	var c *controller
	r := reconcile.NewRunner(env, reconcile.Options{}, func(now time.Time, key kube.Key) reconcile.Plan {
		rs := sets.Get(key.Namespace, key.Name)
		if rs == nil {
			c.tracker.Forget(key)
			return reconcile.Plan{}
		}
		s := fromReplicaSet(rs)
		s.podLimit, s.delay = env.PodLimit.Max, backoff.Delays(now, rs)[""]
		s.minAge = minAgeIn(env)
		return c.plan(now, s)
	})
	c = newReplicaSetController(sets, pods, r.Add)
	reconcile.For(r, sets)
	reconcile.Owns(r, pods, kind)
	r.RetryWhenAdmissionChanges()
	return r
}

// controller keeps a podIndex for each ReplicaSet or ReplicationController.
type controller struct {
	tracker *workload.Tracker[*podIndex]
	podsOn  func(node string) []*corev1.Pod
	// family returns the UIDs of a set and of the others that have the same controller.
	family func(owner metav1.Object) sets.Set[types.UID]
}

func newController[O kube.Pointer](kind schema.GroupVersionKind, owners informer.Cache[O], pods informer.Cache[*corev1.Pod], selector func(O) labels.Selector, queue func(kube.Key)) *controller {
	return &controller{
		tracker: workload.NewTracker[*podIndex](kind, owners, pods, selector, podstate.Active, queue),
		podsOn:  pods.Index("node", func(pod *corev1.Pod) []string { return []string{pod.Spec.NodeName} }),
		family:  func(owner metav1.Object) sets.Set[types.UID] { return sets.New(owner.GetUID()) },
	}
}

func newReplicaSetController(replicaSets informer.Cache[*appsv1.ReplicaSet], pods informer.Cache[*corev1.Pod], queue func(kube.Key)) *controller {
	c := newController(kind, replicaSets, pods, func(rs *appsv1.ReplicaSet) labels.Selector { return kube.Selector(rs.Spec.Selector) }, queue)
	children := controllerref.ChildrenIn(replicaSets)
	siblings := func(rs metav1.Object) []*appsv1.ReplicaSet {
		if ref := metav1.GetControllerOfNoCopy(rs); ref != nil {
			return children.Of(&metav1.ObjectMeta{Namespace: rs.GetNamespace(), UID: ref.UID})
		}
		return nil
	}
	c.family = func(owner metav1.Object) sets.Set[types.UID] {
		family := sets.New(owner.GetUID())
		for _, sibling := range siblings(owner) {
			family.Insert(sibling.UID)
		}
		return family
	}
	// The deletion order of a set depends on how many pods its siblings have on each node.
	pods.OnChange(func(old, current *corev1.Pod) {
		before, after := placementOf(old), placementOf(current)
		if before == after {
			return
		}
		for _, at := range [...]placement{before, after} {
			if at.node == "" {
				continue
			}
			if rs := replicaSets.Get(at.namespace, at.ownerName); rs != nil {
				for _, sibling := range siblings(rs) {
					c.tracker.MarkNode(sibling.UID, at.node)
				}
			}
		}
	})
	return c
}

// placement is the node and the controller of an active pod. It is zero if the pod lacks either.
type placement struct {
	node, namespace, ownerName string
	owner                      types.UID
}

func placementOf(pod *corev1.Pod) placement {
	if pod == nil || pod.Spec.NodeName == "" || !podstate.Active(pod) {
		return placement{}
	}
	ref := metav1.GetControllerOfNoCopy(pod)
	if ref == nil {
		return placement{}
	}
	return placement{pod.Spec.NodeName, pod.Namespace, ref.Name, ref.UID}
}

func (c *controller) plan(now time.Time, s set) (p reconcile.Plan) {
	t := c.tracker.Track(s.owner)
	if t.Index == nil || !t.Index.validFor(s) {
		t.Reset(s.owner, s.selector, newPodIndex(s))
	}
	x := t.Index
	claims, markedNodes := t.Sync(s.owner)
	if x.order != nil {
		x.order.markNodes(markedNodes)
	}
	if len(claims) > 0 {
		p.Add(claims...)
		return p
	}
	return plan(now, s, x, func(n int) []*corev1.Pod {
		family := c.family(s.owner)
		if x.order == nil || !x.order.family.Equal(family) {
			x.order = newDeletionOrder(s.owner.GetNamespace(), family, c.podsOn, x.active)
			x.order.minAge = s.minAge
		}
		return x.order.first(now, n)
	})
}

func fromReplicaSet(rs *appsv1.ReplicaSet) set {
	return set{
		owner: rs, kind: kind, selector: kube.Selector(rs.Spec.Selector), template: &rs.Spec.Template,
		replicas: *rs.Spec.Replicas, minReadySeconds: rs.Spec.MinReadySeconds,
		status: rs.Status, countsTerminating: features.Enabled(features.DeploymentReplicaSetTerminatingReplicas),
		withStatus: func(status appsv1.ReplicaSetStatus) kube.Object {
			next := *rs
			next.Status = status
			return &next
		},
	}
}
