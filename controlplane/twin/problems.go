package twin

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/minicp-dev/minicp/controlplane/readiness"
	"github.com/minicp-dev/minicp/internal/nodestate"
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
	// Pods names the pods that have this cause. Pending says that they have no node, and Terminating that their deletion is overdue.
	Pods        []string `json:"pods,omitempty"`
	Pending     bool     `json:"pending,omitempty"`
	Terminating bool     `json:"terminating,omitempty"`
	Fixes       []Fix    `json:"fixes,omitempty"`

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
	c, nodes := view.summarize(), view.nodes()
	r := &Report{Problems: []Problem{}, Nodes: len(nodes), Notes: t.gaps(ctx)}
	withoutNodes := t.checkNodes(ctx)
	if withoutNodes != nil && !errors.Is(withoutNodes, errNoNodes) && !errors.Is(withoutNodes, errHiddenNodes) {
		return nil, withoutNodes
	}
	// blamed has the objects that a workload's problem names already.
	blamed := sets.New[readiness.Ref]()
	for _, ref := range c.refs() {
		if workload := c.of(ref); namespace == "" || ref.Namespace == namespace {
			found, err := view.problemsOf(ctx, diagnoser, workload, blamed, withoutNodes == nil)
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
	if withoutNodes != nil {
		r.Nodes, r.Notes = 0, append(r.Notes, "Scheduling cannot be explained: "+withoutNodes.Error()+".")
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
