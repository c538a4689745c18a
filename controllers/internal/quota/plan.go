package quota

import (
	"maps"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	"k8s.io/apimachinery/pkg/api/resource"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/minicp-dev/minicp/internal/kube"
	"github.com/minicp-dev/minicp/internal/quotausage"
	"github.com/minicp-dev/minicp/internal/reconcile"
)

// admissionGrace is how long usage that admission has charged is kept if its object does not appear.
const admissionGrace = 2 * time.Second

// pendingUsage protects the usage that admission has charged for objects that are not stored yet. Until the quota has
// been unchanged for admissionGrace, status.used drops only by amounts that were seen to be freed.
//
// For example, status.used says 5 pods, but only 4 exist, because the fifth is being created. A plain recount would
// write 4, and let one pod too many in. So it stays 5, or drops to 4 if a pod is deleted.
type pendingUsage struct {
	freed   corev1.ResourceList // never modified in place
	charged time.Time
}

func plan(now time.Time, cluster quotausage.Cluster, quota *corev1.ResourceQuota, a pendingUsage, installed func(schema.GroupResource) bool, list func(schema.GroupResource) []kube.Object) (p reconcile.Plan) {
	used, listed := corev1.ResourceList{}, map[schema.GroupResource]bool{}
	for name := range quota.Spec.Hard {
		if of, ok := quotausage.ResourceOf(name); ok && installed(of) {
			used[name], listed[of] = resource.Quantity{Format: resource.DecimalSI}, true
		}
		if claims := quotausage.DeviceClaims(); quotausage.Counts(claims, name) && installed(claims) {
			listed[claims] = true
		}
	}
	for of := range listed {
		for _, obj := range list(of) {
			if !quotausage.InScope(quota, obj) {
				continue
			}
			for name, amount := range cluster.Of(now, of, obj) {
				if total, ok := used[name]; ok {
					total.Add(amount)
					used[name] = total
				}
			}
			if pod, ok := obj.(*corev1.Pod); ok && quotausage.ChargedUntil(pod).After(now) {
				p.RequeueAt(quotausage.ChargedUntil(pod))
			}
		}
	}

	if graceEnds := a.charged.Add(admissionGrace); now.Before(graceEnds) {
		for name, charged := range excess(quota.Status.Used, a.freed) {
			if counted, ok := used[name]; ok && charged.Cmp(counted) > 0 {
				used[name] = charged
				p.RequeueAt(graceEnds)
			}
		}
	}

	next := *quota
	next.Status = corev1.ResourceQuotaStatus{Hard: quota.Spec.Hard, Used: used}
	if !equality.Semantic.DeepEqual(next.Status, quota.Status) {
		p.Add(reconcile.UpdateStatus(&next))
	}
	return p
}

func sum(a, b corev1.ResourceList) corev1.ResourceList {
	total := corev1.ResourceList{}
	maps.Copy(total, a)
	for name, amount := range b {
		amount = amount.DeepCopy()
		amount.Add(a[name])
		total[name] = amount
	}
	return total
}

// excess returns a minus b, for the entries in which a is greater.
func excess(a, b corev1.ResourceList) corev1.ResourceList {
	over := corev1.ResourceList{}
	for name, amount := range a {
		amount = amount.DeepCopy()
		if amount.Sub(b[name]); amount.Sign() > 0 {
			over[name] = amount
		}
	}
	return over
}
