package readiness

import (
	"cmp"
	"fmt"

	appsv1 "k8s.io/api/apps/v1"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	resourcev1 "k8s.io/api/resource/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"

	"github.com/minicp-dev/minicp/internal/nodestate"
)

// subject diagnoses the object that was asked about.
func (v *view) subject(obj object) Diagnosis {
	if obj.GetDeletionTimestamp() != nil {
		d := v.terminating(obj)
		// A deleted object never becomes ready, unless it is a pod that a StatefulSet recreates under the same name.
		if pod, ok := obj.(*corev1.Pod); !ok || v.statefulSetOf(pod) == nil {
			d.State = Blocked
		}
		return d
	}
	switch obj := obj.(type) {
	case *corev1.Pod:
		return v.pod(obj)
	case *corev1.PersistentVolumeClaim:
		return v.claim(obj, nil)
	case *resourcev1.ResourceClaim:
		return v.deviceClaim(obj)
	case *corev1.PersistentVolume:
		return volume(obj)
	case *corev1.Node:
		return node(obj)
	case *corev1.ReplicationController:
		return v.replicationController(obj)
	case *appsv1.Deployment:
		return v.deployment(obj)
	case *appsv1.ReplicaSet:
		return v.replicaSet(obj)
	case *appsv1.StatefulSet:
		return v.statefulSet(obj)
	case *appsv1.DaemonSet:
		return v.daemonSet(obj)
	case *batchv1.Job:
		return v.job(obj)
	case *unstructured.Unstructured:
		return custom(obj)
	}
	return ready(refOf(obj), "exists")
}

func node(node *corev1.Node) Diagnosis {
	if nodestate.Ready(node) {
		return ready(refOf(node), "is Ready")
	}
	if c := nodestate.Condition(node, corev1.NodeReady); c.Type != "" {
		return newDiagnosis(Progressing, refOf(node), NodeNotReady, "is not Ready%s", detail(c.Reason, c.Message))
	}
	return newDiagnosis(Progressing, refOf(node), NodeNotReady, "its kubelet has not reported")
}

func volume(volume *corev1.PersistentVolume) Diagnosis {
	switch phase := volume.Status.Phase; phase {
	case corev1.VolumeAvailable, corev1.VolumeBound:
		return ready(refOf(volume), "is %s", phase)
	case corev1.VolumeReleased, corev1.VolumeFailed:
		if volume.Spec.ClaimRef != nil && volume.Spec.PersistentVolumeReclaimPolicy != corev1.PersistentVolumeReclaimRecycle {
			return blocked(refOf(volume), Stalled, "is %s, and stays so until its claimRef is removed%s", phase, detail("", volume.Status.Message))
		}
	}
	return progressing(refOf(volume), "is %s", volume.Status.Phase)
}

// custom diagnoses a resource without a Go type by the conventional Ready and Stalled conditions.
func custom(obj *unstructured.Unstructured) Diagnosis {
	ref, wanted := refOf(obj), "Ready"
	switch obj.GroupVersionKind().GroupKind().String() {
	case "CustomResourceDefinition.apiextensions.k8s.io":
		if c := conditionOf(obj, "NamesAccepted"); c.Status == metav1.ConditionFalse {
			return blocked(ref, Stalled, "its names were not accepted%s", detail(c.Reason, c.Message))
		}
		wanted = "Established"
	case "APIService.apiregistration.k8s.io":
		wanted = "Available"
	default:
		// These stand in for Ready in, for example, the Prometheus operator and the Gateway API.
		for _, other := range []string{"Available", "Programmed"} {
			if conditionOf(obj, wanted).Type == "" && conditionOf(obj, other).Type != "" {
				wanted = other
			}
		}
	}
	c, stalled := conditionOf(obj, wanted), conditionOf(obj, "Stalled")
	observed, _, _ := unstructured.NestedInt64(obj.Object, "status", "observedGeneration")
	switch seen := cmp.Or(c.ObservedGeneration, stalled.ObservedGeneration, observed); {
	case seen != 0 && seen < obj.GetGeneration():
		return unobserved(obj)
	case c.Status == metav1.ConditionTrue:
		return ready(ref, "is %s", wanted)
	case stalled.Status == metav1.ConditionTrue:
		return blocked(ref, Stalled, "has stalled%s", detail(stalled.Reason, stalled.Message))
	case c.Status == "":
		return progressing(ref, "has no %s condition yet", wanted)
	}
	return progressing(ref, "is not %s%s", wanted, detail(c.Reason, c.Message))
}

func conditionOf(obj *unstructured.Unstructured, kind string) metav1.Condition {
	all, _, _ := unstructured.NestedSlice(obj.Object, "status", "conditions")
	for _, item := range all {
		fields, ok := item.(map[string]any)
		// Not every operator writes a time that parses, and none is needed.
		delete(fields, "lastTransitionTime")
		var c metav1.Condition
		if ok && runtime.DefaultUnstructuredConverter.FromUnstructured(fields, &c) == nil && c.Type == kind {
			return c
		}
	}
	return metav1.Condition{}
}

func unobserved(obj object) Diagnosis {
	return progressing(refOf(obj), "its controller has not observed generation %d", obj.GetGeneration())
}

// detail formats a reason and a message as the end of a sentence. Either may be empty.
func detail(reason, message string) string {
	switch {
	case reason != "" && message != "":
		return fmt.Sprintf(": %s: %s", reason, message)
	case reason != "" || message != "":
		return ": " + reason + message
	}
	return ""
}

func hasConditions(obj object) bool {
	custom, ok := obj.(*unstructured.Unstructured)
	if !ok {
		return false
	}
	conditions, _, _ := unstructured.NestedFieldNoCopy(custom.Object, "status", "conditions")
	items, _ := conditions.([]any)
	return len(items) > 0
}
