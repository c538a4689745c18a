package network

import (
	"cmp"
	"slices"
	"strings"

	networkingv1 "k8s.io/api/networking/v1"
	"k8s.io/apimachinery/pkg/api/validate/content"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/apimachinery/pkg/util/validation"
	"k8s.io/utils/ptr"

	"github.com/minicp-dev/minicp/controlplane/internal/check"
	"github.com/minicp-dev/minicp/controlplane/internal/kinds/cell"
	"github.com/minicp-dev/minicp/controlplane/internal/kinds/fill"
	"github.com/minicp-dev/minicp/controlplane/internal/registry"
)

const classAnnotation = "kubernetes.io/ingress.class"

// Ingresses declares Ingress.
func Ingresses() registry.Declaration {
	type T = *networkingv1.Ingress
	spec := registry.At(func(ing T) *networkingv1.IngressSpec { return &ing.Spec })
	return registry.Kind[T]{
		GroupVersion: networkingv1.SchemeGroupVersion, Plural: "ingresses", ShortNames: []string{"ing"}, Namespaced: true,
		Validate: validateIngress,
		ValidateCreate: func(root *check.Field, ing T) {
			class, annotated := ing.Annotations[classAnnotation]
			root.At("annotations").At(classAnnotation).InvalidIf(annotated && ptr.Deref(ing.Spec.IngressClassName, class) != class, class,
				"must match `ingressClassName` when both are specified")
		},
		Warnings: func(ing T) []string {
			if _, annotated := ing.Annotations[classAnnotation]; annotated && ing.Spec.IngressClassName == nil && ing.Generation == 1 {
				return []string{`annotation "` + classAnnotation + `" is deprecated, please use 'spec.ingressClassName' instead`}
			}
			return nil
		},
		Spec: spec, NewGeneration: spec.Changed,
		Status: &registry.Status[T]{
			At: registry.At(func(ing T) *networkingv1.IngressStatus { return &ing.Status }),
			Validate: func(root *check.Field, ing, _ T) {
				for f, in := range check.Each(root.At("status.loadBalancer.ingress"), ing.Status.LoadBalancer.Ingress) {
					if in.IP != "" {
						f.At("ip").IP(in.IP)
					}
					f.At("hostname").EmptyOr(in.Hostname, check.DNSSubdomain)
					f.At("hostname").NotIP(in.Hostname)
				}
			},
		},
		Columns: []registry.Column[T]{
			registry.Text("Class", func(ing T) string { return cell.Optional(ing.Spec.IngressClassName, cell.None) }),
			registry.Text("Hosts", func(ing T) string {
				hosts := cell.Map(ing.Spec.Rules, func(rule networkingv1.IngressRule) string { return rule.Host })
				return cmp.Or(cell.First(slices.DeleteFunc(hosts, func(host string) bool { return host == "" })), "*")
			}),
			registry.Text("Address", func(ing T) string {
				addresses := cell.Map(ing.Status.LoadBalancer.Ingress, func(in networkingv1.IngressLoadBalancerIngress) string { return cmp.Or(in.IP, in.Hostname) })
				return cell.Join(sets.List(sets.New(addresses...).Delete("")))
			}),
			registry.Text("Ports", func(ing T) string {
				if len(ing.Spec.TLS) > 0 {
					return "80, 443"
				}
				return "80"
			}),
			registry.Age[T](),
		},
	}
}

func hostPattern(host string) []string {
	if strings.Contains(host, "*") {
		return validation.IsWildcardDNS1123Subdomain(host)
	}
	return check.DNSSubdomain(host)
}

func validateIngress(root *check.Field, ing *networkingv1.Ingress) {
	f, spec := root.At("spec"), &ing.Spec
	f.InvalidIf(len(spec.Rules) == 0 && spec.DefaultBackend == nil, spec.Rules, "either `defaultBackend` or `rules` must be specified")
	f.At("ingressClassName").NilOr(spec.IngressClassName, check.DNSSubdomain)
	if spec.DefaultBackend != nil {
		validateBackend(f.At("defaultBackend"), spec.DefaultBackend)
	}
	for f, tls := range check.Each(f.At("tls"), spec.TLS) {
		f.At("secretName").EmptyOr(tls.SecretName, check.DNSSubdomain)
		for f, host := range check.Each(f.At("hosts"), tls.Hosts) {
			f.Is(*host, hostPattern)
		}
	}
	for f, rule := range check.Each(f.At("rules"), spec.Rules) {
		f.At("host").NotIP(rule.Host)
		f.At("host").EmptyOr(rule.Host, hostPattern)
		if rule.HTTP != nil && f.At("http.paths").RequireIf(len(rule.HTTP.Paths) == 0, "") {
			for f, route := range check.Each(f.At("http.paths"), rule.HTTP.Paths) {
				validateRoute(f, route)
			}
		}
	}
}

func validateRoute(f *check.Field, route *networkingv1.HTTPIngressPath) {
	if !f.At("pathType").RequireIf(route.PathType == nil, "pathType must be specified") {
		return
	}
	validateBackend(f.At("backend"), &route.Backend)
	if !check.OneOf(f.At("pathType"), *route.PathType, networkingv1.PathTypeExact, networkingv1.PathTypeImplementationSpecific, networkingv1.PathTypePrefix) {
		return
	}
	free := *route.PathType == networkingv1.PathTypeImplementationSpecific
	f.At("path").InvalidIf(!strings.HasPrefix(route.Path, "/") && (!free || route.Path != ""), route.Path, "must be an absolute path")
	for _, sequence := range []string{"//", "/./", "/../", "%2f", "%2F"} {
		f.At("path").InvalidIf(!free && strings.Contains(route.Path, sequence), route.Path, "must not contain '"+sequence+"'")
	}
	for _, suffix := range []string{"/..", "/."} {
		f.At("path").InvalidIf(!free && strings.HasSuffix(route.Path, suffix), route.Path, "cannot end with '"+suffix+"'")
	}
}

func validateBackend(f *check.Field, backend *networkingv1.IngressBackend) {
	switch service, other := backend.Service, backend.Resource; {
	case service != nil && other != nil:
		f.Invalid("", "cannot set both resource and service backends")
	case other != nil:
		validateReference(f.At("resource"), other.APIGroup, other.Kind, other.Name)
	case service == nil:
		f.Invalid("", "resource or service backend is required")
	default:
		f.At("service.name").RequireFormat(service.Name, check.ServiceName)
		switch port := service.Port; {
		case port.Name != "" && port.Number != 0:
			f.Invalid("", "cannot set both port name & port number")
		case port.Name != "":
			f.At("service.port.name").Is(port.Name, validation.IsValidPortName)
		case f.RequireIf(port.Number == 0, "port name or number is required"):
			f.At("service.port.number").Port(port.Number)
		}
	}
}

func validateReference(f *check.Field, group *string, kind, name string) {
	f.At("apiGroup").NilOr(group, check.DNSSubdomain)
	f.At("kind").RequireFormat(kind, content.IsPathSegmentName)
	f.At("name").RequireFormat(name, content.IsPathSegmentName)
}

// IngressClasses declares IngressClass.
func IngressClasses() registry.Declaration {
	type T = *networkingv1.IngressClass
	const clusterScope, namespaceScope = networkingv1.IngressClassParametersReferenceScopeCluster, networkingv1.IngressClassParametersReferenceScopeNamespace
	return registry.Kind[T]{
		GroupVersion: networkingv1.SchemeGroupVersion, Plural: "ingressclasses",
		Default: func(class T) {
			if class.Spec.Parameters != nil {
				fill.Nil(&class.Spec.Parameters.Scope, clusterScope)
			}
		},
		Validate: func(root *check.Field, class T) {
			root.At("spec.controller").MaxLength(len(class.Spec.Controller), 250)
			root.Add(validation.IsDomainPrefixedPath(root.At("spec.controller").Path(), class.Spec.Controller)...)
			if f, ref := root.At("spec.parameters"), class.Spec.Parameters; ref != nil {
				validateReference(f, ref.APIGroup, ref.Kind, ref.Name)
				check.NilOrOneOf(f.At("scope"), ref.Scope, clusterScope, namespaceScope)
				f.At("namespace").ForbidIf(ptr.Deref(ref.Scope, "") == clusterScope && ref.Namespace != nil, "may not be set when scope is 'Cluster'")
				if ptr.Deref(ref.Scope, "") == namespaceScope && f.At("namespace").RequireIf(ref.Namespace == nil, "scope is 'Namespace'") {
					f.At("namespace").Is(*ref.Namespace, check.DNSLabel)
				}
			}
		},
		ValidateUpdate: func(root *check.Field, class, old T) {
			root.At("spec.controller").Immutable(class.Spec.Controller, old.Spec.Controller)
		},
		NewGeneration: func(class, old T) bool { return check.Differ(class.Spec, old.Spec) },
		Columns: []registry.Column[T]{
			registry.Text("Controller", func(class T) string { return class.Spec.Controller }),
			registry.Text("Parameters", func(class T) string {
				if ref := class.Spec.Parameters; ref != nil {
					return schema.GroupKind{Group: ptr.Deref(ref.APIGroup, ""), Kind: ref.Kind}.String() + "/" + ref.Name
				}
				return cell.None
			}),
			registry.Age[T](),
		},
	}
}
