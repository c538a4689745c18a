// Package devicestate has the rules of dynamic resource allocation that the API server, the controllers, the scheduler
// and the kubelets share.
package devicestate

import (
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	resourcev1 "k8s.io/api/resource/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	dracel "k8s.io/dynamic-resource-allocation/cel"
	"k8s.io/dynamic-resource-allocation/resourceclaim"
	"k8s.io/utils/ptr"

	"github.com/minicp-dev/minicp/internal/features"
	"github.com/minicp-dev/minicp/internal/informer"
	"github.com/minicp-dev/minicp/internal/kube"
	"github.com/minicp-dev/minicp/internal/podrefs"
)

// ID names a device in the cluster.
type ID struct{ Driver, Pool, Device string }

func (id ID) String() string { return id.Driver + "/" + id.Pool + "/" + id.Device }

// IDOf returns the device of an allocation result.
func IDOf(result *resourcev1.DeviceRequestAllocationResult) ID {
	return ID{result.Driver, result.Pool, result.Device}
}

// Results returns the devices of an allocation, which may be nil.
func Results(allocation *resourcev1.AllocationResult) []resourcev1.DeviceRequestAllocationResult {
	if allocation == nil {
		return nil
	}
	return allocation.Devices.Results
}

// CELFeatures are the features of the environment that device selectors are compiled in.
func CELFeatures() dracel.Features {
	return dracel.Features{
		EnableConsumableCapacity: features.Enabled(features.DRAConsumableCapacity),
		EnableListTypeAttributes: features.Enabled(features.DRAListTypeAttributes),
	}
}

// HasTaintRules reports whether DeviceTaintRules are served. Before 1.37 they had no stable API version.
func HasTaintRules() bool {
	return features.Enabled(features.DRADeviceTaintRules) && features.Since(37)
}

// Taints reports whether a rule applies to a device.
func Taints(rule *resourcev1.DeviceTaintRule, id ID) bool {
	selector := rule.Spec.DeviceSelector
	return selector != nil && ptr.Deref(selector.Driver, id.Driver) == id.Driver && ptr.Deref(selector.Pool, id.Pool) == id.Pool &&
		ptr.Deref(selector.Device, id.Device) == id.Device
}

// Consumer returns a pod's entry for a claim's status.reservedFor.
func Consumer(pod *corev1.Pod) resourcev1.ResourceClaimConsumerReference {
	return resourcev1.ResourceClaimConsumerReference{Resource: "pods", Name: pod.Name, UID: pod.UID}
}

// IsPod reports whether a consumer of a claim is a pod.
func IsPod(consumer resourcev1.ResourceClaimConsumerReference) bool {
	return consumer.APIGroup == "" && consumer.Resource == "pods"
}

// ReservedFor reports whether a pod may use a claim.
func ReservedFor(claim *resourcev1.ResourceClaim, pod *corev1.Pod) bool {
	return resourceclaim.IsReservedForPod(pod, claim, false)
}

// OwnerPod returns the reference to the pod that a claim was generated for, or nil.
func OwnerPod(claim *resourcev1.ResourceClaim) *metav1.OwnerReference {
	if owner := metav1.GetControllerOfNoCopy(claim); owner != nil && owner.APIVersion == "v1" && owner.Kind == "Pod" {
		return owner
	}
	return nil
}

// IsExtendedClaim reports whether the scheduler created a claim for a pod's extended resources.
func IsExtendedClaim(claim *resourcev1.ResourceClaim) bool {
	return claim.Annotations[resourcev1.ExtendedResourceClaimAnnotation] == "true" && OwnerPod(claim) != nil
}

// ImplicitResource is the extended resource that every device class backs.
func ImplicitResource(class string) corev1.ResourceName {
	return corev1.ResourceName(resourcev1.ResourceDeviceClassPrefix + class)
}

// IsImplicitResource reports whether a name has the form of an ImplicitResource.
func IsImplicitResource(name corev1.ResourceName) bool {
	return strings.HasPrefix(string(name), resourcev1.ResourceDeviceClassPrefix)
}

// GeneratedMeta returns the metadata of a claim that belongs to a pod, and is named after it and after purpose.
func GeneratedMeta(pod *corev1.Pod, purpose string) metav1.ObjectMeta {
	// The API server cuts a long prefix at its end. Shorten both parts instead, so that each can still be recognized.
	const maxPrefix = 57
	prefix := pod.Name + "-" + purpose + "-"
	if length := len(prefix); length > maxPrefix {
		prefix = strings.TrimRight(pod.Name[:max(1, len(pod.Name)*maxPrefix/length)], ".") + "-" + purpose[:max(1, len(purpose)*maxPrefix/length)]
	}
	return metav1.ObjectMeta{
		Namespace: pod.Namespace, GenerateName: prefix,
		OwnerReferences: []metav1.OwnerReference{{APIVersion: "v1", Kind: "Pod", Name: pod.Name, UID: pod.UID, Controller: new(true)}},
	}
}

// HasClaims reports whether a pod uses any ResourceClaim.
func HasClaims(pod *corev1.Pod) bool {
	return len(pod.Spec.ResourceClaims) > 0 || pod.Status.ExtendedResourceClaimStatus != nil
}

// PodsByClaim indexes pods by the claims that they use. Call it from a component's constructor.
func PodsByClaim(pods informer.Cache[*corev1.Pod]) func(claim kube.Key) []*corev1.Pod {
	lookup := pods.Index("resource-claims", func(pod *corev1.Pod) []string {
		keys := podrefs.ResourceClaims(pod)
		for i, name := range keys {
			keys[i] = pod.Namespace + "/" + name
		}
		return keys
	})
	return func(claim kube.Key) []*corev1.Pod { return lookup(claim.String()) }
}

// Current returns those of one pool's slices that have its latest generation.
func Current(pool []*resourcev1.ResourceSlice) []*resourcev1.ResourceSlice {
	var latest int64
	for _, slice := range pool {
		latest = max(latest, slice.Spec.Pool.Generation)
	}
	return slices.DeleteFunc(slices.Clone(pool), func(slice *resourcev1.ResourceSlice) bool { return slice.Spec.Pool.Generation < latest })
}
