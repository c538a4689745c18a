package workload

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"time"

	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apiserver/pkg/registry/rest"
	"k8s.io/apiserver/pkg/warning"
	"k8s.io/utils/ptr"

	"github.com/minicp-dev/minicp/controlplane/internal/check"
	"github.com/minicp-dev/minicp/controlplane/internal/kinds/podspec"
	"github.com/minicp-dev/minicp/controlplane/internal/registry"
	"github.com/minicp-dev/minicp/internal/features"
)

// Jobs declares Job.
func Jobs() registry.Declaration {
	type T = *batchv1.Job
	spec := registry.At(func(job T) *batchv1.JobSpec { return &job.Spec })
	template := func(job T) *corev1.PodTemplateSpec { return &job.Spec.Template }
	return withTemplate(registry.Kind[T]{
		GroupVersion: batchv1.SchemeGroupVersion, Plural: "jobs", Categories: []string{"all"},
		Gated: gatedInJob, Default: defaultJob, PrepareCreate: generateSelector, Warnings: nameWarnings[T],
		Validate: validateJob, ValidateCreate: validateJobCreate, ValidateUpdate: validateJobUpdate,
		Spec: spec, NewGeneration: spec.Changed,
		Status: &registry.Status[T]{At: registry.At(func(job T) *batchv1.JobStatus { return &job.Status }), Validate: validateJobStatus},
		Fields: map[string]func(T) string{"status.successful": func(job T) string { return strconv.Itoa(int(job.Status.Succeeded)) }},
		Columns: append([]registry.Column[T]{
			registry.Text("Status", jobState),
			registry.Text("Completions", func(job T) string {
				if parallelism := ptr.Deref(job.Spec.Parallelism, 0); job.Spec.Completions == nil && parallelism > 1 {
					return fmt.Sprintf("%d/1 of %d", job.Status.Succeeded, parallelism)
				}
				return fmt.Sprintf("%d/%d", job.Status.Succeeded, ptr.Deref(job.Spec.Completions, 1))
			}),
			registry.Timed("Duration", func(now time.Time, job T) string {
				if job.Status.StartTime == nil {
					return ""
				}
				return registry.Since(ptr.Deref(job.Status.CompletionTime, metav1.NewTime(now)).Time, job.Status.StartTime.Time)
			}),
		}, lastColumns(template, func(job T) string { return metav1.FormatLabelSelector(job.Spec.Selector) })...),
		GarbageCollectionPolicy: rest.OrphanDependents,
		Storages: func(_ *registry.Host, store *registry.Store[T]) map[string]rest.Storage {
			return map[string]rest.Storage{"": jobs{store}}
		},
	}, "spec.template", template)
}

// jobs warns of a deletion that leaves pods behind without having asked for it.
type jobs struct{ *registry.Store[*batchv1.Job] }

func (j jobs) Delete(ctx context.Context, name string, admit rest.ValidateObjectFunc, options *metav1.DeleteOptions) (runtime.Object, bool, error) {
	if options != nil && options.PropagationPolicy == nil && options.OrphanDependents == nil { // Old clients still send it.
		warning.AddWarning(ctx, "", "child pods are preserved by default when jobs are deleted; "+
			"set propagationPolicy=Background to remove them or set propagationPolicy=Orphan to suppress this warning")
	}
	return j.Store.Delete(ctx, name, admit, options)
}

func jobIs(job *batchv1.Job, kind batchv1.JobConditionType) bool {
	return slices.ContainsFunc(job.Status.Conditions, func(c batchv1.JobCondition) bool { return c.Type == kind && c.Status == corev1.ConditionTrue })
}

func jobState(job *batchv1.Job) string {
	if job.DeletionTimestamp != nil && !jobIs(job, batchv1.JobComplete) && !jobIs(job, batchv1.JobFailed) {
		return "Terminating"
	}
	for _, kind := range []batchv1.JobConditionType{
		batchv1.JobComplete, batchv1.JobFailed, batchv1.JobSuspended, batchv1.JobFailureTarget, batchv1.JobSuccessCriteriaMet,
	} {
		if jobIs(job, kind) {
			return string(kind)
		}
	}
	return "Running"
}

func indexed(spec *batchv1.JobSpec) bool {
	return ptr.Deref(spec.CompletionMode, "") == batchv1.IndexedCompletion
}

func validateJob(root *check.Field, job *batchv1.Job) {
	f := root.At("spec")
	validateJobSpec(f, &job.Spec)
	f.At("selector").RequireIf(job.Spec.Selector == nil, "")
	f.At("selector").Selector(job.Spec.Selector)
	validateMatch(f, job.Spec.Selector, &job.Spec.Template)
}

func validateJobCreate(root *check.Field, job *batchv1.Job) {
	validateGenerated(root, job)
	if completions := ptr.Deref(job.Spec.Completions, 0); indexed(&job.Spec) && completions > 0 {
		last := fmt.Sprintf("%s-%d", job.Name, completions-1)
		root.At("metadata.name").InvalidIf(check.DNSLabel(last) != nil, job.Name, "will not able to create pod with invalid DNS label: "+last)
	}
}

func validateGenerated(root *check.Field, job *batchv1.Job) {
	if ptr.Deref(job.Spec.ManualSelector, false) || job.Spec.Selector == nil {
		return
	}
	generated := generatedLabels(job)
	for _, key := range slices.Sorted(maps.Keys(generated)) {
		value, present := job.Spec.Template.Labels[key]
		if f, detail := root.At("spec.template.metadata.labels").Key(key), "must be '"+generated[key]+"'"; f.RequireIf(!present, detail) {
			f.InvalidIf(value != generated[key], job.Spec.Template.Labels, detail)
		}
	}
	selector, err := metav1.LabelSelectorAsSelector(job.Spec.Selector)
	root.At("spec.selector").InvalidIf(err == nil && !selector.Matches(labels.Set(generated)), job.Spec.Selector, "`selector` not auto-generated")
}

func validateJobUpdate(root *check.Field, job, old *batchv1.Job) {
	f, spec, before := root.At("spec"), &job.Spec, &old.Spec
	if !indexed(spec) {
		f.At("completions").Immutable(spec.Completions, before.Completions)
	} else if spec.Completions != nil && !ptr.Equal(spec.Completions, before.Completions) {
		f.At("completions").InvalidIf(!ptr.Equal(spec.Completions, spec.Parallelism), spec.Completions, "can only be modified in tandem with spec.parallelism")
	}
	f.At("selector").Immutable(spec.Selector, before.Selector)
	f.At("completionMode").Immutable(spec.CompletionMode, before.CompletionMode)
	f.At("podFailurePolicy").Immutable(spec.PodFailurePolicy, before.PodFailurePolicy)
	f.At("backoffLimitPerIndex").Immutable(spec.BackoffLimitPerIndex, before.BackoffLimitPerIndex)
	f.At("managedBy").Immutable(spec.ManagedBy, before.ManagedBy)
	f.At("successPolicy").Immutable(spec.SuccessPolicy, before.SuccessPolicy)
	validateJobSchedulingUpdate(f.At("scheduling"), spec.Scheduling, before.Scheduling)
	validateTemplateUpdate(f.At("template"), &spec.Template, old)
}

// validateTemplateUpdate lets a suspended Job's scheduling directives and resources change, as far as the gates allow.
func validateTemplateUpdate(f *check.Field, template *corev1.PodTemplateSpec, old *batchv1.Job) {
	neverStarted := ptr.Deref(old.Spec.Suspend, false) && old.Status.StartTime == nil
	stopped := ptr.Deref(old.Spec.Suspend, false) && old.Status.Active == 0 && (neverStarted || jobIs(old, batchv1.JobSuspended))
	directives := neverStarted
	if features.Enabled(features.MutableSchedulingDirectivesForSuspendedJobs) {
		directives = stopped
	}
	allowed := old.Spec.Template.DeepCopy()
	if directives {
		copySchedulingDirectives(allowed, template)
	}
	if stopped && features.Enabled(features.MutablePodResourcesForSuspendedJobs) {
		copyResources(&allowed.Spec, &template.Spec)
		f.At("spec").Immutable(&template.Spec, &allowed.Spec)
	} else {
		f.Immutable(template, allowed)
	}
}

func copySchedulingDirectives(to, from *corev1.PodTemplateSpec) {
	to.Labels, to.Annotations = from.Labels, from.Annotations
	to.Spec.NodeSelector, to.Spec.Tolerations, to.Spec.SchedulingGates = from.Spec.NodeSelector, from.Spec.Tolerations, from.Spec.SchedulingGates
	affinity := ptr.Deref(to.Spec.Affinity, corev1.Affinity{})
	affinity.NodeAffinity = ptr.Deref(from.Spec.Affinity, corev1.Affinity{}).NodeAffinity
	if to.Spec.Affinity = &affinity; affinity == (corev1.Affinity{}) && from.Spec.Affinity == nil {
		to.Spec.Affinity = nil
	}
}

func copyResources(to, from *corev1.PodSpec) {
	for c := range podspec.Containers(to) {
		for other := range podspec.Containers(from) {
			if other.Name == c.Name {
				c.Resources = other.Resources
			}
		}
	}
}
