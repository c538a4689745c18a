// Package loadbalancer gives each LoadBalancer Service an address, as a cloud would.
// Nothing listens on it.
package loadbalancer

import (
	"hash/fnv"
	"net/netip"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/minicp-dev/minicp/controllers/reconcile"
)

// poolSize counts the addresses of 198.18.0.0/16, which is set aside for tests and routed nowhere.
const poolSize = 1 << 16

// New returns the load balancer controller.
func New(env reconcile.Env) reconcile.Part {
	services := reconcile.CacheOf[*corev1.Service](env.Informers.Core().V1().Services())
	byAddress := services.Index("ingress", func(service *corev1.Service) (addresses []string) {
		for _, ingress := range service.Status.LoadBalancer.Ingress {
			addresses = append(addresses, ingress.IP)
		}
		return addresses
	})
	// One worker, so that two Services never pick the same free address.
	r := reconcile.NewRunner(env, reconcile.Options{Workers: 1}, func(_ time.Time, key reconcile.Key) reconcile.Plan {
		return plan(services.Get(key.Namespace, key.Name), func(address string) bool { return len(byAddress(address)) > 0 })
	})
	reconcile.For(r, services)
	return r
}

// plan leaves alone a Service that has an address, whoever gave it, or that names a class.
func plan(service *corev1.Service, taken func(address string) bool) (p reconcile.Plan) {
	if service == nil || service.Spec.Type != corev1.ServiceTypeLoadBalancer || service.Spec.LoadBalancerClass != nil ||
		service.DeletionTimestamp != nil || len(service.Status.LoadBalancer.Ingress) > 0 {
		return p
	}
	address, err := netip.ParseAddr(service.Spec.LoadBalancerIP)
	if err != nil {
		address = pick(service, taken)
	}
	if !address.IsValid() {
		p.Record(reconcile.Warning(service, "SyncLoadBalancerFailed", "Error syncing load balancer: all addresses of 198.18.0.0/16 are taken"))
		return p
	}
	next := *service
	next.Status.LoadBalancer.Ingress = []corev1.LoadBalancerIngress{{IP: address.String(), IPMode: new(corev1.LoadBalancerIPModeVIP)}}
	p.Add(reconcile.UpdateStatus(&next))
	p.Record(reconcile.Normal(service, "EnsuredLoadBalancer", "Ensured load balancer"))
	return p
}

// pick starts from the Service's name, so that it tends to get the same address in every run.
func pick(service *corev1.Service, taken func(string) bool) (none netip.Addr) {
	hash := fnv.New32a()
	hash.Write([]byte(reconcile.KeyOf(service).String()))
	for i := range uint32(poolSize) {
		n := hash.Sum32() + i
		if address := netip.AddrFrom4([4]byte{198, 18, byte(n >> 8), byte(n)}); byte(n) != 0 && byte(n) != 255 && !taken(address.String()) {
			return address
		}
	}
	return none
}
