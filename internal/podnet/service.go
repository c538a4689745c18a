package podnet

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"net/netip"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/utils/ptr"

	"github.com/minicp-dev/minicp/internal/podstate"
	"github.com/minicp-dev/minicp/internal/saturate"
)

// ErrNoEndpoints is the refusal by a Service without a ready endpoint.
var ErrNoEndpoints = fmt.Errorf("%w: the Service has no ready endpoints", ErrRefused)

// Endpoint is one backend of a Service's port. Pod is nil if no pod has the address.
type Endpoint struct {
	Address netip.Addr
	Pod     *corev1.Pod
	Port    Port
}

// endpoints returns a Service's ready backends, in order of address. Without a port, their ports are left out.
// It reads the selected pods and not their EndpointSlices, so that a Service answers as soon as a client has seen its pod Ready.
func (n *Network) endpoints(service *corev1.Service, port *corev1.ServicePort) (ready []Endpoint) {
	if selector := service.Spec.Selector; len(selector) > 0 {
		selects := labels.SelectorFromValidatedSet(selector)
		for _, pod := range n.pods.InNamespace(service.Namespace) {
			if !selects.Matches(labels.Set(pod.Labels)) || pod.Status.PodIP == "" || podstate.Finished(pod) ||
				!service.Spec.PublishNotReadyAddresses && (!podstate.Ready(pod) || pod.DeletionTimestamp != nil) {
				continue
			}
			e := Endpoint{Address: addressOf(pod), Pod: pod}
			if port != nil {
				e.Port = portOf(port.Protocol, podstate.TargetPort(pod, *port))
			}
			ready = append(ready, e)
		}
	}
	for _, slice := range n.slices.InNamespace(service.Namespace) {
		if slice.Labels[discoveryv1.LabelServiceName] == service.Name && slice.Labels[discoveryv1.LabelManagedBy] != "endpointslice-controller.k8s.io" {
			ready = append(ready, n.endpointsIn(slice, port)...)
		}
	}
	slices.SortFunc(ready, func(a, b Endpoint) int { return a.Address.Compare(b.Address) })
	return slices.DeleteFunc(ready, func(e Endpoint) bool { return port != nil && e.Port.Number == 0 })
}

func (n *Network) endpointsIn(slice *discoveryv1.EndpointSlice, port *corev1.ServicePort) (ready []Endpoint) {
	var target Port
	for _, p := range slice.Ports {
		if port != nil && ptr.Deref(p.Name, "") == port.Name {
			target = portOf(port.Protocol, ptr.Deref(p.Port, 0))
		}
	}
	for _, listed := range slice.Endpoints {
		address, err := netip.ParseAddr(listed.Addresses[0])
		if err != nil || !ptr.Deref(listed.Conditions.Ready, true) {
			continue
		}
		e := Endpoint{Address: address, Port: target}
		if pods := n.podsAt()(address.String()); len(pods) > 0 {
			e.Pod = pods[0]
		}
		ready = append(ready, e)
	}
	return ready
}

// balancer spreads a Service's connections in turn, and remembers the endpoints of clients with session affinity.
type balancer struct {
	turn     int
	sessions map[netip.Addr]session
}

type session struct {
	endpoint netip.Addr
	expires  time.Time
}

// Pick chooses the endpoint for a connection to a Service's port. Pods without a program are passed over, so that one
// program can answer for a whole Deployment.
func (h Host) Pick(ctx context.Context, service *corev1.Service, port corev1.ServicePort) (Endpoint, error) {
	n := h.network
	ready := n.endpoints(service, &port)
	if h.pod != nil && ptr.Deref(service.Spec.InternalTrafficPolicy, "") == corev1.ServiceInternalTrafficPolicyLocal {
		ready = slices.DeleteFunc(ready, func(e Endpoint) bool { return e.Pod == nil || e.Pod.Spec.NodeName != h.pod.Spec.NodeName })
	}
	if len(ready) == 0 {
		return Endpoint{}, ErrNoEndpoints
	} else if !slices.ContainsFunc(ready, func(e Endpoint) bool { return e.Pod != nil }) {
		return Endpoint{}, ErrOutside
	}
	ready = slices.DeleteFunc(ready, func(e Endpoint) bool { return e.Pod == nil || errors.Is(n.Answers(ctx, e.Pod, e.Port), ErrNoProgram) })
	if len(ready) == 0 {
		return Endpoint{}, ErrNoProgram
	}

	n.mu.Lock()
	defer n.mu.Unlock()
	b := n.balancers[service.UID]
	if b == nil {
		b = &balancer{sessions: map[netip.Addr]session{}}
		n.balancers[service.UID] = b
	}
	b.turn++
	chosen := b.turn % len(ready)
	if service.Spec.SessionAffinity != corev1.ServiceAffinityClientIP {
		return ready[chosen], nil
	}
	now := n.Now()
	maps.DeleteFunc(b.sessions, func(_ netip.Addr, s session) bool { return now.After(s.expires) })
	if i := slices.IndexFunc(ready, func(e Endpoint) bool { return e.Address == b.sessions[h.address].endpoint }); i >= 0 {
		chosen = i
	}
	seconds := corev1.DefaultClientIPServiceAffinitySeconds
	if config := service.Spec.SessionAffinityConfig; config != nil && config.ClientIP != nil {
		seconds = ptr.Deref(config.ClientIP.TimeoutSeconds, seconds)
	}
	b.sessions[h.address] = session{ready[chosen].Address, now.Add(saturate.Seconds(seconds))}
	return ready[chosen], nil
}

// AddrPort returns the endpoint's address and port.
func (e Endpoint) AddrPort() netip.AddrPort { return netip.AddrPortFrom(e.Address, e.Port.Number) }

// Backend returns the pod that a call of the API server to a Service's port goes to, if something listens there.
func (n *Network) Backend(ctx context.Context, namespace, name string, port int32) (_ netip.AddrPort, found bool) {
	service := n.services.Get(namespace, name)
	for range maxAliases {
		if service != nil && service.Spec.Type == corev1.ServiceTypeExternalName {
			parts := append(strings.Split(service.Spec.ExternalName, "."), "")
			service = n.services.Get(parts[1], parts[0])
		}
	}
	for _, p := range ptr.Deref(service, corev1.Service{}).Spec.Ports {
		if p.Port == port && p.Protocol == corev1.ProtocolTCP {
			endpoint, err := n.Outside(namespace).Pick(ctx, service, p)
			return endpoint.AddrPort(), err == nil
		}
	}
	return netip.AddrPort{}, false
}
