package engine

import (
	"encoding/binary"
	"math"
	"slices"
	"strconv"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/utils/ptr"

	"github.com/minicp-dev/minicp/scheduler/framework"
	"github.com/minicp-dev/minicp/scheduler/internal/cache"
	"github.com/minicp-dev/minicp/scheduler/internal/queue"
)

// queueingHint decides which events requeue an unschedulable pod.
type queueingHint struct {
	cache *cache.Cache
	pod   *framework.PodInfo
	// local are the node-local filters. They are run again on the node that changed.
	local []PreparedFilter
	// wakers are the queueing hints of the other filters that rejected a node.
	wakers []framework.Waker
	// anyEvent is set if an extender, or a filter without a queueing hint, rejected a node.
	anyEvent bool
	// preempts is set if a PostFilter plugin may evict pods, and defaultPreemptionOnly if that plugin is
	// DefaultPreemption.
	preempts, defaultPreemptionOnly bool
	// passesLocal marks, by index, the nodes that pass the node-local filters. Freeing resources there changes
	// nothing.
	passesLocal []bool
	scratch     *framework.NodeInfo
}

// Cause says which events could make the pod schedulable. Call it after the pod's nomination is in the cache.
func (a *Attempt) Cause(message string) queue.Cause {
	pod := a.pod.Pod
	w := &queueingHint{
		cache: a.Cache, pod: a.pod, scratch: &a.engine.withNominated, anyEvent: a.byExtender != nil, defaultPreemptionOnly: a.engine.DefaultPreemptionOnly,
		preempts: len(a.engine.PostFilters) > 0 && ptr.Deref(pod.Spec.PreemptionPolicy, "") != corev1.PreemptNever,
	}
	nominated := a.Nomination(pod.UID) != ""
	cause := queue.Cause{Message: message, EventKinds: queue.NodeChanged, MinPriority: math.MinInt32, QueueingHint: w.couldHelp}
	if len(a.Nodes()) == 0 {
		cause.QueueingHint = func(queue.Event) bool { return true }
	}
	// Pods get the same key if they look the same to every filter that rejected a node.
	key := append(cache.AppendString([]byte{0}, a.engine.Name), a.class.key...)
	key = strconv.AppendBool(binary.AppendVarint(key, int64(a.pod.Priority)), w.preempts)
	ungrouped := w.anyEvent || nominated
	for i, prepared := range a.Filters {
		if prepared.NodeLocal {
			w.local = append(w.local, prepared)
		} else if a.rejectedBy[i] {
			cause.EventKinds |= w.register(prepared.Filter)
			if groupable, ok := prepared.Filter.(Groupable); ok {
				key = groupable.AppendGroupKey(cache.AppendString(key, prepared.Plugin))
			} else {
				ungrouped = true
			}
		}
	}
	if cause.Key = string(key); ungrouped {
		cause.Key = string(pod.UID)
	}
	if w.anyEvent {
		cause.EventKinds = queue.AnyEvent
	} else if slices.ContainsFunc(a.Nodes(), func(node *framework.NodeInfo) bool {
		status := a.Rejection(node)
		return status == nil || !status.Unresolvable
	}) {
		cause.EventKinds |= queue.PodRemoved
		w.findNodesPassingLocal()
	}
	if w.preempts && w.defaultPreemptionOnly && !ungrouped && len(w.wakers) == 0 {
		// No node fits even without its lower-priority pods, so removing one of those cannot help.
		cause.MinPriority = a.pod.Priority
	}
	return cause
}

func (w *queueingHint) findNodesPassingLocal() {
	if len(w.wakers) == 0 {
		return
	}
	w.passesLocal = make([]bool, w.cache.IndexLimit())
	for _, node := range w.cache.Nodes() {
		w.passesLocal[node.Index] = len(node.Nominated) == 0 && w.firstRejection(node) == nil
	}
}

// register adds the hint of a filter that rejected a node, and returns the kinds of event that it needs.
func (w *queueingHint) register(filter framework.Filter) queue.EventKind {
	waker, ok := filter.(framework.Waker)
	if !ok {
		w.anyEvent = true
		return queue.AnyEvent
	}
	w.wakers = append(w.wakers, waker)
	if extension, ok := waker.(EnqueueExtension); ok {
		return extension.EventsToRegister()
	}
	return queue.AnyEvent
}

func (w *queueingHint) couldHelp(event queue.Event) bool {
	if w.anyEvent && event.EventKind != queue.ObjectChanged {
		return true
	}
	for _, waker := range w.wakers {
		if waker.CouldHelp(event.Change) {
			return true
		}
	}
	node, nominated := w.cache.Node(event.Node), w.cache.Nomination(w.pod.Pod.UID)
	switch {
	case event.EventKind == queue.NodeChanged && nominated == event.Node:
		return true
	case node == nil:
		return false
	case event.EventKind == queue.NodeChanged:
		return w.nodeChangeHelps(event.Change, node)
	}
	return event.EventKind == queue.PodRemoved && w.podRemovalHelps(event, node, nominated)
}

// podRemovalHelps reports whether another pod's removal from a node could help.
func (w *queueingHint) podRemovalHelps(event queue.Event, node *framework.NodeInfo, nominated string) bool {
	other := event.Old.(*corev1.Pod)
	passesLocal := node.Index < len(w.passesLocal) && w.passesLocal[node.Index]
	switch {
	case other.UID == w.pod.Pod.UID:
		return false
	case !passesLocal && !event.SameRequests && w.evaluate(node, false) == nil:
		return true
	case nominated != "":
		// Until its victims have gone, the pod may not preempt again.
		nominatedNode := w.cache.Node(nominated)
		return nominatedNode == nil || !AwaitsVictims(w.pod, nominatedNode)
	case passesLocal || !w.preempts:
		return false
	case w.defaultPreemptionOnly && ptr.Deref(other.Spec.Priority, 0) < w.pod.Priority:
		return false // preemption has tried without that pod already
	}
	return !w.defaultPreemptionOnly || w.evaluate(node, true) == nil
}

// nodeChangeHelps is true for a new node that could ever fit the pod, and for an update that changes why the node
// rejects it.
func (w *queueingHint) nodeChangeHelps(change framework.Change, node *framework.NodeInfo) bool {
	now := w.evaluate(node, false)
	old, updated := change.Old.(*corev1.Node)
	if !updated {
		return now == nil || !now.Unresolvable
	}
	w.scratch.SetNode(old)
	before := w.firstRejection(w.scratch)
	switch {
	case before == nil:
		return false
	case now == nil || now.Unresolvable != before.Unresolvable || !slices.Equal(now.Reasons, before.Reasons):
		return true
	}
	// More capacity may be too little by itself, yet enough for preemption.
	return w.preempts && !now.Unresolvable && w.evaluate(node, true) == nil
}

// evaluate runs the node-local filters on a copy of the node that includes nominated pods of equal or higher
// priority. The copy stays in scratch.
func (w *queueingHint) evaluate(node *framework.NodeInfo, withoutLower bool) *framework.Status {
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
	return w.firstRejection(w.scratch)
}

func (w *queueingHint) firstRejection(node *framework.NodeInfo) *framework.Status {
	for i := range w.local {
		if status := w.local[i].evaluate(node); status != nil {
			return status
		}
	}
	return nil
}

// AwaitsVictims reports whether a preempted pod of lower priority is still on the node.
func AwaitsVictims(pod *framework.PodInfo, node *framework.NodeInfo) bool {
	return slices.ContainsFunc(node.Pods, func(other *framework.PodInfo) bool {
		return other.Evicting && other.Priority < pod.Priority
	})
}
