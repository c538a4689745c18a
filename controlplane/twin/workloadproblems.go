package twin

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/utils/ptr"

	"github.com/minicp-dev/minicp/controlplane/readiness"
	"github.com/minicp-dev/minicp/internal/nodestate"
	"github.com/minicp-dev/minicp/internal/podstate"
)

// groupBy groups pods by a key, and keeps their order.
func groupBy(pods []*corev1.Pod, key func(*corev1.Pod) string) (groups [][]*corev1.Pod) {
	places := map[string]int{}
	for _, pod := range pods {
		k := key(pod)
		if _, known := places[k]; !known {
			places[k], groups = len(groups), append(groups, nil)
		}
		groups[places[k]] = append(groups[places[k]], pod)
	}
	return groups
}

// merge adds a problem of some pods, as part of an earlier one if that has the same cause and answer.
func merge(problems []Problem, p Problem, pods []*corev1.Pod) []Problem {
	at := slices.IndexFunc(problems, func(other Problem) bool {
		return other.Cause == p.Cause && other.Answer == p.Answer && other.Terminating == p.Terminating
	})
	if at < 0 {
		at, problems = len(problems), append(problems, p)
	}
	for _, pod := range pods {
		problems[at].Pods = append(problems[at].Pods, pod.Name)
	}
	return problems
}

// pendingProblems explains one pod of each kind among a workload's Pending ones.
func (s *simulation) pendingProblems(ctx context.Context, workload *workloadPods) (problems []Problem, _ error) {
	for _, pods := range groupBy(workload.pending, signature) {
		explanation, err := s.cluster.Explain(ctx, pods[0].Namespace, pods[0].Name)
		if err != nil {
			return nil, err
		}
		j := s.judge(pods[0], explanation)
		p := Problem{Object: workload.ref, State: readiness.Stuck, Pending: true, judgement: &j}
		switch p.Cause, p.Answer = j.answer(); p.Cause {
		case "", Preempting:
			p.State, p.judgement = readiness.Progressing, nil
		case MissingClaim:
			p.State = readiness.Blocked
		}
		problems = merge(problems, p, pods)
	}
	return problems, nil
}

// problemsOf finds a workload's problems. Unless judged is set, its Pending pods get only their own scheduler's message.
func (s *simulation) problemsOf(ctx context.Context, diagnoser *readiness.Client, workload *workloadPods, blamed sets.Set[readiness.Ref], judged bool) (problems []Problem, err error) {
	if judged {
		if problems, err = s.pendingProblems(ctx, workload); err != nil {
			return nil, err
		}
	}
	diagnose := func(ref readiness.Ref) (Problem, bool) {
		d, failure := diagnoser.Explain(ctx, ref)
		if err = cmp.Or(err, failure); failure != nil {
			return Problem{}, false
		}
		for _, finding := range d.Findings {
			blamed.Insert(finding.Object)
		}
		p := problemOf(d)
		p.Object = workload.ref
		// A live pod may have gone meanwhile.
		return p, d.State != readiness.Ready && d.Findings[0].Cause != readiness.NotFound
	}
	for i, p := range problems {
		// The diagnosis follows an unbound claim further than the scheduler does.
		if p.Cause == Volume && len(p.judgement.explanation.Failures) > 0 {
			if deeper, found := diagnose(podRef(p.judgement.pod)); found && deeper.Cause != "" && deeper.Cause != Cause(readiness.Unschedulable) {
				problems[i].State, problems[i].Cause, problems[i].Answer = deeper.State, deeper.Cause, deeper.Answer
			}
		}
	}

	overdue := func(since time.Time) bool { return s.cluster.Now().Sub(since) > startingTime }
	unready := slices.DeleteFunc(slices.Clone(workload.active), func(pod *corev1.Pod) bool { return pod.Spec.NodeName == "" && judged || podstate.Ready(pod) })
	undeleted := slices.DeleteFunc(slices.Clone(workload.terminating), func(pod *corev1.Pod) bool { return !overdue(pod.DeletionTimestamp.Time) })
	for _, pods := range groupBy(slices.Concat(unready, undeleted), s.symptom) {
		if p, found := diagnose(podRef(pods[0])); found {
			since := pods[0].CreationTimestamp
			if ready := podstate.Condition(&pods[0].Status, corev1.PodReady); ready != nil {
				since = ready.LastTransitionTime
			}
			if p.State == readiness.Progressing && (overdue(since.Time) || pods[0].DeletionTimestamp != nil) {
				p.State = readiness.Stuck
			}
			p.Pending, p.Terminating = pods[0].Spec.NodeName == "", pods[0].DeletionTimestamp != nil
			problems = merge(problems, p, pods)
		}
	}

	// What is left is about pods that do not exist, or have failed.
	job, isJob := workload.object.(*batchv1.Job)
	lacking := workload.object != nil && len(workload.active) < workload.wanted(workload)
	deployment, isDeployment := workload.object.(*appsv1.Deployment)
	failedPod := workload.ref.Kind == "Pod" && len(workload.active)+len(workload.terminating) == 0
	if lacking || failedPod || isDeployment && deployment.Status.UpdatedReplicas < *deployment.Spec.Replicas ||
		isJob && job.Status.CompletionTime == nil && len(workload.active) == 0 && len(job.OwnerReferences) == 0 && !ptr.Deref(job.Spec.Suspend, false) {
		aboutPods := []Cause{"", Cause(readiness.Unschedulable), Cause(readiness.ContainerFailing), NodeNotReady, MissingClaim, Cause(readiness.Stalled)}
		if p, found := diagnose(workload.ref); found && (len(problems) == 0 || !slices.Contains(aboutPods, p.Cause) &&
			!slices.ContainsFunc(problems, func(other Problem) bool { return other.Cause == p.Cause })) {
			problems = append(problems, p)
		}
	}
	return problems, err
}

// symptom is the same for pods that are unready for what looks like the same cause.
func (s *simulation) symptom(pod *corev1.Pod) string {
	if node := s.node(pod.Spec.NodeName); node != nil && !nodestate.Ready(node) {
		return fmt.Sprint("node", pod.DeletionTimestamp != nil)
	}
	key := fmt.Sprint(pod.Status.Phase, pod.Spec.NodeName == "", pod.DeletionTimestamp != nil)
	for _, status := range slices.Concat(pod.Status.InitContainerStatuses, pod.Status.ContainerStatuses) {
		if waiting := status.State.Waiting; !status.Ready && waiting != nil && waiting.Reason != "CrashLoopBackOff" {
			key += status.Name + strings.Replace(waiting.Reason, "ErrImagePull", "ImagePullBackOff", 1)
		} else if !status.Ready {
			key += fmt.Sprint(status.Name, status.RestartCount > 0)
		}
	}
	return key
}
