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
	// preempts is set if a PostFilter might make room, and plainly if that is DefaultPreemption alone.
	preempts, plainly bool
	// roomy has, by index, the nodes that only the wakers' filters object to. More room there changes nothing.
	roomy   []bool
	scratch *framework.NodeInfo
}

// Cause says what a pod that fits nowhere waits for. Call it after the remedy has
// been entered in the cache.
func (a *Attempt) Cause(message string) queue.Cause {
	pod := a.pod.Pod
	w := &wait{
		cache: a.Cache, pod: a.pod, scratch: &a.engine.withNominated, anything: a.byExtender != nil, plainly: a.engine.Preempts,
		preempts: len(a.engine.PostFilters) > 0 && ptr.Deref(pod.Spec.PreemptionPolicy, "") != corev1.PreemptNever,
	}
	nominated := a.Nomination(pod.UID) != ""
	cause := queue.Cause{Message: message, Topics: queue.NodeChanged, Floor: math.MinInt32, CouldHelp: w.couldHelp}
	if len(a.Nodes()) == 0 {
		cause.CouldHelp = func(queue.Event) bool { return true }
	}
	// The key is the same for pods that the filters which objected cannot tell apart.
	key := append(cache.AppendString([]byte{0}, a.engine.Name), a.shape.key...)
	key = strconv.AppendBool(binary.AppendVarint(key, int64(a.pod.Priority)), w.preempts)
	personal := w.anything || nominated
	for i, check := range a.Checks {
		if check.Local {
			w.local = append(w.local, check)
		} else if a.objected[i] {
			cause.Topics |= w.listen(check.Filter)
			if shared, ok := check.Filter.(Shared); ok {
				key = shared.AppendLikeness(cache.AppendString(key, check.Plugin))
			} else {
				personal = true
			}
		}
	}
	if cause.Key = string(key); personal {
		cause.Key = string(pod.UID)
	}
	if w.anything {
		cause.Topics = queue.AnyTopic
	} else if slices.ContainsFunc(a.Nodes(), func(node *framework.NodeInfo) bool {
		status := a.Rejection(node)
		return status == nil || !status.Unresolvable
	}) {
		cause.Topics |= queue.RoomFreed
		w.findRoomy()
	}
	if w.preempts && w.plainly && !personal && len(w.wakers) == 0 {
		// Preemption has found every node wanting even without its pods of lower priority.
		cause.Floor = a.pod.Priority
	}
	return cause
}

func (w *wait) findRoomy() {
	if len(w.wakers) == 0 {
		return
	}
	w.roomy = make([]bool, w.cache.Slots())
	for _, node := range w.cache.Nodes() {
		w.roomy[node.Index] = len(node.Nominated) == 0 && w.first(node) == nil
	}
}

// listen takes in a filter that objected, and returns the topics that it must hear of.
func (w *wait) listen(filter framework.Filter) queue.Topic {
	waker, ok := filter.(framework.Waker)
	if !ok {
		w.anything = true
		return queue.AnyTopic
	}
	w.wakers = append(w.wakers, waker)
	if selective, ok := waker.(Selective); ok {
		return selective.Topics()
	}
	return queue.AnyTopic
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
	}
	return event.Topic == queue.RoomFreed && w.roomHelps(event, node, nominated)
}

// roomHelps weighs the room that another pod has left on a node.
func (w *wait) roomHelps(event queue.Event, node *framework.NodeInfo, nominated string) bool {
	other := event.Old.(*corev1.Pod)
	roomy := node.Index < len(w.roomy) && w.roomy[node.Index]
	switch {
	case other.UID == w.pod.Pod.UID:
		return false
	case !roomy && !event.SameRoom && w.judge(node, false) == nil:
		return true
	case nominated != "":
		// Until its victims have gone, the pod may not preempt again.
		held := w.cache.Node(nominated)
		return held == nil || !AwaitsVictims(w.pod, held)
	case roomy || !w.preempts:
		return false
	case w.plainly && ptr.Deref(other.Spec.Priority, 0) < w.pod.Priority:
		return false // preemption has tried without that pod already
	}
	return !w.plainly || w.judge(node, true) == nil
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
