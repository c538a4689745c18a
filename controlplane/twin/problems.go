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
	"github.com/minicp-dev/minicp/internal/prose"
)

const (
	// maxFixed is how many of a report's problems get fixes.
	maxFixed = 25
	// startingTime is how long a pod may be unready, or overdue for deletion, before that alone is a problem.
	startingTime = 5 * time.Minute
)

// Report is all that is wrong in a cluster.
type Report struct {
	// Stuck is set if any of the Problems is. Those come first.
	Stuck    bool      `json:"stuck"`
	Problems []Problem `json:"problems"`
	// Nodes and Pods count the cluster's.
	Nodes int      `json:"nodes"`
	Pods  int      `json:"pods"`
	Notes []string `json:"notes,omitempty"`
}

// Problem is one cause in one workload, node, budget, claim or custom resource.
type Problem struct {
	Object readiness.Ref `json:"object"`
	// State is Blocked, Stuck, Restricted or Progressing.
	State readiness.State `json:"state"`
	Cause Cause           `json:"cause,omitempty"`
	// Answer is as in an Explanation.
	Answer string `json:"answer"`
	// Pods names the pods that have this cause. Pending says that they have no node.
	Pods    []string `json:"pods,omitempty"`
	Pending bool     `json:"pending,omitempty"`
	Fixes   []Fix    `json:"fixes,omitempty"`

	judgement *judgement
}

// Stuck reports whether the problem needs somebody to act. A cordon or an exhausted budget does not.
func (p Problem) Stuck() bool { return p.State == readiness.Blocked || p.State == readiness.Stuck }

// Problems reports on a namespace or, if that is empty, on the whole cluster. Each problem gets at most fixes fixes.
func (t *Twin) Problems(ctx context.Context, namespace string, fixes int) (*Report, error) {
	view, err := t.asFound(ctx)
	if err != nil {
		return nil, err
	}
	_, diagnoser, err := t.reader(ctx)
	if err != nil {
		return nil, err
	}
	c, nodes := view.census(), view.nodes()
	r := &Report{Problems: []Problem{}, Nodes: len(nodes), Notes: t.gaps(ctx)}
	// blamed has the objects that a workload's problem names already.
	blamed := sets.New[readiness.Ref]()
	for _, ref := range c.refs() {
		if workload := c.of(ref); namespace == "" || ref.Namespace == namespace {
			found, err := view.problemsOf(ctx, diagnoser, workload, blamed)
			if err != nil {
				return nil, err
			}
			r.Problems, r.Pods = append(r.Problems, found...), r.Pods+len(workload.active)
		}
	}
	others, err := diagnoser.Survey(ctx, namespace)
	if err != nil {
		return nil, err
	}
	for _, d := range others {
		if !blamed.Has(d.Findings[0].Object) && d.Root().Object.Kind != "Pod" {
			r.Problems = append(r.Problems, problemOf(d))
		}
	}
	if namespace == "" {
		r.Problems = append(r.Problems, nodeProblems(nodes)...)
	}
	for _, budget := range view.budgets(namespace) {
		if d, exhausted := readiness.Restriction(budget); exhausted {
			r.Problems = append(r.Problems, problemOf(d))
		}
	}
	order := []readiness.State{readiness.Stuck, readiness.Restricted, readiness.Progressing}
	slices.SortStableFunc(r.Problems, func(a, b Problem) int {
		return cmp.Compare(max(slices.Index(order, a.State), 0), max(slices.Index(order, b.State), 0))
	})
	r.Stuck = slices.ContainsFunc(r.Problems, Problem.Stuck)
	if !slices.ContainsFunc(nodes, isReal) && t.live == nil {
		r.Notes = append(r.Notes, "The dump has no nodes, so nothing can be said of scheduling.")
		return r, nil
	}
	return r, t.fixAll(ctx, r, fixes)
}

func (t *Twin) fixAll(ctx context.Context, r *Report, limit int) error {
	var pending []*Problem
	for i := range r.Problems {
		if p := &r.Problems[i]; p.judgement != nil && limit > 0 {
			pending = append(pending, p)
		}
	}
	if len(pending) > maxFixed {
		pending, r.Notes = pending[:maxFixed], append(r.Notes, fmt.Sprintf("Fixes were sought for the first %d problems only. Explain any other by name.", maxFixed))
	}
	return inParallel(ctx, len(pending), func(ctx context.Context, i int) (err error) {
		pending[i].Fixes, err = t.fixes(ctx, *pending[i].judgement, limit)
		return err
	})
}

func problemOf(d readiness.Diagnosis) Problem {
	p := Problem{Object: d.Findings[0].Object, State: d.State}
	p.Cause, p.Answer = answerOf(d)
	return p
}

func nodeProblems(nodes []*corev1.Node) (problems []Problem) {
	for _, node := range slices.DeleteFunc(slices.Clone(nodes), func(node *corev1.Node) bool { return !isReal(node) }) {
		var faults []string
		if ready := nodestate.Condition(node, corev1.NodeReady); ready.Status != corev1.ConditionTrue && ready.Type != "" {
			faults = append(faults, strings.TrimSuffix("is not Ready: "+ready.Message, ": "))
		}
		for _, kind := range []corev1.NodeConditionType{corev1.NodeMemoryPressure, corev1.NodeDiskPressure, corev1.NodePIDPressure, corev1.NodeNetworkUnavailable} {
			if nodestate.Condition(node, kind).Status == corev1.ConditionTrue {
				faults = append(faults, "has "+string(kind))
			}
		}
		if faults != nil {
			problems = append(problems, Problem{Object: readiness.Ref{Kind: "Node", Name: node.Name}, State: readiness.Stuck, Cause: NodeNotReady, Answer: "it " + prose.List(faults)})
		}
		if d, cordoned := readiness.Restriction(node); cordoned {
			problems = append(problems, problemOf(d))
		}
	}
	return problems
}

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
	at := slices.IndexFunc(problems, func(other Problem) bool { return other.Cause == p.Cause && other.Answer == p.Answer })
	if at < 0 {
		at, problems = len(problems), append(problems, p)
	}
	for _, pod := range pods {
		problems[at].Pods = append(problems[at].Pods, pod.Name)
	}
	return problems
}

// pendingProblems explains one pod of each kind among a workload's Pending ones.
func (s *simulation) pendingProblems(ctx context.Context, workload *tally) (problems []Problem, _ error) {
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

func (s *simulation) problemsOf(ctx context.Context, diagnoser *readiness.Client, workload *tally, blamed sets.Set[readiness.Ref]) ([]Problem, error) {
	problems, err := s.pendingProblems(ctx, workload)
	if err != nil {
		return nil, err
	}
	diagnose := func(ref readiness.Ref) (Problem, bool) {
		var d readiness.Diagnosis
		if d, err = diagnoser.Explain(ctx, ref); err != nil {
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
	unready := slices.DeleteFunc(slices.Clone(workload.active), func(pod *corev1.Pod) bool { return pod.Spec.NodeName == "" || podstate.Ready(pod) })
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

// symptom is the same for pods that have a node, and are unready for what looks like the same cause.
func (s *simulation) symptom(pod *corev1.Pod) string {
	if node := s.node(pod.Spec.NodeName); node != nil && !nodestate.Ready(node) {
		return fmt.Sprint("node", pod.DeletionTimestamp != nil)
	}
	key := fmt.Sprint(pod.Status.Phase, pod.DeletionTimestamp != nil)
	for _, status := range slices.Concat(pod.Status.InitContainerStatuses, pod.Status.ContainerStatuses) {
		if waiting := status.State.Waiting; !status.Ready && waiting != nil && waiting.Reason != "CrashLoopBackOff" {
			key += status.Name + strings.Replace(waiting.Reason, "ErrImagePull", "ImagePullBackOff", 1)
		} else if !status.Ready {
			key += fmt.Sprint(status.Name, status.RestartCount > 0)
		}
	}
	return key
}
