package network

import (
	"cmp"
	"path"
	"strings"

	networkingv1 "k8s.io/api/networking/v1"
	"k8s.io/apimachinery/pkg/api/validate/content"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/validation"
	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/minicp-dev/minicp/controlplane/internal/check"
	"github.com/minicp-dev/minicp/controlplane/internal/kinds/cell"
	"github.com/minicp-dev/minicp/controlplane/internal/registry"
	"github.com/minicp-dev/minicp/internal/features"
)

// IPAddresses declares IPAddress.
func IPAddresses() registry.Declaration {
	type T = *networkingv1.IPAddress
	return registry.Kind[T]{
		GroupVersion: networkingv1.SchemeGroupVersion, Plural: "ipaddresses", ShortNames: []string{"ip"},
		Name: func(name string, _ bool) []string {
			return cell.Map(validation.IsValidIP(nil, name), func(err *field.Error) string { return err.Detail })
		},
		Validate: func(root *check.Field, ip T) {
			if f, ref := root.At("spec.parentRef"), ip.Spec.ParentRef; f.RequireIf(ref == nil, "") {
				f.At("group").EmptyOr(ref.Group, check.DNSSubdomain)
				f.At("resource").RequireFormat(ref.Resource, content.IsPathSegmentName)
				f.At("name").RequireFormat(ref.Name, content.IsPathSegmentName)
				f.At("namespace").EmptyOr(ref.Namespace, content.IsPathSegmentName)
			}
		},
		ValidateUpdate: func(root *check.Field, ip, old T) {
			root.At("spec.parentRef").Immutable(ip.Spec.ParentRef, old.Spec.ParentRef)
		},
		Columns: []registry.Column[T]{
			registry.Text("ParentRef", func(ip T) string {
				ref := cmp.Or(ip.Spec.ParentRef, &networkingv1.ParentReference{})
				return path.Join(strings.ToLower(schema.GroupResource{Group: ref.Group, Resource: ref.Resource}.String()), ref.Namespace, ref.Name)
			}),
		},
	}
}

// ServiceCIDRs declares ServiceCIDR.
func ServiceCIDRs() registry.Declaration {
	type T = *networkingv1.ServiceCIDR
	return registry.Kind[T]{
		GroupVersion: networkingv1.SchemeGroupVersion, Plural: "servicecidrs",
		Validate: func(root *check.Field, cidr T) {
			f := root.At("spec.cidrs")
			f.OnePerFamily(cidr.Spec.CIDRs)
			for f, text := range check.Each(f, cidr.Spec.CIDRs) {
				f.Add(validation.IsValidCIDR(f.Path(), *text)...)
			}
		},
		ValidateCreate: func(root *check.Field, cidr T) {
			root.At("spec.cidrs").RequireIf(len(cidr.Spec.CIDRs) == 0, "at least one CIDR required")
		},
		ValidateUpdate: func(root *check.Field, cidr, old T) {
			if len(cidr.Spec.CIDRs) < len(old.Spec.CIDRs) { // a second family may be added
				root.At("spec.cidrs").Immutable(cidr.Spec.CIDRs, old.Spec.CIDRs)
				return
			}
			for i, before := range old.Spec.CIDRs {
				root.At("spec.cidrs").Index(i).Immutable(cidr.Spec.CIDRs[i], before)
			}
		},
		Spec: registry.At(func(cidr T) *networkingv1.ServiceCIDRSpec { return &cidr.Spec }),
		Status: &registry.Status[T]{
			At: registry.At(func(cidr T) *networkingv1.ServiceCIDRStatus { return &cidr.Status }), ResetMetadata: true,
			KeptInResource: !features.Enabled(features.ServiceCIDRStatusFieldWiping),
		},
		Columns: []registry.Column[T]{registry.Text("CIDRs", func(cidr T) string { return cell.Join(cidr.Spec.CIDRs) }), registry.Age[T]()},
	}
}
