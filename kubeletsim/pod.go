package kubeletsim

import (
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/minicp-dev/minicp/controllers/podstate"
	"github.com/minicp-dev/minicp/controllers/reconcile"
)

func (f *Fleet) planPod(now time.Time, key reconcile.Key) (p reconcile.Plan) {
	pod := f.pods.Get(key.Namespace, key.Name)
	if pod == nil {
		return p
	}
	node := f.running(pod.Spec.NodeName)
	if node == nil {
		return p
	}
	owner := metav1.GetControllerOfNoCopy(pod)
	switch {
	case podstate.Finished(pod):
		if grace := pod.DeletionGracePeriodSeconds; grace != nil && *grace > 0 {
			p.Add(reconcile.DeleteNow(pod))
		}
	case pod.DeletionTimestamp != nil || owner != nil && owner.Kind == "Job":
		p.Add(reconcile.UpdateStatus(f.withStatus(now, pod, node, false)))
	case pod.Status.Phase != corev1.PodRunning || !podstate.Ready(pod):
		p.Add(reconcile.UpdateStatus(f.withStatus(now, pod, node, true)))
	}
	return p
}

func (f *Fleet) withStatus(now time.Time, pod *corev1.Pod, node *corev1.Node, running bool) *corev1.Pod {
	at, ready := metav1.NewTime(now), corev1.ConditionFalse
	phase, state := corev1.PodSucceeded, corev1.ContainerState{Terminated: &corev1.ContainerStateTerminated{Reason: "Completed", StartedAt: at, FinishedAt: at}}
	if running {
		phase, ready, state = corev1.PodRunning, corev1.ConditionTrue, corev1.ContainerState{Running: &corev1.ContainerStateRunning{StartedAt: at}}
	}
	for _, condition := range []corev1.PodCondition{
		{Type: corev1.PodInitialized, Status: corev1.ConditionTrue}, {Type: corev1.PodReady, Status: ready}, {Type: corev1.ContainersReady, Status: ready},
	} {
		pod, _ = podstate.WithCondition(pod, now, condition)
	}
	status := &pod.Status
	status.Phase, status.StartTime, status.ContainerStatuses = phase, &at, nil
	status.PodIP = f.addresses.assign(pod.UID)
	status.PodIPs = []corev1.PodIP{{IP: status.PodIP}}
	if len(node.Status.Addresses) > 0 {
		status.HostIP = node.Status.Addresses[0].Address
		status.HostIPs = []corev1.HostIP{{IP: status.HostIP}}
	}
	for _, container := range pod.Spec.Containers {
		status.ContainerStatuses = append(status.ContainerStatuses, corev1.ContainerStatus{
			Name: container.Name, Image: container.Image, Ready: running, Started: &running, State: state,
		})
	}
	return pod
}
