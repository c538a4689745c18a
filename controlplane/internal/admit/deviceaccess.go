package admit

import (
	"context"
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	resourcev1 "k8s.io/api/resource/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/apiserver/pkg/admission"
	"k8s.io/apiserver/pkg/authentication/serviceaccount"
	"k8s.io/apiserver/pkg/authorization/authorizer"
	"k8s.io/apiserver/pkg/endpoints/handlers/responsewriters"
	"k8s.io/apiserver/pkg/endpoints/request"
	"k8s.io/utils/ptr"

	"github.com/minicp-dev/minicp/controlplane/internal/check"
	"github.com/minicp-dev/minicp/internal/features"
	"github.com/minicp-dev/minicp/internal/informer"
)

// checkDeviceAccess guards admin access to devices, and the parts of a ResourceClaim's status that need
// a permission of their own. Kubernetes has this in validation, so it fails as Invalid and cannot be disabled.
func checkDeviceAccess(c Cluster) admitFunc {
	namespaces := informer.CacheOf[*corev1.Namespace](c.Informers.Core().V1().Namespaces())
	return func(ctx context.Context, a admission.Attributes, _ admission.ObjectInterfaces) error {
		if a.GetResource().Group != resourcev1.GroupName {
			return nil
		}
		root := check.Root()
		adminAccess := func(f *check.Field, wanted *bool) {
			if namespace := namespaces.Get("", a.GetNamespace()); namespace != nil && ptr.Deref(wanted, false) {
				f.At("adminAccess").ForbidIf(namespace.Labels[resourcev1.DRAAdminNamespaceLabelKey] != "true",
					"admin access to devices requires the `"+resourcev1.DRAAdminNamespaceLabelKey+": true` label on the containing namespace")
			}
		}
		var requests []resourcev1.DeviceRequest
		switch obj := a.GetObject().(type) {
		case *resourcev1.ResourceClaimTemplate:
			requests = obj.Spec.Spec.Devices.Requests
		case *resourcev1.ResourceClaim:
			requests = obj.Spec.Devices.Requests
			if old, isUpdate := a.GetOldObject().(*resourcev1.ResourceClaim); isUpdate && a.GetSubresource() == "status" {
				if features.Enabled(features.DRAResourceClaimGranularStatusAuthorization) {
					c.authorizeClaimStatus(ctx, a, root, &obj.Status, &old.Status)
				}
				if obj.Status.Allocation != nil && old.Status.Allocation == nil {
					for f, result := range check.Each(root.At("status.allocation.devices.results"), obj.Status.Allocation.Devices.Results) {
						adminAccess(f, result.AdminAccess)
					}
				}
			}
		}
		for f, request := range check.Each(root.At("spec.devices.requests"), requests) {
			if request.Exactly != nil && a.GetOperation() == admission.Create {
				adminAccess(f, request.Exactly.AdminAccess)
			}
		}
		if errs := root.Errors(); len(errs) > 0 {
			return apierrors.NewInvalid(a.GetKind().GroupKind(), a.GetName(), errs)
		}
		return nil
	}
}

func (c Cluster) authorizeClaimStatus(ctx context.Context, a admission.Attributes, root *check.Field, status, old *resourcev1.ResourceClaimStatus) {
	if !features.Enabled(features.DRAResourceClaimGranularStatusAuthorization) {
		return
	}
	info, _ := request.RequestInfoFrom(ctx)
	// require is satisfied by any one of the verbs.
	require := func(path, what, subresource, namespace, name, shownVerbs string, verbs ...string) {
		attributes := authorizer.AttributesRecord{
			User: a.GetUserInfo(), ResourceRequest: true, APIGroup: resourcev1.GroupName, APIVersion: "v1",
			Resource: "resourceclaims", Subresource: subresource, Namespace: namespace, Name: name,
		}
		for _, attributes.Verb = range verbs {
			if c.allowed(ctx, attributes) {
				return
			}
		}
		root.At(path).Forbidden(fmt.Sprintf(`changing %s requires resource="resourceclaims/%s", verb=%q permission: %v`,
			what, subresource, shownVerbs, responsewriters.ForbiddenStatusError(attributes, "")))
	}
	if check.Differ(status.Allocation, old.Allocation) || check.Differ(status.ReservedFor, old.ReservedFor) {
		require("status.allocation", "status.allocation or status.reservedFor", resourcev1.SubresourceBinding, "", "", info.Verb, info.Verb)
	}
	if status.Allocation == nil {
		return // Whoever deallocates a claim clears its devices too.
	}
	verbs := []string{resourcev1.VerbPrefixArbitraryNode + info.Verb}
	if nodes := a.GetUserInfo().GetExtra()[serviceaccount.NodeNameKey]; len(nodes) == 1 && selectsOnly(status.Allocation.NodeSelector, nodes[0]) {
		verbs = slices.Insert(verbs, 0, resourcev1.VerbPrefixAssociatedNode+info.Verb)
	}
	drivers := sets.New[string]()
	for _, device := range slices.Concat(status.Devices, old.Devices) {
		same := func(other resourcev1.AllocatedDeviceStatus) bool { return !check.Differ(device, other) }
		if !slices.ContainsFunc(status.Devices, same) || !slices.ContainsFunc(old.Devices, same) {
			drivers.Insert(device.Driver)
		}
	}
	for _, driver := range sets.List(drivers) {
		require("status.devices", "status.devices", resourcev1.SubresourceDriver, a.GetNamespace(), driver, fmt.Sprint(verbs), verbs...)
	}
}

func selectsOnly(selector *corev1.NodeSelector, node string) bool {
	return !check.Differ(selector, &corev1.NodeSelector{NodeSelectorTerms: []corev1.NodeSelectorTerm{{
		MatchFields: []corev1.NodeSelectorRequirement{{Key: metav1.ObjectNameField, Operator: corev1.NodeSelectorOpIn, Values: []string{node}}},
	}}})
}
