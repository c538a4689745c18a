package node

import (
	"cmp"
	"slices"
	"sync/atomic"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/minicp-dev/minicp/internal/component"
	"github.com/minicp-dev/minicp/internal/informer"
	"github.com/minicp-dev/minicp/internal/kube"
	"github.com/minicp-dev/minicp/internal/nodestate"
	"github.com/minicp-dev/minicp/internal/podstate"
	"github.com/minicp-dev/minicp/internal/reconcile"
)

const (
	// quarantine is how long a pod may name a node that does not exist.
	quarantine = 40 * time.Second
	// maxFinished is how many finished pods a cluster keeps.
	maxFinished = 12500
)

// NewPodGC returns the pod garbage collector, which deletes the pods that no kubelet will.
func NewPodGC(env component.Env) component.Runnable {
	c := newCaches(env)
	var orphaned podTimers
	r := reconcile.NewRunner(env, reconcile.Options{}, func(now time.Time, key kube.Key) (p reconcile.Plan) {
		pod := c.pods.Get(key.Namespace, key.Name)
		if pod == nil {
			orphaned.end(key)
			return p
		}
		node := c.nodes.Get("", pod.Spec.NodeName)
		if node == nil && pod.Spec.NodeName != "" {
			return planOrphan(now, pod, orphaned.since(now, pod).Add(quarantine))
		}
		orphaned.end(key)
		if pod.DeletionTimestamp != nil && (node == nil || outOfService(node)) {
			return failAndDelete(pod, pod)
		}
		return p
	})
	c.nodes.OnChange(func(old, current *corev1.Node) {
		if current == nil {
			// The node was deleted, and is not just late to register, so its pods skip the quarantine.
			for _, pod := range c.podsOn(old.Name) {
				orphaned.since(time.Time{}, pod)
			}
		}
		if old == nil || current == nil || outOfService(current) {
			c.queuePods(r, informer.Latest(old, current).Name)
		}
	})

	var finished atomic.Int64
	trimmer := reconcile.NewRunner(env, reconcile.Options{Workers: 1}, func(time.Time, struct{}) reconcile.Plan {
		return trimFinished(c.pods.List(), maxFinished)
	})
	c.pods.OnChange(func(old, current *corev1.Pod) {
		if was, is := old != nil && podstate.Finished(old), current != nil && podstate.Finished(current); was && !is {
			finished.Add(-1)
		} else if is && !was && finished.Add(1) > maxFinished {
			trimmer.Add(struct{}{})
		}

		pod := informer.Latest(old, current)
		switch placed := old == nil || current == nil || old.Spec.NodeName != pod.Spec.NodeName; {
		case pod.Spec.NodeName == "":
			if pod.DeletionTimestamp != nil && current != nil {
				r.Add(kube.KeyOf(pod))
			}
		case placed || pod.DeletionTimestamp != nil:
			if node := c.nodes.Get("", pod.Spec.NodeName); node == nil || outOfService(node) {
				r.Add(kube.KeyOf(pod))
			}
		}
	})
	return component.Group{r, trimmer}
}

// outOfService reports whether an administrator has declared the node dead.
func outOfService(node *corev1.Node) bool {
	return slices.ContainsFunc(node.Spec.Taints, func(t corev1.Taint) bool { return t.Key == corev1.TaintNodeOutOfService }) &&
		!nodestate.Ready(node)
}

func planOrphan(now time.Time, pod *corev1.Pod, due time.Time) (p reconcile.Plan) {
	if now.Before(due) {
		p.RequeueAt(due)
		return p
	}
	marked, _ := podstate.WithCondition(pod, now, disruption(pod, "DeletionByPodGC", "PodGC: node no longer exists"))
	return failAndDelete(pod, marked)
}

// failAndDelete marks a pod Failed and then force-deletes it, because a Job counts only finished pods.
func failAndDelete(pod, marked *corev1.Pod) (p reconcile.Plan) {
	if !podstate.Finished(pod) {
		failed := *marked
		failed.Status.Phase = corev1.PodFailed
		p.Add(reconcile.UpdateStatus(&failed))
	}
	// A graceful deletion takes two writes, and minicp may have restarted between them.
	if grace := pod.DeletionGracePeriodSeconds; grace == nil || *grace > 0 || len(pod.Finalizers) == 0 {
		p.Then(reconcile.DeleteNow(pod))
	}
	return p
}

// trimFinished deletes the oldest finished pods, and keeps limit of them.
func trimFinished(pods []*corev1.Pod, limit int) (p reconcile.Plan) {
	pods = slices.DeleteFunc(pods, func(pod *corev1.Pod) bool { return !podstate.Finished(pod) || pod.DeletionTimestamp != nil })
	slices.SortFunc(pods, func(a, b *corev1.Pod) int {
		return cmp.Or(a.CreationTimestamp.Compare(b.CreationTimestamp.Time), cmp.Compare(a.Name, b.Name))
	})
	for _, pod := range pods[:max(len(pods)-limit, 0)] {
		p.Add(reconcile.DeleteNow(pod))
	}
	return p
}
