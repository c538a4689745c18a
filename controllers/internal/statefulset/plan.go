package statefulset

import (
	"slices"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	"k8s.io/utils/ptr"

	"github.com/minicp-dev/minicp/controllers/internal/workload"
	"github.com/minicp-dev/minicp/internal/kube"
	"github.com/minicp-dev/minicp/internal/reconcile"
	"github.com/minicp-dev/minicp/internal/recorder"
)

func (r *roster) plan() (p reconcile.Plan) {
	if r.count(disputed) > 0 {
		for _, ordinal := range r.lowest(disputed, workload.Burst) {
			_, writes := r.claimPod(ordinal)
			p.Add(writes...)
		}
		return p
	}
	if r.set.DeletionTimestamp == nil {
		policy := r.ordered
		if r.set.Spec.PodManagementPolicy == appsv1.ParallelPodManagement {
			policy = r.parallel
		}
		remove, create := policy()
		// During a backoff, keep a finished pod so that users can inspect it.
		ended := slices.DeleteFunc(slices.Clone(remove), func(ordinal int) bool { return !r.in[finished].Has(ordinal) })
		allowed := r.delay.Allow(&p, r.set, len(create)+len(ended))
		create = create[:min(allowed, len(create))]
		remove = slices.DeleteFunc(remove, func(ordinal int) bool { return slices.Contains(ended[allowed-len(create):], ordinal) })
		// Deletions come first: they may free the quota that the rest needs.
		for _, ordinal := range remove {
			p.Add(r.deletePod(ordinal))
			if r.in[finished].Has(ordinal) {
				p.Record(r.recreating(r.pods[ordinal]))
			}
		}
		for _, ordinal := range r.lowest(flawed, workload.Burst) {
			p.Add(r.repairs(ordinal, r.pods[ordinal])...)
		}
		var creates []reconcile.Write
		for _, ordinal := range create {
			creates = append(creates, r.createPod(ordinal))
		}
		workload.CreatePods(&p, r.set, r.podLimit.Check(*r.set.Spec.Replicas), creates)
	}

	status := r.report()
	p.Then(status...)
	p.OnFailure = func(err error) (p reconcile.Plan) {
		if !kube.IsStale(err) {
			p.Add(status...)
		}
		return p
	}
	p.Then(r.history.Trim(r.set.Spec.RevisionHistoryLimit, func(revision *appsv1.ControllerRevision) bool {
		return revision == r.current || r.byRevision[revision.Name].pods > 0
	})...)
	if !p.HasWrites() && r.set.DeletionTimestamp == nil {
		for _, ordinal := range r.lowest(held, 1) {
			if obstacle := r.obstacle(ordinal); obstacle != "" {
				p.Record(recorder.Warning(r.set, "FailedCreate", "create Pod %s in StatefulSet %s failed error: %s", r.podName(ordinal), r.set.Name, obstacle))
			}
		}
	}
	p.WakeAt(r.nextAvailable)
	return p
}

// parallel implements the Parallel policy, which acts on all ordinals at once. An outdated pod that is not Ready is
// replaced regardless of maxUnavailable, because that costs no availability.
func (r *roster) parallel() (remove, create []int) {
	remove = slices.Concat(r.highest(removable, workload.Burst), r.lowest(finished, workload.Burst), r.highest(broken, workload.Burst), r.nextToUpdate())
	return remove, r.lowest(vacant, workload.Burst)
}

// ordered implements the OrderedReady policy. It handles the lowest ordinal that is not available, then the highest
// condemned one, and only then a rolling update.
func (r *roster) ordered() (remove, create []int) {
	if unsettled := slices.Concat(r.lowest(vacant, 1), r.lowest(held, 1), r.lowest(unavailable, 1)); len(unsettled) > 0 {
		switch first := slices.Min(unsettled); {
		case r.in[vacant].Has(first):
			return nil, []int{first}
		case r.in[finished].Has(first):
			return []int{first}, nil
		}
		return nil, nil
	}
	if last, ok := r.in[surplus].Max(); ok {
		// Delete an unavailable pod only if all pods below it are available.
		if first, _ := r.in[surplusUnavailable].Min(); r.in[removable].Has(last) && (!r.in[surplusUnavailable].Has(last) || first == last) {
			return []int{last}, nil
		}
		return nil, nil
	}
	return r.nextToUpdate(), nil
}

// nextToUpdate returns the outdated, available pods that maxUnavailable allows to be deleted.
func (r *roster) nextToUpdate() []int {
	allowed := 1
	if limits := r.set.Spec.UpdateStrategy.RollingUpdate; limits != nil {
		allowed = max(allowed, int(workload.Share(limits.MaxUnavailable, *r.set.Spec.Replicas, false)))
	}
	absent := (r.end - r.start) - (len(r.pods) - r.count(surplus))
	return r.highest(outdated, min(allowed-absent-r.count(unavailable), workload.Burst))
}

func (r *roster) recreating(pod *corev1.Pod) recorder.Event {
	if pod.Status.Phase == corev1.PodFailed {
		return recorder.Warning(r.set, "RecreatingFailedPod", "StatefulSet %s/%s is recreating failed Pod %s", r.set.Namespace, r.set.Name, pod.Name)
	}
	return recorder.Normal(r.set, "RecreatingTerminatedPod", "StatefulSet %s/%s is recreating terminated Pod %s", r.set.Namespace, r.set.Name, pod.Name)
}

func (r *roster) report() []reconcile.Write {
	latest, replicas := r.history.Latest.Name, *r.set.Spec.Replicas
	status := appsv1.StatefulSetStatus{
		ObservedGeneration: r.set.Generation, Conditions: r.set.Status.Conditions, CollisionCount: new(ptr.Deref(r.history.Collisions, 0)),
		Replicas: int32(len(r.pods)), ReadyReplicas: int32(r.count(ready)), AvailableReplicas: int32(r.count(available)),
		CurrentRevision: r.current.Name, CurrentReplicas: r.byRevision[r.current.Name].staying,
		UpdateRevision: latest, UpdatedReplicas: r.byRevision[latest].staying,
	}
	if r.rolling() && status.UpdatedReplicas == replicas && status.ReadyReplicas == replicas && status.Replicas == replicas {
		status.CurrentRevision, status.CurrentReplicas = latest, replicas
	}
	if equality.Semantic.DeepEqual(status, r.set.Status) {
		return nil
	}
	next := *r.set
	next.Status = status
	return []reconcile.Write{reconcile.UpdateStatus(&next)}
}
