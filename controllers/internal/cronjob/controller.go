// Package cronjob starts each CronJob's Jobs on schedule, and trims their history.
package cronjob

import (
	"sync"
	"time"

	batchv1 "k8s.io/api/batch/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"

	"github.com/minicp-dev/minicp/controllers/internal/controllerref"
	"github.com/minicp-dev/minicp/internal/component"
	"github.com/minicp-dev/minicp/internal/informer"
	"github.com/minicp-dev/minicp/internal/kube"
	"github.com/minicp-dev/minicp/internal/reconcile"
)

var kind = batchv1.SchemeGroupVersion.WithKind("CronJob")

// New returns the CronJob controller.
func New(env component.Env) component.Runnable {
	cronJobs := informer.CacheOf[*batchv1.CronJob](env.Informers.Batch().V1().CronJobs())
	jobs := informer.CacheOf[*batchv1.Job](env.Informers.Batch().V1().Jobs())
	children := controllerref.ChildrenIn(jobs)
	// As in Kubernetes, changing the schedule or time zone does not by itself start a missed run. That waits for the
	// next scheduled time, or the next other change. rescheduled holds the time of such a change, by key.
	var rescheduled sync.Map

	r := reconcile.NewRunner(env, reconcile.Options{}, func(now time.Time, key kube.Key) reconcile.Plan {
		cj := cronJobs.Get(key.Namespace, key.Name)
		if cj == nil {
			return reconcile.Plan{}
		}
		if at, ok := rescheduled.Load(key); ok {
			if s, err := parse(cj.Spec); err == nil && now.Before(s.next(at.(time.Time))) {
				return reconcile.Plan{RequeueTime: s.next(at.(time.Time))}
			}
		}
		return plan(now, cj, children.Of(cj))
	})
	cronJobs.OnChange(func(old, current *batchv1.CronJob) {
		key := kube.KeyOf(informer.Latest(old, current))
		if old != nil && current != nil && (old.Spec.Schedule != current.Spec.Schedule || !ptr.Equal(old.Spec.TimeZone, current.Spec.TimeZone)) {
			rescheduled.Store(key, env.Clock.Now())
		} else {
			rescheduled.Delete(key)
		}
		r.Add(key)
	})
	reconcile.Watches(r, jobs, func(job *batchv1.Job) []kube.Key {
		ref := metav1.GetControllerOfNoCopy(job)
		if ref == nil || ref.Kind != kind.Kind {
			return nil
		}
		key := kube.Key{Namespace: job.Namespace, Name: ref.Name}
		rescheduled.Delete(key)
		return []kube.Key{key}
	})
	r.RetryWhenAdmissionChanges()
	return r
}
