package endpoints

import (
	"cmp"
	"maps"
	"reflect"
	"slices"

	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/minicp-dev/minicp/internal/reconcile"
)

// group holds the endpoints that can share a slice.
type group struct {
	family    corev1.IPFamily
	ports     []corev1.EndpointPort
	endpoints []discoveryv1.Endpoint
}

type groups []group

func (gs *groups) add(family corev1.IPFamily, ports []corev1.EndpointPort, endpoint discoveryv1.Endpoint) {
	i := slices.IndexFunc(*gs, func(g group) bool { return g.family == family && samePorts(g.ports, ports) })
	if i < 0 {
		i, *gs = len(*gs), append(*gs, group{family: family, ports: ports})
	}
	(*gs)[i].endpoints = append((*gs)[i].endpoints, endpoint)
}

func (g group) slicePorts() (ports []discoveryv1.EndpointPort) {
	for _, port := range g.ports {
		ports = append(ports, discoveryv1.EndpointPort{Name: &port.Name, Port: &port.Port, Protocol: &port.Protocol, AppProtocol: port.AppProtocol})
	}
	return ports
}

// layout is the metadata and maximum size of one Service's slices.
type layout struct {
	meta metav1.ObjectMeta
	size int
}

// pack returns the writes that make the existing slices hold the wanted endpoints. An endpoint stays in its slice, so
// that a change to one pod updates only one slice.
//
// For example, with a size of 3, the slices are [a b c] and [d], and the wanted endpoints are a, c, e, f, g. The first
// slice is updated to [a c e]. The second has no wanted endpoint left, so it is reused for [f g].
func (l layout) pack(want groups, have []*discoveryv1.EndpointSlice) (writes []reconcile.Write) {
	have = slices.DeleteFunc(have, func(slice *discoveryv1.EndpointSlice) bool { return slice.DeletionTimestamp != nil })
	slices.SortFunc(have, func(a, b *discoveryv1.EndpointSlice) int { return cmp.Compare(a.Name, b.Name) })
	kept := map[*discoveryv1.EndpointSlice]bool{}
	var needSlice groups
	for _, g := range want {
		rest, changes := l.refill(g, have, kept)
		writes = append(writes, changes...)
		if len(g.endpoints) == 0 && rest == nil {
			needSlice = append(needSlice, g)
		}
		for chunk := range slices.Chunk(rest, l.size) {
			needSlice = append(needSlice, group{g.family, g.ports, chunk})
		}
	}

	for _, g := range needSlice {
		// Reuse a slice that has become empty before creating one.
		i := slices.IndexFunc(have, func(slice *discoveryv1.EndpointSlice) bool { return !kept[slice] && l.fits(slice, g.family) })
		if i < 0 {
			writes = append(writes, reconcile.Create(&discoveryv1.EndpointSlice{
				ObjectMeta: l.meta, AddressType: discoveryv1.AddressType(g.family), Ports: g.slicePorts(), Endpoints: g.endpoints,
			}))
			continue
		}
		kept[have[i]] = true
		writes = append(writes, l.rewrite(have[i], g.slicePorts(), g.endpoints)...)
	}
	for _, slice := range have {
		if !kept[slice] {
			writes = append(writes, reconcile.Delete(slice))
		}
	}
	return writes
}

// refill updates the slices that already hold endpoints of g, fills their free space with new endpoints, and returns
// the endpoints that did not fit.
func (l layout) refill(g group, have []*discoveryv1.EndpointSlice, kept map[*discoveryv1.EndpointSlice]bool) (rest []discoveryv1.Endpoint, writes []reconcile.Write) {
	unplaced := make(map[identity]discoveryv1.Endpoint, len(g.endpoints))
	for _, endpoint := range g.endpoints {
		unplaced[identify(endpoint)] = endpoint
	}
	ports := g.slicePorts()
	contents := map[*discoveryv1.EndpointSlice][]discoveryv1.Endpoint{}
	for _, slice := range have {
		if kept[slice] || !l.fits(slice, g.family) || !equality.Semantic.DeepEqual(slice.Ports, ports) {
			continue
		}
		for _, old := range slice.Endpoints {
			if endpoint, ok := unplaced[identify(old)]; ok {
				contents[slice] = append(contents[slice], endpoint)
				delete(unplaced, identify(old))
			}
		}
	}
	for _, endpoint := range g.endpoints {
		if _, ok := unplaced[identify(endpoint)]; ok {
			rest = append(rest, endpoint)
			delete(unplaced, identify(endpoint))
		}
	}
	for _, slice := range have {
		if endpoints := contents[slice]; len(endpoints) > 0 {
			n := min(max(l.size-len(endpoints), 0), len(rest))
			writes = append(writes, l.rewrite(slice, ports, append(endpoints, rest[:n]...))...)
			kept[slice], rest = true, rest[n:]
		}
	}
	return rest, writes
}

func (l layout) fits(slice *discoveryv1.EndpointSlice, family corev1.IPFamily) bool {
	owner := metav1.GetControllerOfNoCopy(slice)
	return slice.AddressType == discoveryv1.AddressType(family) && owner != nil && owner.UID == l.meta.OwnerReferences[0].UID
}

func (l layout) rewrite(slice *discoveryv1.EndpointSlice, ports []discoveryv1.EndpointPort, endpoints []discoveryv1.Endpoint) []reconcile.Write {
	next := *slice
	if l.meta.Annotations != nil {
		next.Annotations = l.meta.Annotations
	}
	if maps.Equal(slice.Labels, l.meta.Labels) && maps.Equal(slice.Annotations, next.Annotations) && equality.Semantic.DeepEqual(slice.Ports, ports) &&
		slices.EqualFunc(slice.Endpoints, endpoints, func(a, b discoveryv1.Endpoint) bool { return reflect.DeepEqual(a, b) }) {
		return nil
	}
	next.Labels, next.Ports, next.Endpoints = l.meta.Labels, ports, endpoints
	return []reconcile.Write{reconcile.Update(&next)}
}

// identity identifies an endpoint. The address is not enough, because hostNetwork pods share their node's.
type identity struct {
	address string
	pod     types.UID
}

func identify(endpoint discoveryv1.Endpoint) (id identity) {
	if len(endpoint.Addresses) > 0 {
		id.address = endpoint.Addresses[0]
	}
	if endpoint.TargetRef != nil {
		id.pod = endpoint.TargetRef.UID
	}
	return id
}
