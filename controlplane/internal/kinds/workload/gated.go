package workload

import (
	appsv1 "k8s.io/api/apps/v1"
	batchv1 "k8s.io/api/batch/v1"

	"github.com/minicp-dev/minicp/controlplane/internal/gated"
	"github.com/minicp-dev/minicp/internal/features"
)

// This file lists the workloads' own gated fields. withTemplate adds those of the pod template.

func gatedInDeployment() []gated.Field {
	return []gated.Field{gated.Fields[appsv1.DeploymentStatus](features.DeploymentReplicaSetTerminatingReplicas, "terminatingReplicas")}
}

func gatedInReplicaSet() []gated.Field {
	return []gated.Field{gated.Fields[appsv1.ReplicaSetStatus](features.DeploymentReplicaSetTerminatingReplicas, "terminatingReplicas")}
}

func gatedInStatefulSet() []gated.Field {
	return []gated.Field{gated.Fields[appsv1.RollingUpdateStatefulSetStrategy](features.MaxUnavailableStatefulSet, "maxUnavailable")}
}

func gatedInCronJob() []gated.Field {
	return []gated.Field{gated.Fields[batchv1.JobSpec](features.WorkloadWithJob, "scheduling")}
}

func gatedInJob() []gated.Field {
	return append(gatedInCronJob(), gated.Fields[batchv1.JobSpec](features.JobManagedBy, "managedBy"))
}
