// Package servicecidr marks ServiceCIDRs as Ready, and keeps a deleted one while Services have addresses in it.
package servicecidr

import (
	"net/netip"
	"slices"
	"time"

	networkingv1 "k8s.io/api/networking/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/minicp-dev/minicp/internal/component"
	"github.com/minicp-dev/minicp/internal/informer"
	"github.com/minicp-dev/minicp/internal/kube"
	"github.com/minicp-dev/minicp/internal/reconcile"
)

const (
	finalizer = "networking.k8s.io/service-cidr-finalizer"
	allocator = "ipallocator.k8s.io"
)

// New returns the controller.
func New(env component.Env) component.Runnable {
	cidrs := informer.CacheOf[*networkingv1.ServiceCIDR](env.Informers.Networking().V1().ServiceCIDRs())
	addresses := informer.CacheOf[*networkingv1.IPAddress](env.Informers.Networking().V1().IPAddresses())
	r := reconcile.NewRunner(env, reconcile.Options{Workers: 1}, func(now time.Time, key kube.Key) reconcile.Plan {
		cidr := cidrs.Get("", key.Name)
		return plan(now, cidr, cidr != nil && cidr.DeletionTimestamp != nil && inUse(cidr, cidrs.List(), addresses.List()))
	})
	reconcile.For(r, cidrs)
	queueTerminating := func() {
		for _, cidr := range cidrs.List() {
			if cidr.DeletionTimestamp != nil {
				r.Add(kube.KeyOf(cidr))
			}
		}
	}
	cidrs.OnChange(func(_, _ *networkingv1.ServiceCIDR) { queueTerminating() })
	addresses.OnChange(func(_, current *networkingv1.IPAddress) {
		if current == nil {
			queueTerminating()
		}
	})
	return r
}

func plan(now time.Time, cidr *networkingv1.ServiceCIDR, inUse bool) (p reconcile.Plan) {
	if cidr == nil {
		return p
	}
	next, protected := cidr.DeepCopy(), slices.Contains(cidr.Finalizers, finalizer)
	ready := metav1.Condition{
		Type: networkingv1.ServiceCIDRConditionReady, Status: metav1.ConditionTrue, Message: "Kubernetes Service CIDR is ready", LastTransitionTime: metav1.NewTime(now),
	}
	switch deleted := cidr.DeletionTimestamp != nil; {
	case !deleted && !protected:
		next.Finalizers = append(next.Finalizers, finalizer)
		p.Add(reconcile.Update(next))
		return p
	case deleted && !inUse:
		if protected {
			next.Finalizers = slices.DeleteFunc(next.Finalizers, func(name string) bool { return name == finalizer })
			p.Add(reconcile.Update(next))
		}
		return p
	case deleted:
		ready.Status, ready.Reason = metav1.ConditionFalse, networkingv1.ServiceCIDRReasonTerminating
		ready.Message = "There are still IPAddresses referencing the ServiceCIDR, please remove them or create a new ServiceCIDR"
	}
	if meta.SetStatusCondition(&next.Status.Conditions, ready) {
		p.Add(reconcile.UpdateStatus(next))
	}
	return p
}

// inUse tells whether a Service has an address in cidr that no other live ServiceCIDR covers.
func inUse(cidr *networkingv1.ServiceCIDR, all []*networkingv1.ServiceCIDR, addresses []*networkingv1.IPAddress) bool {
	return slices.ContainsFunc(addresses, func(address *networkingv1.IPAddress) bool {
		return address.Labels[networkingv1.LabelManagedBy] == allocator && contains(cidr, address) &&
			!slices.ContainsFunc(all, func(other *networkingv1.ServiceCIDR) bool {
				return other.DeletionTimestamp == nil && contains(other, address)
			})
	})
}

func contains(cidr *networkingv1.ServiceCIDR, address *networkingv1.IPAddress) bool {
	ip, _ := netip.ParseAddr(address.Name)
	return slices.ContainsFunc(cidr.Spec.CIDRs, func(text string) bool {
		prefix, _ := netip.ParsePrefix(text)
		return prefix.Contains(ip)
	})
}
