// Package ephemeral creates the claims of pods' generic ephemeral volumes.
package ephemeral

import (
	"errors"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/minicp-dev/minicp/controllers/internal/workload"
	"github.com/minicp-dev/minicp/internal/claimstate"
	"github.com/minicp-dev/minicp/internal/component"
	"github.com/minicp-dev/minicp/internal/informer"
	"github.com/minicp-dev/minicp/internal/kube"
	"github.com/minicp-dev/minicp/internal/podstate"
	"github.com/minicp-dev/minicp/internal/reconcile"
	"github.com/minicp-dev/minicp/internal/recorder"
)

// New returns the controller.
func New(env component.Env) component.Runnable {
	pods := informer.CacheOf[*corev1.Pod](env.Informers.Core().V1().Pods())
	claims := informer.CacheOf[*corev1.PersistentVolumeClaim](env.Informers.Core().V1().PersistentVolumeClaims())
	podsOf := pods.Index("claimstate.Keys", claimstate.Keys)
	r := reconcile.NewRunner(env, reconcile.Options{}, func(_ time.Time, key kube.Key) reconcile.Plan {
		return plan(pods.Get(key.Namespace, key.Name), claims.Get)
	})
	pods.OnChange(func(old, pod *corev1.Pod) {
		if old == nil && slices.ContainsFunc(pod.Spec.Volumes, func(volume corev1.Volume) bool { return volume.Ephemeral != nil }) {
			r.Add(kube.KeyOf(pod))
		}
	})
	claims.OnChange(func(old, current *corev1.PersistentVolumeClaim) {
		if current == nil {
			for _, pod := range podsOf(kube.KeyOf(old).String()) {
				r.Add(kube.KeyOf(pod))
			}
		}
	})
	r.RetryWhenAdmissionChanges()
	return r
}

func plan(pod *corev1.Pod, claims func(namespace, name string) *corev1.PersistentVolumeClaim) (p reconcile.Plan) {
	if pod == nil || !podstate.Active(pod) {
		return p
	}
	for i := range pod.Spec.Volumes {
		volume := &pod.Spec.Volumes[i]
		_, err := podstate.Claim(pod, volume, claims)
		switch claimErr, ok := errors.AsType[*podstate.ClaimError](err); {
		case !ok || !claimErr.Ephemeral || volume.Ephemeral.VolumeClaimTemplate == nil:
		case claimErr.Foreign != nil:
			p.Record(recorder.Warning(pod, "FailedBinding", "ephemeral volume %s: %v", volume.Name, err))
		default:
			p.Add(create(pod, volume, claimErr.Name))
		}
	}
	return p
}

func create(pod *corev1.Pod, volume *corev1.Volume, name string) reconcile.Write {
	template := volume.Ephemeral.VolumeClaimTemplate
	write := reconcile.Create(&corev1.PersistentVolumeClaim{
		ObjectMeta: metav1.ObjectMeta{
			Namespace: pod.Namespace, Name: name, Labels: template.Labels, Annotations: template.Annotations,
			OwnerReferences: []metav1.OwnerReference{*metav1.NewControllerRef(pod, corev1.SchemeGroupVersion.WithKind("Pod"))},
		},
		Spec: template.Spec,
	})
	write.Isolated = true
	return write.WithEvent(func(_ kube.Object, err error) (none recorder.Event) {
		if err == nil || kube.IsStale(err) || workload.IsNamespaceTerminating(err) {
			return none
		}
		return recorder.Warning(pod, "FailedBinding", "ephemeral volume %s: create PVC %s: %v", volume.Name, name, err)
	})
}
