package node

import (
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/minicp-dev/minicp/internal/component"
	"github.com/minicp-dev/minicp/internal/informer"
	"github.com/minicp-dev/minicp/internal/kube"
	"github.com/minicp-dev/minicp/internal/podstate"
	"github.com/minicp-dev/minicp/internal/reconcile"
	"github.com/minicp-dev/minicp/internal/recorder"
)

// NewTaintEviction returns the controller that deletes pods from nodes with NoExecute taints.
func NewTaintEviction(env component.Env) component.Runnable {
	c := newCaches(env)
	var tainted podTimers
	r := reconcile.NewRunner(env, reconcile.Options{}, func(now time.Time, key kube.Key) (p reconcile.Plan) {
		pod := c.pods.Get(key.Namespace, key.Name)
		if pod == nil || pod.DeletionTimestamp != nil {
			tainted.end(key)
			return p
		}
		limit, limited := podstate.TolerationLimit(pod, c.nodes.Get("", pod.Spec.NodeName))
		if limited {
			return planEviction(now, pod, tainted.since(now, pod).Add(limit))
		}
		if tainted.end(key) {
			p.Record(recorder.Normal(pod, "TaintManagerEviction", "Cancelling deletion of Pod %s", key))
		}
		return p
	})
	c.nodes.OnChange(func(old, current *corev1.Node) {
		if hasNoExecuteTaint(old) || hasNoExecuteTaint(current) {
			c.queuePods(r, informer.Latest(old, current).Name)
		}
	})
	c.pods.OnChange(func(old, current *corev1.Pod) {
		pod := informer.Latest(old, current)
		if old != nil && current != nil && old.Spec.NodeName == pod.Spec.NodeName && old.Generation == pod.Generation {
			return
		}
		if pod.Spec.NodeName != "" && hasNoExecuteTaint(c.nodes.Get("", pod.Spec.NodeName)) {
			r.Add(kube.KeyOf(pod))
		}
	})
	return r
}

func hasNoExecuteTaint(node *corev1.Node) bool {
	return node != nil && slices.ContainsFunc(node.Spec.Taints, func(t corev1.Taint) bool { return t.Effect == corev1.TaintEffectNoExecute })
}

func planEviction(now time.Time, pod *corev1.Pod, due time.Time) (p reconcile.Plan) {
	if now.Before(due) {
		p.RequeueAt(due)
		return p
	}
	if marked, changed := podstate.WithCondition(pod, now, disruption(pod, "DeletionByTaintManager", "Taint manager: deleting due to NoExecute taint")); changed {
		p.Add(reconcile.UpdateStatus(marked))
	}
	p.Then(reconcile.Delete(pod))
	p.Record(recorder.Normal(pod, "TaintManagerEviction", "Marking for deletion Pod %s", kube.KeyOf(pod)))
	return p
}
