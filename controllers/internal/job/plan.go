package job

import (
	"time"

	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/minicp-dev/minicp/controllers/internal/workload"
	"github.com/minicp-dev/minicp/internal/features"
	"github.com/minicp-dev/minicp/internal/podlimit"
	"github.com/minicp-dev/minicp/internal/podstate"
	"github.com/minicp-dev/minicp/internal/reconcile"
	"github.com/minicp-dev/minicp/internal/recorder"
	"github.com/minicp-dev/minicp/internal/saturate"
)

// planClaims adopts and releases pods. An adopted pod gets the tracking finalizer.
func planClaims(job *batchv1.Job, claims []reconcile.Write) (p reconcile.Plan) {
	for _, write := range claims {
		if pod := write.Object.(*corev1.Pod); metav1.IsControlledBy(pod, job) && !tracked(pod) {
			pod.Finalizers = append(pod.Finalizers, batchv1.JobTrackingFinalizer)
		}
	}
	p.Add(claims...)
	return p
}

// plan reconciles a Job with its pods, which are sorted by name, and returns its updated backoff record. It writes the
// status before it touches any pod, so that a pod's result is never lost with the pod.
func plan(now time.Time, job *batchv1.Job, pods []*corev1.Pod, record backoffRecord, limit podlimit.Max) (p reconcile.Plan, _ backoffRecord) {
	s := newSyncState(now, job, pods, record)

	next := *job
	status := &next.Status
	if status.StartTime == nil && !s.suspended() {
		status.StartTime = new(metav1.NewTime(now.Truncate(time.Second)))
	}
	deadline := s.deadline(status.StartTime)
	terminalCondition := s.terminalCondition(deadline)
	release := s.trackFinishedPods(status, terminalCondition)
	s.countRunning(status)
	if terminalCondition != nil {
		s.finish(&p, status, *terminalCondition)
	} else {
		s.syncSuspension(&p, status)
		p.RequeueAt(deadline)
	}
	if !equality.Semantic.DeepEqual(next.Status, job.Status) {
		p.Add(reconcile.UpdateStatus(&next))
	}

	p.Then()
	for _, pod := range release {
		p.Add(removeFinalizer(pod))
	}
	p.Then()
	switch {
	case job.DeletionTimestamp != nil:
	case terminalCondition != nil:
		for _, pod := range s.active[:min(len(s.active), workload.Burst)] {
			p.Add(workload.DeletePod(job, pod))
		}
	default:
		s.managePods(&p, limit.Check(podlimit.OfJob(&job.Spec)))
	}
	return p, s.backoff
}

func (s *syncState) deadline(start *metav1.Time) (never time.Time) {
	limit := s.Spec.ActiveDeadlineSeconds
	if limit == nil || s.suspended() {
		return never
	}
	if trueCondition(s.Status.Conditions, batchv1.JobSuspended) != nil {
		start = new(metav1.NewTime(s.now))
	}
	return start.Add(saturate.Seconds(*limit))
}

func (s *syncState) countRunning(status *batchv1.JobStatus) {
	var ready int32
	for _, pod := range s.active {
		if podstate.Ready(pod) {
			ready++
		}
	}
	status.Active, status.Ready, status.Terminating = int32(len(s.active)), &ready, new(int32(len(s.terminating)))
}

// finish sets the FailureTarget or SuccessCriteriaMet condition. Once all pods have ended and been counted, it adds
// Failed or Complete.
func (s *syncState) finish(p *reconcile.Plan, status *batchv1.JobStatus, terminalCondition batchv1.JobCondition) {
	setCondition(status, terminalCondition)
	if len(s.active)+len(s.terminating)+len(s.tracked) > 0 {
		return
	}
	if status.StartTime == nil {
		// A finished Job must have a start time. It lacks one if its last pod ended while it was being suspended.
		status.StartTime = new(metav1.NewTime(s.now))
	}
	if terminalCondition.Type == batchv1.JobFailureTarget {
		setCondition(status, s.condition(batchv1.JobFailed, corev1.ConditionTrue, terminalCondition.Reason, terminalCondition.Message))
		p.Record(recorder.Warning(s.Job, terminalCondition.Reason, "%s", terminalCondition.Message))
		return
	}
	setCondition(status, s.condition(batchv1.JobComplete, corev1.ConditionTrue, terminalCondition.Reason, terminalCondition.Message))
	status.CompletionTime = new(metav1.NewTime(s.now))
	p.Record(recorder.Normal(s.Job, "Completed", "Job completed"))
}

func (s *syncState) syncSuspension(p *reconcile.Plan, status *batchv1.JobStatus) {
	switch was := trueCondition(status.Conditions, batchv1.JobSuspended) != nil; {
	case s.suspended() && !was:
		if features.Enabled(features.MutableSchedulingDirectivesForSuspendedJobs) {
			status.StartTime = nil
		}
		setCondition(status, s.condition(batchv1.JobSuspended, corev1.ConditionTrue, "JobSuspended", "Job suspended"))
		p.Record(recorder.Normal(s.Job, "Suspended", "Job suspended"))
	case !s.suspended() && was:
		status.StartTime = new(metav1.NewTime(s.now))
		setCondition(status, s.condition(batchv1.JobSuspended, corev1.ConditionFalse, "JobResumed", "Job resumed"))
		p.Record(recorder.Normal(s.Job, "Resumed", "Job resumed"))
	}
}
