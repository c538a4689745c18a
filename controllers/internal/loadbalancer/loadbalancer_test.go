package loadbalancer

import (
	"slices"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"

	"github.com/minicp-dev/minicp/internal/plantest"
)

func TestAddresses(t *testing.T) {
	var taken []string
	address := func(more string) string {
		service := plantest.Object[corev1.Service]("{metadata: {name: web, finalizers: ["+finalizer+"]}, spec: {type: LoadBalancer}}", more)
		for _, written := range plantest.Written[*corev1.Service](plan(service, func(a string) bool { return slices.Contains(taken, a) })) {
			return written.Status.LoadBalancer.Ingress[0].IP
		}
		return ""
	}
	for range 3 {
		next := address("")
		if !strings.HasPrefix(next, "198.18.") || slices.Contains(taken, next) {
			t.Fatalf("gave %q after %q", next, taken)
		}
		taken = append(taken, next)
	}
	plantest.Equal(t, address("spec: {loadBalancerIP: 192.0.2.1}"), "192.0.2.1")
	plantest.Equal(t, address("spec: {loadBalancerClass: example.com/own}"), "")
	plantest.Equal(t, address("status: {loadBalancer: {ingress: [{hostname: given}]}}"), "")
}
