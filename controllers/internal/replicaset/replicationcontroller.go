package replicaset

import (
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/minicp-dev/minicp/controllers/internal/workload"
	"github.com/minicp-dev/minicp/internal/component"
	"github.com/minicp-dev/minicp/internal/informer"
	"github.com/minicp-dev/minicp/internal/kube"
	"github.com/minicp-dev/minicp/internal/reconcile"
)

var legacyKind = corev1.SchemeGroupVersion.WithKind("ReplicationController")

// NewForReplicationControllers returns the ReplicationController controller.
func NewForReplicationControllers(env component.Env) component.Runnable {
	controllers := informer.CacheOf[*corev1.ReplicationController](env.Informers.Core().V1().ReplicationControllers())
	pods := informer.CacheOf[*corev1.Pod](env.Informers.Core().V1().Pods())
	backoff := workload.NewBackoff(env, legacyKind, controllers, nil)
	var c *controller
	r := reconcile.NewRunner(env, reconcile.Options{}, func(now time.Time, key kube.Key) reconcile.Plan {
		rc := controllers.Get(key.Namespace, key.Name)
		if rc == nil || rc.Spec.Template == nil {
			c.tracker.Forget(key)
			return reconcile.Plan{}
		}
		s := fromReplicationController(rc)
		s.podLimit, s.delay = env.PodLimit.Max, backoff.Delays(now, rc)[""]
		s.minAge = minAgeIn(env)
		return c.plan(now, s)
	})
	c = newController(legacyKind, controllers, pods, legacySelector, r.Add)
	reconcile.For(r, controllers)
	reconcile.Owns(r, pods, legacyKind)
	r.RetryWhenAdmissionChanges()
	return r
}

func legacySelector(rc *corev1.ReplicationController) labels.Selector {
	return labels.SelectorFromValidatedSet(rc.Spec.Selector)
}

func fromReplicationController(rc *corev1.ReplicationController) set {
	status := appsv1.ReplicaSetStatus{
		ObservedGeneration: rc.Status.ObservedGeneration,
		Replicas:           rc.Status.Replicas, FullyLabeledReplicas: rc.Status.FullyLabeledReplicas,
		ReadyReplicas: rc.Status.ReadyReplicas, AvailableReplicas: rc.Status.AvailableReplicas,
	}
	for _, c := range rc.Status.Conditions {
		status.Conditions = append(status.Conditions, appsv1.ReplicaSetCondition{
			Type: appsv1.ReplicaSetConditionType(c.Type), Status: c.Status,
			LastTransitionTime: c.LastTransitionTime, Reason: c.Reason, Message: c.Message,
		})
	}
	return set{
		owner: rc, kind: legacyKind, selector: legacySelector(rc), template: rc.Spec.Template,
		replicas: *rc.Spec.Replicas, minReadySeconds: rc.Spec.MinReadySeconds, status: status,
		withStatus: func(status appsv1.ReplicaSetStatus) kube.Object {
			next := *rc
			next.Status = corev1.ReplicationControllerStatus{
				ObservedGeneration: status.ObservedGeneration,
				Replicas:           status.Replicas, FullyLabeledReplicas: status.FullyLabeledReplicas,
				ReadyReplicas: status.ReadyReplicas, AvailableReplicas: status.AvailableReplicas,
			}
			for _, c := range status.Conditions {
				next.Status.Conditions = append(next.Status.Conditions, corev1.ReplicationControllerCondition{
					Type: corev1.ReplicationControllerConditionType(c.Type), Status: c.Status,
					LastTransitionTime: c.LastTransitionTime, Reason: c.Reason, Message: c.Message,
				})
			}
			return &next
		},
	}
}
