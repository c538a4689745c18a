package workload

import (
	"fmt"
	"math"

	batchv1 "k8s.io/api/batch/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/validation/field"
	"k8s.io/utils/ptr"

	"github.com/minicp-dev/minicp/controlplane/internal/check"
)

func validateJobStatus(root *check.Field, job, old *batchv1.Job) {
	f, s := root.At("status"), &job.Status
	for _, c := range []count{
		{"active", s.Active}, {"succeeded", s.Succeeded}, {"failed", s.Failed},
		{"ready", ptr.Deref(s.Ready, 0)}, {"terminating", ptr.Deref(s.Terminating, 0)},
	} {
		check.NonNegative(f.At(c.name), c.n)
	}
	if s.Active != old.Status.Active || !ptr.Equal(s.Ready, old.Status.Ready) {
		f.At("ready").InvalidIf(s.Ready != nil && *s.Ready > s.Active, s.Ready, "cannot set more ready pods than active")
	}
	if uncounted := s.UncountedTerminatedPods; uncounted != nil {
		var seen check.Seen[types.UID]
		for i, list := range [][]types.UID{uncounted.Succeeded, uncounted.Failed} {
			for f, uid := range check.Each(f.At("uncountedTerminatedPods").At([]string{"succeeded", "failed"}[i]), list) {
				f.InvalidIf(*uid == "", *uid, "must not be empty")
				seen.Unique(f, *uid)
			}
		}
	}
	f.At("failed").InvalidIf(s.Failed < old.Status.Failed, s.Failed, "cannot decrease the failed counter")
	elastic := indexed(&job.Spec) && ptr.Equal(job.Spec.Completions, job.Spec.Parallelism)
	f.At("succeeded").InvalidIf(s.Succeeded < old.Status.Succeeded && !elastic, s.Succeeded, "cannot decrease the succeeded counter")
	validateJobIndexes(f, job, old)
	validateJobConditions(f.At("conditions"), job, old)
	validateJobEnd(f, job, old)
}

func validateJobIndexes(f *check.Field, job, old *batchv1.Job) {
	s := &job.Status
	if s.CompletedIndexes == old.Status.CompletedIndexes && ptr.Equal(s.FailedIndexes, old.Status.FailedIndexes) {
		return
	}
	f.At("completedIndexes").InvalidIf(s.CompletedIndexes != "" && !indexed(&job.Spec), s.CompletedIndexes, "only an Indexed Job has them")
	f.At("failedIndexes").InvalidIf(s.FailedIndexes != nil && job.Spec.BackoffLimitPerIndex == nil, s.FailedIndexes,
		"only a Job with backoffLimitPerIndex has them")
	completions := ptr.Deref(job.Spec.Completions, math.MaxInt32)
	completed := parseIndexes(f.At("completedIndexes"), s.CompletedIndexes, completions)
	failed := parseIndexes(f.At("failedIndexes"), ptr.Deref(s.FailedIndexes, ""), completions)
	f.At("failedIndexes").InvalidIf(completed.Shared(failed) > 0, s.FailedIndexes, "must not overlap completedIndexes")
}

func validateJobConditions(f *check.Field, job, old *batchv1.Job) {
	const complete, failed, failing, succeeding = batchv1.JobComplete, batchv1.JobFailed, batchv1.JobFailureTarget, batchv1.JobSuccessCriteriaMet
	reject := func(bad bool, format string, args ...any) {
		f.InvalidIf(bad, field.OmitValueType{}, fmt.Sprintf(format, args...))
	}
	for _, kind := range []batchv1.JobConditionType{complete, failed, failing, succeeding} {
		reject(jobIs(old, kind) && !jobIs(job, kind), "cannot disable the terminal %s=True condition", kind)
	}
	for _, pair := range [][2]batchv1.JobConditionType{{complete, failed}, {complete, failing}, {succeeding, failed}, {succeeding, failing}} {
		reject(jobIs(job, pair[0]) && jobIs(job, pair[1]), "cannot set %s=True and %s=true conditions", pair[0], pair[1])
	}
	for _, pair := range [][2]batchv1.JobConditionType{{complete, succeeding}, {failed, failing}} {
		reject(jobIs(job, pair[0]) && !jobIs(job, pair[1]), "cannot set %s=True condition without the %s=true condition", pair[0], pair[1])
	}
}

// validateJobEnd checks the times, and that a finished Job has nothing left to count.
func validateJobEnd(f *check.Field, job, old *batchv1.Job) {
	s, complete, suspended := &job.Status, jobIs(job, batchv1.JobComplete), ptr.Deref(job.Spec.Suspend, false)
	start, end := f.At("startTime"), f.At("completionTime")
	end.RequireIf(complete && s.CompletionTime == nil, "completionTime is required for Complete jobs")
	end.InvalidIf(!complete && s.CompletionTime != nil, s.CompletionTime, "cannot set completionTime when there is no Complete=True condition")
	end.InvalidIf(s.CompletionTime.Before(s.StartTime), s.CompletionTime, "must be equal to or after `startTime`")
	if old.Status.CompletionTime != nil {
		end.Immutable(s.CompletionTime, old.Status.CompletionTime)
	}
	resuming := jobIs(old, batchv1.JobSuspended) && !jobIs(job, batchv1.JobSuspended)
	if old.Status.StartTime != nil && !suspended && !resuming {
		start.Immutable(s.StartTime, old.Status.StartTime)
	}
	if !complete && !jobIs(job, batchv1.JobFailed) {
		return
	}
	start.RequireIf(s.StartTime == nil && (!suspended || ptr.Deref(job.Spec.Completions, 1) != 0), "startTime is required for finished job")
	f.At("active").InvalidIf(s.Active > 0, s.Active, "active>0 is invalid for finished job")
	f.At("terminating").InvalidIf(ptr.Deref(s.Terminating, 0) > 0, s.Terminating, "terminating>0 is invalid for finished job")
	uncounted := ptr.Deref(s.UncountedTerminatedPods, batchv1.UncountedTerminatedPods{})
	f.At("uncountedTerminatedPods").InvalidIf(len(uncounted.Succeeded)+len(uncounted.Failed) > 0, uncounted, "must be empty for finished job")
}
