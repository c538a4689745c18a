// Package disruption computes how many evictions each PodDisruptionBudget allows.
//
// An eviction decrements the same status that this controller writes. Both use the resourceVersion that they read, so
// concurrent evictions cannot exceed the budget.
package disruption

import (
	"maps"
	"slices"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/client-go/dynamic"

	"github.com/minicp-dev/minicp/controllers/internal/selection"
	"github.com/minicp-dev/minicp/internal/clock"
	"github.com/minicp-dev/minicp/internal/component"
	"github.com/minicp-dev/minicp/internal/informer"
	"github.com/minicp-dev/minicp/internal/kube"
	"github.com/minicp-dev/minicp/internal/podstate"
	"github.com/minicp-dev/minicp/internal/reconcile"
)

type budget = policyv1.PodDisruptionBudget

// evictions maps the names in one version of status.disruptedPods to the UIDs of the evicted pods. A name is not
// enough, because a StatefulSet may recreate the pod before the next reconcile.
type evictions struct {
	version string
	pods    map[string]types.UID
}

// New returns the disruption controller.
func New(env component.Env) component.Runnable {
	budgets := informer.CacheOf[*budget](env.Informers.Policy().V1().PodDisruptionBudgets())
	pods := informer.CacheOf[*corev1.Pod](env.Informers.Core().V1().Pods())
	sizes := &scales{catalog: env.Catalog, client: dynamic.NewForConfigOrDie(env.Config), readers: map[types.UID]sets.Set[kube.Key]{}}
	var (
		selected *selection.Index
		granted  sync.Map // a budget's key to its evictions
	)
	evictionsOf := func(key kube.Key) evictions {
		stored, _ := granted.Load(key)
		e, _ := stored.(evictions)
		return e
	}

	r := reconcile.NewRunner(env, reconcile.Options{}, func(now time.Time, key kube.Key) reconcile.Plan {
		pdb := budgets.Get(key.Namespace, key.Name)
		if pdb == nil {
			selected.Forget(key)
			return reconcile.Plan{}
		}
		var reads reconcile.Plan
		p := plan(now, pdb, selected.Pods(key, kube.Selector(pdb.Spec.Selector)), evictionsOf(key),
			func(namespace string, ref metav1.OwnerReference) (types.UID, int32, bool) {
				return sizes.of(&reads, key, namespace, ref)
			})
		if reads.HasWrites() {
			reads.Requeue()
			// If the scale cannot be read, fall back to p, which allows no eviction and reports why.
			reads.OnFailure = func(error) reconcile.Plan { return p }
			return reads
		}
		return p
	})
	selected = selection.New(pods, func(old, current *corev1.Pod) bool {
		return podstate.Ready(old) != podstate.Ready(current) || (old.DeletionTimestamp == nil) != (current.DeletionTimestamp == nil) ||
			!slices.EqualFunc(old.OwnerReferences, current.OwnerReferences, func(a, b metav1.OwnerReference) bool { return a.UID == b.UID })
	}, r.Add)
	budgets.OnChange(func(old, current *budget) {
		key := kube.KeyOf(informer.Latest(old, current))
		if current == nil {
			granted.Delete(key)
		} else {
			granted.Store(key, evictionsOf(key).after(old, current, func(name string) *corev1.Pod { return pods.Get(key.Namespace, name) }))
		}
		r.Add(key)
	})
	rereadScales := func() {
		sizes.custom.Clear()
		for _, pdb := range budgets.List() {
			r.Add(kube.KeyOf(pdb))
		}
	}
	// A CRD's change is seen here a moment before it is served, so the first read may meet the old definition.
	onceServed := env.Clock.NewTimer(clock.Exact, rereadScales)
	// Any other object with a generation may be a workload whose scale a budget depends on.
	env.Catalog.OnChange(func(resource kube.Resource, old, current kube.Object) {
		if resource.Kind == "CustomResourceDefinition" {
			rereadScales()
			onceServed.Set(env.Clock.Now().Add(time.Second))
		}
		if old != nil && resource.Namespaced && resource.Kind != "Pod" && old.GetGeneration() > 0 && (current == nil || current.GetGeneration() != old.GetGeneration()) {
			for key := range sizes.invalidate(old.GetUID()) {
				r.Add(key)
			}
		}
	})
	return r
}

func (e evictions) after(old, current *budget, podNamed func(string) *corev1.Pod) evictions {
	next := evictions{current.ResourceVersion, map[string]types.UID{}}
	// Two evictions of one name within a second leave the same entry.
	repeated := old != nil && current.Status.DisruptionsAllowed < old.Status.DisruptionsAllowed &&
		maps.Equal(old.Status.DisruptedPods, current.Status.DisruptedPods)
	for name, at := range current.Status.DisruptedPods {
		if uid, known := e.pods[name]; known && old != nil && !repeated && old.Status.DisruptedPods[name].Time.Equal(at.Time) {
			next.pods[name] = uid
		} else if pod := podNamed(name); pod != nil {
			next.pods[name] = pod.UID
		}
	}
	return next
}
