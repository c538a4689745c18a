package scheduler

import (
	"context"
	"fmt"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/minicp-dev/minicp/internal/recorder"
	"github.com/minicp-dev/minicp/scheduler/framework"
	"github.com/minicp-dev/minicp/scheduler/internal/devices"
	"github.com/minicp-dev/minicp/scheduler/internal/engine"
	"github.com/minicp-dev/minicp/scheduler/internal/queue"
	"github.com/minicp-dev/minicp/scheduler/internal/volumes"
)

// maxBinds bounds the binds in flight. It is enough for etcd to share each fsync among many.
const maxBinds = 64

// assume adds the pod to the cache and starts its bind, so that the next scheduling cycle need not wait for the
// API.
func (s *Scheduler) assume(ctx context.Context, pod *queue.Pod, node *framework.NodeInfo) {
	if err := s.reserveDevices(pod, node); err != nil {
		s.retry(pod, fmt.Errorf("running Reserve plugin %q: %w", devices.Name, err))
		return
	}
	var reservation *volumes.Reservation
	if s.profileOf(pod.Info.Pod).BindsVolumes {
		var err error
		if reservation, err = s.storage.Reserve(pod.Info.Pod, node.Node); err != nil {
			// The storage objects have changed since the filters saw them.
			s.releaseDevices(pod)
			s.queue.Activate(pod)
			return
		}
	}
	s.queue.Deactivate(pod)
	s.addToCache(pod.Info, node.Node.Name)
	if reservation != nil {
		s.awaitVolumes(ctx, pod, node.Node.Name, reservation)
	} else {
		s.startBind(ctx, pod, node.Node.Name)
	}
}

// readyPod is an assumed pod whose wait for its volumes or devices is over.
type readyPod struct {
	pod  *queue.Pod
	node string
}

// bindReady starts the bind of a ready pod. It returns false if there is none.
func (s *Scheduler) bindReady(ctx context.Context) bool {
	if len(s.ready) == 0 || s.binding >= maxBinds {
		return false
	}
	next := s.ready[0]
	s.ready[0], s.ready = readyPod{}, s.ready[1:]
	if s.queue.Get(next.pod.Info.Pod.UID) == next.pod {
		s.startBind(ctx, next.pod, next.node)
	}
	return true
}

func (s *Scheduler) startBind(ctx context.Context, waiting *queue.Pod, node string) {
	if b := s.claims.byPod[waiting]; b != nil {
		s.bindWithClaims(ctx, b)
		return
	}
	pod := waiting.Info.Pod
	profile := s.profileOf(pod).Profile
	s.binding++
	s.async(func() error { return s.bind(ctx, profile, pod, node) }, func(err error) {
		s.binding--
		if err != nil {
			s.bindFailed(waiting, err)
		} else {
			s.metrics.attempted(waiting, resultScheduled)
		}
	})
}

func (s *Scheduler) bind(ctx context.Context, profile *engine.Profile, pod *corev1.Pod, node string) error {
	for _, plugin := range profile.PreBinders {
		if err := plugin.PreBind(ctx, pod, node); err != nil {
			return fmt.Errorf("running PreBind plugin %q: %w", plugin.Name(), err)
		}
	}
	if err := s.writeBinding(ctx, profile, pod, node); err != nil {
		return err
	}
	s.record(pod, recorder.Event{
		About: pod, Type: corev1.EventTypeNormal, Reason: "Scheduled", Action: "Binding",
		Message: "Successfully assigned " + pod.Namespace + "/" + pod.Name + " to " + node,
	})
	return nil
}

func (s *Scheduler) writeBinding(ctx context.Context, profile *engine.Profile, pod *corev1.Pod, node string) error {
	for _, extender := range profile.Extenders {
		if handled, err := extender.Bind(ctx, pod, node); handled {
			return err
		}
	}
	err := s.env.API.Bind(ctx, &corev1.Binding{
		ObjectMeta: metav1.ObjectMeta{Namespace: pod.Namespace, Name: pod.Name, UID: pod.UID},
		Target:     corev1.ObjectReference{Kind: "Node", Name: node},
	})
	if err != nil {
		return fmt.Errorf("running Bind plugin %q: %w", "DefaultBinder", err)
	}
	return nil
}

// bindFailed forgets the assumed pod and retries it, unless it has been deleted or was bound after all.
func (s *Scheduler) bindFailed(waiting *queue.Pod, err error) {
	s.releaseDevices(waiting)
	pod := waiting.Info.Pod
	if s.queue.Get(pod.UID) != waiting {
		return
	}
	latest := s.pods.Get(pod.Namespace, pod.Name)
	if latest == nil || latest.UID != pod.UID || latest.Spec.NodeName != "" {
		return // the event for that change is on its way
	}
	s.removeFromCache(pod)
	waiting.Info = framework.NewPodInfo(latest)
	s.retry(waiting, err)
}
