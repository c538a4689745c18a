package statefulset

import (
	"slices"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	"k8s.io/utils/ptr"

	"github.com/minicp-dev/minicp/controllers/internal/workload"
	"github.com/minicp-dev/minicp/internal/features"
	"github.com/minicp-dev/minicp/internal/kube"
	"github.com/minicp-dev/minicp/internal/reconcile"
	"github.com/minicp-dev/minicp/internal/recorder"
)

func (x *ordinalIndex) plan() (p reconcile.Plan) {
	if x.count(needsClaiming) > 0 {
		for _, ordinal := range x.lowest(needsClaiming, workload.Burst) {
			_, writes := x.claimPod(ordinal)
			p.Add(writes...)
		}
		return p
	}
	if x.set.DeletionTimestamp == nil {
		policy := x.ordered
		if x.count(superseded) > 0 {
			policy = x.clearOld
		} else if x.set.Spec.PodManagementPolicy == appsv1.ParallelPodManagement {
			policy = x.parallel
		}
		remove, create := policy()
		// During a backoff, keep a finished pod so that users can inspect it.
		ended := slices.DeleteFunc(slices.Clone(remove), func(ordinal int) bool { return !x.in[finished].Has(ordinal) })
		allowed := x.delay.Allow(&p, x.set, len(create)+len(ended))
		create = create[:min(allowed, len(create))]
		remove = slices.DeleteFunc(remove, func(ordinal int) bool { return slices.Contains(ended[allowed-len(create):], ordinal) })
		// Deletions come first: they may free the quota that the rest needs.
		for _, ordinal := range remove {
			p.Add(x.deletePod(ordinal))
			if x.in[finished].Has(ordinal) {
				p.Record(x.recreating(x.pods[ordinal]))
			}
		}
		for _, ordinal := range x.lowest(needsUpdate, workload.Burst) {
			p.Add(x.updates(ordinal, x.pods[ordinal])...)
		}
		var creates []reconcile.Write
		for _, ordinal := range create {
			creates = append(creates, x.createPod(ordinal))
		}
		workload.CreatePods(&p, x.set, x.podLimit.Check(*x.set.Spec.Replicas), creates)
	}

	status := x.updateStatus()
	p.Then(status...)
	p.OnFailure = func(err error) (p reconcile.Plan) {
		if !kube.IsStale(err) {
			p.Add(status...)
		}
		return p
	}
	p.Then(x.history.Trim(x.set.Spec.RevisionHistoryLimit, func(revision *appsv1.ControllerRevision) bool {
		return revision == x.current || x.byRevision[revision.Name].pods > 0
	})...)
	if !p.HasWrites() && x.set.DeletionTimestamp == nil {
		for _, ordinal := range x.lowest(createBlocked, 1) {
			if createBlocker := x.createBlocker(ordinal); createBlocker != "" {
				p.Record(recorder.Warning(x.set, "FailedCreate", "%s Pod %s in StatefulSet %s failed error: %s",
					eventVerb("Create"), x.podName(ordinal), x.set.Name, createBlocker))
			}
		}
	}
	p.RequeueAt(x.nextAvailable)
	return p
}

// parallel implements the Parallel policy, which acts on all ordinals at once. An outdated pod that is not Ready is
// replaced regardless of maxUnavailable, because that costs no availability.
func (x *ordinalIndex) parallel() (remove, create []int) {
	remove = slices.Concat(x.highest(deletable, workload.Burst), x.lowest(finished, workload.Burst), x.highest(outdatedUnready, workload.Burst), x.nextToUpdate())
	return remove, x.lowest(creatable, workload.Burst)
}

// ordered implements the OrderedReady policy. It handles the lowest ordinal that is not available, then the highest
// condemned one, and only then a rolling update.
func (x *ordinalIndex) ordered() (remove, create []int) {
	if pending := slices.Concat(x.lowest(creatable, 1), x.lowest(createBlocked, 1), x.lowest(unavailable, 1)); len(pending) > 0 {
		switch first := slices.Min(pending); {
		case x.in[creatable].Has(first):
			return nil, []int{first}
		case x.in[finished].Has(first):
			return []int{first}, nil
		}
		return nil, nil
	}
	if last, ok := x.in[condemned].Max(); ok {
		// Delete an unavailable pod only if all pods below it are available.
		if first, _ := x.in[condemnedUnavailable].Min(); x.in[deletable].Has(last) && (!x.in[condemnedUnavailable].Has(last) || first == last) {
			return []int{last}, nil
		}
		return nil, nil
	}
	return x.nextToUpdate(), nil
}

// nextToUpdate returns the outdated, available pods that maxUnavailable allows to be deleted.
func (x *ordinalIndex) nextToUpdate() []int {
	allowed := 1
	if limits := x.set.Spec.UpdateStrategy.RollingUpdate; limits != nil && features.Enabled(features.MaxUnavailableStatefulSet) {
		allowed = max(allowed, int(workload.ScaledValue(limits.MaxUnavailable, *x.set.Spec.Replicas, false)))
	}
	absent := (x.end - x.start) - (len(x.pods) - x.count(condemned))
	return x.highest(outdated, min(allowed-absent-x.count(unavailable), workload.Burst))
}

func (x *ordinalIndex) recreating(pod *corev1.Pod) recorder.Event {
	if pod.Status.Phase == corev1.PodFailed {
		return recorder.Warning(x.set, "RecreatingFailedPod", "StatefulSet %s/%s is recreating failed Pod %s", x.set.Namespace, x.set.Name, pod.Name)
	}
	return recorder.Normal(x.set, "RecreatingTerminatedPod", "StatefulSet %s/%s is recreating terminated Pod %s", x.set.Namespace, x.set.Name, pod.Name)
}

func (x *ordinalIndex) updateStatus() []reconcile.Write {
	latest, replicas := x.history.Latest.Name, *x.set.Spec.Replicas
	status := appsv1.StatefulSetStatus{
		ObservedGeneration: x.set.Generation, Conditions: x.set.Status.Conditions, CollisionCount: new(ptr.Deref(x.history.Collisions, 0)),
		Replicas: int32(len(x.pods)), ReadyReplicas: int32(x.count(ready)), AvailableReplicas: int32(x.count(available)),
		CurrentRevision: x.current.Name, CurrentReplicas: x.byRevision[x.current.Name].notDeleting,
		UpdateRevision: latest, UpdatedReplicas: x.byRevision[latest].notDeleting,
	}
	if (x.rolling() || x.recreates()) && status.UpdatedReplicas == replicas && status.ReadyReplicas == replicas && status.Replicas == replicas {
		status.CurrentRevision, status.CurrentReplicas = latest, replicas
	}
	if x.recreates() {
		status.Conditions = x.withRecreateProgress(status)
	}
	if equality.Semantic.DeepEqual(status, x.set.Status) {
		return nil
	}
	next := *x.set
	next.Status = status
	old := x.set.Status
	underway := func(s appsv1.StatefulSetStatus) bool {
		return s.Replicas != replicas || s.AvailableReplicas < replicas || s.UpdatedReplicas < replicas
	}
	onlyCounts := status.ObservedGeneration == old.ObservedGeneration && status.CurrentRevision == old.CurrentRevision && status.UpdateRevision == old.UpdateRevision
	return []reconcile.Write{reconcile.UpdateProgress(&next, onlyCounts && underway(old) && underway(status))}
}
