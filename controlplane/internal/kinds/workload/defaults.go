// Package workload declares the kinds that create pods from a template.
package workload

import (
	"maps"
	"math"

	appsv1 "k8s.io/api/apps/v1"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/intstr"

	"github.com/minicp-dev/minicp/controlplane/internal/check"
	"github.com/minicp-dev/minicp/controlplane/internal/kinds/fill"
	"github.com/minicp-dev/minicp/controlplane/internal/kinds/podspec"
	"github.com/minicp-dev/minicp/controlplane/internal/kinds/volume"
	"github.com/minicp-dev/minicp/controlplane/internal/registry"
	"github.com/minicp-dev/minicp/internal/features"
)

func defaultReplicaSet(rs *appsv1.ReplicaSet) {
	fill.Nil(&rs.Spec.Replicas, 1)
	podspec.Default(&rs.Spec.Template.Spec)
}

func defaultReplicationController(rc *corev1.ReplicationController) {
	fill.Nil(&rc.Spec.Replicas, 1)
	if template := rc.Spec.Template; template != nil {
		if len(rc.Spec.Selector) == 0 {
			rc.Spec.Selector = maps.Clone(template.Labels)
		}
		if len(rc.Labels) == 0 {
			rc.Labels = maps.Clone(template.Labels)
		}
		podspec.Default(&template.Spec)
	}
}

func defaultDeployment(d *appsv1.Deployment) {
	spec := &d.Spec
	fill.Nil(&spec.Replicas, 1)
	fill.Nil(&spec.RevisionHistoryLimit, 10)
	fill.Nil(&spec.ProgressDeadlineSeconds, 600)
	fill.Zero(&spec.Strategy.Type, appsv1.RollingUpdateDeploymentStrategyType)
	if spec.Strategy.Type == appsv1.RollingUpdateDeploymentStrategyType {
		fill.Nil(&spec.Strategy.RollingUpdate, appsv1.RollingUpdateDeployment{})
		fill.Nil(&spec.Strategy.RollingUpdate.MaxUnavailable, intstr.FromString("25%"))
		fill.Nil(&spec.Strategy.RollingUpdate.MaxSurge, intstr.FromString("25%"))
	}
	podspec.Default(&spec.Template.Spec)
}

func defaultDaemonSet(ds *appsv1.DaemonSet) {
	spec := &ds.Spec
	setTemplateGeneration(ds, templateGeneration(ds))
	fill.Nil(&spec.RevisionHistoryLimit, 10)
	fill.Zero(&spec.UpdateStrategy.Type, appsv1.RollingUpdateDaemonSetStrategyType)
	if spec.UpdateStrategy.Type == appsv1.RollingUpdateDaemonSetStrategyType {
		fill.Nil(&spec.UpdateStrategy.RollingUpdate, appsv1.RollingUpdateDaemonSet{})
		fill.Nil(&spec.UpdateStrategy.RollingUpdate.MaxUnavailable, intstr.FromInt32(1))
		fill.Nil(&spec.UpdateStrategy.RollingUpdate.MaxSurge, intstr.FromInt32(0))
	}
	podspec.Default(&spec.Template.Spec)
}

func defaultStatefulSet(set *appsv1.StatefulSet) {
	spec := &set.Spec
	fill.Nil(&spec.Replicas, 1)
	fill.Nil(&spec.RevisionHistoryLimit, 10)
	fill.Zero(&spec.PodManagementPolicy, appsv1.OrderedReadyPodManagement)
	strategy := &spec.UpdateStrategy
	if strategy.Type == "" {
		strategy.Type = appsv1.RollingUpdateStatefulSetStrategyType
		fill.Nil(&strategy.RollingUpdate, appsv1.RollingUpdateStatefulSetStrategy{})
	}
	if strategy.Type == appsv1.RollingUpdateStatefulSetStrategyType && strategy.RollingUpdate != nil {
		fill.Nil(&strategy.RollingUpdate.Partition, 0)
		if features.Enabled(features.MaxUnavailableStatefulSet) {
			fill.Nil(&strategy.RollingUpdate.MaxUnavailable, intstr.FromInt32(1))
		}
	}
	fill.Nil(&spec.PersistentVolumeClaimRetentionPolicy, appsv1.StatefulSetPersistentVolumeClaimRetentionPolicy{})
	fill.Zero(&spec.PersistentVolumeClaimRetentionPolicy.WhenDeleted, appsv1.RetainPersistentVolumeClaimRetentionPolicyType)
	fill.Zero(&spec.PersistentVolumeClaimRetentionPolicy.WhenScaled, appsv1.RetainPersistentVolumeClaimRetentionPolicyType)
	for i := range spec.VolumeClaimTemplates {
		claim := &spec.VolumeClaimTemplates[i]
		claim.TypeMeta = metav1.TypeMeta{APIVersion: "v1", Kind: "PersistentVolumeClaim"}
		fill.Zero(&claim.Status.Phase, corev1.ClaimPending)
		volume.DefaultClaim(&claim.Spec)
		fill.RoundUp(claim.Status.Capacity, claim.Status.AllocatedResources)
	}
	podspec.Default(&spec.Template.Spec)
}

func defaultJob(job *batchv1.Job) {
	spec := &job.Spec
	if spec.Parallelism == nil {
		fill.Nil(&spec.Completions, 1)
	}
	fill.Nil(&spec.Parallelism, 1)
	if spec.BackoffLimitPerIndex != nil {
		fill.Nil(&spec.BackoffLimit, math.MaxInt32)
	}
	fill.Nil(&spec.BackoffLimit, 6)
	fill.Nil(&spec.CompletionMode, batchv1.NonIndexedCompletion)
	fill.Nil(&spec.Suspend, false)
	fill.Nil(&spec.ManualSelector, false)
	if spec.PodFailurePolicy != nil {
		fill.Nil(&spec.PodReplacementPolicy, batchv1.Failed)
	}
	fill.Nil(&spec.PodReplacementPolicy, batchv1.TerminatingOrFailed)
	if len(job.Labels) == 0 {
		// One map on purpose: the labels that creation adds to the template show on the Job too.
		job.Labels = spec.Template.Labels
	}
	defaultJobTemplate(spec)
}

// defaultJobTemplate sets the few defaults that a CronJob's template gets too.
func defaultJobTemplate(spec *batchv1.JobSpec) {
	if spec.PodFailurePolicy != nil {
		for _, rule := range spec.PodFailurePolicy.Rules {
			for i := range rule.OnPodConditions {
				fill.Zero(&rule.OnPodConditions[i].Status, corev1.ConditionTrue)
			}
		}
	}
	podspec.Default(&spec.Template.Spec)
}

// generateSelector ties a Job to its pods by its UID, unless the user chose a selector.
func generateSelector(_ registry.Request, job *batchv1.Job) {
	if manual := job.Spec.ManualSelector; manual != nil && *manual {
		return
	}
	for key, value := range generatedLabels(job) {
		if _, given := job.Spec.Template.Labels[key]; !given {
			fill.Key(&job.Spec.Template.Labels, key, value)
		}
	}
	if len(job.Labels) == 0 && check.LabelValue(job.Name) == nil { // a bad name is reported once
		job.Labels = maps.Clone(job.Spec.Template.Labels)
	}
	fill.Nil(&job.Spec.Selector, metav1.LabelSelector{})
	if _, given := job.Spec.Selector.MatchLabels[batchv1.ControllerUidLabel]; !given {
		fill.Key(&job.Spec.Selector.MatchLabels, batchv1.ControllerUidLabel, string(job.UID))
	}
}

func generatedLabels(job *batchv1.Job) map[string]string {
	return map[string]string{
		"job-name": job.Name, batchv1.JobNameLabel: job.Name,
		"controller-uid": string(job.UID), batchv1.ControllerUidLabel: string(job.UID),
	}
}

func defaultCronJob(cron *batchv1.CronJob) {
	fill.Zero(&cron.Spec.ConcurrencyPolicy, batchv1.AllowConcurrent)
	fill.Nil(&cron.Spec.Suspend, false)
	fill.Nil(&cron.Spec.SuccessfulJobsHistoryLimit, 3)
	fill.Nil(&cron.Spec.FailedJobsHistoryLimit, 1)
	defaultJobTemplate(&cron.Spec.JobTemplate.Spec)
}
