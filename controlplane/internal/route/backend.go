package route

import (
	"context"
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/client-go/informers"

	"github.com/minicp-dev/minicp/internal/informer"
	"github.com/minicp-dev/minicp/internal/podstate"
)

// The reasons why a Service has no backend, as an APIService's Available condition names them.
const (
	ServiceNotFound  = "ServiceNotFound"
	ServicePortError = "ServicePortError"
	MissingEndpoints = "MissingEndpoints"
)

// NoBackendError is the failure that a real cluster has too.
type NoBackendError struct{ Reason, Message string }

func (e *NoBackendError) Error() string { return e.Message }

// leniency is what a lenient cluster needs in order to find a Ready pod behind a Service.
type leniency struct {
	services informer.Cache[*corev1.Service]
	pods     informer.Cache[*corev1.Pod]
}

// AssumePodsAnswer makes the table lenient. Call it before the table is used.
func (t *Table) AssumePodsAnswer(factory informers.SharedInformerFactory) {
	core := factory.Core().V1()
	t.lenient = &leniency{informer.CacheOf[*corev1.Service](core.Services()), informer.CacheOf[*corev1.Pod](core.Pods())}
}

// Lenient tells whether a Service's backend can depend on its pods.
func (t *Table) Lenient() bool { return t.lenient != nil }

// Simulates tells whether only a simulated pod can answer for a Service.
func (t *Table) Simulates(namespace, name string, port int32) bool {
	address, _ := t.Resolve(namespace, name, port)
	return address == "" && t.lenient != nil
}

// podSuffix marks a host as an address of the pod network, to which Dial must not open a socket.
const podSuffix = ".pod.minicp.invalid"

// Resolve is the one place that decides who answers for a Service: the user's route or a program's listener, whose HOST:PORT
// for Dial it returns, or else in a lenient cluster a Ready simulated pod, which has no address, or else nobody.
func (t *Table) Resolve(namespace, name string, port int32) (address string, _ error) {
	service := namespace + "/" + name
	if route, ok := t.All()[service]; ok {
		return route.Address, nil
	}
	if t.Network != nil {
		if pod, found := t.Network.Backend(context.Background(), namespace, name, port); found {
			return fmt.Sprintf("%s%s:%d", pod.Addr(), podSuffix, pod.Port()), nil
		}
	}
	if t.lenient != nil {
		return "", t.lenient.findReadyPod(namespace, name, port)
	}
	return "", fmt.Errorf("service %s has only simulated pods, so nothing listens behind it: "+
		"start minicp with --lenient (Config.Lenient in Go) to assume that they do their job, "+
		"run their container with minicp run or as a Go program, or run the server on this machine and start minicp with --route %s=127.0.0.1:PORT (Config.Routes in Go)", service, service)
}

// findReadyPod reads pods, not EndpointSlices, so that a Service answers as soon as a client has seen its pod Ready.
func (l *leniency) findReadyPod(namespace, name string, port int32) error {
	service := l.services.Get(namespace, name)
	if service == nil {
		return &NoBackendError{ServiceNotFound, fmt.Sprintf("service %q not found", name)}
	}
	i := slices.IndexFunc(service.Spec.Ports, func(p corev1.ServicePort) bool { return p.Port == port })
	if i < 0 {
		return &NoBackendError{ServicePortError, fmt.Sprintf("no service port %d found for service %q", port, name)}
	}
	selector := labels.SelectorFromValidatedSet(service.Spec.Selector)
	if len(service.Spec.Selector) == 0 || !slices.ContainsFunc(l.pods.InNamespace(namespace), func(pod *corev1.Pod) bool {
		return selector.Matches(labels.Set(pod.Labels)) && podstate.Ready(pod) && pod.DeletionTimestamp == nil &&
			podstate.TargetPort(pod, service.Spec.Ports[i]) != 0
	}) {
		return &NoBackendError{MissingEndpoints, fmt.Sprintf("no endpoints available for service %q", name)}
	}
	return nil
}
