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

// NewTTL returns the controller of the nodes' TTL annotation.
func NewTTL(env component.Env) component.Runnable {
	nodes := informer.CacheOf[*corev1.Node](env.Informers.Core().V1().Nodes())
	var count, step int
	var seconds atomic.Int64
	r := reconcile.NewRunner(env, reconcile.Options{Workers: 2}, func(_ time.Time, name string) (p reconcile.Plan) {
		want := strconv.FormatInt(seconds.Load(), 10)
		if node := nodes.Get("", name); node != nil && node.Annotations[corev1.ObjectTTLAnnotationKey] != want {
			next := *node
			next.Annotations = labels.Merge(node.Annotations, labels.Set{corev1.ObjectTTLAnnotationKey: want})
			p.Add(reconcile.Update(&next))
		}
		return p
	})
	nodes.OnChange(func(old, current *corev1.Node) {
		if old == nil {
			if count++; count > ttlSteps[step].most {
				step++
			}
		} else if current == nil {
			if count--; count < ttlSteps[step].fewest {
				step--
			}
		}
		// As in Kubernetes, an existing node gets the new value at its next update.
		seconds.Store(int64(ttlSteps[step].seconds))
		if current != nil && current.Annotations[corev1.ObjectTTLAnnotationKey] != strconv.Itoa(ttlSteps[step].seconds) {
			r.Add(current.Name)
		}
	})
	return r
}
