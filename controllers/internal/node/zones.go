package node

import (
	"cmp"
	"slices"
	"sync/atomic"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/minicp-dev/minicp/internal/component"
	"github.com/minicp-dev/minicp/internal/informer"
	"github.com/minicp-dev/minicp/internal/nodestate"
	"github.com/minicp-dev/minicp/internal/reconcile"
)

// The defaults of kube-controller-manager's --node-eviction-rate, --secondary-node-eviction-rate,
// --unhealthy-zone-threshold and --large-cluster-size-threshold.
const (
	evictionInterval          = 10 * time.Second
	secondaryEvictionInterval = 100 * time.Second
	unhealthyZonePercent      = 55
	largeZone                 = 50

	excludeDisruptionLabel = "node.kubernetes.io/exclude-disruption"
)

// newEvictionTainter returns the runner that gives unready nodes their NoExecute taints.
func newEvictionTainter(env component.Env, nodes informer.Cache[*corev1.Node], unlimited bool) component.Runnable {
	involved := func(node *corev1.Node) bool {
		return node != nil && (evictionKey(node) != "" || slices.ContainsFunc(node.Spec.Taints, isEvictionTaint))
	}
	var count atomic.Int64
	r := reconcile.NewRunner(env, reconcile.Options{Workers: 1}, func(now time.Time, _ struct{}) reconcile.Plan {
		return planEvictionTaints(now, nodes.List(), unlimited)
	})
	nodes.OnChange(func(old, current *corev1.Node) {
		if was, is := involved(old), involved(current); is && !was {
			count.Add(1)
		} else if was && !is {
			count.Add(-1)
		}
		if count.Load() > 0 {
			r.Add(struct{}{})
		}
	})
	return r
}

// evictionKey is the key of the NoExecute taint that the node's Ready condition calls for, if any.
func evictionKey(node *corev1.Node) string {
	switch nodestate.Condition(node, corev1.NodeReady).Status {
	case corev1.ConditionFalse:
		return corev1.TaintNodeNotReady
	case corev1.ConditionUnknown:
		return corev1.TaintNodeUnreachable
	}
	return ""
}

func isEvictionTaint(taint corev1.Taint) bool {
	return taint.Effect == corev1.TaintEffectNoExecute && (taint.Key == corev1.TaintNodeNotReady || taint.Key == corev1.TaintNodeUnreachable)
}

type zone struct {
	ready, unready int
	lastTainted    time.Time
}

func zoneOf(node *corev1.Node) [2]string {
	return [2]string{
		cmp.Or(node.Labels[corev1.LabelFailureDomainBetaRegion], node.Labels[corev1.LabelTopologyRegion]),
		cmp.Or(node.Labels[corev1.LabelFailureDomainBetaZone], node.Labels[corev1.LabelTopologyZone]),
	}
}

// interval returns the minimum time between tainting two nodes of the zone. evicts is false if none may be tainted.
func (z *zone) interval() (_ time.Duration, evicts bool) {
	total := z.ready + z.unready
	if z.ready > 0 && z.unready > 2 && 100*z.unready >= unhealthyZonePercent*total {
		return secondaryEvictionInterval, total > largeZone
	}
	return evictionInterval, true
}

// planEvictionTaints rate-limits NoExecute taints, because many unready nodes suggest a failure of the control plane or
// the network, not of the nodes. If no node is ready, it evicts nothing.
func planEvictionTaints(now time.Time, nodes []*corev1.Node, unlimited bool) (p reconcile.Plan) {
	zones, ready, unready := map[[2]string]*zone{}, 0, 0
	for _, node := range nodes {
		z := cmp.Or(zones[zoneOf(node)], &zone{})
		zones[zoneOf(node)] = z
		switch _, excluded := node.Labels[excludeDisruptionLabel]; {
		case excluded:
		case nodestate.Ready(node):
			z.ready, ready = z.ready+1, ready+1
		default:
			z.unready, unready = z.unready+1, unready+1
		}
		for _, taint := range node.Spec.Taints {
			if isEvictionTaint(taint) && taint.TimeAdded != nil && taint.TimeAdded.After(z.lastTainted) && !taint.TimeAdded.After(now) {
				z.lastTainted = taint.TimeAdded.Time
			}
		}
	}
	slices.SortFunc(nodes, func(a, b *corev1.Node) int { return cmp.Compare(a.Name, b.Name) })
	for _, node := range nodes {
		key, z := evictionKey(node), zones[zoneOf(node)]
		if ready == 0 && unready > 0 && !unlimited {
			key = ""
		}
		taints := slices.DeleteFunc(slices.Clone(node.Spec.Taints), func(t corev1.Taint) bool { return isEvictionTaint(t) && t.Key != key })
		removed := len(taints) < len(node.Spec.Taints)
		switch interval, evicts := z.interval(); {
		case key == "" || slices.ContainsFunc(taints, isEvictionTaint):
			if !removed {
				continue
			}
		case removed || unlimited || evicts && !now.Before(z.lastTainted.Add(interval)):
			taints = append(taints, corev1.Taint{Key: key, Effect: corev1.TaintEffectNoExecute, TimeAdded: new(metav1.NewTime(now))})
			z.lastTainted = now
		default:
			if evicts {
				p.RequeueAt(z.lastTainted.Add(interval))
			}
			continue
		}
		next := *node
		next.Spec.Taints = taints
		write := reconcile.Update(&next)
		write.Isolated = true
		p.Add(write)
	}
	return p
}
