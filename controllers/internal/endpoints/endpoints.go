package endpoints

import (
	"cmp"
	"maps"
	"reflect"
	"slices"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/types"

	"github.com/minicp-dev/minicp/controllers/internal/selection"
	"github.com/minicp-dev/minicp/internal/component"
	"github.com/minicp-dev/minicp/internal/informer"
	"github.com/minicp-dev/minicp/internal/kube"
	"github.com/minicp-dev/minicp/internal/podstate"
	"github.com/minicp-dev/minicp/internal/reconcile"
)

const (
	managerLabel = "endpoints.kubernetes.io/managed-by"
	manager      = "endpoint-controller"
	maxAddresses = 1000
)

// New returns the Endpoints controller.
func New(env component.Env) component.Runnable {
	services := informer.CacheOf[*corev1.Service](env.Informers.Core().V1().Services())
	published := informer.CacheOf[*corev1.Endpoints](env.Informers.Core().V1().Endpoints())
	var (
		backends *selection.Index
		// orphaned holds the UIDs of Endpoints whose Service has been deleted.
		orphaned sync.Map
	)

	r := reconcile.NewRunner(env, reconcile.Options{}, func(_ time.Time, key kube.Key) (p reconcile.Plan) {
		have := published.Get(key.Namespace, key.Name)
		service := services.Get(key.Namespace, key.Name)
		if hasSelector(service) {
			return planEndpoints(service, backends.Pods(key, selector(service)), have)
		}
		backends.Forget(key)
		if have == nil {
			return p
		}
		if _, left := orphaned.Load(have.UID); have.DeletionTimestamp == nil && (left || (service == nil && have.Labels[managerLabel] == manager)) {
			p.Add(reconcile.Delete(have))
		}
		return p
	})
	backends = selection.New(informer.CacheOf[*corev1.Pod](env.Informers.Core().V1().Pods()), backendChanged, r.Add)
	services.OnChange(func(old, current *corev1.Service) {
		key := kube.KeyOf(informer.Latest(old, current))
		if have := published.Get(key.Namespace, key.Name); current == nil && have != nil {
			orphaned.Store(have.UID, nil)
		}
		r.Add(key)
	})
	published.OnChange(func(old, current *corev1.Endpoints) {
		if current == nil {
			orphaned.Delete(old.UID)
		}
		r.Add(kube.KeyOf(informer.Latest(old, current)))
	})
	return r
}

func planEndpoints(service *corev1.Service, pods []*corev1.Pod, have *corev1.Endpoints) (p reconcile.Plan) {
	want := corev1.Endpoints{ObjectMeta: metav1.ObjectMeta{Namespace: service.Namespace, Name: service.Name}}
	if have != nil {
		want = *have
	}
	var truncated bool
	want.Subsets, truncated = subsets(service, pods)
	want.Labels = inheritedLabels(service, labels.Set{managerLabel: manager})
	want.Annotations = labels.Merge(want.Annotations, nil)
	delete(want.Annotations, corev1.EndpointsOverCapacity)
	if truncated {
		want.Annotations[corev1.EndpointsOverCapacity] = "truncated"
	}
	switch {
	case have == nil:
		want.Annotations = withTriggerTime(want.Annotations, triggerTime(service, pods, nil, true))
		p.Add(reconcile.Create(&want))
	case !reflect.DeepEqual(want.Subsets, have.Subsets) || !maps.Equal(want.Labels, have.Labels) || !maps.Equal(want.Annotations, have.Annotations):
		want.Annotations = withTriggerTime(want.Annotations, triggerTime(service, pods, readiness(have), false))
		p.Add(reconcile.Update(&want))
	}
	return p
}

// readiness maps each pod in the Endpoints to whether it is listed as ready.
func readiness(endpoints *corev1.Endpoints) map[types.UID]bool {
	ready := map[types.UID]bool{}
	for _, subset := range endpoints.Subsets {
		for i, addresses := range [][]corev1.EndpointAddress{subset.Addresses, subset.NotReadyAddresses} {
			for _, address := range addresses {
				if address.TargetRef != nil {
					ready[address.TargetRef.UID] = i == 0
				}
			}
		}
	}
	return ready
}

// subsets groups addresses by their ports. If there are too many, the ready ones are kept first.
func subsets(service *corev1.Service, pods []*corev1.Pod) (all []corev1.EndpointSubset, truncated bool) {
	remaining, family, always := maxAddresses, families(service)[0], service.Spec.PublishNotReadyAddresses
	for _, ready := range []bool{true, false} {
		for _, pod := range pods {
			ip := address(pod, family)
			if ip == "" || (pod.DeletionTimestamp != nil && !always) || (always || podstate.Ready(pod)) != ready {
				continue
			}
			ports := portsOf(service, pod)
			if len(ports) == 0 && len(service.Spec.Ports) > 0 {
				continue
			}
			remaining--
			if remaining < 0 {
				break
			}
			i := slices.IndexFunc(all, func(subset corev1.EndpointSubset) bool { return samePorts(subset.Ports, ports) })
			if i < 0 {
				i, all = len(all), append(all, corev1.EndpointSubset{Ports: ports})
			}
			list := &all[i].NotReadyAddresses
			if ready {
				list = &all[i].Addresses
			}
			entry := corev1.EndpointAddress{IP: ip, Hostname: hostname(service, pod), TargetRef: reference(pod)}
			if pod.Spec.NodeName != "" {
				entry.NodeName = &pod.Spec.NodeName
			}
			*list = append(*list, entry)
		}
	}
	byIP := func(a, b corev1.EndpointAddress) int { return cmp.Compare(a.IP, b.IP) }
	for _, subset := range all {
		slices.SortStableFunc(subset.Addresses, byIP)
		slices.SortStableFunc(subset.NotReadyAddresses, byIP)
	}
	return all, remaining < 0
}
