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

// Explain says why a pod is where it is. A pod that has gone gives a NotFound
// error, unless the scheduler remembers its part in a preemption.
func (s *Scheduler) Explain(ctx context.Context, namespace, name string) (*explain.Pod, error) {
	if err := s.env.CatchUp(ctx); err != nil {
		return nil, err
	}
	// Read before the question is posted, so that the scheduler has seen at least this much.
	pod := s.pods.Get(namespace, name)
	return s.ask(ctx, func() (*explain.Pod, error) {
		records := s.history.about(namespace, name)
		if pod == nil {
			return explainGone(namespace, name, records)
		}
		account, err := s.explain(ctx, pod)
		if err == nil {
			account.History = records
		}
		return account, err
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
	return s.ask(ctx, func() (*explain.Pod, error) {
		defer s.storage.Pretend(pod)()
		account, err := s.explain(ctx, pod)
		if err != nil {
			return nil, err
		}
		if account.DryRun, account.UID = true, ""; account.State == explain.Scheduled {
			account.Summary = "would bypass the scheduler, as it names node " + account.Node
		}
		return account, nil
	})
}

// ask has the scheduler's goroutine answer between two decisions.
func (s *Scheduler) ask(ctx context.Context, answer func() (*explain.Pod, error)) (*explain.Pod, error) {
	var account *explain.Pod
	answered := make(chan error, 1)
	s.inbox.post(func() {
		err := ctx.Err()
		if err == nil {
			account, err = answer()
		}
		answered <- err
	})
	select {
	case err := <-answered:
		return account, err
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
	account := &explain.Pod{PodRef: last.Preemptor, State: explain.Gone, Summary: "no longer exists", History: records}
	if at := slices.IndexFunc(last.Victims, func(ref explain.PodRef) bool { return ref.Namespace == namespace && ref.Name == name }); at >= 0 {
		account.PodRef = last.Victims[at]
		account.Summary = fmt.Sprintf("was preempted on %s by %s/%s", last.Node, last.Preemptor.Namespace, last.Preemptor.Name)
	}
	return account, nil
}

func (s *Scheduler) explain(ctx context.Context, pod *corev1.Pod) (*explain.Pod, error) {
	unbound := *pod
	unbound.Spec.NodeName = ""
	info, profile := framework.NewPodInfo(&unbound), s.profileOf(pod)
	account := &explain.Pod{PodRef: explainer.Ref(info), Scheduler: schedulerOf(pod), Node: pod.Spec.NodeName}
	placed, node := s.cache.Pod(pod.UID)
	switch w := s.waits.byPod[pod.UID]; {
	case pod.Spec.NodeName != "":
		account.State, account.Summary = explain.Scheduled, "is on "+pod.Spec.NodeName
	case !podstate.Active(pod):
		account.State, account.Summary = explain.Ignored, "has ended, or is being deleted, without a node"
	case profile == nil:
		account.State, account.Summary = explain.Ignored, fmt.Sprintf("is left to scheduler %q, which is none of minicp's profiles", account.Scheduler)
	case w != nil:
		var claims []string
		for _, claim := range w.Claims {
			claims = append(claims, claim.Name)
		}
		account.State, account.Node = explain.Binding, node
		account.Summary = fmt.Sprintf("goes to %s once its claims are bound: %s", node, strings.Join(claims, ", "))
	case placed != nil:
		account.State, account.Node, account.Summary = explain.Binding, node, "is being bound to "+node
	}
	if profile == nil || account.State == explain.Ignored {
		return account, nil
	}
	if placed != nil {
		// A placed pod is judged as if it came now, so it must not be in its own way.
		s.cache.RemovePod(pod.UID)
		defer s.cache.AddPod(placed, node)
	}
	return account, explainer.Explain(s.worker.Context(ctx), profile.Engine, s.cache, info, account)
}
