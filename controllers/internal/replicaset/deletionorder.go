package replicaset

import (
	"cmp"
	"maps"
	"math"
	"math/bits"
	"slices"
	"strconv"
	"time"

	"github.com/google/btree"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/minicp-dev/minicp/controllers/internal/workload"
	"github.com/minicp-dev/minicp/internal/component"
	"github.com/minicp-dev/minicp/internal/features"
	"github.com/minicp-dev/minicp/internal/podstate"
)

// deletionOrder keeps a set's active pods in the order in which a scale-down deletes them. A pod is ranked again only
// when it changes, when the number of related pods on its node changes, or when one of its ages doubles.
type deletionOrder struct {
	namespace string
	// family holds the UIDs of the sets whose pods count as related.
	family sets.Set[types.UID]
	podsOn func(node string) []*corev1.Pod
	// Ages up to minAge tie.
	minAge time.Duration

	byNode   map[string]sets.Set[*corev1.Pod]
	ranks    map[*corev1.Pod]*ranked
	byRank   *btree.BTreeG[*ranked]
	byExpiry *btree.BTreeG[*ranked]
	// related caches the number of related pods on each node.
	related    map[string]int
	stalePods  sets.Set[*corev1.Pod]
	staleNodes sets.Set[string]
}

type ranked struct {
	pod *corev1.Pod
	// rank is compared element by element. The lowest is deleted first.
	rank [6]int
	// expires is when the passing of time changes the rank.
	expires time.Time
}

func newDeletionOrder(namespace string, family sets.Set[types.UID], podsOn func(string) []*corev1.Pod, active sets.Set[*corev1.Pod]) *deletionOrder {
	o := &deletionOrder{
		namespace: namespace, family: family, podsOn: podsOn,
		byNode: map[string]sets.Set[*corev1.Pod]{}, ranks: map[*corev1.Pod]*ranked{}, related: map[string]int{},
		stalePods: sets.New[*corev1.Pod](), staleNodes: sets.New[string](),
		byRank: btree.NewG(16, func(a, b *ranked) bool { return compareRanks(a, b) < 0 }),
		byExpiry: btree.NewG(16, func(a, b *ranked) bool {
			return cmp.Or(a.expires.Compare(b.expires), cmp.Compare(a.pod.UID, b.pod.UID)) < 0
		}),
	}
	for pod := range active {
		o.add(pod)
	}
	return o
}

func compareRanks(a, b *ranked) int {
	return cmp.Or(slices.Compare(a.rank[:], b.rank[:]), cmp.Compare(a.pod.UID, b.pod.UID))
}

func (o *deletionOrder) add(pod *corev1.Pod) {
	o.stalePods.Insert(pod)
	// Unscheduled pods go before all others, so their number does not matter.
	if node := pod.Spec.NodeName; node != "" {
		if o.byNode[node] == nil {
			o.byNode[node] = sets.New[*corev1.Pod]()
		}
		o.byNode[node].Insert(pod)
		o.staleNodes.Insert(node)
	}
}

func (o *deletionOrder) remove(pod *corev1.Pod) {
	o.unrank(pod)
	o.stalePods.Delete(pod)
	switch node := pod.Spec.NodeName; {
	case node == "":
	case o.byNode[node].Delete(pod).Len() == 0:
		delete(o.byNode, node)
		delete(o.related, node)
		o.staleNodes.Delete(node)
	default:
		o.staleNodes.Insert(node)
	}
}

// markNodes records that the related pods on these nodes have changed.
func (o *deletionOrder) markNodes(nodes sets.Set[string]) {
	for node := range nodes {
		if o.byNode[node] != nil {
			o.staleNodes.Insert(node)
		}
	}
}

func (o *deletionOrder) unrank(pod *corev1.Pod) {
	if r := o.ranks[pod]; r != nil {
		o.byRank.Delete(r)
		o.byExpiry.Delete(r)
		delete(o.ranks, pod)
	}
}

// first returns the n pods to delete first.
func (o *deletionOrder) first(now time.Time, n int) (pods []*corev1.Pod) {
	for node := range o.staleNodes {
		if related := o.countRelated(node); related != o.related[node] {
			o.related[node] = related
			maps.Copy(o.stalePods, o.byNode[node])
		}
	}
	o.byExpiry.Ascend(func(r *ranked) bool {
		expired := !now.Before(r.expires)
		if expired {
			o.stalePods.Insert(r.pod)
		}
		return expired
	})
	for pod := range o.stalePods {
		o.unrank(pod)
		r := rank(now, pod, o.related[pod.Spec.NodeName], o.minAge)
		o.ranks[pod] = r
		o.byRank.ReplaceOrInsert(r)
		o.byExpiry.ReplaceOrInsert(r)
	}
	o.stalePods, o.staleNodes = sets.New[*corev1.Pod](), sets.New[string]()

	o.byRank.Ascend(func(r *ranked) bool {
		pods = append(pods, r.pod)
		return len(pods) < n
	})
	return pods
}

func (o *deletionOrder) countRelated(node string) (n int) {
	for _, pod := range o.podsOn(node) {
		if at := placementOf(pod); at.namespace == o.namespace && o.family.Has(at.owner) {
			n++
		}
	}
	return n
}

func rank(now time.Time, pod *corev1.Pod, relatedOnNode int, minAge time.Duration) *ranked {
	age, expires := logAge(now, pod.CreationTimestamp.Time, minAge)
	var readyFor int
	if podstate.Ready(pod) {
		var doubles time.Time
		if readyFor, doubles = logAge(now, podstate.AvailableAt(pod, 0), minAge); doubles.Before(expires) {
			expires = doubles
		}
	}
	return &ranked{pod, [...]int{workload.Progress(pod), deletionCost(pod), -relatedOnNode, readyFor, -mostRestarts(pod), age}, expires}
}

// minAgeIn is a minute in a seeded cluster, so that it does not matter on which side of a second each request fell.
func minAgeIn(env component.Env) time.Duration {
	if env.Seed != nil {
		return time.Minute
	}
	return 0
}

// logAge rounds an age to a power of two. Pods of similar age then tie, so a scale-down does not simply undo the last
// scale-up, which may have filled one zone.
//
// It also returns when the result next changes.
func logAge(now, since time.Time, minAge time.Duration) (log int, until time.Time) {
	log = bits.Len64(uint64(max(now.Sub(since), minAge)))
	if log == 63 {
		return log, now.Add(math.MaxInt64)
	}
	return log, since.Add(1 << log)
}

func deletionCost(pod *corev1.Pod) int {
	value, ok := pod.Annotations[corev1.PodDeletionCost]
	if !ok || !features.Enabled(features.PodDeletionCost) {
		return 0
	}
	cost, _ := strconv.Atoi(value) // Validation admits only numbers.
	return cost
}

func mostRestarts(pod *corev1.Pod) (most int) {
	for i := range pod.Status.ContainerStatuses {
		most = max(most, int(pod.Status.ContainerStatuses[i].RestartCount))
	}
	return most
}
