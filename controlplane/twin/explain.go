package twin

import (
	"context"
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/minicp-dev/minicp/controlplane/readiness"
	"github.com/minicp-dev/minicp/internal/imported"
	"github.com/minicp-dev/minicp/internal/podstate"
	"github.com/minicp-dev/minicp/scheduler/explain"
)

// MaxFixes is how many fixes an explanation has at most.
const MaxFixes = 3

// Explanation says why an object is not ready, and what would help.
type Explanation struct {
	Object readiness.Ref `json:"object"`
	// DryRun is set for an object that is only in a manifest.
	DryRun bool            `json:"dryRun,omitempty"`
	State  readiness.State `json:"state"`
	Cause  Cause           `json:"cause,omitempty"`
	// Answer is the cause in one sentence, which starts in lower case and speaks of a Pending pod as "it".
	Answer string `json:"answer"`
	// Fixes are the best of those that were tried, best first.
	Fixes []Fix `json:"fixes,omitempty"`

	// Scheduling is about the object if it is a pod, and otherwise about its Pending pod, if it has one. Its
	// suggestions are the Fixes, unless none could be tried. Workload owns that pod.
	Scheduling *explain.Pod  `json:"scheduling,omitempty"`
	Workload   readiness.Ref `json:"workload,omitzero"`
	// Nodes has every node's cause, for a Pending pod.
	Nodes []NodeCause `json:"nodeCauses,omitempty"`

	// Readiness is the chain from the object to its root cause. It is empty for an object that does not exist.
	Readiness readiness.Diagnosis `json:"readiness,omitzero"`
	// Notes say what may make the answer incomplete.
	Notes []string `json:"notes,omitempty"`
}

// Explain explains an object of any kind. One that does not exist is an error, unless it is a pod that minicp has preempted.
func (t *Twin) Explain(ctx context.Context, ref readiness.Ref) (*Explanation, error) {
	client, diagnoser, err := t.reader(ctx)
	if err != nil {
		return nil, err
	}
	d, err := diagnoser.Explain(ctx, ref)
	if t.live == nil && (err != nil || d.Findings[0].Cause == readiness.NotFound) {
		if e, err := t.explainAbsent(ctx, ref); e != nil || err != nil {
			return e, err
		}
	}
	if err != nil {
		return nil, err
	}
	e := &Explanation{Object: d.Findings[0].Object, DryRun: t.dryRun, State: d.State, Readiness: d}
	if e.Cause, e.Answer = answerOf(d); t.live == nil {
		// It is about minicp, and not about the source.
		e.Readiness.Hint = ""
	}
	if d.Findings[0].Cause == readiness.NotFound {
		return t.explainGone(ctx, e.Object)
	}
	at := slices.IndexFunc(d.Findings, func(f readiness.Finding) bool { return f.Object.Kind == "Pod" })
	if at < 0 {
		return e, nil
	}
	pod, err := client.CoreV1().Pods(d.Findings[at].Object.Namespace).Get(ctx, d.Findings[at].Object.Name, metav1.GetOptions{})
	if err != nil {
		e.Notes = append(e.Notes, "Cannot explain its scheduling: "+err.Error())
		return e, ctx.Err()
	}
	pending := pod.Spec.NodeName == "" && podstate.Active(pod)
	if !pending && at > 0 {
		return e, nil
	}
	if t.live != nil && t.isMinicp() {
		// It knows its own plugins and its history. RBAC may hide that, and then the twin explains.
		e.Scheduling, _ = explain.For(ctx, client, pod.Namespace, pod.Name)
	}
	if pending || e.Scheduling == nil && (t.live == nil || t.options.Scores) {
		err = t.addScheduling(ctx, e, pod, func(view *simulation) (*explain.Pod, error) {
			return view.cluster.Explain(ctx, pod.Namespace, pod.Name)
		})
	}
	return e, err
}

func (t *Twin) explainGone(ctx context.Context, ref readiness.Ref) (*Explanation, error) {
	if ref.Kind == "Pod" && t.live != nil && t.isMinicp() {
		if gone, err := explain.For(ctx, t.live.client, ref.Namespace, ref.Name); err == nil {
			return &Explanation{Object: ref, State: readiness.Blocked, Cause: Cause(readiness.NotFound), Answer: "it " + gone.Summary, Scheduling: gone}, nil
		}
	}
	if ref.Namespace != "" {
		return nil, fmt.Errorf("%s not found in namespace %s", ref, ref.Namespace)
	}
	return nil, fmt.Errorf("%s not found", ref)
}

// addScheduling adds the scheduler's explanation unless e has one, and for a Pending pod the answer and the fixes.
func (t *Twin) addScheduling(ctx context.Context, e *Explanation, pod *corev1.Pod, explainPod func(view *simulation) (*explain.Pod, error)) error {
	view, err := t.asFound(ctx)
	if err == nil && !slices.ContainsFunc(view.nodes(), isReal) {
		err = t.checkNodes(ctx)
	}
	if err == nil && e.Scheduling == nil {
		e.Scheduling, err = explainPod(view)
	}
	switch {
	case err != nil && e.Scheduling != nil:
		e.Answer, e.Notes = "it "+e.Scheduling.Summary, append(e.Notes, "Its suggestions could not be tried: "+err.Error())
		return ctx.Err()
	case err != nil:
		e.Notes = append(e.Notes, "Cannot explain its scheduling: "+err.Error())
		return ctx.Err()
	case pod.Spec.NodeName != "":
		return nil
	}

	j := view.judge(pod, e.Scheduling)
	e.Workload, e.Nodes = view.workloadOf(pod), j.nodeCauses()
	cause, answer := j.answer()
	switch root := e.Readiness.Root(); {
	case (cause == Volume || cause == "") && root.Object.Kind != "Pod" && root.Cause != "" && e.State != readiness.Progressing:
		// The diagnosis has followed an unbound claim further than the scheduler does.
		return nil
	case cause == "" || cause == Preempting:
		if e.State == readiness.Stuck {
			e.State = readiness.Progressing
		}
		if condition := podstate.Condition(&pod.Status, corev1.PodScheduled); e.Scheduling.State == explain.Schedulable && condition != nil && condition.Message != "" {
			e.Notes = append(e.Notes, "Its own scheduler last said: "+condition.Message, "If it stays Pending, give that scheduler's configuration with --scheduler-config.")
		}
	case e.State != readiness.Blocked:
		e.State = readiness.Stuck
	}
	if e.Cause, e.Answer = cause, answer; e.Readiness.State != "" {
		e.Readiness.State = e.State
	}
	e.Notes = append(e.Notes, t.gaps(ctx)...)
	return t.addFixes(ctx, e, j)
}

func isReal(node *corev1.Node) bool {
	return !metav1.HasAnnotation(node.ObjectMeta, imported.StandInAnnotation)
}

func (t *Twin) addFixes(ctx context.Context, e *Explanation, j judgement) (err error) {
	if e.State == readiness.Progressing {
		return nil
	}
	baseline, err := t.baselineState(ctx)
	if err != nil {
		return err
	} else if !baseline.pending.Has(j.pod.UID) {
		e.Notes = append(e.Notes, "No fix could be tried, as a twin places the pod with no change. It may soon get a node, or its scheduler is set up in another way.")
		return nil
	}
	if e.Fixes, err = t.fixes(ctx, j, MaxFixes); err != nil {
		return err
	}
	e.Scheduling.Suggestions = nil
	for _, fix := range e.Fixes {
		suggestion := explain.Suggestion{Changes: fix.Changes, Actions: fix.actions, Node: fix.Node}
		for _, preemption := range fix.Impact.Preemptions {
			for _, victim := range preemption.Victims {
				suggestion.Victims = append(suggestion.Victims, victim.PodRef)
			}
		}
		if suggestion.Victims == nil {
			suggestion.Fits = 1
		}
		e.Scheduling.Suggestions = append(e.Scheduling.Suggestions, suggestion)
	}
	return nil
}
