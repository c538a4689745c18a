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
type post struct {
	node        string
	start, stay bool
	pods        []*corev1.Pod
}

// planner accumulates the decisions of one plan.
type round struct {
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
	due                  []*corev1.Pod
	surging, unavailable int
}

func plan(now time.Time, ds *appsv1.DaemonSet, h history.History, nodes []*corev1.Node, candidates []*corev1.Pod, delays map[string]workload.Delay) (p reconcile.Plan) {
	pods, claims := controllerref.Claim(ds, kind, controllerref.Matching[*corev1.Pod](selector(ds)), candidates)
	if len(claims) > 0 {
		p.Add(claims...)
		return p
	}
	r := &round{now: now, ds: ds, hash: h.Latest.Labels[hashLabel], delays: delays}
	place := newPlacement(ds, r.hash)
	posts, stranded := assign(place, nodes, pods)
	status := r.count(posts)
	status.CollisionCount = h.Collisions

	if ds.DeletionTimestamp == nil {
		r.decide(posts, status.DesiredNumberScheduled)
		r.remove = append(r.remove, stranded...)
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
func assign(place placement, nodes []*corev1.Node, pods []*corev1.Pod) (posts []post, stranded []*corev1.Pod) {
	byNode := make(map[string][]*corev1.Pod, len(pods))
	for _, pod := range pods {
		byNode[nodeOf(pod)] = append(byNode[nodeOf(pod)], pod)
	}
	slices.SortFunc(nodes, func(a, b *corev1.Node) int { return cmp.Compare(a.Name, b.Name) })
	for _, node := range nodes {
		here := post{node: node.Name, pods: byNode[node.Name]}
		here.start, here.stay = place.suits(node)
		slices.SortFunc(here.pods, func(a, b *corev1.Pod) int {
			return cmp.Or(workload.ByProgress(b, a), a.CreationTimestamp.Compare(b.CreationTimestamp.Time), cmp.Compare(a.Name, b.Name))
		})
		posts = append(posts, here)
		delete(byNode, node.Name)
	}
	for _, node := range slices.Sorted(maps.Keys(byNode)) {
		for _, pod := range byNode[node] {
			if node != "" && pod.Spec.NodeName == "" && pod.DeletionTimestamp == nil {
				stranded = append(stranded, pod)
			}
		}
	}
	return posts, stranded
}

func (r *round) updated(pod *corev1.Pod) bool { return pod.Labels[hashLabel] == r.hash }

func (r *round) available(pod *corev1.Pod) bool {
	if podstate.Available(r.now, pod, r.ds.Spec.MinReadySeconds) {
		return true
	}
	r.plan.WakeAt(podstate.AvailableAt(pod, r.ds.Spec.MinReadySeconds))
	return false
}

func (r *round) rolling() bool {
	return r.ds.Spec.UpdateStrategy.Type == appsv1.RollingUpdateDaemonSetStrategyType
}

func (r *round) decide(posts []post, desired int32) {
	if limits := r.ds.Spec.UpdateStrategy.RollingUpdate; limits != nil && r.rolling() {
		r.maxSurge, r.maxUnavailable = int(workload.Share(limits.MaxSurge, desired, true)), int(workload.Share(limits.MaxUnavailable, desired, true))
	}
	for _, here := range posts {
		r.attend(here)
	}
	if r.maxSurge > 0 {
		for _, pod := range r.due[:min(max(r.maxSurge-r.surging, 0), len(r.due))] {
			r.create = append(r.create, nodeOf(pod))
		}
	} else {
		r.remove = append(r.remove, r.due[:min(max(max(r.maxUnavailable, 1)-r.unavailable, 0), len(r.due))]...)
	}
}

func (r *round) attend(here post) {
	removed := len(r.remove)
	old, current := r.prune(here)
	switch {
	case r.maxSurge > 0 && old != nil && len(r.remove) > removed:
		// A surge pod of an abandoned update counts against maxSurge until it has been deleted.
		r.surging++
	case old == nil && current == nil:
		if here.start {
			r.unavailable++
			if len(here.pods) == 0 && r.delays[here.node].Allow(&r.plan, r.ds, 1) > 0 {
				r.create = append(r.create, here.node)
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
	case !r.rolling() || (r.maxSurge > 0 && !here.start):
	case r.available(old):
		r.due = append(r.due, old)
	case r.maxSurge > 0:
		r.create = append(r.create, here.node)
	default:
		r.remove = append(r.remove, old)
		r.unavailable++
	}
}

// removeExtraPods deletes a node's finished and duplicate pods, and returns those that remain. That is one pod, or
// during a surge one outdated and one updated pod.
func (r *round) prune(here post) (old, current *corev1.Pod) {
	for _, pod := range here.pods {
		slot := &old
		if r.updated(pod) {
			slot = &current
		}
		switch {
		case pod.DeletionTimestamp != nil:
		case here.stay && pod.Status.Phase == corev1.PodFailed:
			if r.delays[here.node].Allow(&r.plan, r.ds, 1) == 0 {
				continue
			}
			r.plan.Record(recorder.Warning(r.ds, "FailedDaemonPod", "Found failed daemon pod %s/%s on node %s, will try to kill it", pod.Namespace, pod.Name, here.node))
			r.remove = append(r.remove, pod)
		case !here.stay || podstate.Finished(pod) || *slot != nil || (r.maxSurge == 0 && cmp.Or(old, current) != nil):
			r.remove = append(r.remove, pod)
		default:
			*slot = pod
		}
	}
	return old, current
}

func (r *round) count(posts []post) appsv1.DaemonSetStatus {
	status := appsv1.DaemonSetStatus{ObservedGeneration: r.ds.Generation, Conditions: r.ds.Status.Conditions}
	for _, here := range posts {
		if here.start {
			status.DesiredNumberScheduled++
		}
		switch {
		case len(here.pods) == 0:
		case !here.start:
			status.NumberMisscheduled++
		default:
			pod := here.pods[0]
			status.CurrentNumberScheduled++
			if podstate.Ready(pod) {
				status.NumberReady++
			}
			if r.available(pod) {
				status.NumberAvailable++
			}
			if len(here.pods) == 1 && r.updated(pod) {
				status.UpdatedNumberScheduled++
			}
		}
	}
	status.NumberUnavailable = status.DesiredNumberScheduled - status.NumberAvailable
	return status
}
