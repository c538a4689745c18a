package kubeletsim

import (
	"context"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	"k8s.io/apimachinery/pkg/types"

	"github.com/minicp-dev/minicp/controllers/podstate"
	"github.com/minicp-dev/minicp/controllers/reconcile"
	"github.com/minicp-dev/minicp/kubeletsim/internal/life"
)

func (f *Fleet) podChanged(old, pod *corev1.Pod) {
	latest := reconcile.Latest(old, pod)
	if latest.Spec.NodeName == "" {
		return
	}
	f.addresses.follow(old, pod)
	for _, waiting := range f.room.follow(old, pod) {
		f.podRunner.Add(waiting)
	}
	if pod == nil || podstate.Finished(pod) {
		f.forgetPod(latest.UID)
		f.setBlocked(reconcile.KeyOf(latest), false)
	}
	// The fleet's own write tells it nothing. If another won the race for that
	// version, the fleet's fails and is retried.
	if old != nil && pod != nil && f.wasReplaced(old, true) {
		return
	}
	f.podRunner.Add(reconcile.KeyOf(latest))
}

func (f *Fleet) forgetPod(uid types.UID) {
	f.memory.Set(uid, life.Memory{})
	f.mu.Lock()
	defer f.mu.Unlock()
	f.forgetful.Delete(uid)
	delete(f.replaced, uid)
}

func (f *Fleet) wasReplaced(pod *corev1.Pod, settle bool) bool {
	f.mu.Lock()
	defer f.mu.Unlock()
	version, sent := f.replaced[pod.UID]
	if settle {
		delete(f.replaced, pod.UID)
	}
	return sent && version == pod.ResourceVersion
}

func (f *Fleet) planPod(now time.Time, key reconcile.Key) (p reconcile.Plan) {
	pod := f.pods.Get(key.Namespace, key.Name)
	if pod == nil {
		return p
	}
	node := f.running(pod.Spec.NodeName)
	switch {
	case node == nil:
		return p
	case podstate.Finished(pod):
		// A deletion takes two writes, and a restart may have come between them.
		if grace := pod.DeletionGracePeriodSeconds; grace != nil && (*grace > 0 || len(pod.Finalizers) == 0) {
			p.Add(reconcile.DeleteNow(pod))
		}
		return p
	case f.wasReplaced(pod, false):
		// The cache is behind the fleet's write. That write must wake the pod after all.
		f.wasReplaced(pod, true)
		if f.pods.Get(key.Namespace, key.Name) != pod {
			p.Again()
		}
		return p
	}

	in := life.Input{Now: now, Pod: pod, Memory: f.memory.Get(pod.UID), Rules: &f.rules, Node: host{f, node}}
	f.mu.Lock()
	in.Since, in.ForgetProbes = f.restarted[node.Name], f.forgetful.Has(pod.UID)
	f.mu.Unlock()
	if in.Since.IsZero() {
		in.Since = f.began
	}
	out := life.Step(in)
	if f.setBlocked(key, out.Blocked) {
		// What it waits for may have come just before it was listed.
		p.Again()
	}
	p.WakeAt(out.Memory.Wake)
	p.Add(reconcile.Do("report", pod, func(ctx context.Context) error { return f.report(ctx, in, out) }))
	return p
}

// report writes a new status, and only then keeps the memory and tells the events that go with it.
func (f *Fleet) report(ctx context.Context, in life.Input, out life.Output) error {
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
	}
	f.memory.Set(pod.UID, out.Memory)
	if current := f.pods.Get(pod.Namespace, pod.Name); current == nil || current.UID != pod.UID {
		f.forgetPod(pod.UID)
		f.room.release(in.Pod)
		f.addresses.follow(in.Pod, nil)
	} else if in.ForgetProbes {
		f.mu.Lock()
		f.forgetful.Delete(pod.UID)
		f.mu.Unlock()
	}
	for _, event := range out.Events {
		event.Host = pod.Spec.NodeName
		f.env.Record(event)
	}
	return nil
}

// host is one node, as its pods' lives see it.
type host struct {
	*Fleet
	node *corev1.Node
}

func (h host) Admit(pod *corev1.Pod) *life.Refusal { return h.room.admit(pod, h.node) }

func (h host) Resize(pod *corev1.Pod) *life.Refusal {
	refusal, waiting := h.room.resize(pod, h.node)
	for _, key := range waiting {
		h.podRunner.Add(key)
	}
	return refusal
}

func (h host) HostIP() string { return internalAddress(h.node) }

func (h host) PodIP(pod *corev1.Pod) string { return h.addresses.assign(pod.UID, h.node.Spec.PodCIDR) }

func (h host) ConfigMap(namespace, name string) *corev1.ConfigMap {
	return h.configMaps.Get(namespace, name)
}

func (h host) Secret(namespace, name string) *corev1.Secret { return h.secrets.Get(namespace, name) }

func (h host) Claim(namespace, name string) *corev1.PersistentVolumeClaim {
	return h.claims.Get(namespace, name)
}
