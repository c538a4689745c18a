package kubeletsim

import (
	"context"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	"k8s.io/apimachinery/pkg/types"

	"github.com/minicp-dev/minicp/internal/imported"
	"github.com/minicp-dev/minicp/internal/informer"
	"github.com/minicp-dev/minicp/internal/kube"
	"github.com/minicp-dev/minicp/internal/podstate"
	"github.com/minicp-dev/minicp/internal/reconcile"
	"github.com/minicp-dev/minicp/kubeletsim/internal/allocation"
	"github.com/minicp-dev/minicp/kubeletsim/internal/life"
)

func (f *Fleet) podChanged(old, pod *corev1.Pod) {
	latest := informer.Latest(old, pod)
	if latest.Spec.NodeName == "" {
		return
	}
	f.addresses.podChanged(old, pod)
	if pod == nil || podstate.Finished(pod) {
		f.release(latest)
	} else if old == nil && pod.Status.StartTime != nil {
		f.allocations.Restore(pod)
	}
	if pod != nil {
		f.images.addFrom(pod)
		f.watchIfUnready(pod)
	}
	// Ignore the watch event for our own status update. If another writer replaced
	// that version first, our update fails and is retried.
	if old != nil && pod != nil && f.wasReplaced(old, true) {
		return
	}
	f.podRunner.Add(kube.KeyOf(latest))
}

// release frees the state and resources of a pod that has finished or was deleted.
func (f *Fleet) release(pod *corev1.Pod) {
	f.forgetPod(pod.UID)
	f.allocations.Release(pod)
	f.needObjects.set(pod.Namespace, kube.KeyOf(pod), false)
	f.needResources.set(pod.Spec.NodeName, kube.KeyOf(pod), false)
	f.needResources.wake(pod.Spec.NodeName, f.podRunner)
}

func (f *Fleet) forgetPod(uid types.UID) {
	f.checkpoints.Set(uid, life.Checkpoint{})
	f.mu.Lock()
	defer f.mu.Unlock()
	f.forgetProbes.Delete(uid)
	f.preempted.Delete(uid)
	delete(f.replaced, uid)
}

func (f *Fleet) wasReplaced(pod *corev1.Pod, consume bool) bool {
	f.mu.Lock()
	defer f.mu.Unlock()
	version, sent := f.replaced[pod.UID]
	if consume {
		delete(f.replaced, pod.UID)
	}
	return sent && version == pod.ResourceVersion
}

func (f *Fleet) planPod(now time.Time, key kube.Key) (p reconcile.Plan) {
	pod := f.pods.Get(key.Namespace, key.Name)
	if pod == nil {
		return p
	}
	node := f.activeNode(pod.Spec.NodeName)
	switch {
	case node == nil:
		return p
	case podstate.Finished(pod):
		// A graceful deletion takes two writes, and minicp may have restarted between them.
		if grace := pod.DeletionGracePeriodSeconds; grace != nil && (*grace > 0 || len(pod.Finalizers) == 0) {
			p.Add(reconcile.DeleteNow(pod))
		}
		return p
	case isLost(node) && pod.DeletionTimestamp == nil && podstate.Condition(&pod.Status, corev1.PodReady) != nil && !f.isPreempted(pod):
		// Until the node's status is posted again, the node controller would undo the pod's readiness.
		return p
	case f.wasReplaced(pod, false):
		// The cache does not show our last status update yet. Clear the marker, so that its watch event requeues the
		// pod.
		f.wasReplaced(pod, true)
		if f.pods.Get(key.Namespace, key.Name) != pod {
			p.Requeue()
		}
		return p
	}

	if imported.Frozen(pod) && pod.DeletionTimestamp == nil && !f.isPreempted(pod) {
		return planFrozen(now, pod)
	}

	in := life.Input{
		Now: now, Pod: pod, Node: node, HostIP: internalAddress(node),
		Checkpoint: f.checkpoints.Get(pod.UID), Rules: &f.rules, Cluster: clusterView{f},
		Lenient: f.config.Lenient, SkipProbeDelays: f.config.SkipProbeDelays, IgnoreReadinessGates: f.config.IgnoreReadinessGates,
	}
	if f.config.Runtime != nil {
		in.Runtime = f.config.Runtime
	}
	f.mu.Lock()
	in.Since, in.ForgetProbes, in.Preempted = f.restarted[node.Name], f.forgetProbes.Has(pod.UID), f.preempted.Has(pod.UID)
	f.mu.Unlock()
	if in.Since.IsZero() {
		in.Since = f.began
	}
	out := life.Step(in)
	newObject, newResources := f.needObjects.set(pod.Namespace, key, out.NeedsObject), f.needResources.set(node.Name, key, out.NeedsResources)
	if newObject || newResources {
		// Sync again, in case the awaited change happened just before the pod was added to the waiters.
		p.Requeue()
	}
	if out.Reserve != nil && !f.allocations.Reserve(pod, *out.Reserve, node) {
		p.Requeue()
		return p
	}
	f.apply(in, &out)
	p.RequeueAt(out.Checkpoint.NextSync)
	p.Add(reconcile.Do("report", pod, func(ctx context.Context) error { return f.updateStatus(ctx, in, out) }))
	return p
}

// apply carries out a step's effects on the node. Each of them is idempotent.
func (f *Fleet) apply(in life.Input, out *life.Output) {
	if out.Reserve != nil && in.Pod.Status.StartTime != nil {
		// A resize may have freed resources.
		f.needResources.wake(in.Node.Name, f.podRunner)
	}
	if out.NeedsIP {
		address := f.addresses.assign(in.Pod.UID, in.Node.Spec.PodCIDR)
		out.Status.PodIP, out.Status.PodIPs = address, []corev1.PodIP{{IP: address}}
	}
	for _, victim := range out.Preempt {
		f.mu.Lock()
		f.preempted.Insert(victim.UID)
		f.mu.Unlock()
		f.podRunner.Add(kube.KeyOf(victim))
	}
}

// updateStatus writes the pod's status. It saves the checkpoint and records the events only if that succeeds.
func (f *Fleet) updateStatus(ctx context.Context, in life.Input, out life.Output) error {
	pod := *in.Pod
	pod.Status = out.Status
	if pod.Status.Phase != in.Pod.Status.Phase || !equality.Semantic.DeepEqual(&pod.Status, &in.Pod.Status) {
		f.mu.Lock()
		f.replaced[pod.UID] = pod.ResourceVersion
		f.mu.Unlock()
		written, err := f.env.API.Update(ctx, &pod, "status")
		if err != nil || written.GetResourceVersion() == pod.ResourceVersion {
			f.wasReplaced(in.Pod, true)
		}
		if err != nil {
			return err
		}
	} else {
		// No status update means no podChanged call, but a PodBehavior change or a kubelet restart may have made a
		// probe fail.
		f.watchIfUnready(&pod)
	}
	f.checkpoints.Set(pod.UID, out.Checkpoint)
	if out.Checkpoint.Unmounted != in.Checkpoint.Unmounted {
		// volumesInUse depends on it.
		f.nodeRunner.Add(pod.Spec.NodeName)
	}
	if current := f.pods.Get(pod.Namespace, pod.Name); current == nil || current.UID != pod.UID {
		f.forgetPod(pod.UID)
		f.allocations.Release(in.Pod)
		f.needResources.wake(pod.Spec.NodeName, f.podRunner)
		f.addresses.podChanged(in.Pod, nil)
	} else if in.ForgetProbes {
		f.mu.Lock()
		f.forgetProbes.Delete(pod.UID)
		f.mu.Unlock()
	}
	for _, image := range out.Pulled {
		f.images.setPulled(pod.Spec.NodeName, image)
	}
	for _, event := range out.Events {
		event.Host = pod.Spec.NodeName
		f.env.Record(event)
	}
	for _, task := range out.Tasks {
		f.config.Runtime.Do(kube.KeyOf(&pod), task)
	}
	return nil
}

func (f *Fleet) watchIfUnready(pod *corev1.Pod) {
	if life.AnyUnready(pod) && !imported.Frozen(pod) {
		f.unhealthyRunner.Add(kube.KeyOf(pod))
	}
}

func (f *Fleet) planUnhealthy(now time.Time, key kube.Key) (p reconcile.Plan) {
	pod := f.pods.Get(key.Namespace, key.Name)
	if pod == nil || f.activeNode(pod.Spec.NodeName) == nil {
		return p
	}
	events, next := life.Unhealthy(now, pod, &f.rules)
	for _, event := range events {
		event.Host = pod.Spec.NodeName
		p.Record(event)
	}
	p.RequeueAt(next)
	return p
}

// clusterView implements life.Cluster with the fleet's caches.
type clusterView struct{ *Fleet }

func (v clusterView) Allocated(pod *corev1.Pod) allocation.Allocation {
	return v.allocations.Others(pod)
}

func (v clusterView) Admitted(node *corev1.Node) []*corev1.Pod {
	return slices.DeleteFunc(slices.Clone(v.podsOn(node.Name)), func(pod *corev1.Pod) bool { return !v.allocations.Has(pod) })
}

func (v clusterView) Pulled(node *corev1.Node, image string) bool {
	return v.images.pulled(node.Name, image)
}

func (v clusterView) ConfigMap(namespace, name string) *corev1.ConfigMap {
	return v.configMaps.Get(namespace, name)
}

func (v clusterView) Secret(namespace, name string) *corev1.Secret {
	return v.secrets.Get(namespace, name)
}

func (v clusterView) Claim(namespace, name string) *corev1.PersistentVolumeClaim {
	return v.claims.Get(namespace, name)
}
