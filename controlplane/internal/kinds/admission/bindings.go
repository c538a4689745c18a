package admission

import (
	"cmp"

	v1 "k8s.io/api/admissionregistration/v1"
	"k8s.io/apimachinery/pkg/api/validate/content"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"

	"github.com/minicp-dev/minicp/controlplane/internal/check"
	"github.com/minicp-dev/minicp/controlplane/internal/kinds/cell"
	"github.com/minicp-dev/minicp/controlplane/internal/registry"
	"github.com/minicp-dev/minicp/internal/features"
)

// ValidatingBindings declares ValidatingAdmissionPolicyBinding.
func ValidatingBindings() registry.Declaration {
	type T = *v1.ValidatingAdmissionPolicyBinding
	return declare(func(b T) *v1.ValidatingAdmissionPolicyBindingSpec { return &b.Spec }, registry.Kind[T]{
		Plural: "validatingadmissionpolicybindings", Default: defaultValidatingBinding,
		Validate: func(root *check.Field, b T) {
			validateBinding(root.At("spec"), b.Spec.PolicyName, b.Spec.ParamRef, b.Spec.MatchResources)
			f, actions := root.At("spec.validationActions"), b.Spec.ValidationActions
			var seen check.Seen[v1.ValidationAction]
			for f, action := range check.Each(f, actions) {
				check.OneOf(f, *action, v1.Audit, v1.Deny, v1.Warn)
				seen.Unique(f, *action)
			}
			f.RequireIf(len(actions) == 0, "at least one validation action is required")
			f.InvalidIf(seen.Has(v1.Deny) && seen.Has(v1.Warn), actions, "must not contain both Deny and Warn")
		},
		Columns: []registry.Column[T]{
			registry.Text("PolicyName", func(b T) string { return b.Spec.PolicyName }),
			registry.Text("ParamRef", func(b T) string { return paramRef(b.Spec.ParamRef) }),
		},
	})
}

// MutatingBindings declares MutatingAdmissionPolicyBinding.
func MutatingBindings() registry.Declaration {
	type T = *v1.MutatingAdmissionPolicyBinding
	return declare(func(b T) *v1.MutatingAdmissionPolicyBindingSpec { return &b.Spec }, registry.Kind[T]{
		Plural: "mutatingadmissionpolicybindings", Default: defaultMutatingBinding,
		Needs: registry.ServedFrom(36, features.MutatingAdmissionPolicy).ServedAnyway(),
		Validate: func(root *check.Field, b T) {
			validateBinding(root.At("spec"), b.Spec.PolicyName, b.Spec.ParamRef, b.Spec.MatchResources)
			rejectDeletes(root.At("spec.matchResources"), b.Spec.MatchResources)
		},
		Columns: []registry.Column[T]{
			registry.Text("PolicyName", func(b T) string { return b.Spec.PolicyName }),
			registry.Text("ParamRef", func(b T) string { return paramRef(b.Spec.ParamRef) }),
		},
	})
}

func paramRef(ref *v1.ParamRef) string {
	switch {
	case ref == nil:
		return cell.Unset
	case ref.Name != "":
		return cmp.Or(ref.Namespace, "*") + "/" + ref.Name
	}
	return metav1.FormatLabelSelector(ref.Selector)
}

func validateBinding(f *check.Field, policy string, ref *v1.ParamRef, match *v1.MatchResources) {
	f.At("policyName").RequireFormat(policy, check.DNSSubdomain)
	validateMatch(f.At("matchResources"), match)
	if ref == nil {
		return
	}
	f = f.At("paramRef")
	f.RequireIf(ref.Name == "" && ref.Selector == nil, "one of name or selector must be specified")
	for _, name := range []string{"name", "selector"} {
		f.At(name).ForbidIf(ref.Name != "" && ref.Selector != nil, "name and selector are mutually exclusive")
	}
	f.At("name").EmptyOr(ref.Name, content.IsPathSegmentName)
	f.At("selector").Selector(ref.Selector)
	check.RequireOneOf(f.At("parameterNotFoundAction"), ptr.Deref(ref.ParameterNotFoundAction, ""), v1.DenyAction, v1.AllowAction)
}
