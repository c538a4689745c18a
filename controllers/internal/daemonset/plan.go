package daemonset

import (
	"cmp"
	"maps"
	"slices"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"

	"github.com/minicp-dev/minicp/controllers/internal/controllerref"
	"github.com/minicp-dev/minicp/controllers/internal/history"
	"github.com/minicp-dev/minicp/controllers/internal/workload"
	"github.com/minicp-dev/minicp/internal/kube"
	"github.com/minicp-dev/minicp/internal/podstate"
	"github.com/minicp-dev/minicp/internal/reconcile"
	"github.com/minicp-dev/minicp/internal/recorder"
)

// nodeState is a node and the DaemonSet's pods on it. The pods are sorted with the best one to keep first.
type nodeState struct {
	node               string
	shouldRun, mayStay bool
	pods               []*corev1.Pod
}

// planner accumulates the decisions of one plan.
type planner struct {
	now    time.Time
	ds     *appsv1.DaemonSet
	hash   string
	delays map[string]workload.Delay
	// maxSurge above zero makes an update start a node's new pod before it deletes the old.
	maxSurge, maxUnavailable int

	plan   reconcile.Plan
	create []string
	remove []*corev1.Pod
	// updatable holds the outdated pods that are available. They are replaced as maxSurge or maxUnavailable allows.
	updatable            []*corev1.Pod
	surging, unavailable int
}

func plan(now time.Time, ds *appsv1.DaemonSet, h history.History, nodes []*corev1.Node, candidates []*corev1.Pod, delays map[string]workload.Delay) (p reconcile.Plan) {
	pods, claims := controllerref.Claim(ds, kind, controllerref.Matching[*corev1.Pod](selector(ds)), candidates)
	if len(claims) > 0 {
		p.Add(claims...)
		return p
	}
	r := &planner{now: now, ds: ds, hash: h.Latest.Labels[hashLabel], delays: delays}
	place := newPlacement(ds, r.hash)
	states, pinnedToDeleted := groupByNode(place, nodes, pods)
	status := r.count(states)
	status.CollisionCount = h.Collisions

	if ds.DeletionTimestamp == nil {
		r.decide(states, status.DesiredNumberScheduled)
		r.remove = append(r.remove, pinnedToDeleted...)
	}
	p = r.plan
	for _, pod := range r.remove[:min(len(r.remove), workload.Burst)] {
		p.Add(workload.DeletePod(ds, pod))
	}
	for _, node := range r.create[:min(len(r.create), workload.Burst)] {
		p.Add(workload.CreatePod(ds, place.podFor(node)))
	}
	if !equality.Semantic.DeepEqual(status, ds.Status) {
		next := *ds
		next.Status = status
		p.Then(reconcile.UpdateStatus(&next))
		p.OnFailure = func(err error) (p reconcile.Plan) {
			if !kube.IsStale(err) {
				p.Add(reconcile.UpdateStatus(&next))
			}
			return p
		}
	}
	p.Then(h.Trim(ds.Spec.RevisionHistoryLimit, func(revision *appsv1.ControllerRevision) bool {
		return slices.ContainsFunc(pods, func(pod *corev1.Pod) bool { return pod.Labels[hashLabel] == revision.Labels[hashLabel] })
	})...)
	return p
}

// groupByNode groups pods by node. It also returns the unscheduled pods that are pinned to a deleted node. Pods that
// were bound to such a node are left to the pod garbage collector.
func groupByNode(place placement, nodes []*corev1.Node, pods []*corev1.Pod) (states []nodeState, pinnedToDeleted []*corev1.Pod) {
	byNode := make(map[string][]*corev1.Pod, len(pods))
	for _, pod := range pods {
		byNode[nodeOf(pod)] = append(byNode[nodeOf(pod)], pod)
	}
	slices.SortFunc(nodes, func(a, b *corev1.Node) int { return cmp.Compare(a.Name, b.Name) })
	for _, node := range nodes {
		state := nodeState{node: node.Name, pods: byNode[node.Name]}
		state.shouldRun, state.mayStay = place.nodeShouldRun(node)
		slices.SortFunc(state.pods, func(a, b *corev1.Pod) int {
			return cmp.Or(workload.ByProgress(b, a), a.CreationTimestamp.Compare(b.CreationTimestamp.Time), cmp.Compare(a.Name, b.Name))
		})
		states = append(states, state)
		delete(byNode, node.Name)
	}
	for _, node := range slices.Sorted(maps.Keys(byNode)) {
		for _, pod := range byNode[node] {
			if node != "" && pod.Spec.NodeName == "" && pod.DeletionTimestamp == nil {
				pinnedToDeleted = append(pinnedToDeleted, pod)
			}
		}
	}
	return states, pinnedToDeleted
}

func (r *planner) updated(pod *corev1.Pod) bool { return pod.Labels[hashLabel] == r.hash }

func (r *planner) available(pod *corev1.Pod) bool {
	if podstate.Available(r.now, pod, r.ds.Spec.MinReadySeconds) {
		return true
	}
	r.plan.RequeueAt(podstate.AvailableAt(pod, r.ds.Spec.MinReadySeconds))
	return false
}

func (r *planner) rolling() bool {
	return r.ds.Spec.UpdateStrategy.Type == appsv1.RollingUpdateDaemonSetStrategyType
}

func (r *planner) decide(states []nodeState, desired int32) {
	if limits := r.ds.Spec.UpdateStrategy.RollingUpdate; limits != nil && r.rolling() {
		r.maxSurge, r.maxUnavailable = int(workload.ScaledValue(limits.MaxSurge, desired, true)), int(workload.ScaledValue(limits.MaxUnavailable, desired, true))
	}
	for _, state := range states {
		r.syncNode(state)
	}
	if r.maxSurge > 0 {
		for _, pod := range r.updatable[:min(max(r.maxSurge-r.surging, 0), len(r.updatable))] {
			r.create = append(r.create, nodeOf(pod))
		}
	} else {
		r.remove = append(r.remove, r.updatable[:min(max(max(r.maxUnavailable, 1)-r.unavailable, 0), len(r.updatable))]...)
	}
}

func (r *planner) syncNode(state nodeState) {
	removed := len(r.remove)
	old, current := r.removeExtraPods(state)
	switch {
	case r.maxSurge > 0 && old != nil && len(r.remove) > removed:
		// A surge pod of an abandoned update counts against maxSurge until it has been deleted.
		r.surging++
	case old == nil && current == nil:
		if state.shouldRun {
			r.unavailable++
			if len(state.pods) == 0 && r.delays[state.node].Allow(&r.plan, r.ds, 1) > 0 {
				r.create = append(r.create, state.node)
			}
		}
	case old == nil:
		if !r.available(current) {
			r.unavailable++
		}
	case current != nil:
		if r.available(current) || !podstate.Ready(old) {
			r.remove = append(r.remove, old)
		}
		r.surging++
	case !r.rolling() || (r.maxSurge > 0 && !state.shouldRun):
	case r.available(old):
		r.updatable = append(r.updatable, old)
	case r.maxSurge > 0:
		r.create = append(r.create, state.node)
	default:
		r.remove = append(r.remove, old)
		r.unavailable++
	}
}

// removeExtraPods deletes a node's finished and duplicate pods, and returns those that remain. That is one pod, or
// during a surge one outdated and one updated pod.
func (r *planner) removeExtraPods(state nodeState) (old, current *corev1.Pod) {
	for _, pod := range state.pods {
		slot := &old
		if r.updated(pod) {
			slot = &current
		}
		switch {
		case pod.DeletionTimestamp != nil:
		case state.mayStay && pod.Status.Phase == corev1.PodFailed:
			if r.delays[state.node].Allow(&r.plan, r.ds, 1) == 0 {
				continue
			}
			r.plan.Record(recorder.Warning(r.ds, "FailedDaemonPod", "Found failed daemon pod %s/%s on node %s, will try to kill it", pod.Namespace, pod.Name, state.node))
			r.remove = append(r.remove, pod)
		case !state.mayStay || podstate.Finished(pod) || *slot != nil || (r.maxSurge == 0 && cmp.Or(old, current) != nil):
			r.remove = append(r.remove, pod)
		default:
			*slot = pod
		}
	}
	return old, current
}

func (r *planner) count(states []nodeState) appsv1.DaemonSetStatus {
	status := appsv1.DaemonSetStatus{ObservedGeneration: r.ds.Generation, Conditions: r.ds.Status.Conditions}
	for _, state := range states {
		if state.shouldRun {
			status.DesiredNumberScheduled++
		}
		switch {
		case len(state.pods) == 0:
		case !state.shouldRun:
			status.NumberMisscheduled++
		default:
			pod := state.pods[0]
			status.CurrentNumberScheduled++
			if podstate.Ready(pod) {
				status.NumberReady++
			}
			if r.available(pod) {
				status.NumberAvailable++
			}
			if len(state.pods) == 1 && r.updated(pod) {
				status.UpdatedNumberScheduled++
			}
		}
	}
	status.NumberUnavailable = status.DesiredNumberScheduled - status.NumberAvailable
	return status
}
