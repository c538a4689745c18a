// Package cronjob starts each CronJob's Jobs on schedule, and trims their history.
package cronjob

import (
	"time"

	batchv1 "k8s.io/api/batch/v1"

	"github.com/minicp-dev/minicp/controllers/reconcile"
)

var kind = batchv1.SchemeGroupVersion.WithKind("CronJob")

// New returns the CronJob controller.
func New(env reconcile.Env) reconcile.Part {
	cronJobs := reconcile.CacheOf[*batchv1.CronJob](env.Informers.Batch().V1().CronJobs())
	jobs := reconcile.CacheOf[*batchv1.Job](env.Informers.Batch().V1().Jobs())
	children := reconcile.ChildrenIn(jobs)

	r := reconcile.NewRunner(env, reconcile.Options{}, func(now time.Time, key reconcile.Key) reconcile.Plan {
		cj := cronJobs.Get(key.Namespace, key.Name)
		if cj == nil {
			return reconcile.Plan{}
		}
		return plan(now, cj, children.Of(cj))
	})
	reconcile.For(r, cronJobs)
	reconcile.Owns(r, jobs, kind)
	r.RetryWhenAdmissionChanges()
	return r
}
