package replicaset

import (
	"cmp"
	"maps"
	"time"

	"github.com/google/btree"

	// podIndex holds a set's pods and the counts for its status. It is valid while the set's selector, template labels and
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/minicp-dev/minicp/internal/podstate"
)

// podIndex holds a set's pods and the counts for its status. It is valid while the set's selector, template labels and
// minReadySeconds stay the same.
type podIndex struct {
	selector        string
	templateLabels  map[string]string
	fullyLabeled    labels.Selector
	minReadySeconds int32

	active sets.Set[*corev1.Pod]
	counts counts
	// awaitingMinReady holds the ready pods that were not yet available at the last plan, soonest first.
	awaitingMinReady *btree.BTreeG[*corev1.Pod]
	// order is nil until a scale-down has to choose between pods.
	order *deletionOrder
}

type counts struct{ active, fullyLabeled, ready, terminating int32 }

func newPodIndex(s set) *podIndex {
	return &podIndex{
		selector: s.selector.String(), templateLabels: s.template.Labels, minReadySeconds: s.minReadySeconds,
		fullyLabeled: labels.SelectorFromValidatedSet(s.template.Labels), active: sets.New[*corev1.Pod](),
		awaitingMinReady: btree.NewG(16, func(a, b *corev1.Pod) bool {
			return cmp.Or(podstate.AvailableAt(a, 0).Compare(podstate.AvailableAt(b, 0)), cmp.Compare(a.Name, b.Name)) < 0
		}),
	}
}

func (x *podIndex) validFor(s set) bool {
	return x.minReadySeconds == s.minReadySeconds && maps.Equal(x.templateLabels, s.template.Labels) && x.selector == s.selector.String()
}

// Replace implements workload.PodIndex.
func (x *podIndex) Replace(old, current *corev1.Pod) {
	if old != nil {
		x.count(&x.counts, old, -1)
		if x.active.Has(old) {
			x.active.Delete(old)
			x.awaitingMinReady.Delete(old)
			if x.order != nil {
				x.order.remove(old)
			}
		}
	}
	if current == nil {
		return
	}
	if x.count(&x.counts, current, 1); !podstate.Active(current) {
		return
	}
	x.active.Insert(current)
	if x.minReadySeconds != 0 && podstate.Ready(current) {
		x.awaitingMinReady.ReplaceOrInsert(current)
	}
	if x.order != nil {
		x.order.add(current)
	}
}

func (x *podIndex) count(c *counts, pod *corev1.Pod, by int32) {
	if podstate.Terminating(pod) {
		c.terminating += by
	}
	if !podstate.Active(pod) {
		return
	}
	c.active += by
	if x.fullyLabeled.Matches(labels.Set(pod.Labels)) {
		c.fullyLabeled += by
	}
	if podstate.Ready(pod) {
		c.ready += by
	}
}

// status returns the counters as they will be once the given active pods are deleted, and when the next of the others
// becomes available.
func (x *podIndex) status(now time.Time, deleted []*corev1.Pod) (_ appsv1.ReplicaSetStatus, nextAvailable time.Time) {
	for pod, ok := x.awaitingMinReady.Min(); ok && podstate.Available(now, pod, x.minReadySeconds); pod, ok = x.awaitingMinReady.Min() {
		x.awaitingMinReady.DeleteMin()
	}
	c, awaiting, gone := x.counts, int32(x.awaitingMinReady.Len()), sets.New[*corev1.Pod]()
	for _, pod := range deleted {
		x.count(&c, pod, -1)
		c.terminating++
		if x.awaitingMinReady.Has(pod) {
			gone.Insert(pod)
			awaiting--
		}
	}
	x.awaitingMinReady.Ascend(func(pod *corev1.Pod) bool {
		if !gone.Has(pod) {
			nextAvailable = podstate.AvailableAt(pod, x.minReadySeconds)
		}
		return gone.Has(pod)
	})
	return appsv1.ReplicaSetStatus{
		Replicas: c.active, FullyLabeledReplicas: c.fullyLabeled, ReadyReplicas: c.ready, AvailableReplicas: c.ready - awaiting,
		TerminatingReplicas: &c.terminating,
	}, nextAvailable
}
