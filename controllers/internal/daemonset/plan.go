package daemonset

import (
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"

	"github.com/minicp-dev/minicp/controllers/internal/workload"
	"github.com/minicp-dev/minicp/internal/kube"
	"github.com/minicp-dev/minicp/internal/reconcile"
)

// plan syncs the changed nodes, and then replaces as many outdated pods as the update strategy allows.
func (x *nodeIndex) plan(now time.Time, ds *appsv1.DaemonSet, delays map[string]workload.Delay) (p reconcile.Plan) {
	x.refresh()
	// A maxSurge above zero makes an update start a node's new pod before it deletes the old.
	var maxSurge, maxUnavailable int32
	if limits := ds.Spec.UpdateStrategy.RollingUpdate; limits != nil && rolling(ds) {
		maxSurge, maxUnavailable = workload.ScaledValue(limits.MaxSurge, x.desired, true), workload.ScaledValue(limits.MaxUnavailable, x.desired, true)
	}
	var (
		create []string
		remove []*corev1.Pod
	)
	for _, state := range x.takeChanged(maxSurge > 0) {
		s := &nodeSync{now: now, ds: ds, hash: x.history.Latest.Labels[hashLabel], surges: maxSurge > 0, delay: delays[state.node]}
		s.run(state)
		x.record(state, s)
		if s.create {
			create = append(create, state.node)
		}
		remove = append(remove, s.remove...)
		p.RequeueAt(s.plan.RequeueTime)
		for _, step := range s.plan.Steps {
			for _, event := range step.Events {
				p.Record(event)
			}
		}
	}
	if maxSurge > 0 {
		for _, pod := range x.firstUpdatable(maxSurge - x.totals.surging) {
			create = append(create, nodeOf(pod))
		}
	} else {
		remove = append(remove, x.firstUpdatable(max(maxUnavailable, 1)-x.totals.unavailable)...)
	}

	for _, pod := range remove[:min(len(remove), workload.Burst)] {
		p.Add(workload.DeletePod(ds, pod))
	}
	for _, node := range create[:min(len(create), workload.Burst)] {
		p.Add(workload.CreatePod(ds, x.place.podFor(node)))
	}
	if status := x.status(ds); !equality.Semantic.DeepEqual(status, ds.Status) {
		next := *ds
		next.Status = status
		p.Then(reconcile.UpdateProgress(&next, status.ObservedGeneration == ds.Status.ObservedGeneration && underway(ds.Status) && underway(status)))
		p.OnFailure = func(err error) (p reconcile.Plan) {
			if !kube.IsStale(err) {
				p.Add(reconcile.UpdateStatus(&next))
			}
			return p
		}
	}
	p.Then(x.history.Trim(ds.Spec.RevisionHistoryLimit, func(revision *appsv1.ControllerRevision) bool {
		return x.podsByHash[revision.Labels[hashLabel]] > 0
	})...)
	return p
}

func rolling(ds *appsv1.DaemonSet) bool {
	return ds.Spec.UpdateStrategy.Type == appsv1.RollingUpdateDaemonSetStrategyType
}

func (x *nodeIndex) status(ds *appsv1.DaemonSet) appsv1.DaemonSetStatus {
	return appsv1.DaemonSetStatus{
		ObservedGeneration: ds.Generation, Conditions: ds.Status.Conditions, CollisionCount: ds.Status.CollisionCount,
		DesiredNumberScheduled: x.desired, CurrentNumberScheduled: x.totals.scheduled, NumberMisscheduled: x.totals.misscheduled,
		UpdatedNumberScheduled: x.totals.updated, NumberReady: x.totals.ready,
		NumberAvailable: x.totals.available, NumberUnavailable: x.desired - x.totals.available,
	}
}

// underway reports whether kubectl rollout status would go on waiting.
func underway(status appsv1.DaemonSetStatus) bool {
	return min(status.UpdatedNumberScheduled, status.NumberAvailable) < status.DesiredNumberScheduled
}
