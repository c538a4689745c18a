package controlapi

import (
	"maps"
	"slices"

	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/minicp-dev/minicp/controlplane/control"
	"github.com/minicp-dev/minicp/controlplane/internal/route"
)

func (c Cluster) routeStorage() *editable[*control.Route] {
	type T = *control.Route
	return &editable[T]{
		collection: collection[T]{resource: named[T]("routes"), newList: &control.RouteList{}, items: c.listRoutes, columns: []column[T]{
			{"Service", func(r T) string { return r.Spec.Service }},
			{"Address", func(r T) string { return r.Spec.Address }},
		}},
		now: c.Clock.Now, add: c.addRoute, remove: func(r T) { c.Routes.Remove(r.Spec.Service) },
	}
}

func (c Cluster) addRoute(obj *control.Route, dryRun bool) error {
	spec := field.NewPath("spec")
	switch _, taken := c.Routes.All()[obj.Spec.Service]; {
	case !route.IsService(obj.Spec.Service):
		return invalid(obj, field.Invalid(spec.Child("service"), obj.Spec.Service, "must be NAMESPACE/NAME"))
	case !route.IsAddress(obj.Spec.Address):
		return invalid(obj, field.Invalid(spec.Child("address"), obj.Spec.Address, "must be HOST:PORT, such as 127.0.0.1:9443"))
	case taken:
		return invalid(obj, field.Duplicate(spec.Child("service"), obj.Spec.Service))
	case !dryRun:
		c.Routes.Add(obj.Spec.Service, route.Route{Meta: *obj.ObjectMeta.DeepCopy(), Address: obj.Spec.Address})
	}
	return nil
}

func (c Cluster) listRoutes() (all []*control.Route) {
	routes := c.Routes.All()
	for _, service := range slices.Sorted(maps.Keys(routes)) {
		r := routes[service]
		all = append(all, &control.Route{ObjectMeta: *r.Meta.DeepCopy(), Spec: control.RouteSpec{Service: service, Address: r.Address}})
	}
	return all
}
