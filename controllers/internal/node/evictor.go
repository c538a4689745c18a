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
func NewEvictor(env component.Env) component.Runnable {
	c := newCaches(env)
	var exposed waits
	r := reconcile.NewRunner(env, reconcile.Options{}, func(now time.Time, key kube.Key) (p reconcile.Plan) {
		pod := c.pods.Get(key.Namespace, key.Name)
		if pod == nil || pod.DeletionTimestamp != nil {
			exposed.end(key)
			return p
		}
		limit, limited := podstate.Tolerance(pod, c.nodes.Get("", pod.Spec.NodeName))
		if limited {
			return planEviction(now, pod, exposed.since(now, pod).Add(limit))
		}
		if exposed.end(key) {
			p.Record(recorder.Normal(pod, "TaintManagerEviction", "Cancelling deletion of Pod %s", key))
		}
		return p
	})
	c.nodes.OnChange(func(old, current *corev1.Node) {
		if expels(old) || expels(current) {
			c.queuePods(r, informer.Latest(old, current).Name)
		}
	})
	c.pods.OnChange(func(old, current *corev1.Pod) {
		pod := informer.Latest(old, current)
		if old != nil && current != nil && old.Spec.NodeName == pod.Spec.NodeName && old.Generation == pod.Generation {
			return
		}
		if pod.Spec.NodeName != "" && expels(c.nodes.Get("", pod.Spec.NodeName)) {
			r.Add(kube.KeyOf(pod))
		}
	})
	return r
}

func expels(node *corev1.Node) bool {
	return node != nil && slices.ContainsFunc(node.Spec.Taints, func(t corev1.Taint) bool { return t.Effect == corev1.TaintEffectNoExecute })
}

func planEviction(now time.Time, pod *corev1.Pod, due time.Time) (p reconcile.Plan) {
	if now.Before(due) {
		p.WakeAt(due)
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
type waits struct{ pods sync.Map }

type wait struct {
	pod   types.UID
	since time.Time
}

func (w *waits) since(now time.Time, pod *corev1.Pod) time.Time {
	if known, ok := w.pods.Load(kube.KeyOf(pod)); ok && known.(wait).pod == pod.UID {
		return known.(wait).since
	}
	w.pods.Store(kube.KeyOf(pod), wait{pod.UID, now})
	return now
}

// end stops a pod's timer, and reports whether it had one.
func (w *waits) end(key kube.Key) bool {
	_, was := w.pods.LoadAndDelete(key)
	return was
}
