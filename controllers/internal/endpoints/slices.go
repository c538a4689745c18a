package endpoints

import (
	"time"

	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/utils/ptr"

	"github.com/minicp-dev/minicp/controllers/internal/selection"
	"github.com/minicp-dev/minicp/internal/component"
	"github.com/minicp-dev/minicp/internal/features"
	"github.com/minicp-dev/minicp/internal/informer"
	"github.com/minicp-dev/minicp/internal/kube"
	"github.com/minicp-dev/minicp/internal/podstate"
	"github.com/minicp-dev/minicp/internal/reconcile"
	"github.com/minicp-dev/minicp/internal/recorder"
)

const (
	sliceManager = "endpointslice-controller.k8s.io"
	sliceSize    = 100
)

var serviceKind = corev1.SchemeGroupVersion.WithKind("Service")

// NewSlices returns the EndpointSlice controller.
func NewSlices(env component.Env) component.Runnable {
	services := informer.CacheOf[*corev1.Service](env.Informers.Core().V1().Services())
	nodes := informer.CacheOf[*corev1.Node](env.Informers.Core().V1().Nodes())
	var (
		backends *selection.Index
		slicesOf func(kube.Key) []*discoveryv1.EndpointSlice
	)
	r := reconcile.NewRunner(env, reconcile.Options{}, func(_ time.Time, key kube.Key) (p reconcile.Plan) {
		have := slicesOf(key)
		service := services.Get(key.Namespace, key.Name)
		if hasSelector(service) {
			return planSlices(service, backends.Pods(key, selector(service)), have, topology{
				node: func(name string) *corev1.Node { return nodes.Get("", name) }, nodes: nodes.List,
			})
		}
		backends.Forget(key)
		return p
	})
	backends = selection.New(informer.CacheOf[*corev1.Pod](env.Informers.Core().V1().Pods()), backendChanged, r.Add)
	slicesOf = watchSlices(env, r, sliceManager)
	reconcile.For(r, services)
	podsOn := informer.CacheOf[*corev1.Pod](env.Informers.Core().V1().Pods()).Index("node", func(pod *corev1.Pod) []string { return []string{pod.Spec.NodeName} })
	byHints := services.Index("hints", func(service *corev1.Service) []string {
		if wantsAutoHints(service) {
			return []string{"auto"}
		}
		return nil
	})
	nodes.OnChange(func(old, current *corev1.Node) {
		zoneOrName := old == nil || current == nil || old.Labels[corev1.LabelTopologyZone] != current.Labels[corev1.LabelTopologyZone]
		if !zoneOrName && share(old) == share(current) {
			return
		}
		if zoneOrName {
			for key := range backends.Selecting(podsOn(informer.Latest(old, current).Name)) {
				r.Add(key)
			}
		}
		for _, service := range byHints("auto") {
			r.Add(kube.KeyOf(service))
		}
	})
	return r
}

// watchSlices queues a Service when one of its slices with this managed-by label changes. It returns a function that
// lists those slices.
func watchSlices(env component.Env, r *reconcile.Runner[kube.Key], manager string) func(kube.Key) []*discoveryv1.EndpointSlice {
	all := informer.CacheOf[*discoveryv1.EndpointSlice](env.Informers.Discovery().V1().EndpointSlices())
	serviceOf := func(slice *discoveryv1.EndpointSlice) kube.Key {
		return kube.Key{Namespace: slice.Namespace, Name: slice.Labels[discoveryv1.LabelServiceName]}
	}
	reconcile.Watches(r, all, func(slice *discoveryv1.EndpointSlice) []kube.Key {
		if slice.Labels[discoveryv1.LabelManagedBy] != manager {
			return nil
		}
		return []kube.Key{serviceOf(slice)}
	})
	lookup := all.Index("manager-and-service", func(slice *discoveryv1.EndpointSlice) []string {
		return []string{slice.Labels[discoveryv1.LabelManagedBy] + "/" + serviceOf(slice).String()}
	})
	return func(key kube.Key) []*discoveryv1.EndpointSlice { return lookup(manager + "/" + key.String()) }
}

func planSlices(service *corev1.Service, pods []*corev1.Pod, have []*discoveryv1.EndpointSlice, cluster topology) (p reconcile.Plan) {
	if service.DeletionTimestamp != nil {
		return p
	}
	var (
		want   groups
		events []recorder.Event
	)
	for _, family := range families(service) {
		before := len(want)
		for _, pod := range pods {
			ip, node, zone := address(pod, family), cluster.node(pod.Spec.NodeName), ""
			if node != nil {
				zone = node.Labels[corev1.LabelTopologyZone]
			}
			if ip != "" && (node != nil || service.Spec.PublishNotReadyAddresses) {
				want.add(family, portsOf(service, pod), endpointOf(service, pod, ip, zone))
			}
		}
		if wantsAutoHints(service) {
			events = append(events, hintZones(service, family, want[before:], have, cluster.nodes())...)
		}
		if len(want) == before {
			// Publish an empty slice, so that consumers can tell "no endpoints" from "not synced yet".
			want = append(want, group{family: family})
		}
	}
	p.Add(layout{size: sliceSize, meta: metav1.ObjectMeta{
		Namespace: service.Namespace, GenerateName: service.Name + "-",
		Labels:          inheritedLabels(service, labels.Set{discoveryv1.LabelServiceName: service.Name, discoveryv1.LabelManagedBy: sliceManager}),
		OwnerReferences: []metav1.OwnerReference{*metav1.NewControllerRef(service, serviceKind)},
	}}.pack(want, have)...)
	if !p.HasWrites() {
		return p
	}
	published := map[types.UID]bool{}
	for _, slice := range have {
		for _, endpoint := range slice.Endpoints {
			published[identify(endpoint).pod] = ptr.Deref(endpoint.Conditions.Serving, true)
		}
	}
	at := triggerTime(service, pods, published, len(have) == 0)
	for _, write := range p.Steps[0].Writes {
		if write.Verb != reconcile.VerbDelete {
			write.Object.SetAnnotations(withTriggerTime(write.Object.GetAnnotations(), at))
		}
	}
	for _, event := range events {
		p.Record(event)
	}
	return p
}

func endpointOf(service *corev1.Service, pod *corev1.Pod, ip, zone string) discoveryv1.Endpoint {
	serving, terminating := podstate.Ready(pod), pod.DeletionTimestamp != nil
	ready := service.Spec.PublishNotReadyAddresses || (serving && !terminating)
	endpoint := discoveryv1.Endpoint{
		Addresses:  []string{ip},
		Conditions: discoveryv1.EndpointConditions{Ready: &ready, Serving: &serving, Terminating: &terminating},
		TargetRef:  reference(pod), NodeName: optional(pod.Spec.NodeName), Zone: optional(zone), Hostname: optional(hostname(service, pod)),
	}
	distribution := ptr.Deref(service.Spec.TrafficDistribution, "")
	if distribution == "" || !ready || wantsAutoHints(service) {
		return endpoint
	}
	var hints discoveryv1.EndpointHints
	if zone != "" {
		hints.ForZones, endpoint.Hints = []discoveryv1.ForZone{{Name: zone}}, &hints
	}
	if distribution == corev1.ServiceTrafficDistributionPreferSameNode && pod.Spec.NodeName != "" && features.Enabled(features.PreferSameTrafficDistribution) {
		hints.ForNodes, endpoint.Hints = []discoveryv1.ForNode{{Name: pod.Spec.NodeName}}, &hints
	}
	return endpoint
}

func optional(s string) *string {
	if s == "" {
		return nil
	}
	return &s
}
