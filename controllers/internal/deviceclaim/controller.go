// Package deviceclaim is the ResourceClaim controller. It creates pods' claims from templates, and frees the claims of
// pods that have ended.
package deviceclaim

import (
	"time"

	corev1 "k8s.io/api/core/v1"
	resourcev1 "k8s.io/api/resource/v1"
	"k8s.io/dynamic-resource-allocation/resourceclaim"

	"github.com/minicp-dev/minicp/internal/component"
	"github.com/minicp-dev/minicp/internal/devicestate"
	"github.com/minicp-dev/minicp/internal/informer"
	"github.com/minicp-dev/minicp/internal/kube"
	"github.com/minicp-dev/minicp/internal/podrefs"
	"github.com/minicp-dev/minicp/internal/podstate"
	"github.com/minicp-dev/minicp/internal/reconcile"
)

// caches are what the plans read.
type caches struct {
	pods      informer.Cache[*corev1.Pod]
	claims    informer.Cache[*resourcev1.ResourceClaim]
	templates informer.Cache[*resourcev1.ResourceClaimTemplate]
	// generatedFor takes a pod's UID.
	generatedFor func(string) []*resourcev1.ResourceClaim
}

func newCaches(pods informer.Cache[*corev1.Pod], claims informer.Cache[*resourcev1.ResourceClaim], templates informer.Cache[*resourcev1.ResourceClaimTemplate]) caches {
	return caches{pods, claims, templates, claims.Index("owner-pod", func(claim *resourcev1.ResourceClaim) []string {
		if owner := devicestate.OwnerPod(claim); owner != nil {
			return []string{string(owner.UID)}
		}
		return nil
	})}
}

// key names a pod or a claim.
type key struct {
	kube.Key
	isClaim bool
}

// New returns the controller.
func New(env component.Env) component.Runnable {
	group := env.Informers.Resource().V1()
	c := newCaches(informer.CacheOf[*corev1.Pod](env.Informers.Core().V1().Pods()),
		informer.CacheOf[*resourcev1.ResourceClaim](group.ResourceClaims()), informer.CacheOf[*resourcev1.ResourceClaimTemplate](group.ResourceClaimTemplates()))
	r := reconcile.NewRunner(env, reconcile.Options{}, func(_ time.Time, k key) reconcile.Plan {
		if k.isClaim {
			return c.planClaim(env.API, c.claims.Get(k.Namespace, k.Name))
		}
		return c.planPod(c.pods.Get(k.Namespace, k.Name))
	})
	c.pods.OnChange(func(old, pod *corev1.Pod) { c.podChanged(r, old, pod) })
	podsOf := devicestate.PodsByClaim(c.pods)
	c.claims.OnChange(func(old, current *resourcev1.ResourceClaim) {
		claim := informer.Latest(old, current)
		if current != nil {
			r.Add(key{kube.KeyOf(claim), true})
		}
		if owner := devicestate.OwnerPod(claim); owner != nil && (old == nil || current == nil) {
			r.Add(key{Key: kube.Key{Namespace: claim.Namespace, Name: owner.Name}})
		}
		if current != nil && current.Status.Allocation != nil && (old == nil || old.Status.Allocation == nil) {
			for _, pod := range podsOf(kube.KeyOf(claim)) {
				if pod.Spec.NodeName != "" {
					r.Add(key{Key: kube.KeyOf(pod)})
				}
			}
		}
	})
	c.templates.OnChange(func(old, template *resourcev1.ResourceClaimTemplate) {
		if old != nil {
			return
		}
		for _, pod := range c.pods.InNamespace(template.Namespace) {
			if len(pod.Spec.ResourceClaims) > 0 {
				r.Add(key{Key: kube.KeyOf(pod)})
			}
		}
	})
	r.RetryWhenAdmissionChanges()
	return r
}

func (c caches) podChanged(r *reconcile.Runner[key], old, current *corev1.Pod) {
	switch pod := informer.Latest(old, current); {
	case !devicestate.HasClaims(pod):
	case current == nil || hasEnded(pod):
		for _, name := range podrefs.ResourceClaims(pod) {
			r.Add(key{kube.Key{Namespace: pod.Namespace, Name: name}, true})
		}
		for _, claim := range c.generatedFor(string(pod.UID)) {
			r.Add(key{kube.KeyOf(claim), true})
		}
	case old == nil || old.Spec.NodeName != pod.Spec.NodeName || !resourceclaim.PodStatusEqual(old.Status.ResourceClaimStatuses, pod.Status.ResourceClaimStatuses):
		r.Add(key{Key: kube.KeyOf(pod)})
	}
}

// hasEnded reports whether a pod will never use its devices again. One that is terminating on a node still does.
func hasEnded(pod *corev1.Pod) bool {
	return podstate.Finished(pod) || pod.DeletionTimestamp != nil && pod.Spec.NodeName == ""
}
