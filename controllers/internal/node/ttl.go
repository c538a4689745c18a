package node

import (
	"math"
	"strconv"
	"sync/atomic"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/minicp-dev/minicp/internal/component"
	"github.com/minicp-dev/minicp/internal/informer"
	"github.com/minicp-dev/minicp/internal/reconcile"
)

// ttlStep says how long kubelets may cache objects in a cluster of a given size. The ranges overlap, so that a cluster
// whose size hovers at a boundary does not keep rewriting its nodes. For example, the TTL rises to 15s at 101 nodes,
// and falls back to 0 at 89.
type ttlStep struct{ fewest, most, seconds int }

var ttlSteps = []ttlStep{{0, 100, 0}, {90, 500, 15}, {450, 1000, 30}, {900, 2000, 60}, {1800, math.MaxInt, 300}}

// clusterSize tracks the number of nodes, and the index in ttlSteps that applies.
type clusterSize struct{ nodes, step int }

// add changes the number of nodes by 1 or -1.
func (s *clusterSize) add(delta int) {
	s.nodes += delta
	if s.nodes > ttlSteps[s.step].most {
		s.step++
	} else if s.nodes < ttlSteps[s.step].fewest {
		s.step--
	}
}

func (s *clusterSize) ttlSeconds() int { return ttlSteps[s.step].seconds }

// NewTTL returns the controller of the nodes' TTL annotation.
func NewTTL(env component.Env) component.Runnable {
	nodes := informer.CacheOf[*corev1.Node](env.Informers.Core().V1().Nodes())
	var (
		size    clusterSize // used only by the event handler
		seconds atomic.Int64
	)
	r := reconcile.NewRunner(env, reconcile.Options{Workers: 2}, func(_ time.Time, name string) reconcile.Plan {
		return planTTL(nodes.Get("", name), int(seconds.Load()))
	})
	nodes.OnChange(func(old, current *corev1.Node) {
		if old == nil {
			size.add(1)
		} else if current == nil {
			size.add(-1)
		}
		// As in Kubernetes, an existing node gets the new value at its next update.
		seconds.Store(int64(size.ttlSeconds()))
		if needsTTL(current, size.ttlSeconds()) {
			r.Add(current.Name)
		}
	})
	return r
}

func needsTTL(node *corev1.Node, seconds int) bool {
	return node != nil && node.Annotations[corev1.ObjectTTLAnnotationKey] != strconv.Itoa(seconds)
}

func planTTL(node *corev1.Node, seconds int) (p reconcile.Plan) {
	if needsTTL(node, seconds) {
		next := *node
		next.Annotations = labels.Merge(node.Annotations, labels.Set{corev1.ObjectTTLAnnotationKey: strconv.Itoa(seconds)})
		p.Add(reconcile.Update(&next))
	}
	return p
}
