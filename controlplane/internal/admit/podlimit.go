package admit

import (
	"context"

	appsv1 "k8s.io/api/apps/v1"
	autoscalingv1 "k8s.io/api/autoscaling/v1"
	autoscalingv2 "k8s.io/api/autoscaling/v2"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apiserver/pkg/admission"
	"k8s.io/apiserver/pkg/warning"

	"github.com/minicp-dev/minicp/internal/podlimit"
)

// podLimitWarning warns when a workload asks for more pods than the cluster's limit.
func podLimitWarning(limit podlimit.Max) admitFunc {
	return func(ctx context.Context, a admission.Attributes, _ admission.ObjectInterfaces) error {
		if field, pods := requestedPods(a.GetObject()); pods != nil && a.GetSubresource() != "status" {
			if err := limit.Check(*pods); err != nil {
				warning.AddWarning(ctx, "", field+": "+err.Error())
			}
		}
		return nil
	}
}

func requestedPods(obj runtime.Object) (field string, pods *int32) {
	switch obj := obj.(type) {
	case *appsv1.Deployment:
		return "spec.replicas", obj.Spec.Replicas
	case *appsv1.ReplicaSet:
		return "spec.replicas", obj.Spec.Replicas
	case *appsv1.StatefulSet:
		return "spec.replicas", obj.Spec.Replicas
	case *corev1.ReplicationController:
		return "spec.replicas", obj.Spec.Replicas
	case *autoscalingv1.Scale:
		return "spec.replicas", &obj.Spec.Replicas
	case *batchv1.Job:
		return "spec.parallelism", new(podlimit.OfJob(&obj.Spec))
	case *batchv1.CronJob:
		return "spec.jobTemplate.spec.parallelism", new(podlimit.OfJob(&obj.Spec.JobTemplate.Spec))
	case *autoscalingv2.HorizontalPodAutoscaler:
		return "spec.maxReplicas", &obj.Spec.MaxReplicas
	}
	return "", nil
}
