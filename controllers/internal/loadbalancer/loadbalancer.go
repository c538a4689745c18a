// Package loadbalancer gives each LoadBalancer Service an address, as a cloud would.
// Nothing listens on it.
package loadbalancer

import (
	"hash/fnv"
	"net/netip"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/minicp-dev/minicp/internal/component"
	"github.com/minicp-dev/minicp/internal/informer"
	"github.com/minicp-dev/minicp/internal/kube"
	"github.com/minicp-dev/minicp/internal/reconcile"
	"github.com/minicp-dev/minicp/internal/recorder"
)

// pool is part of a range reserved for benchmarking (RFC 2544), which is not routed.
var pool = netip.MustParsePrefix("198.18.0.0/16")

const (
	poolSize  = 1 << 16
	finalizer = "service.kubernetes.io/load-balancer-cleanup"
)

// New returns the load balancer controller.
func New(env component.Env) component.Runnable {
	services := informer.CacheOf[*corev1.Service](env.Informers.Core().V1().Services())
	byAddress := services.Index("ingress", func(service *corev1.Service) (addresses []string) {
		for _, ingress := range service.Status.LoadBalancer.Ingress {
			addresses = append(addresses, ingress.IP)
		}
		return addresses
	})
	// One worker, so that two Services never pick the same free address.
	r := reconcile.NewRunner(env, reconcile.Options{Workers: 1}, func(_ time.Time, key kube.Key) reconcile.Plan {
		return plan(services.Get(key.Namespace, key.Name), func(address string) bool { return len(byAddress(address)) > 0 })
	})
	reconcile.For(r, services)
	return r
}

// plan ignores a Service that has a loadBalancerClass, or an address that another controller assigned.
func plan(service *corev1.Service, taken func(address string) bool) (p reconcile.Plan) {
	if service == nil {
		return p
	}
	next, ingress := *service, service.Status.LoadBalancer.Ingress
	wanted := service.Spec.Type == corev1.ServiceTypeLoadBalancer && service.Spec.LoadBalancerClass == nil && service.DeletionTimestamp == nil
	switch held, ours := slices.Contains(service.Finalizers, finalizer), gaveAddress(service); {
	case !wanted && held && ours:
		next.Status.LoadBalancer = corev1.LoadBalancerStatus{}
		p.Add(reconcile.UpdateStatus(&next))
	case !wanted && held && (service.Spec.LoadBalancerClass == nil || service.Spec.Type != corev1.ServiceTypeLoadBalancer):
		next.Finalizers = slices.DeleteFunc(slices.Clone(service.Finalizers), func(f string) bool { return f == finalizer })
		p.Add(reconcile.Update(&next))
		p.Record(recorder.Normal(service, "DeletingLoadBalancer", "Deleting load balancer"))
		p.Record(recorder.Normal(service, "DeletedLoadBalancer", "Deleted load balancer"))
	case !wanted || len(ingress) > 0 && !ours:
	case !held:
		next.Finalizers = append(slices.Clone(service.Finalizers), finalizer)
		p.Add(reconcile.Update(&next))
	default:
		return planAddress(service, taken)
	}
	return p
}

func gaveAddress(service *corev1.Service) bool {
	return len(service.Status.LoadBalancer.Ingress) == 1 && slices.ContainsFunc(service.ManagedFields, func(entry metav1.ManagedFieldsEntry) bool {
		return entry.Manager == "kube-controller-manager" && strings.Contains(entry.FieldsV1.GetRawString(), `"f:ingress"`)
	})
}

// planAddress gives the Service its loadBalancerIP, or else an address of the pool.
func planAddress(service *corev1.Service, taken func(address string) bool) (p reconcile.Plan) {
	var current netip.Addr
	for _, ingress := range service.Status.LoadBalancer.Ingress {
		current, _ = netip.ParseAddr(ingress.IP)
	}
	address, err := netip.ParseAddr(service.Spec.LoadBalancerIP)
	if err != nil {
		address = current
		if !pool.Contains(address) {
			address = pick(service, taken)
		}
	}
	if !address.IsValid() {
		p.Record(recorder.Warning(service, "SyncLoadBalancerFailed", "Error syncing load balancer: all addresses of %s are taken", pool))
	} else if address != current {
		next := *service
		next.Status.LoadBalancer.Ingress = []corev1.LoadBalancerIngress{{IP: address.String(), IPMode: new(corev1.LoadBalancerIPModeVIP)}}
		p.Add(reconcile.UpdateStatus(&next))
		p.Record(recorder.Normal(service, "EnsuringLoadBalancer", "Ensuring load balancer"))
		p.Record(recorder.Normal(service, "EnsuredLoadBalancer", "Ensured load balancer"))
	}
	return p
}

// pick returns a free address. It starts from a hash of the Service's name, so a Service usually gets the same address
// in every run.
func pick(service *corev1.Service, taken func(string) bool) (none netip.Addr) {
	hash := fnv.New32a()
	hash.Write([]byte(kube.KeyOf(service).String()))
	for i := range uint32(poolSize) {
		n := hash.Sum32() + i
		if address := netip.AddrFrom4([4]byte{198, 18, byte(n >> 8), byte(n)}); byte(n) != 0 && byte(n) != 255 && !taken(address.String()) {
			return address
		}
	}
	return none
}
