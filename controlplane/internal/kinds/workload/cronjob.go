package workload

import (
	"path"
	"strconv"
	"strings"
	"time"
	_ "time/tzdata" // time zones, where the system has none

	"github.com/robfig/cron/v3"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"

	"github.com/minicp-dev/minicp/controlplane/internal/check"
	"github.com/minicp-dev/minicp/controlplane/internal/kinds/cell"
	"github.com/minicp-dev/minicp/controlplane/internal/registry"
)

// CronJobs declares CronJob.
func CronJobs() registry.Declaration {
	type T = *batchv1.CronJob
	spec := registry.At(func(cj T) *batchv1.CronJobSpec { return &cj.Spec })
	template := func(cj T) *corev1.PodTemplateSpec { return &cj.Spec.JobTemplate.Spec.Template }
	return withTemplate(registry.Kind[T]{
		GroupVersion: batchv1.SchemeGroupVersion, Plural: "cronjobs", ShortNames: []string{"cj"}, Categories: []string{"all"},
		Gated: gatedInCronJob, Default: defaultCronJob, Validate: validateCronJob, Warnings: nameWarnings[T],
		ValidateCreate: func(root *check.Field, cj T) {
			// Its Jobs' names have 11 characters more, and must fit in a label.
			root.At("metadata.name").InvalidIf(len(cj.Name) > 52, cj.Name, "must be no more than 52 characters")
		},
		Spec: spec, NewGeneration: spec.Changed,
		Status: &registry.Status[T]{At: registry.At(func(cj T) *batchv1.CronJobStatus { return &cj.Status }), AnyFinalizer: true},
		Columns: append([]registry.Column[T]{
			registry.Text("Schedule", func(cj T) string { return cj.Spec.Schedule }),
			registry.Text("Timezone", func(cj T) string { return cell.Optional(cj.Spec.TimeZone, cell.None) }),
			registry.Text("Suspend", func(cj T) string {
				if ptr.Deref(cj.Spec.Suspend, false) {
					return "True"
				}
				return "False"
			}).Typed("boolean"),
			registry.Number("Active", func(cj T) int { return len(cj.Status.Active) }),
			registry.Timed("Last Schedule", func(now time.Time, cj T) string {
				if cj.Status.LastScheduleTime == nil {
					return cell.None
				}
				return registry.Since(now, cj.Status.LastScheduleTime.Time)
			}),
		}, lastColumns(template, func(cj T) string { return metav1.FormatLabelSelector(cj.Spec.JobTemplate.Spec.Selector) })...),
	}, "spec.jobTemplate.spec.template", template)
}

func validateCronJob(root *check.Field, cj *batchv1.CronJob) {
	f, spec := root.At("spec"), &cj.Spec
	f.At("schedule").RequireFormat(spec.Schedule, schedule)
	f.At("timeZone").NilOr(spec.TimeZone, timeZone)
	check.RequireOneOf(f.At("concurrencyPolicy"), spec.ConcurrencyPolicy, batchv1.AllowConcurrent, batchv1.ForbidConcurrent, batchv1.ReplaceConcurrent)
	check.NilOrNonNegative(f.At("startingDeadlineSeconds"), spec.StartingDeadlineSeconds)
	check.NilOrNonNegative(f.At("successfulJobsHistoryLimit"), spec.SuccessfulJobsHistoryLimit)
	check.NilOrNonNegative(f.At("failedJobsHistoryLimit"), spec.FailedJobsHistoryLimit)
	f, job := f.At("jobTemplate.spec"), &spec.JobTemplate.Spec
	validateJobSpec(f, job)
	f.At("selector").InvalidIf(job.Selector != nil, job.Selector, "`selector` will be auto-generated")
	check.OneOf(f.At("manualSelector"), strconv.FormatBool(ptr.Deref(job.ManualSelector, false)), "false")
}

func schedule(text string) []string {
	if strings.Contains(text, "TZ") {
		return []string{"cannot use TZ or CRON_TZ in schedule, use timeZone field instead"}
	}
	if _, err := cron.ParseStandard(text); err != nil {
		return []string{err.Error()}
	}
	return nil
}

func timeZone(name string) []string {
	if name == "" || strings.EqualFold(name, "Local") || path.Clean(name) != name {
		return []string{"must name a zone of the IANA time zone database"}
	}
	if _, err := time.LoadLocation(name); err != nil {
		return []string{"unknown time zone " + name}
	}
	return nil
}
