// Package statefulset runs each StatefulSet's numbered pods and their claims.
//
// A reconcile never scans the whole set. An ordinalIndex groups the ordinals by the action that they need, and an event
// reclassifies only its own ordinal.
package statefulset

import (
	"sync"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/minicp-dev/minicp/controllers/internal/controllerref"
	"github.com/minicp-dev/minicp/controllers/internal/history"
	"github.com/minicp-dev/minicp/controllers/internal/workload"
	"github.com/minicp-dev/minicp/internal/component"
	"github.com/minicp-dev/minicp/internal/features"
	"github.com/minicp-dev/minicp/internal/informer"
	"github.com/minicp-dev/minicp/internal/kube"
	"github.com/minicp-dev/minicp/internal/podlimit"
	"github.com/minicp-dev/minicp/internal/reconcile"
	"github.com/minicp-dev/minicp/internal/revision"
)

var kind = appsv1.SchemeGroupVersion.WithKind("StatefulSet")

type controller struct {
	sets      informer.Cache[*appsv1.StatefulSet]
	pods      informer.Cache[*corev1.Pod]
	claims    informer.Cache[*corev1.PersistentVolumeClaim]
	revisions informer.Cache[*appsv1.ControllerRevision]

	ownedPods      controllerref.Children[*corev1.Pod]
	ownedRevisions controllerref.Children[*appsv1.ControllerRevision]
	runner         *reconcile.Runner[kube.Key]
	backoff        *workload.Backoff
	podLimit       podlimit.Max

	mu      sync.Mutex
	tracked map[kube.Key]*tracker
}

// tracker keeps a set's ordinalIndex between reconciles.
type tracker struct {
	// ordinalIndex is used only by the worker that holds the set's key.
	ordinalIndex *ordinalIndex
	// changed holds the ordinals to reclassify.
	changed []int
}

// New returns the StatefulSet controller.
func New(env component.Env) component.Runnable {
	c := &controller{
		sets:      informer.CacheOf[*appsv1.StatefulSet](env.Informers.Apps().V1().StatefulSets()),
		pods:      informer.CacheOf[*corev1.Pod](env.Informers.Core().V1().Pods()),
		claims:    informer.CacheOf[*corev1.PersistentVolumeClaim](env.Informers.Core().V1().PersistentVolumeClaims()),
		revisions: informer.CacheOf[*appsv1.ControllerRevision](env.Informers.Apps().V1().ControllerRevisions()),
		tracked:   map[kube.Key]*tracker{},
	}
	c.ownedPods, c.ownedRevisions = controllerref.ChildrenIn(c.pods), controllerref.ChildrenIn(c.revisions)
	c.backoff, c.podLimit = workload.NewBackoff(env, kind, c.sets, nil), env.PodLimit.Max
	c.runner = reconcile.NewRunner(env, reconcile.Options{}, c.plan)
	byClaimPrefix := c.sets.Index("claim-prefix", func(set *appsv1.StatefulSet) (prefixes []string) {
		for i := range set.Spec.VolumeClaimTemplates {
			prefixes = append(prefixes, set.Namespace+"/"+set.Spec.VolumeClaimTemplates[i].Name+"-"+set.Name)
		}
		return prefixes
	})

	reconcile.For(c.runner, c.sets)
	c.pods.OnChange(func(old, current *corev1.Pod) {
		pod := informer.Latest(old, current)
		prefix, ordinal, numbered := splitOrdinal(pod.Name)
		if numbered {
			c.markChanged(kube.Key{Namespace: pod.Namespace, Name: prefix}, ordinal)
		}
		if ref := metav1.GetControllerOfNoCopy(pod); ref != nil && ref.Kind == kind.Kind && ref.Name != prefix {
			c.reset(kube.Key{Namespace: pod.Namespace, Name: ref.Name})
		}
	})
	c.claims.OnChange(func(old, current *corev1.PersistentVolumeClaim) {
		claim := informer.Latest(old, current)
		if prefix, ordinal, numbered := splitOrdinal(claim.Name); numbered {
			for _, set := range byClaimPrefix(claim.Namespace + "/" + prefix) {
				c.markChanged(kube.KeyOf(set), ordinal)
			}
		}
	})
	c.revisions.OnChange(func(old, current *appsv1.ControllerRevision) {
		for _, each := range [...]*appsv1.ControllerRevision{old, current} {
			if each == nil {
				continue
			}
			if ref := metav1.GetControllerOfNoCopy(each); ref != nil && ref.Kind == kind.Kind {
				c.reset(kube.Key{Namespace: each.Namespace, Name: ref.Name})
			}
		}
	})
	reconcile.Adopts(c.runner, c.revisions, c.sets, func(set *appsv1.StatefulSet) labels.Selector { return kube.Selector(set.Spec.Selector) })
	c.runner.RetryWhenAdmissionChanges()
	return c.runner
}

// markChanged records a change to an ordinal. A set without a tracker needs nothing: it does not exist, or is about to
// be indexed from scratch.
func (c *controller) markChanged(key kube.Key, ordinal int) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if t := c.tracked[key]; t != nil {
		t.changed = append(t.changed, ordinal)
		c.runner.Add(key)
	}
}

func (c *controller) reset(key kube.Key) {
	c.forget(key)
	c.runner.Add(key)
}

func (c *controller) forget(key kube.Key) {
	c.mu.Lock()
	defer c.mu.Unlock()
	delete(c.tracked, key)
}

func (c *controller) track(key kube.Key) (t *tracker, changed []int) {
	c.mu.Lock()
	defer c.mu.Unlock()
	t = c.tracked[key]
	if t == nil {
		t = &tracker{}
		c.tracked[key] = t
	}
	changed, t.changed = t.changed, nil
	return t, changed
}

func (c *controller) plan(now time.Time, key kube.Key) (p reconcile.Plan) {
	t, changed := c.track(key)
	set := c.sets.Get(key.Namespace, key.Name)
	if set == nil {
		c.forget(key)
		return p
	}
	if t.ordinalIndex != nil && t.ordinalIndex.validFor(set) {
		t.ordinalIndex.refresh(now, set, changed)
		return c.planFrom(t.ordinalIndex)
	}

	t.ordinalIndex = nil
	h := history.Resolve(history.Owner{
		Object: set, Kind: kind, Selector: kube.Selector(set.Spec.Selector), Template: &set.Spec.Template,
		Collisions: set.Status.CollisionCount, HashLabel: revision.StatefulSetHashLabel,
		ExactMatch: !features.Enabled(features.StatefulSetSemanticRevisionComparison),
	}, c.ownedRevisions.Candidates(set), func(name string) bool { return c.revisions.Get(set.Namespace, name) != nil })
	if h.Latest == nil {
		p.Add(h.Pending...)
		return p
	}
	pods := c.ownedPods.Candidates(set)
	if p.Add(releaseMisnamed(set, pods)...); p.HasWrites() {
		p.Requeue()
		return p
	}
	t.ordinalIndex = newOrdinalIndex(now, set, h, pods, lookup{
		pod:   func(name string) *corev1.Pod { return c.pods.Get(key.Namespace, name) },
		claim: func(name string) *corev1.PersistentVolumeClaim { return c.claims.Get(key.Namespace, name) },
	})
	return c.planFrom(t.ordinalIndex)
}

func (c *controller) planFrom(x *ordinalIndex) reconcile.Plan {
	x.podLimit, x.delay = c.podLimit, c.backoff.Delays(x.now, x.set)[""]
	return x.plan()
}
