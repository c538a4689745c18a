// Package pod declares Pod and its subresources.
package pod

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strconv"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apiserver/pkg/registry/rest"

	"github.com/minicp-dev/minicp/controlplane/internal/check"
	"github.com/minicp-dev/minicp/controlplane/internal/gated"
	"github.com/minicp-dev/minicp/controlplane/internal/kinds/fill"
	"github.com/minicp-dev/minicp/controlplane/internal/kinds/podspec"
	"github.com/minicp-dev/minicp/controlplane/internal/registry"
	"github.com/minicp-dev/minicp/controlplane/internal/storage/shallow"
	"github.com/minicp-dev/minicp/internal/features"
	"github.com/minicp-dev/minicp/internal/podstate"
)

var podsResource = corev1.Resource("pods")

// Pods declares Pod.
func Pods() registry.Declaration {
	type T = *corev1.Pod
	spec := registry.At(func(pod T) *corev1.PodSpec { return &pod.Spec })
	return registry.Kind[T]{
		GroupVersion: corev1.SchemeGroupVersion, Plural: "pods", ShortNames: []string{"po"},
		Categories: []string{"all"}, Namespaced: true,
		SubresourceNeeds: map[string]registry.Needs{"resize": registry.ServedFrom(features.Oldest, features.InPlacePodVerticalScaling)},
		Default:          setDefaults, Gated: gatedFields, PrepareCreate: prepareCreate,
		Validate: podspec.ValidatePod, ValidateCreate: validateCreate, ValidateUpdate: validateUpdate,
		Warnings: func(pod T) []string {
			if pod.Generation > 1 {
				return nil // the fields that cause warnings are immutable
			}
			warnings := podspec.Warnings("", pod.Annotations, &pod.Spec)
			if problems := check.DNSLabel(pod.Name); len(problems) > 0 {
				warnings = append(warnings, fmt.Sprintf("metadata.name: this is used in the Pod's hostname, which can result in surprising behavior; "+
					"a DNS label is recommended: %v", problems))
			}
			return warnings
		},
		Columns: columns(),
		Spec:    spec, NewGeneration: spec.Changed,
		Status: &registry.Status[T]{
			At:      registry.At(func(pod T) *corev1.PodStatus { return &pod.Status }),
			Prepare: prepareStatus, Validate: validateStatus,
			ResetFields: []string{"metadata.deletionTimestamp", "metadata.ownerReferences"},
		},
		Fields: map[string]func(T) string{
			"spec.nodeName":            func(pod T) string { return pod.Spec.NodeName },
			"spec.host":                func(pod T) string { return pod.Spec.NodeName },
			"status.podIPs":            func(T) string { return "" }, // Kubernetes accepts it, and no pod has it
			"spec.restartPolicy":       func(pod T) string { return string(pod.Spec.RestartPolicy) },
			"spec.schedulerName":       func(pod T) string { return pod.Spec.SchedulerName },
			"spec.serviceAccountName":  func(pod T) string { return pod.Spec.ServiceAccountName },
			"spec.hostNetwork":         func(pod T) string { return strconv.FormatBool(pod.Spec.HostNetwork) },
			"status.phase":             func(pod T) string { return string(pod.Status.Phase) },
			"status.podIP":             func(pod T) string { return pod.Status.PodIP },
			"status.nominatedNodeName": func(pod T) string { return pod.Status.NominatedNodeName },
		},
		IndexedField:  "spec.nodeName",
		ReturnDeleted: true, GracePeriod: gracePeriod,
		Storages: func(host *registry.Host, store *registry.Store[T]) map[string]rest.Storage {
			enforceLimit(host, store)
			return map[string]rest.Storage{
				"":                    pods{store},
				"binding":             &binder{host, store},
				"eviction":            newEvictor(host, store),
				"ephemeralcontainers": store.Subresource(ephemeralRules()),
				"resize":              store.Subresource(resizeRules()),
			}
		},
	}
}

// pods serves the resource itself.
type pods struct{ *registry.Store[*corev1.Pod] }

var errPodReplaced = errors.New("the pod was replaced during its deletion")

// Delete guards the gap in a delete without a grace period, which is two writes: one sets the deletionTimestamp,
// and one removes the pod. In between, another client may remove the pod, and a StatefulSet may create its successor.
func (p pods) Delete(ctx context.Context, name string, admit rest.ValidateObjectFunc, options *metav1.DeleteOptions) (runtime.Object, bool, error) {
	var target *corev1.Pod
	obj, gone, err := p.Store.Delete(shallow.Allow(ctx), name, func(_ context.Context, obj runtime.Object) error {
		if target = cmp.Or(target, obj.(*corev1.Pod)); target.UID != obj.(*corev1.Pod).UID {
			return apierrors.NewConflict(podsResource, name, errPodReplaced)
		} else if admit == nil {
			return nil
		}
		return admit(ctx, obj)
	}, options)
	if target != nil && apierrors.IsConflict(err) {
		if current, getErr := p.Get(ctx, name, &metav1.GetOptions{}); apierrors.IsNotFound(getErr) || getErr == nil && current.(*corev1.Pod).UID != target.UID {
			obj, gone, err = target.DeepCopy(), true, nil
		}
	}
	if pod, is := obj.(*corev1.Pod); is && err == nil && pod.ResourceVersion == "" {
		if current, err := p.Storage.Storage.GetCurrentResourceVersion(ctx); err == nil {
			pod.ResourceVersion = strconv.FormatUint(current, 10)
		}
	}
	return obj, gone, err
}

func gatedFields() []gated.Field {
	return append(podspec.Gated(),
		gated.Fields[corev1.PodStatus](features.CSIVolumeHealth, "volumeHealth"),
		gated.Fields[corev1.PodStatus](features.DRAExtendedResource, "extendedResourceClaimStatus"),
		gated.Fields[corev1.PodStatus](features.DRANodeAllocatableResources, "nodeAllocatableResourceClaimStatuses"),
		gated.Fields[corev1.PodStatus](features.DynamicResourceAllocation, "resourceClaimStatuses"),
		gated.Fields[corev1.PodStatus](features.InPlacePodLevelResourcesVerticalScaling, "allocatedResources", "resources"),
		gated.Fields[corev1.PodStatus](features.PodObservedGenerationTracking, "observedGeneration"),
		gated.Fields[corev1.PodCondition](features.PodObservedGenerationTracking, "observedGeneration"),
		gated.Fields[corev1.ContainerStatus](features.InPlacePodVerticalScaling, "allocatedResources", "resources"),
		gated.Fields[corev1.ContainerStatus](features.ResourceHealthStatus, "allocatedResourcesStatus"),
		gated.Fields[corev1.ContainerStatus](features.SupplementalGroupsPolicy, "user"),
		gated.Fields[corev1.ResourceHealth](features.ResourceHealthStatusMessage, "message"),
		gated.Fields[corev1.VolumeMountStatus](features.ImageVolumeWithDigest, "volumeStatus"),
	)
}

func prepareCreate(request registry.Request, pod *corev1.Pod) {
	if defaultsResourcesLate() {
		defaultPodResources(pod)
	}
	mergeLabelKeys(pod)
	podspec.CopyAppArmorAnnotations(pod)
	pod.Status.Phase, pod.Status.QOSClass = corev1.PodPending, qosClass(&pod.Spec)
	if len(pod.Spec.SchedulingGates) > 0 {
		podstate.SetCondition(&pod.Status, request.Host.Now(), corev1.PodCondition{
			Type: corev1.PodScheduled, Status: corev1.ConditionFalse, Reason: corev1.PodReasonSchedulingGated,
			Message: "Scheduling is blocked due to non-empty scheduling gates",
		})
	}
}

func prepareStatus(_ registry.Request, pod, old *corev1.Pod) {
	pod.OwnerReferences, pod.DeletionTimestamp = old.OwnerReferences, old.DeletionTimestamp
	fill.Zero(&pod.Status.QOSClass, old.Status.QOSClass)
	// A client too old to know observedGeneration must not wipe it.
	fill.Zero(&pod.Status.ObservedGeneration, old.Status.ObservedGeneration)
	for _, before := range old.Status.Conditions {
		if condition := podstate.Condition(&pod.Status, before.Type); condition != nil {
			fill.Zero(&condition.ObservedGeneration, before.ObservedGeneration)
		}
	}
}

// gracePeriod is zero for a pod that no kubelet has to stop.
func gracePeriod(pod *corev1.Pod, requested *int64) int64 {
	if pod.Spec.NodeName == "" || podstate.Finished(pod) {
		return 0
	}
	if requested == nil {
		requested = pod.Spec.TerminationGracePeriodSeconds
	}
	switch {
	case requested == nil:
		return 0
	case *requested < 0:
		return 1
	}
	return *requested
}
