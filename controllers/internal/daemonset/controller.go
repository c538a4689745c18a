// Package daemonset runs one pod of each DaemonSet on every eligible node.
package daemonset

import (
	"maps"
	"slices"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/minicp-dev/minicp/controllers/internal/controllerref"
	"github.com/minicp-dev/minicp/controllers/internal/history"
	"github.com/minicp-dev/minicp/controllers/internal/workload"
	"github.com/minicp-dev/minicp/internal/component"
	"github.com/minicp-dev/minicp/internal/informer"
	"github.com/minicp-dev/minicp/internal/kube"
	"github.com/minicp-dev/minicp/internal/reconcile"
)

var kind = appsv1.SchemeGroupVersion.WithKind("DaemonSet")

// New returns the DaemonSet controller.
func New(env component.Env) component.Runnable {
	sets := informer.CacheOf[*appsv1.DaemonSet](env.Informers.Apps().V1().DaemonSets())
	pods := informer.CacheOf[*corev1.Pod](env.Informers.Core().V1().Pods())
	nodes := informer.CacheOf[*corev1.Node](env.Informers.Core().V1().Nodes())
	revisions := informer.CacheOf[*appsv1.ControllerRevision](env.Informers.Apps().V1().ControllerRevisions())
	ownedPods, ownedRevisions := controllerref.ChildrenIn(pods), controllerref.ChildrenIn(revisions)
	backoff := workload.NewBackoff(env, kind, sets, nodeOf)

	r := reconcile.NewRunner(env, reconcile.Options{}, func(now time.Time, key kube.Key) (p reconcile.Plan) {
		ds := sets.Get(key.Namespace, key.Name)
		if ds == nil {
			return p
		}
		h := history.Resolve(history.Owner{
			Object: ds, Kind: kind, Selector: selector(ds), Template: &ds.Spec.Template,
			Collisions: ds.Status.CollisionCount, HashLabel: hashLabel,
		}, ownedRevisions.Candidates(ds), func(name string) bool { return revisions.Get(ds.Namespace, name) != nil })
		if h.Latest == nil {
			p.Add(h.Pending...)
			return p
		}
		return plan(now, ds, h, nodes.List(), ownedPods.Candidates(ds), backoff.Delays(now, ds))
	})
	reconcile.For(r, sets)
	reconcile.Owns(r, pods, kind)
	reconcile.Owns(r, revisions, kind)
	reconcile.Adopts(r, pods, sets, selector)
	reconcile.Adopts(r, revisions, sets, selector)
	nodes.OnChange(func(old, current *corev1.Node) {
		if old != nil && current != nil && maps.Equal(old.Labels, current.Labels) &&
			slices.EqualFunc(old.Spec.Taints, current.Spec.Taints, func(a, b corev1.Taint) bool { return a.MatchTaint(&b) && a.Value == b.Value }) {
			return
		}
		for _, ds := range sets.List() {
			r.Add(kube.KeyOf(ds))
		}
	})
	r.RetryWhenAdmissionChanges()
	return r
}

func selector(ds *appsv1.DaemonSet) labels.Selector { return kube.Selector(ds.Spec.Selector) }
