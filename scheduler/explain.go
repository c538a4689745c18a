package scheduler

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/util/uuid"

	"github.com/minicp-dev/minicp/internal/podstate"
	"github.com/minicp-dev/minicp/scheduler/explain"
	"github.com/minicp-dev/minicp/scheduler/framework"
	"github.com/minicp-dev/minicp/scheduler/internal/explainer"
)

// Explain says why a pod is where it is. A deleted pod gives a NotFound error, unless it appears in the preemption
// history.
func (s *Scheduler) Explain(ctx context.Context, namespace, name string) (*explain.Pod, error) {
	if err := s.env.CatchUp(ctx); err != nil {
		return nil, err
	}
	// Read the pod before posting to the inbox, so that the scheduler has seen this version by the time it answers.
	pod := s.pods.Get(namespace, name)
	return s.runExplain(ctx, func() (*explain.Pod, error) {
		records := s.history.involving(namespace, name)
		if pod == nil {
			return explainGone(namespace, name, records)
		}
		explanation, err := s.explain(ctx, pod)
		if err == nil {
			explanation.History = records
		}
		return explanation, err
	})
}

// ExplainNew says what would become of a pod that does not exist. It takes the pod as
// it is: to have defaults and admission applied, pass the result of a dry-run create.
func (s *Scheduler) ExplainNew(ctx context.Context, pod *corev1.Pod) (*explain.Pod, error) {
	if err := s.env.CatchUp(ctx); err != nil {
		return nil, err
	}
	pod = pod.DeepCopy()
	pod.UID, pod.Status = uuid.NewUUID(), corev1.PodStatus{}
	return s.runExplain(ctx, func() (*explain.Pod, error) {
		defer s.storage.AssumeEphemeralClaims(pod)()
		defer s.inventory.AssumeTemplates(pod)()
		explanation, err := s.explain(ctx, pod)
		if err != nil {
			return nil, err
		}
		if explanation.DryRun, explanation.UID = true, ""; explanation.State == explain.Scheduled {
			explanation.Summary = "would bypass the scheduler, as it names node " + explanation.Node
		}
		return explanation, nil
	})
}

// FailuresOn returns every filter's rejection of one node for a pod that has none. It costs far less than Explain.
func (s *Scheduler) FailuresOn(ctx context.Context, pod *corev1.Pod, name string) ([]explain.Failure, error) {
	explanation, err := s.runExplain(ctx, func() (*explain.Pod, error) {
		profile, node := s.profileOf(pod), s.cache.Node(name)
		if profile == nil || node == nil {
			return nil, fmt.Errorf("the scheduler does not know node %s, or pod %s is not its own", name, pod.Name)
		}
		return &explain.Pod{Failures: explainer.Failures(profile.Begin(framework.NewPodInfo(pod)), node)}, nil
	})
	if err != nil {
		return nil, err
	}
	return explanation.Failures, nil
}

// Preemptions returns those that the scheduler remembers, oldest first.
func (s *Scheduler) Preemptions(ctx context.Context) ([]explain.Record, error) {
	explanation, err := s.runExplain(ctx, func() (*explain.Pod, error) { return &explain.Pod{History: slices.Clone(s.history.records)}, nil })
	if err != nil {
		return nil, err
	}
	return explanation.History, nil
}

// runExplain runs answer on the scheduler's goroutine, between two scheduling cycles.
func (s *Scheduler) runExplain(ctx context.Context, answer func() (*explain.Pod, error)) (*explain.Pod, error) {
	var explanation *explain.Pod
	answered := make(chan error, 1)
	s.inbox.post(func() {
		err := ctx.Err()
		if err == nil {
			explanation, err = answer()
		}
		answered <- err
	})
	select {
	case err := <-answered:
		return explanation, err
	case <-s.inbox.done:
		return nil, errors.New("the scheduler has stopped")
	case <-ctx.Done():
		return nil, context.Cause(ctx)
	}
}

func explainGone(namespace, name string, records []explain.Record) (*explain.Pod, error) {
	if len(records) == 0 {
		return nil, apierrors.NewNotFound(corev1.Resource("pods"), name)
	}
	last := records[len(records)-1]
	explanation := &explain.Pod{PodRef: last.Preemptor, State: explain.Gone, Summary: "no longer exists", History: records}
	if at := slices.IndexFunc(last.Victims, func(ref explain.PodRef) bool { return ref.Namespace == namespace && ref.Name == name }); at >= 0 {
		explanation.PodRef = last.Victims[at]
		explanation.Summary = fmt.Sprintf("was preempted on %s by %s/%s", last.Node, last.Preemptor.Namespace, last.Preemptor.Name)
	}
	return explanation, nil
}

func (s *Scheduler) explain(ctx context.Context, pod *corev1.Pod) (*explain.Pod, error) {
	unbound := *pod
	unbound.Spec.NodeName = ""
	info, profile := framework.NewPodInfo(&unbound), s.profileOf(pod)
	explanation := &explain.Pod{PodRef: explainer.Ref(info), Scheduler: schedulerOf(pod), Node: pod.Spec.NodeName}
	placed, node := s.cache.Pod(pod.UID)
	switch w, b := s.waits.byPod[pod.UID], s.claims.byPod[s.queue.Get(pod.UID)]; {
	case pod.Spec.NodeName != "":
		explanation.State, explanation.Summary = explain.Scheduled, "is on "+pod.Spec.NodeName
	case !podstate.Active(pod):
		explanation.State, explanation.Summary = explain.Ignored, "has ended, or is being deleted, without a node"
	case profile == nil:
		explanation.State, explanation.Summary = explain.Ignored, fmt.Sprintf("is left to scheduler %q, which is none of minicp's profiles", explanation.Scheduler)
	case w != nil:
		var claims []string
		for _, claim := range w.Claims {
			claims = append(claims, claim.Name)
		}
		explanation.State, explanation.Node = explain.Binding, node
		explanation.Summary = fmt.Sprintf("goes to %s once its claims are bound: %s", node, strings.Join(claims, ", "))
	case b != nil && b.timeout != nil:
		explanation.State, explanation.Node = explain.Binding, node
		explanation.Summary = fmt.Sprintf("goes to %s once its devices meet their binding conditions", node)
	case placed != nil:
		explanation.State, explanation.Node, explanation.Summary = explain.Binding, node, "is being bound to "+node
	}
	if profile == nil || explanation.State == explain.Ignored {
		return explanation, nil
	}
	if placed != nil {
		// Evaluate an assigned pod as if it were new, so that its own requests do not count against it.
		s.cache.RemovePod(pod.UID)
		defer s.cache.AddPod(placed, node)
	}
	return explanation, explainer.Explain(s.worker.Context(ctx), profile.Engine, s.cache, info, explanation)
}
