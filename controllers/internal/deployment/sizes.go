package deployment

import (
	"cmp"
	"math"
	"slices"

	appsv1 "k8s.io/api/apps/v1"

	"github.com/minicp-dev/minicp/internal/saturate"
)

func plus(a, b int32) int32 { return saturate.Int32(int64(a) + int64(b)) }

func (r *rollout) observed(rs *appsv1.ReplicaSet) bool {
	return r.manualStatus || rs.Status.ObservedGeneration >= rs.Generation
}

// oldSetsObserved reports whether every old ReplicaSet's status reflects its spec. One that lags may be creating or
// deleting pods right now.
func (r *rollout) oldSetsObserved() bool {
	return !slices.ContainsFunc(r.old, func(rs *appsv1.ReplicaSet) bool { return !r.observed(rs) })
}

// maxCurrentSize returns the size that the current ReplicaSet may grow to within maxSurge. It is never less than from.
func (r *rollout) maxCurrentSize(from int32) int32 {
	if !r.oldSetsObserved() {
		return from
	}
	free := r.replicas + r.maxSurge
	for _, rs := range r.old {
		free = max(free-max(size(rs), rs.Status.Replicas), 0)
	}
	return max(from, min(free, r.replicas))
}

// roll takes one step of a rolling update. It scales the current ReplicaSet up if maxSurge allows, and otherwise scales
// the old ones down as far as maxUnavailable allows, unavailable replicas first.
//
// For example, with 4 replicas, maxSurge 1 and maxUnavailable 1, the sizes (old, new) go from (4, 1) to (3, 1) to (3,
// 2). The next step waits for a new pod to become available.
func (r *rollout) roll() sizes {
	if to := min(r.maxCurrentSize(size(r.current)), r.replicas); to != size(r.current) {
		return sizes{r.current: to}
	}
	if !r.oldSetsObserved() || !r.observed(r.current) {
		return nil
	}
	available := func(rs *appsv1.ReplicaSet) int32 { return min(rs.Status.AvailableReplicas, size(rs)) }
	// removable is how many old replicas may be deleted, and removableAvailable how many of those may be available
	// ones.
	removable := available(r.current) - (r.replicas - r.maxUnavailable)
	removableAvailable := removable
	for _, rs := range r.old {
		removable, removableAvailable = plus(removable, size(rs)), plus(removableAvailable, available(rs))
	}
	want := sizes{}
	for _, rs := range r.old {
		if cut := min(size(rs)-available(rs), removable); cut > 0 {
			want[rs], removable = size(rs)-cut, removable-cut
		}
	}
	for _, rs := range r.old {
		if cut := min(available(rs), removableAvailable); cut > 0 {
			want[rs], removableAvailable = available(rs)-cut, removableAvailable-cut
		}
	}
	return want
}

func (r *rollout) emptyOldSets() sizes {
	want := sizes{}
	for _, rs := range r.old {
		if size(rs) > 0 {
			want[rs] = 0
		}
	}
	return want
}

// wasScaled reports whether spec.replicas has changed since the sets were sized.
func (r *rollout) wasScaled() bool {
	active := r.active()
	return (r.rolling() || len(active) == 1) && slices.ContainsFunc(active, func(rs *appsv1.ReplicaSet) bool {
		desired, ok := number(rs, desiredReplicasAnnotation)
		return ok && desired != int64(r.replicas)
	})
}

func (r *rollout) active() []*appsv1.ReplicaSet {
	return slices.DeleteFunc(slices.Clone(r.all), func(rs *appsv1.ReplicaSet) bool { return size(rs) == 0 })
}

// scale applies a change of spec.replicas without advancing the rollout.
func (r *rollout) scale() sizes {
	active := r.active()
	switch {
	case len(r.all) == 0:
		return nil
	case len(r.all) > 1 && slices.ContainsFunc(r.all, func(rs *appsv1.ReplicaSet) bool { return !r.observed(rs) }):
		// Wait, or one ReplicaSet could scale up before another has scaled down, and exceed maxSurge.
		return nil
	case len(active) == 0:
		return sizes{cmp.Or(r.current, r.all[len(r.all)-1]): r.replicas}
	case len(active) == 1:
		return sizes{active[0]: r.replicas}
	case r.current != nil && r.saturated(r.current):
		return r.emptyOldSets()
	case r.rolling():
		return r.proportionally(active)
	}
	return nil
}

func (r *rollout) saturated(rs *appsv1.ReplicaSet) bool {
	desired, _ := number(rs, desiredReplicasAnnotation)
	return desired == int64(r.replicas) && size(rs) == r.replicas && rs.Status.AvailableReplicas == r.replicas
}

// proportionally spreads a change of size over the ReplicaSets of an unfinished rollout, so that scaling does not raise
// the share of a template that may be bad.
//
// For example, 10 replicas with maxSurge 3 are stuck at 8 old and 5 new. Scaling to 15 allows 18 pods instead of 13, so
// each set grows by a factor of 18/13, to 11 and 7.
func (r *rollout) proportionally(active []*appsv1.ReplicaSet) sizes {
	var allowed, total int32
	if r.replicas > 0 {
		allowed = r.replicas + r.maxSurge
	}
	for _, rs := range active {
		total = plus(total, size(rs))
	}
	left := allowed - total
	// Between sets of equal size, scale the newer one up first and the older one down first.
	if left > 0 {
		slices.Reverse(active)
	}
	slices.SortStableFunc(active, func(a, b *appsv1.ReplicaSet) int { return cmp.Compare(size(b), size(a)) })

	want := sizes{}
	for _, rs := range active {
		before, ok := number(rs, maxReplicasAnnotation)
		if !ok || before <= 0 {
			before = int64(total)
		}
		change := saturate.Int32(math.Round(float64(size(rs))*float64(allowed)/float64(before))) - size(rs)
		change = min(max(change, min(left, 0)), max(left, 0))
		want[rs], left = size(rs)+change, left-change
	}
	for _, rs := range active {
		change := max(left, -want[rs])
		want[rs], left = want[rs]+change, left-change
	}
	return want
}
