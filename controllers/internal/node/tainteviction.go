package node

import (
	"slices"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"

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

// podTimers records when this process first saw each pod in some state, such as on a tainted node. It is not persisted,
// so time during which minicp was off does not count.
type podTimers struct{ pods sync.Map }

type podTimer struct {
	pod   types.UID
	since time.Time
}

func (w *podTimers) since(now time.Time, pod *corev1.Pod) time.Time {
	if known, ok := w.pods.Load(kube.KeyOf(pod)); ok && known.(podTimer).pod == pod.UID {
		return known.(podTimer).since
	}
	w.pods.Store(kube.KeyOf(pod), podTimer{pod.UID, now})
	return now
}

// end stops a pod's timer, and reports whether it had one.
func (w *podTimers) end(key kube.Key) bool {
	_, was := w.pods.LoadAndDelete(key)
	return was
}
