package scheduler

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/minicp-dev/minicp/internal/clock"
	"github.com/minicp-dev/minicp/internal/features"
	"github.com/minicp-dev/minicp/internal/kube"
	"github.com/minicp-dev/minicp/scheduler/framework"
	"github.com/minicp-dev/minicp/scheduler/internal/queue"
	"github.com/minicp-dev/minicp/scheduler/internal/volumes"
)

// volumeWaits are the assumed pods that wait for their claims to be bound. A wait can last minutes, so it uses no
// goroutine and does not keep the cluster busy.
type volumeWaits struct {
	byPod map[types.UID]*volumeWait
	// byObject indexes the waits by claim and by volume.
	byObject map[kube.Key][]*volumeWait
}

type volumeWait struct {
	*volumes.Reservation
	pod     *queue.Pod
	node    string
	written bool
	timeout *clock.Timer
}

func (w *volumeWait) objects() (keys []kube.Key) {
	for i, claim := range w.Claims {
		if keys = append(keys, kube.KeyOf(claim)); w.Volumes[i] != nil {
			keys = append(keys, kube.KeyOf(w.Volumes[i]))
		}
	}
	return keys
}

// awaitVolumes requests the binding or provisioning of the reserved volumes. The pod is bound when that is done.
func (s *Scheduler) awaitVolumes(ctx context.Context, pod *queue.Pod, node string, reservation *volumes.Reservation) {
	w := &volumeWait{Reservation: reservation, pod: pod, node: node}
	w.timeout = s.env.Clock.NewTimer(clock.Exact, func() {
		s.inbox.post(func() { s.endWait(w, errors.New("context deadline exceeded")) })
	})
	s.waits.byPod[pod.Info.Pod.UID] = w
	for _, key := range w.objects() {
		s.waits.byObject[key] = append(s.waits.byObject[key], w)
	}
	s.binding++
	assumed := pod.Info.Pod
	s.async(func() error {
		s.announceNode(ctx, assumed, node)
		return errors.Join(w.Write(ctx, s.env.API), s.env.CatchUp(ctx))
	}, func(err error) {
		s.binding--
		w.written = true
		if err != nil || s.queue.Get(pod.Info.Pod.UID) != pod {
			s.endWait(w, cmp.Or(err, errPodDequeued))
			return
		}
		w.timeout.Set(s.env.Clock.Now().Add(s.profileOf(pod.Info.Pod).VolumeTimeout))
		s.checkWait(w)
	})
}

// announceNode sets nominatedNodeName, so that an autoscaler does not remove the node while the pod waits for its
// volumes or devices. A failure does not stop the bind.
func (s *Scheduler) announceNode(ctx context.Context, pod *corev1.Pod, node string) {
	if !features.Enabled(features.NominatedNodeNameForExpectation) {
		return
	}
	err := s.updateStatus(ctx, pod, func(pod *corev1.Pod) *corev1.Pod {
		if pod.Spec.NodeName != "" || pod.Status.NominatedNodeName == node {
			return nil
		}
		next := *pod
		next.Status.NominatedNodeName = node
		return &next
	})
	if err != nil && ctx.Err() == nil {
		s.env.Log.Error(err, "Cannot set nominatedNodeName", "pod", kube.KeyOf(pod))
	}
}

var errPodDequeued = errors.New("the pod is no longer in the queue")

func (s *Scheduler) checkWait(w *volumeWait) {
	if !w.written {
		return
	}
	if done, err := w.Check(); done || err != nil {
		s.endWait(w, err)
	}
}

// checkWaits rechecks the waits that depend on a changed claim or volume.
func (s *Scheduler) checkWaits(change framework.Change) {
	waits := slices.Clone(s.waits.byObject[kube.KeyOf(change.Latest())])
	if volume, ok := change.New.(*corev1.PersistentVolume); ok && volume.Spec.ClaimRef != nil {
		waits = append(waits, s.waits.byObject[kube.Key{Namespace: volume.Spec.ClaimRef.Namespace, Name: volume.Spec.ClaimRef.Name}]...)
	}
	for _, w := range waits {
		s.checkWait(w)
	}
}

func (s *Scheduler) endWait(w *volumeWait, err error) {
	uid := w.pod.Info.Pod.UID
	if s.waits.byPod[uid] != w {
		return
	}
	delete(s.waits.byPod, uid)
	for _, key := range w.objects() {
		if s.waits.byObject[key] = slices.DeleteFunc(s.waits.byObject[key], func(other *volumeWait) bool { return other == w }); len(s.waits.byObject[key]) == 0 {
			delete(s.waits.byObject, key)
		}
	}
	w.timeout.Stop()
	w.Release()
	if err == nil {
		s.ready = append(s.ready, readyPod{w.pod, w.node})
		return
	}
	s.bindFailed(w.pod, fmt.Errorf("running PreBind plugin %q: binding volumes: %w", "VolumeBinding", err))
	// Other pods may have been rejected because these volumes were reserved.
	for i, claim := range w.Claims {
		s.queue.Wake(queue.Event{EventKind: queue.ObjectChanged, Change: framework.Change{New: claim}})
		if volume := w.Volumes[i]; volume != nil {
			s.queue.Wake(queue.Event{EventKind: queue.ObjectChanged, Change: framework.Change{New: volume}})
		}
	}
}
