package admit

import (
	"cmp"
	"context"
	"fmt"

	admissionv1 "k8s.io/api/admissionregistration/v1"

	// checkParamAccess keeps the author of a policy or a binding from using it to read objects that
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/validation/field"
	"k8s.io/apiserver/pkg/admission"
	"k8s.io/apiserver/pkg/authorization/authorizer"

	"github.com/minicp-dev/minicp/controlplane/internal/check"
)

// checkParamAccess keeps the author of a policy or a binding from using it to read objects that
// they may not get. Kubernetes has this in validation, so it fails as Invalid and cannot be disabled.
func checkParamAccess(c Cluster) admitFunc {
	return func(ctx context.Context, a admission.Attributes, _ admission.ObjectInterfaces) error {
		if a.GetResource().Group != admissionv1.GroupName || a.GetSubresource() != "" {
			return nil
		}
		use := c.paramUseOf(a.GetObject())
		if use.field == "" || !check.Differ(use.declared, c.paramUseOf(a.GetOldObject()).declared) {
			return nil
		}
		// What cannot be resolved yet may turn out to be anything.
		request := authorizer.AttributesRecord{User: a.GetUserInfo(), Verb: "get", APIGroup: "*", APIVersion: "*", Resource: "*", Namespace: "*", Name: "*"}
		if use.kind != nil {
			gvk := schema.FromAPIVersionAndKind(use.kind.APIVersion, use.kind.Kind)
			request.APIGroup, request.APIVersion = gvk.Group, gvk.Version
			if mapping, err := c.Mapper.RESTMapping(gvk.GroupKind(), gvk.Version); err == nil {
				request.Resource = mapping.Resource.Resource
			}
		}
		who := fmt.Sprintf("user %v", a.GetUserInfo())
		var problem string
		if use.ref == nil {
			problem = fmt.Sprintf(`%s must have "get" permission on all objects of the referenced paramKind (kind=%s, apiVersion=%s)`, who, use.kind.Kind, use.kind.APIVersion)
		} else {
			if request.Namespace, request.Name = cmp.Or(use.ref.Namespace, "*"), use.ref.Name; request.Name == "" {
				request.Verb = "list"
			}
			problem = fmt.Sprintf("%s does not have %q permission on the object referenced by paramRef", who, request.Verb)
			if use.kind == nil {
				problem = fmt.Sprintf("unable to get policy %s to determine minimum required permissions and %s does not have %q permission for all groups, versions and resources",
					use.declared.Policy, who, request.Verb)
			}
		}
		if c.allowed(ctx, request) {
			return nil
		}
		return apierrors.NewInvalid(a.GetKind().GroupKind(), a.GetName(), field.ErrorList{
			field.Forbidden(field.NewPath("spec", use.field), problem),
		})
	}
}

// paramUse is the parameters that a policy or a binding reads. field is empty if it reads none.
type paramUse struct {
	field string
	kind  *admissionv1.ParamKind
	ref   *admissionv1.ParamRef
	// declared is what the object itself says. An update that keeps it is not checked again.
	declared struct {
		Policy string
		Kind   *admissionv1.ParamKind
		Ref    *admissionv1.ParamRef
	}
}

func (c Cluster) paramUseOf(obj runtime.Object) (use paramUse) {
	v1, declared := c.Informers.Admissionregistration().V1(), &use.declared
	switch obj := obj.(type) {
	case *admissionv1.ValidatingAdmissionPolicy:
		declared.Kind = obj.Spec.ParamKind
	case *admissionv1.MutatingAdmissionPolicy:
		declared.Kind = obj.Spec.ParamKind
	case *admissionv1.ValidatingAdmissionPolicyBinding:
		declared.Policy, declared.Ref = obj.Spec.PolicyName, obj.Spec.ParamRef
		if policy, err := v1.ValidatingAdmissionPolicies().Lister().Get(declared.Policy); err == nil {
			use.kind = policy.Spec.ParamKind
		}
	case *admissionv1.MutatingAdmissionPolicyBinding:
		declared.Policy, declared.Ref = obj.Spec.PolicyName, obj.Spec.ParamRef
		if policy, err := v1.MutatingAdmissionPolicies().Lister().Get(declared.Policy); err == nil {
			use.kind = policy.Spec.ParamKind
		}
	}
	if declared.Kind != nil {
		use.field, use.kind = "paramKind", declared.Kind
	} else if declared.Ref != nil {
		use.field, use.ref = "paramRef", declared.Ref
	}
	return use
}
