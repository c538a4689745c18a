package node

import (
	"slices"
	"time"

	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/minicp-dev/minicp/internal/component"
	"github.com/minicp-dev/minicp/internal/informer"
	"github.com/minicp-dev/minicp/internal/kube"
	"github.com/minicp-dev/minicp/internal/nodestate"
	"github.com/minicp-dev/minicp/internal/podstate"
	"github.com/minicp-dev/minicp/internal/reconcile"
	"github.com/minicp-dev/minicp/internal/recorder"
)

// NewLifecycle returns the node lifecycle controller. It marks nodes without heartbeats and their pods as not ready,
// and taints nodes by their conditions.
func NewLifecycle(env component.Env, unlimitedEviction bool) component.Runnable {
	c := newCaches(env)
	monitor := &heartbeats{clock: env.Clock, nodes: map[string]*nodeHealth{}}
	r := reconcile.NewRunner(env, reconcile.Options{}, func(now time.Time, name string) reconcile.Plan {
		node := c.nodes.Get("", name)
		if node == nil {
			return reconcile.Plan{}
		}
		return planLifecycle(now, node, monitor.timedOut(now, name), c.podsOn)
	})
	monitor.onTimeout = r.Add

	c.nodes.OnChange(func(old, current *corev1.Node) {
		if current == nil {
			monitor.forget(old.Name)
			env.Events.Record(env.Component, recorder.Normal(old, "RemovingNode", "Node %s event: Removing Node %[1]s from Controller", old.Name))
			return
		}
		if old == nil {
			env.Events.Record(env.Component, recorder.Normal(current, "RegisteredNode", "Node %s event: Registered Node %[1]s in Controller", current.Name))
		}
		if old == nil || isHeartbeat(nodestate.Condition(old, corev1.NodeReady), nodestate.Condition(current, corev1.NodeReady)) {
			monitor.observe(current.Name)
		}
		r.Add(current.Name)
	})
	informer.CacheOf[*coordinationv1.Lease](env.Informers.Coordination().V1().Leases()).OnChange(func(old, current *coordinationv1.Lease) {
		if current != nil && current.Namespace == corev1.NamespaceNodeLease && (old == nil || !old.Spec.RenewTime.Equal(current.Spec.RenewTime)) &&
			c.nodes.Get("", current.Name) != nil {
			monitor.observe(current.Name)
		}
	})
	return component.Group{r, newEvictionTainter(env, c.nodes, unlimitedEviction)}
}

// isHeartbeat reports whether a change of the Ready condition came from the kubelet.
func isHeartbeat(old, current corev1.NodeCondition) bool {
	return current.Status != corev1.ConditionUnknown && (old.Status != current.Status || !old.LastHeartbeatTime.Equal(&current.LastHeartbeatTime))
}

func planLifecycle(now time.Time, node *corev1.Node, timedOut bool, podsOn func(string) []*corev1.Pod) (p reconcile.Plan) {
	ready := nodestate.Condition(node, corev1.NodeReady).Status
	if timedOut && ready != corev1.ConditionUnknown {
		p.Add(reconcile.UpdateStatus(withUnknownStatus(now, node)))
		if ready == corev1.ConditionTrue {
			p.Record(recorder.Normal(node, "NodeNotReady", "Node %s status is now: NodeNotReady", node.Name))
		}
		return p
	}
	taints, changed := taintsByCondition(now, node)
	if beta := staleBetaLabels(node); changed || len(beta) > 0 {
		next := *node
		next.Spec.Taints, next.Labels = taints, labels.Merge(node.Labels, beta)
		p.Add(reconcile.Update(&next))
	}
	if ready == corev1.ConditionTrue || ready == "" {
		return p
	}
	for _, pod := range podsOn(node.Name) {
		if !podstate.Ready(pod) {
			continue
		}
		unready := *podstate.Condition(&pod.Status, corev1.PodReady)
		unready.Status = corev1.ConditionFalse
		next, _ := podstate.WithCondition(pod, now, unready)
		p.Add(reconcile.UpdateStatus(next).WithEvent(func(_ kube.Object, err error) (none recorder.Event) {
			if err != nil {
				return none
			}
			return recorder.Warning(pod, "NodeNotReady", "Node is not ready")
		}))
	}
	return p
}

// staleBetaLabels returns the deprecated labels that lack the value of their stable forms.
func staleBetaLabels(node *corev1.Node) (stale labels.Set) {
	for _, stable := range []string{corev1.LabelOSStable, corev1.LabelArchStable} {
		if value, ok := node.Labels[stable]; ok && node.Labels["beta."+stable] != value {
			stale = labels.Merge(stale, labels.Set{"beta." + stable: value})
		}
	}
	return stale
}

func withUnknownStatus(now time.Time, node *corev1.Node) *corev1.Node {
	next := *node
	next.Status.Conditions = slices.Clone(node.Status.Conditions)
	for _, kind := range []corev1.NodeConditionType{corev1.NodeReady, corev1.NodeMemoryPressure, corev1.NodeDiskPressure, corev1.NodePIDPressure} {
		unknown := corev1.NodeCondition{Type: kind, Status: corev1.ConditionUnknown, LastTransitionTime: metav1.NewTime(now)}
		if i := slices.IndexFunc(next.Status.Conditions, func(c corev1.NodeCondition) bool { return c.Type == kind }); i >= 0 {
			unknown.LastHeartbeatTime = next.Status.Conditions[i].LastHeartbeatTime
			unknown.Reason, unknown.Message = "NodeStatusUnknown", "Kubelet stopped posting node status."
			next.Status.Conditions[i] = unknown
		} else {
			unknown.LastHeartbeatTime = node.CreationTimestamp
			unknown.Reason, unknown.Message = "NodeStatusNeverUpdated", "Kubelet never posted node status."
			next.Status.Conditions = append(next.Status.Conditions, unknown)
		}
	}
	return &next
}

func taintsByCondition(now time.Time, node *corev1.Node) (taints []corev1.Taint, changed bool) {
	taints = slices.Clone(node.Spec.Taints)
	const effect = corev1.TaintEffectNoSchedule
	keep := func(key string, wanted bool) {
		switch i := slices.IndexFunc(taints, func(t corev1.Taint) bool { return t.Key == key && t.Effect == effect }); {
		case wanted && i < 0:
			taints, changed = append(taints, corev1.Taint{Key: key, Effect: effect, TimeAdded: new(metav1.NewTime(now))}), true
		case !wanted && i >= 0:
			taints, changed = slices.Delete(taints, i, i+1), true
		}
	}
	is := func(kind corev1.NodeConditionType, status corev1.ConditionStatus) bool {
		return nodestate.Condition(node, kind).Status == status
	}
	keep(corev1.TaintNodeNotReady, is(corev1.NodeReady, corev1.ConditionFalse))
	keep(corev1.TaintNodeUnreachable, is(corev1.NodeReady, corev1.ConditionUnknown))
	keep(corev1.TaintNodeMemoryPressure, is(corev1.NodeMemoryPressure, corev1.ConditionTrue))
	keep(corev1.TaintNodeDiskPressure, is(corev1.NodeDiskPressure, corev1.ConditionTrue))
	keep(corev1.TaintNodePIDPressure, is(corev1.NodePIDPressure, corev1.ConditionTrue))
	keep(corev1.TaintNodeNetworkUnavailable, is(corev1.NodeNetworkUnavailable, corev1.ConditionTrue))
	keep(corev1.TaintNodeUnschedulable, node.Spec.Unschedulable)
	return taints, changed
}
