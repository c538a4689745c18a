package job

import (
	"time"

	batchv1 "k8s.io/api/batch/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/minicp-dev/minicp/internal/component"
	"github.com/minicp-dev/minicp/internal/informer"
	"github.com/minicp-dev/minicp/internal/kube"
	"github.com/minicp-dev/minicp/internal/reconcile"
)

// NewTTLAfterFinished returns the controller that deletes Jobs after ttlSecondsAfterFinished.
func NewTTLAfterFinished(env component.Env) component.Runnable {
	jobs := informer.CacheOf[*batchv1.Job](env.Informers.Batch().V1().Jobs())
	r := reconcile.NewRunner(env, reconcile.Options{}, func(now time.Time, key kube.Key) reconcile.Plan {
		return planTTL(now, jobs.Get(key.Namespace, key.Name))
	})
	reconcile.For(r, jobs)
	return r
}

func planTTL(now time.Time, job *batchv1.Job) (p reconcile.Plan) {
	if job == nil || job.DeletionTimestamp != nil || job.Spec.TTLSecondsAfterFinished == nil || Outcome(job) == nil {
		return p
	}
	if at := Outcome(job).LastTransitionTime.Add(time.Duration(*job.Spec.TTLSecondsAfterFinished) * time.Second); at.After(now) {
		p.RequeueAt(at)
		return p
	}
	remove := reconcile.Delete(job)
	remove.Options.PropagationPolicy = new(metav1.DeletePropagationForeground)
	// Delete only this version, in case the TTL has just been raised.
	remove.Options.Preconditions.ResourceVersion = new(job.ResourceVersion)
	p.Add(remove)
	return p
}
