// Package daemonset runs one pod of each DaemonSet on every eligible node.
package daemonset

import (
	"maps"
	"slices"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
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

type controller struct {
	sets           informer.Cache[*appsv1.DaemonSet]
	nodes          informer.Cache[*corev1.Node]
	revisions      informer.Cache[*appsv1.ControllerRevision]
	ownedRevisions controllerref.Children[*appsv1.ControllerRevision]
	tracker        *workload.Tracker[*nodeIndex]
}

// New returns the DaemonSet controller.
func New(env component.Env) component.Runnable {
	sets := informer.CacheOf[*appsv1.DaemonSet](env.Informers.Apps().V1().DaemonSets())
	pods := informer.CacheOf[*corev1.Pod](env.Informers.Core().V1().Pods())
	nodes := informer.CacheOf[*corev1.Node](env.Informers.Core().V1().Nodes())
	revisions := informer.CacheOf[*appsv1.ControllerRevision](env.Informers.Apps().V1().ControllerRevisions())
	backoff := workload.NewBackoff(env, kind, sets, nodeOf)
	var c *controller
	r := reconcile.NewRunner(env, reconcile.Options{}, func(now time.Time, key kube.Key) reconcile.Plan {
		return c.plan(now, key, backoff.Delays)
	})
	c = newController(sets, pods, nodes, revisions, r.Add)
	reconcile.For(r, sets)
	reconcile.Owns(r, pods, kind)
	reconcile.Owns(r, revisions, kind)
	reconcile.Adopts(r, revisions, sets, selector)
	r.RetryWhenAdmissionChanges()
	return r
}

func newController(sets informer.Cache[*appsv1.DaemonSet], pods informer.Cache[*corev1.Pod], nodes informer.Cache[*corev1.Node],
	revisions informer.Cache[*appsv1.ControllerRevision], queue func(kube.Key),
) *controller {
	c := &controller{
		sets: sets, nodes: nodes, revisions: revisions, ownedRevisions: controllerref.ChildrenIn(revisions),
		tracker: workload.NewTracker[*nodeIndex](kind, sets, pods, selector, workload.AnyPod, queue),
	}
	nodes.OnChange(func(old, current *corev1.Node) {
		if old != nil && current != nil && maps.Equal(old.Labels, current.Labels) &&
			slices.EqualFunc(old.Spec.Taints, current.Spec.Taints, func(a, b corev1.Taint) bool { return a.MatchTaint(&b) && a.Value == b.Value }) {
			return
		}
		for _, ds := range sets.List() {
			c.tracker.MarkNode(ds.UID, informer.Latest(old, current).Name)
			queue(kube.KeyOf(ds))
		}
	})
	return c
}

func (c *controller) plan(now time.Time, key kube.Key, delays func(time.Time, metav1.Object) map[string]workload.Delay) (p reconcile.Plan) {
	ds := c.sets.Get(key.Namespace, key.Name)
	if ds == nil {
		c.tracker.Forget(key)
		return p
	}
	t, revisions := c.tracker.Track(ds), c.ownedRevisions.Candidates(ds)
	if t.Index == nil || !t.Index.validFor(ds, revisions) {
		h := history.Resolve(history.Owner{
			Object: ds, Kind: kind, Selector: selector(ds), Template: &ds.Spec.Template,
			Collisions: ds.Status.CollisionCount, HashLabel: hashLabel,
		}, revisions, func(name string) bool { return c.revisions.Get(ds.Namespace, name) != nil })
		if h.Latest == nil {
			c.tracker.Forget(key)
			p.Add(h.Pending...)
			return p
		}
		t.Reset(ds, selector(ds), newNodeIndex(ds, h, revisions, c.nodes))
	}
	claims, markedNodes := t.Sync(ds)
	maps.Copy(t.Index.changed, markedNodes)
	if len(claims) > 0 {
		p.Add(claims...)
		return p
	}
	return t.Index.plan(now, ds, delays(now, ds))
}

func selector(ds *appsv1.DaemonSet) labels.Selector { return kube.Selector(ds.Spec.Selector) }
