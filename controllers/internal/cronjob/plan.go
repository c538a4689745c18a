package cronjob

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/utils/ptr"

	"github.com/minicp-dev/minicp/controllers/internal/job"
	"github.com/minicp-dev/minicp/controllers/internal/workload"
	"github.com/minicp-dev/minicp/internal/kube"
	"github.com/minicp-dev/minicp/internal/reconcile"
	"github.com/minicp-dev/minicp/internal/recorder"
)

func plan(now time.Time, cj *batchv1.CronJob, jobs []*batchv1.Job) (p reconcile.Plan) {
	slices.SortFunc(jobs, func(a, b *batchv1.Job) int {
		return cmp.Or(a.CreationTimestamp.Compare(b.CreationTimestamp.Time), cmp.Compare(a.Name, b.Name))
	})
	// Write what the Jobs show to the status before deleting any of them.
	next := *cj
	running := observe(&p, &next, jobs)
	if !equality.Semantic.DeepEqual(next.Status, cj.Status) {
		p.Add(reconcile.UpdateStatus(&next))
		return p
	}
	if cj.DeletionTimestamp != nil {
		return p
	}
	if !ptr.Deref(cj.Spec.Suspend, false) {
		start(&p, now, cj, jobs, running)
	}
	p.Then(trim(cj, jobs, batchv1.JobComplete, cj.Spec.SuccessfulJobsHistoryLimit)...)
	p.Add(trim(cj, jobs, batchv1.JobFailed, cj.Spec.FailedJobsHistoryLimit)...)
	return p
}

// observe updates cj's status from its Jobs, and returns the scheduled Jobs that are running. A Job that a user created
// from the CronJob does not count for the concurrency policy.
func observe(p *reconcile.Plan, cj *batchv1.CronJob, jobs []*batchv1.Job) (running []*batchv1.Job) {
	status := &cj.Status
	unseen := slices.Clone(status.Active)
	status.Active = nil
	for _, j := range jobs {
		listed := slices.IndexFunc(unseen, func(ref corev1.ObjectReference) bool { return ref.UID == j.UID })
		ref := reference(j)
		if listed >= 0 {
			ref, unseen = unseen[listed], slices.Delete(slices.Clone(unseen), listed, listed+1)
		}
		scheduled, err := time.Parse(time.RFC3339, j.Annotations[batchv1.CronJobScheduledTimestampAnnotation])
		// The status update that follows the Job's creation may have failed.
		unrecorded := err == nil && j.Name == jobName(cj, scheduled) && (status.LastScheduleTime == nil || scheduled.After(status.LastScheduleTime.Time))
		if unrecorded {
			status.LastScheduleTime = new(metav1.NewTime(scheduled))
		}
		outcome := job.Outcome(j)
		switch {
		case listed < 0 && !unrecorded:
			if outcome == nil && j.DeletionTimestamp == nil {
				p.Record(recorder.Warning(cj, "UnexpectedJob", "Saw a job that the controller did not create or forgot: %s", j.Name))
			}
		case outcome == nil:
			running, status.Active = append(running, j), append(status.Active, ref)
		default:
			p.Record(recorder.Normal(cj, "SawCompletedJob", "Saw completed job: %s, condition: %s", j.Name, outcome.Type))
		}
		if at := j.Status.CompletionTime; outcome != nil && at != nil && (status.LastSuccessfulTime == nil || status.LastSuccessfulTime.Before(at)) {
			status.LastSuccessfulTime = at
		}
	}
	for _, ref := range unseen {
		p.Record(recorder.Normal(cj, "MissingJob", "Active job went missing: %s", ref.Name))
	}
	return running
}

// start creates the Job for the most recent scheduled time that is due, if any. Earlier missed times are skipped.
func start(p *reconcile.Plan, now time.Time, cj *batchv1.CronJob, jobs, running []*batchv1.Job) {
	s, err := parse(cj.Spec)
	if err != nil {
		p.Record(recorder.Warning(cj, "UnparseableSchedule", "unparseable schedule: %q : %v", cj.Spec.Schedule, err))
		return
	}
	since := ptr.Deref(cj.Status.LastScheduleTime, cj.CreationTimestamp).Time
	due, tooMany := s.latest(since, now)
	if due.IsZero() {
		p.RequeueAt(s.next(since))
		return
	}
	p.RequeueAt(s.next(due))
	// Job names have a resolution of one minute, so a schedule such as "@every 10s" runs once a minute.
	if slices.ContainsFunc(jobs, func(j *batchv1.Job) bool { return j.Name == jobName(cj, due) }) {
		return
	}
	// Stored times have whole seconds, so a deadline of 0 still allows a start that is on time.
	if limit := cj.Spec.StartingDeadlineSeconds; limit != nil && int64(now.Sub(due)/time.Second) > *limit {
		p.Record(recorder.Warning(cj, "MissSchedule", "Missed scheduled time to start a job: %s", due.UTC().Format(time.RFC1123Z)))
		return
	}
	if len(running) > 0 && cj.Spec.ConcurrencyPolicy == batchv1.ForbidConcurrent {
		p.Record(recorder.Normal(cj, "JobAlreadyActive", "Not starting job because prior execution is running and concurrency policy is Forbid"))
		return
	}
	if tooMany && cj.Spec.StartingDeadlineSeconds == nil {
		p.Record(recorder.Warning(cj, "TooManyMissedTimes", "too many missed start times. Set or decrease .spec.startingDeadlineSeconds or check clock skew"))
	}

	next := *cj
	next.Status.LastScheduleTime = new(metav1.NewTime(due))
	if cj.Spec.ConcurrencyPolicy == batchv1.ReplaceConcurrent {
		next.Status.Active = nil
		for _, j := range running {
			p.Add(deleteJob(cj, j))
		}
	}
	p.Then(reconcile.Create(newJob(cj, due)).WithEvent(func(created kube.Object, err error) (none recorder.Event) {
		switch {
		case err == nil:
			// The Job's UID is known only now, just before the status is written.
			next.Status.Active = append(slices.Clone(next.Status.Active), reference(created))
			return recorder.Normal(cj, "SuccessfulCreate", "Created job %s", created.GetName())
		case apierrors.IsAlreadyExists(err) || workload.IsNamespaceTerminating(err):
			return none
		}
		return recorder.Warning(cj, "FailedCreate", "Error creating job: %v", err)
	}))
	p.Then(reconcile.UpdateStatus(&next))
}

// jobName is deterministic, so that a retry cannot create a second Job for the same scheduled time.
func jobName(cj *batchv1.CronJob, start time.Time) string {
	return fmt.Sprintf("%s-%d", cj.Name, start.Unix()/60)
}

func newJob(cj *batchv1.CronJob, start time.Time) *batchv1.Job {
	template := &cj.Spec.JobTemplate
	return &batchv1.Job{
		ObjectMeta: metav1.ObjectMeta{
			Namespace: cj.Namespace, Name: jobName(cj, start), Labels: template.Labels,
			Annotations:     labels.Merge(template.Annotations, labels.Set{batchv1.CronJobScheduledTimestampAnnotation: start.Format(time.RFC3339)}),
			OwnerReferences: []metav1.OwnerReference{*metav1.NewControllerRef(cj, kind)},
		},
		Spec: template.Spec,
	}
}

func reference(j metav1.Object) corev1.ObjectReference {
	return corev1.ObjectReference{
		APIVersion: batchv1.SchemeGroupVersion.String(), Kind: "Job",
		Namespace: j.GetNamespace(), Name: j.GetName(), UID: j.GetUID(), ResourceVersion: j.GetResourceVersion(),
	}
}

// trim deletes the oldest Jobs that have the given outcome, and keeps limit of them.
func trim(cj *batchv1.CronJob, jobs []*batchv1.Job, outcome batchv1.JobConditionType, limit *int32) (writes []reconcile.Write) {
	if limit == nil {
		return nil
	}
	ended := slices.DeleteFunc(slices.Clone(jobs), func(j *batchv1.Job) bool {
		return j.DeletionTimestamp != nil || job.Outcome(j) == nil || job.Outcome(j).Type != outcome
	})
	for _, j := range ended[:max(len(ended)-int(*limit), 0)] {
		writes = append(writes, deleteJob(cj, j))
	}
	return writes
}

func deleteJob(cj *batchv1.CronJob, j *batchv1.Job) reconcile.Write {
	return reconcile.Delete(j).WithEvent(func(_ kube.Object, err error) recorder.Event {
		if err != nil {
			return recorder.Warning(cj, "FailedDelete", "Deleted job: %v", err)
		}
		return recorder.Normal(cj, "SuccessfulDelete", "Deleted job %s", j.Name)
	})
}
