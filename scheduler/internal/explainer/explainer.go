// Package explainer works a pod's explanation out with the real plugins, so that
// scheduling itself need keep no diagnostics.
package explainer

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/minicp-dev/minicp/scheduler/explain"
	"github.com/minicp-dev/minicp/scheduler/framework"
	"github.com/minicp-dev/minicp/scheduler/internal/cache"
	"github.com/minicp-dev/minicp/scheduler/internal/engine"
)

type explainer struct {
	engine  *engine.Engine
	cache   *cache.Cache
	pod     *framework.PodInfo
	account *explain.Pod
}

// Explain fills in the account of a pod that is not in the cache. If the account has
// a State already, the pod has a node, and only filters and scores are of interest.
// The cache is as it was afterwards.
func Explain(ctx context.Context, e *engine.Engine, cluster *cache.Cache, pod *framework.PodInfo, account *explain.Pod) error {
	x := explainer{e, cluster, pod, account}
	attempt := e.Begin(pod)
	feasible, err := x.filter(ctx, attempt)
	if err != nil {
		return err
	}
	if err := x.score(ctx, attempt, feasible); err != nil {
		return err
	}
	pending := account.State == ""
	if pending && len(feasible) == 0 {
		if err := x.preempt(ctx, attempt); err != nil {
			return err
		}
	}
	slices.SortFunc(account.Nodes, func(a, b explain.Node) int {
		return cmp.Or(cmp.Compare(rank(&a), rank(&b)), cmp.Compare(b.Score, a.Score), cmp.Compare(len(a.Failures), len(b.Failures)),
			cmp.Compare(len(a.Name), len(b.Name)), cmp.Compare(a.Name, b.Name))
	})
	if !pending {
		return nil
	}
	if len(feasible) > 0 {
		account.State, account.Node = explain.Schedulable, account.Nodes[0].Name
		account.Summary = fmt.Sprintf("fits on %d of %d nodes, best on %s", len(feasible), len(account.Nodes), account.Node)
	}
	gate := e.Gate(pod.Pod)
	if gate.Status != nil {
		account.State, account.Summary = explain.Gated, "is not tried: "+strings.Join(gate.Status.Reasons, ", ")+"; otherwise it "+account.Summary
		account.Failures = slices.Insert(account.Failures, 0, failureOf(gate))
	}
	if account.State == explain.Unschedulable || account.State == explain.Gated {
		account.Suggestions = x.suggest(ctx, attempt)
	}
	return nil
}

func rank(node *explain.Node) int {
	if node.Fits {
		return -1
	}
	verdicts := []explain.Verdict{explain.Chosen, explain.Tied, explain.Lost, explain.Blocked, explain.NoVictims, explain.NotHelpful}
	if node.Preemption == nil {
		return len(verdicts)
	}
	return slices.Index(verdicts, node.Preemption.Verdict)
}

// filter makes the account's Nodes, in the cache's order.
func (x explainer) filter(ctx context.Context, attempt *engine.Attempt) (feasible []*framework.NodeInfo, err error) {
	nodes := attempt.Nodes()
	for _, check := range attempt.Checks {
		if check.Refusal != nil {
			x.account.Failures = append(x.account.Failures, refusalOf(check))
		}
	}
	x.account.Nodes = make([]explain.Node, len(nodes))
	for i, node := range nodes {
		objections := attempt.Objections(node)
		x.account.Nodes[i] = explain.Node{Name: node.Node.Name, Failures: failuresOf(objections)}
		if len(objections) == 0 {
			feasible = append(feasible, node)
		}
	}
	if feasible, err = attempt.Extend(ctx, feasible); err != nil {
		return nil, err
	}
	for i := range x.account.Nodes {
		node := &x.account.Nodes[i]
		if rejection := attempt.ExtenderRejection(node.Name); rejection.Status != nil {
			node.Failures = append(node.Failures, failureOf(rejection))
		}
		node.Fits = len(node.Failures)+len(x.account.Failures) == 0
	}
	return feasible, nil
}

func (x explainer) score(ctx context.Context, attempt *engine.Attempt, feasible []*framework.NodeInfo) error {
	if len(feasible) == 0 {
		return nil
	}
	var fitting []*explain.Node
	for i := range x.account.Nodes {
		if x.account.Nodes[i].Fits {
			fitting = append(fitting, &x.account.Nodes[i])
		}
	}
	_, err := attempt.Score(ctx, feasible, func(plugin string, weight int64, scores []int64) {
		for i, node := range fitting {
			node.Scores = append(node.Scores, explain.Score{Plugin: plugin, Score: scores[i], Weight: weight})
			node.Score += weight * scores[i]
		}
	})
	return err
}

func failureOf(rejection engine.Rejection) explain.Failure {
	return explain.Failure{Plugin: rejection.Plugin, Reasons: slices.Clone(rejection.Status.Reasons), Unresolvable: rejection.Status.Unresolvable}
}

// A refuser is a filter with more to say about its refusal of all nodes.
type refuser interface{ DescribeRefusal() string }

func refusalOf(check engine.Check) explain.Failure {
	failure := failureOf(engine.Rejection{Plugin: check.Plugin, Status: check.Refusal})
	if r, ok := check.Filter.(refuser); ok {
		failure.Detail = r.DescribeRefusal()
	}
	return failure
}

// failuresOf leaves out refusals, which the account has once for all nodes.
func failuresOf(objections []engine.Objection) (failures []explain.Failure) {
	for _, o := range objections {
		if o.Refusal != nil {
			continue
		}
		failure := failureOf(engine.Rejection{Plugin: o.Plugin, Status: o.Status})
		if describer, ok := o.Filter.(framework.Describer); ok {
			var pods []*framework.PodInfo
			failure.Detail, pods = describer.Describe(o.Node)
			for _, pod := range pods {
				ref := Ref(pod)
				ref.Nominated = slices.Contains(o.Node.Nominated, pod)
				if len(failure.Pods) < explain.MaxResponsible && !slices.Contains(failure.Pods, ref) {
					failure.Pods = append(failure.Pods, ref)
				}
			}
		}
		failures = append(failures, failure)
	}
	return failures
}

// Ref names a pod.
func Ref(pod *framework.PodInfo) explain.PodRef {
	return explain.PodRef{Namespace: pod.Pod.Namespace, Name: pod.Pod.Name, UID: pod.Pod.UID, Priority: pod.Priority}
}

func refs(pods []*framework.PodInfo) (all []explain.PodRef) {
	for _, pod := range pods {
		all = append(all, Ref(pod))
	}
	return all
}
