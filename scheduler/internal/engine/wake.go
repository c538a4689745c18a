package engine

import (
	"encoding/binary"
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"

	"github.com/minicp-dev/minicp/scheduler/framework"
	"github.com/minicp-dev/minicp/scheduler/internal/cache"
	"github.com/minicp-dev/minicp/scheduler/internal/queue"
)

// wait is what is left of a failed Attempt while its pod is parked.
type wait struct {
	cache *cache.Cache
	pod   *framework.PodInfo
	// local filters are simply run on the node that changed.
	local []Check
	// wakers speak for the other filters that objected.
	wakers []framework.Waker
	// anything is set if somebody objected who cannot say what would help.
	anything bool
	preempts bool
	scratch  *framework.NodeInfo
}

// Cause says what a pod that fits nowhere waits for. Call it after the remedy has
// been entered in the cache.
func (a *Attempt) Cause(message string) queue.Cause {
	pod := a.pod.Pod
	w := &wait{
		cache: a.Cache, pod: a.pod, scratch: &a.engine.withNominated, anything: a.byExtender != nil,
		preempts: len(a.engine.PostFilters) > 0 && ptr.Deref(pod.Spec.PreemptionPolicy, "") != corev1.PreemptNever,
	}
	personal := w.anything || a.Nomination(pod.UID) != ""
	for i, check := range a.Checks {
		if check.Local {
			w.local = append(w.local, check)
		} else if waker, ok := check.Filter.(framework.Waker); a.objected[i] {
			_, shared := waker.(Shared)
			personal = personal || !shared
			if w.anything = w.anything || !ok; ok {
				w.wakers = append(w.wakers, waker)
			}
		}
	}
	cause := queue.Cause{Message: message, Topics: queue.NodeChanged, CouldHelp: w.couldHelp}
	if w.anything || len(w.wakers) > 0 {
		cause.Topics = queue.AnyTopic
	} else if slices.ContainsFunc(a.Nodes(), func(node *framework.NodeInfo) bool {
		status := a.Rejection(node)
		return status == nil || !status.Unresolvable
	}) {
		cause.Topics |= queue.RoomFreed
	}
	if personal {
		cause.Key = string(pod.UID)
	} else {
		cause.Key = a.likeness(w)
	}
	if len(a.Nodes()) == 0 {
		cause.CouldHelp = func(queue.Event) bool { return true }
	}
	return cause
}

// likeness is the same for pods that the filters which objected cannot tell apart.
func (a *Attempt) likeness(w *wait) string {
	pod := a.pod.Pod
	key := cache.AppendString([]byte{0}, a.engine.Name)
	key = binary.AppendVarint(append(key, a.shape.key...), int64(a.pod.Priority))
	if w.preempts {
		key = append(key, 'p')
	}
	if len(w.wakers) == 0 {
		return string(key)
	}
	for i, check := range a.Checks {
		if a.objected[i] {
			key = cache.AppendString(append(key, 'o'), check.Plugin)
		}
	}
	key = cache.AppendLabels(cache.AppendString(append(key, 'n'), pod.Namespace), pod.Labels)
	if owner := metav1.GetControllerOfNoCopy(pod); owner != nil {
		key = cache.AppendString(append(key, 'c'), string(owner.UID))
	}
	return string(cache.AppendMessage(append(key, 's'), &corev1.PodSpec{
		Affinity: pod.Spec.Affinity, TopologySpreadConstraints: pod.Spec.TopologySpreadConstraints,
	}))
}

func (w *wait) couldHelp(event queue.Event) bool {
	if w.anything && event.Topic != queue.ObjectChanged {
		return true
	}
	for _, waker := range w.wakers {
		if waker.CouldHelp(event.Change) {
			return true
		}
	}
	node, nominated := w.cache.Node(event.Node), w.cache.Nomination(w.pod.Pod.UID)
	switch {
	case event.Topic == queue.NodeChanged && nominated == event.Node:
		return true
	case node == nil:
		return false
	case event.Topic == queue.NodeChanged:
		return w.nodeHelps(event.Change, node)
	case event.Topic != queue.RoomFreed:
		return false
	}
	if old, ok := event.Old.(*corev1.Pod); ok && old.UID == w.pod.Pod.UID {
		return false
	}
	if w.judge(node, false) == nil {
		return true
	}
	if nominated != "" {
		// Until its victims have gone, the pod may not preempt again.
		held := w.cache.Node(nominated)
		return held == nil || !AwaitsVictims(w.pod, held)
	}
	// The loss of a pod that could have been a victim gives preemption nothing new.
	if old, ok := event.Old.(*corev1.Pod); ok && ptr.Deref(old.Spec.Priority, 0) < w.pod.Priority && len(w.wakers) == 0 {
		return false
	}
	return w.preempts && w.judge(node, true) == nil
}

// nodeHelps is true of a new node that could ever hold the pod, and of a change
// that removes the node's first objection.
func (w *wait) nodeHelps(change framework.Change, node *framework.NodeInfo) bool {
	now := w.judge(node, false)
	old, updated := change.Old.(*corev1.Node)
	if !updated {
		return now == nil || !now.Unresolvable
	}
	w.scratch.SetNode(old)
	before := w.first(w.scratch)
	switch {
	case before == nil:
		return false
	case now == nil || now.Unresolvable != before.Unresolvable || !slices.Equal(now.Reasons, before.Reasons):
		return true
	}
	// More capacity may be too little by itself, yet enough for preemption.
	return w.preempts && !now.Unresolvable && w.judge(node, true) == nil
}

// judge runs the local filters on the node, with the nominated pods that count.
// It leaves that imagined node in scratch.
func (w *wait) judge(node *framework.NodeInfo, withoutLower bool) *framework.Status {
	w.scratch.Imagine(node)
	for _, other := range node.Nominated {
		if other.Priority >= w.pod.Priority && other.Pod.UID != w.pod.Pod.UID {
			w.scratch.AddPod(other)
		}
	}
	if withoutLower {
		for _, other := range slices.Backward(node.Pods) {
			if other.Priority < w.pod.Priority {
				w.scratch.RemovePod(other)
			}
		}
	}
	return w.first(w.scratch)
}

func (w *wait) first(node *framework.NodeInfo) *framework.Status {
	for i := range w.local {
		if status := w.local[i].judge(node); status != nil {
			return status
		}
	}
	return nil
}

// AwaitsVictims tells whether a preempted pod of lower priority is still on the node.
func AwaitsVictims(pod *framework.PodInfo, node *framework.NodeInfo) bool {
	return slices.ContainsFunc(node.Pods, func(other *framework.PodInfo) bool {
		return other.Evicting && other.Priority < pod.Priority
	})
}
