package scheduler

import (
	"context"
	"fmt"
	"slices"
	"strconv"
	"strings"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/minicp-dev/minicp/internal/podstate"
	"github.com/minicp-dev/minicp/internal/recorder"
	"github.com/minicp-dev/minicp/scheduler/explain"
	"github.com/minicp-dev/minicp/scheduler/framework"
	"github.com/minicp-dev/minicp/scheduler/internal/explainer"
)

// An eviction is the victims of one preemption. They are deleted once the preemptor's nominatedNodeName is
// written.
type eviction struct {
	node    string
	victims []*corev1.Pod
	record  explain.Record
}

// startPreemption nominates the pod, clears the nominations of lower-priority pods on that node, and queues the
// victims' eviction.
func (s *Scheduler) startPreemption(pod *framework.PodInfo, remedy framework.Remedy, r *statusUpdate) {
	s.nominate(pod, remedy.Node)
	if node := s.cache.Node(remedy.Node); node != nil {
		for _, other := range slices.Clone(node.Nominated) {
			if other.Priority < pod.Priority {
				s.nominate(other, "")
				s.queue.Activate(s.queue.Get(other.Pod.UID))
			}
		}
	}
	e := eviction{node: remedy.Node, record: explain.Record{
		Time: metav1.NewTime(s.env.Clock.Now()), Preemptor: explainer.Ref(pod), Node: remedy.Node, Rationale: remedy.Rationale,
	}}
	for _, victim := range remedy.Victims {
		victim.Evicting = true
		e.victims = append(e.victims, victim.Pod)
		e.record.Victims = append(e.record.Victims, explainer.Ref(victim))
	}
	if len(e.victims) > 0 {
		s.metrics.victims.Observe(float64(len(e.victims)))
		r.evictions = append(r.evictions, e)
		s.statusUpdates.push(r)
	}
}

// cancelEviction unmarks the victims that have not been deleted yet.
func (s *Scheduler) cancelEviction(e eviction) {
	for _, victim := range e.victims {
		if known, _ := s.cache.Pod(victim.UID); known != nil && known.Pod.DeletionTimestamp == nil {
			known.Evicting = false
		}
	}
}

// evict deletes a victim. It never reveals the name of a preemptor in another namespace.
func (s *Scheduler) evict(ctx context.Context, preemptor, victim *corev1.Pod, node string) error {
	needed := false
	err := s.updateStatus(ctx, victim, func(pod *corev1.Pod) *corev1.Pod {
		if needed = pod.DeletionTimestamp == nil && !podstate.Finished(pod); !needed {
			return nil
		}
		next, _ := podstate.WithCondition(pod, s.env.Clock.Now(), corev1.PodCondition{
			Type: corev1.DisruptionTarget, Status: corev1.ConditionTrue, ObservedGeneration: pod.Generation,
			Reason: corev1.PodReasonPreemptionByScheduler, Message: schedulerOf(preemptor) + ": preempting to accommodate a higher priority pod",
		})
		return next
	})
	if err == nil && needed {
		err = s.env.API.Delete(ctx, victim, *metav1.NewPreconditionDeleteOptions(string(victim.UID)))
	}
	switch {
	case apierrors.IsNotFound(err), apierrors.IsConflict(err) && !s.stillExists(victim):
		return nil
	case err != nil:
		return fmt.Errorf("preempting pod %s: %s", victim.UID, strings.ReplaceAll(err.Error(), strconv.Quote(victim.Name), "(victim)"))
	case needed:
		event := recorder.Event{
			About: victim, Type: corev1.EventTypeNormal, Reason: "Preempted", Action: "Preempting",
			Message: fmt.Sprintf("Preempted by pod %s on node %s", preemptor.UID, node),
		}
		if preemptor.Namespace == victim.Namespace {
			event.Related = preemptor
		}
		s.record(preemptor, event)
	}
	return nil
}

func (s *Scheduler) stillExists(pod *corev1.Pod) bool {
	current := s.pods.Get(pod.Namespace, pod.Name)
	return current != nil && current.UID == pod.UID
}

// maxHistory is how many past preemptions are kept for explanations.
const maxHistory = 4096

type history struct {
	records []explain.Record
}

func (h *history) add(record explain.Record) {
	if len(h.records) == maxHistory {
		h.records = h.records[1:]
	}
	h.records = append(h.records, record)
}

// involving returns the preemptions in which a pod of that name was the preemptor or a victim, oldest first.
func (h *history) involving(namespace, name string) (records []explain.Record) {
	named := func(ref explain.PodRef) bool { return ref.Name == name && ref.Namespace == namespace }
	for _, record := range h.records {
		if named(record.Preemptor) || slices.ContainsFunc(record.Victims, named) {
			record.Victims = slices.Clone(record.Victims)
			records = append(records, record)
		}
	}
	return records
}
