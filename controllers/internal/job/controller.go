// Package job runs each Job's pods to completion, and deletes finished Jobs
// whose time to live is over.
package job

import (
	"slices"
	"time"

	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/minicp-dev/minicp/controllers/internal/controllerref"
	"github.com/minicp-dev/minicp/controllers/internal/workload"
	"github.com/minicp-dev/minicp/internal/component"
	"github.com/minicp-dev/minicp/internal/features"
	"github.com/minicp-dev/minicp/internal/informer"
	"github.com/minicp-dev/minicp/internal/kube"
	"github.com/minicp-dev/minicp/internal/podlimit"
	"github.com/minicp-dev/minicp/internal/reconcile"
)

var kind = batchv1.SchemeGroupVersion.WithKind("Job")

type controller struct {
	jobs     informer.Cache[*batchv1.Job]
	tracker  *workload.Tracker[*podIndex]
	podLimit podlimit.Max
}

// New returns the Job controller.
func New(env component.Env) component.Runnable {
	jobs := informer.CacheOf[*batchv1.Job](env.Informers.Batch().V1().Jobs())
	pods := informer.CacheOf[*corev1.Pod](env.Informers.Core().V1().Pods())
	children := controllerref.ChildrenIn(pods)
	c := &controller{jobs: jobs, podLimit: env.PodLimit.Max}
	r := reconcile.NewRunner(env, reconcile.Options{}, c.plan)
	c.tracker = workload.NewTracker[*podIndex](kind, jobs, pods, selector, workload.AnyPod, r.Add)
	reconcile.For(r, jobs)
	reconcile.Owns(r, pods, kind)
	r.RetryWhenAdmissionChanges()

	// Remove the tracking finalizer from pods that no Job will count.
	orphaned := func(pod *corev1.Pod) bool {
		if pod == nil || !tracked(pod) {
			return false
		}
		ref := metav1.GetControllerOfNoCopy(pod)
		if ref == nil {
			return true
		}
		job := jobs.Get(pod.Namespace, ref.Name)
		return ref.Kind == kind.Kind && (job == nil || job.UID != ref.UID || (managedHere(job) && Outcome(job) != nil))
	}
	orphanRunner := reconcile.NewRunner(env, reconcile.Options{}, func(_ time.Time, key kube.Key) (p reconcile.Plan) {
		if pod := pods.Get(key.Namespace, key.Name); orphaned(pod) {
			p.Add(removeFinalizer(pod))
		}
		return p
	})
	pods.OnChange(func(_, current *corev1.Pod) {
		if orphaned(current) {
			orphanRunner.Add(kube.KeyOf(current))
		}
	})
	jobs.OnChange(func(old, current *batchv1.Job) {
		if old != nil && Outcome(old) == nil && (current == nil || Outcome(current) != nil) {
			for _, pod := range slices.DeleteFunc(children.Of(old), func(pod *corev1.Pod) bool { return !tracked(pod) }) {
				orphanRunner.Add(kube.KeyOf(pod))
			}
		}
	})
	return component.Group{r, orphanRunner}
}

func (c *controller) plan(now time.Time, key kube.Key) (p reconcile.Plan) {
	job := c.jobs.Get(key.Namespace, key.Name)
	if job == nil || Outcome(job) != nil || !managedHere(job) {
		c.tracker.Forget(key)
		return p
	}
	t := c.tracker.Track(job)
	if t.Index == nil {
		t.Reset(job, selector(job), &podIndex{})
	}
	if claims, _ := t.Sync(job); len(claims) > 0 {
		return planClaims(job, claims)
	}
	p, t.Index.backoff = plan(now, job, t.Index.unsettled, t.Index.backoff, c.podLimit)
	return p
}

func selector(job *batchv1.Job) labels.Selector { return kube.Selector(job.Spec.Selector) }

func managedHere(job *batchv1.Job) bool {
	return job.Spec.ManagedBy == nil || *job.Spec.ManagedBy == batchv1.JobControllerName || !features.Enabled(features.JobManagedBy)
}

// Outcome returns a finished Job's Complete or Failed condition, and else nil.
func Outcome(job *batchv1.Job) *batchv1.JobCondition {
	return trueCondition(job.Status.Conditions, batchv1.JobComplete, batchv1.JobFailed)
}

// trueCondition returns the first True condition of any of the types, or nil.
func trueCondition(conditions []batchv1.JobCondition, kinds ...batchv1.JobConditionType) *batchv1.JobCondition {
	for i := range conditions {
		if conditions[i].Status == corev1.ConditionTrue && slices.Contains(kinds, conditions[i].Type) {
			return &conditions[i]
		}
	}
	return nil
}
