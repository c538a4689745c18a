// Package node has the controllers for nodes: lifecycle, taint eviction, pod garbage collection, IPAM and TTL.
package node

import (
	corev1 "k8s.io/api/core/v1"

	"github.com/minicp-dev/minicp/internal/component"
	"github.com/minicp-dev/minicp/internal/informer"
	"github.com/minicp-dev/minicp/internal/kube"
	"github.com/minicp-dev/minicp/internal/reconcile"
)

// caches is what the controllers of this package read.
type caches struct {
	nodes  informer.Cache[*corev1.Node]
	pods   informer.Cache[*corev1.Pod]
	podsOn func(node string) []*corev1.Pod
}

func newCaches(env component.Env) caches {
	pods := informer.CacheOf[*corev1.Pod](env.Informers.Core().V1().Pods())
	return caches{
		nodes: informer.CacheOf[*corev1.Node](env.Informers.Core().V1().Nodes()), pods: pods,
		podsOn: pods.Index("node", func(pod *corev1.Pod) []string { return []string{pod.Spec.NodeName} }),
	}
}

func (c caches) queuePods(r *reconcile.Runner[kube.Key], node string) {
	for _, pod := range c.podsOn(node) {
		r.Add(kube.KeyOf(pod))
	}
}

// disruption returns a DisruptionTarget condition, which tells the pod's owner that the pod did not fail by itself.
func disruption(pod *corev1.Pod, reason, message string) corev1.PodCondition {
	return corev1.PodCondition{Type: corev1.DisruptionTarget, Status: corev1.ConditionTrue, ObservedGeneration: pod.Generation, Reason: reason, Message: message}
}
