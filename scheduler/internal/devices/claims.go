package devices

import (
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	resourcev1 "k8s.io/api/resource/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/dynamic-resource-allocation/resourceclaim"
	"k8s.io/utils/ptr"

	"github.com/minicp-dev/minicp/internal/devicestate"
	"github.com/minicp-dev/minicp/internal/kube"
)

// podClaim is one of a pod's claims.
type podClaim struct {
	*resourcev1.ResourceClaim
	// label names it in explanations. It is the same for all pods of a workload.
	label string
	// missing is why a claim that stands in for a template's does not exist yet.
	missing error
}

// claimsOf returns a pod's claims, once each. The template stands in for a claim that has not been created from it.
func (inv *Inventory) claimsOf(pod *corev1.Pod) (claims []podClaim, _ error) {
	for i := range pod.Spec.ResourceClaims {
		claim, err := inv.resolve(pod, &pod.Spec.ResourceClaims[i])
		if err != nil {
			return nil, err
		}
		if claim.ResourceClaim != nil && !slices.ContainsFunc(claims, func(other podClaim) bool { return other.ResourceClaim == claim.ResourceClaim }) {
			claims = append(claims, claim)
		}
	}
	return claims, nil
}

func (inv *Inventory) resolve(pod *corev1.Pod, wanted *corev1.PodResourceClaim) (podClaim, error) {
	name, generated, err := resourceclaim.Name(pod, wanted)
	templateName := ptr.Deref(wanted.ResourceClaimTemplateName, "")
	if err != nil {
		template := inv.templates.Get(pod.Namespace, templateName)
		if template == nil {
			return podClaim{}, fmt.Errorf("resourceclaimtemplate.resource.k8s.io %q not found", templateName)
		}
		meta := metav1.ObjectMeta{Namespace: pod.Namespace, Name: pod.Name + "-" + wanted.Name}
		return podClaim{&resourcev1.ResourceClaim{ObjectMeta: meta, Spec: template.Spec.Spec}, "claim template " + templateName, err}, nil
	}
	if name == nil {
		return podClaim{}, nil
	}
	switch claim := inv.claims[kube.Key{Namespace: pod.Namespace, Name: *name}]; {
	case claim == nil:
		return podClaim{}, fmt.Errorf("resourceclaim.resource.k8s.io %q not found", *name)
	case claim.DeletionTimestamp != nil:
		return podClaim{}, fmt.Errorf("resourceclaim %q is being deleted", *name)
	case generated:
		return podClaim{ResourceClaim: claim, label: "claim template " + templateName}, resourceclaim.IsForPod(pod, claim, false)
	default:
		return podClaim{ResourceClaim: claim, label: "claim " + claim.Name}, nil
	}
}

// AssumeTemplates lets a dry-run pod into the queue without the claims of its templates, until undo is called.
func (inv *Inventory) AssumeTemplates(pod *corev1.Pod) (undo func()) {
	inv.dryRun = pod.UID
	return func() { inv.dryRun = "" }
}

// request is an exact request, or one alternative of a prioritized list.
type request struct {
	// name is REQUEST or REQUEST/ALTERNATIVE.
	name string
	resourcev1.ExactDeviceRequest
}

func alternativesOf(r *resourcev1.DeviceRequest) (all []request) {
	if r.Exactly != nil {
		return []request{{r.Name, *r.Exactly}}
	}
	for _, sub := range r.FirstAvailable {
		all = append(all, request{resourceclaim.CreateSubRequestRef(r.Name, sub.Name), resourcev1.ExactDeviceRequest{
			DeviceClassName: sub.DeviceClassName, Selectors: sub.Selectors, AllocationMode: sub.AllocationMode, Count: sub.Count,
			Tolerations: sub.Tolerations, Capacity: sub.Capacity,
		}})
	}
	return all
}

func (inv *Inventory) checkClasses(claim podClaim) error {
	for i := range claim.Spec.Devices.Requests {
		for _, r := range alternativesOf(&claim.Spec.Devices.Requests[i]) {
			if inv.classes[r.DeviceClassName] == nil {
				return fmt.Errorf("request %s: device class %s does not exist", r.name, r.DeviceClassName)
			}
		}
	}
	return nil
}

// bindingProgress reports whether all binding conditions of a claim's devices are true. It returns an error if a
// failure condition is.
func bindingProgress(claim *resourcev1.ResourceClaim, allocation *resourcev1.AllocationResult) (ready bool, _ error) {
	ready = true
	for _, result := range devicestate.Results(allocation) {
		var conditions []metav1.Condition
		for _, status := range claim.Status.Devices {
			if status.Driver == result.Driver && status.Pool == result.Pool && status.Device == result.Device {
				conditions = append(conditions, status.Conditions...)
			}
		}
		for _, failure := range result.BindingFailureConditions {
			if c := meta.FindStatusCondition(conditions, failure); c != nil && c.Status == metav1.ConditionTrue {
				return false, fmt.Errorf("device binding failed: claim=%s, reason=%s, message=%q", claim.Name, c.Reason, c.Message)
			}
		}
		for _, needed := range result.BindingConditions {
			ready = ready && meta.IsStatusConditionTrue(conditions, needed)
		}
	}
	return ready, nil
}
