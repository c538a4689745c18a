// Package explainer computes a pod's explanation by running the real plugins, so that scheduling itself keeps no
// diagnostics.
package explainer

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"github.com/minicp-dev/minicp/scheduler/explain"
	"github.com/minicp-dev/minicp/scheduler/framework"
	"github.com/minicp-dev/minicp/scheduler/internal/cache"
	"github.com/minicp-dev/minicp/scheduler/internal/engine"
	"github.com/minicp-dev/minicp/scheduler/internal/plugins"
)

type explainer struct {
	engine      *engine.Engine
	cache       *cache.Cache
	pod         *framework.PodInfo
	explanation *explain.Pod
	// typos correct the node labels that the pod misspells.
	typos []change
}

// Explain fills in the explanation of a pod that is not in the cache. If the explanation already has a State, the
// pod has a node, and only filters and scores are run. The cache is left unchanged.
func Explain(ctx context.Context, e *engine.Engine, cluster *cache.Cache, pod *framework.PodInfo, explanation *explain.Pod) error {
	x := explainer{e, cluster, pod, explanation, findTypos(pod.Pod, cluster.Nodes())}
	attempt := e.Begin(pod)
	filterErr := x.checkFilters(attempt)
	feasible, err := x.filter(ctx, attempt)
	if err != nil {
		return err
	}
	if filterErr != nil {
		feasible = nil
	}
	x.excludeNodes(attempt)
	x.noteMistakes()
	if err := x.score(ctx, attempt, feasible); err != nil {
		return err
	}
	pending := explanation.State == ""
	if pending && filterErr != nil {
		explanation.State, explanation.Message = explain.Unschedulable, filterErr.Error()
		explanation.Summary = "cannot be scheduled: " + filterErr.Error()
	} else if pending && len(feasible) == 0 {
		if err := x.preempt(ctx, attempt); err != nil {
			return err
		}
	}
	slices.SortFunc(explanation.Nodes, func(a, b explain.Node) int {
		return cmp.Or(cmp.Compare(rank(&a), rank(&b)), cmp.Compare(b.Score, a.Score), cmp.Compare(len(a.Failures), len(b.Failures)),
			cmp.Compare(len(a.Name), len(b.Name)), cmp.Compare(a.Name, b.Name))
	})
	if !pending {
		return nil
	}
	if len(feasible) > 0 {
		explanation.State, explanation.Node = explain.Schedulable, explanation.Nodes[0].Name
		explanation.Summary = fmt.Sprintf("fits on %d of %d nodes, best on %s", len(feasible), len(explanation.Nodes), explanation.Node)
	}
	gate := e.PreEnqueue(pod.Pod)
	if gate.Status != nil && slices.ContainsFunc(explanation.Failures, func(f explain.Failure) bool { return slices.Equal(f.Reasons, gate.Status.Reasons) }) {
		explanation.State, explanation.Message, explanation.Summary = explain.Gated, "", "is not tried: "+strings.Join(gate.Status.Reasons, ", ")
	} else if gate.Status != nil {
		explanation.State, explanation.Summary = explain.Gated, "is not tried: "+strings.Join(gate.Status.Reasons, ", ")+"; otherwise it "+explanation.Summary
		explanation.Failures = slices.Insert(explanation.Failures, 0, failureOf(gate))
	}
	if explanation.State == explain.Unschedulable || explanation.State == explain.Gated {
		explanation.Suggestions = x.suggest(ctx, attempt)
	}
	return nil
}

// checkFilters returns the error that a scheduling cycle would end with, and lists it as a failure of all nodes.
func (x explainer) checkFilters(attempt *engine.Attempt) error {
	for _, node := range attempt.Nodes() {
		attempt.Rejection(node)
	}
	plugin, err := attempt.FilterError()
	if err != nil {
		x.explanation.Failures = append(x.explanation.Failures, failureOf(engine.Rejection{Plugin: plugin, Status: framework.Unresolvable(err.Error())}))
	}
	return err
}

// noteMistakes lists the corrections, whether or not they are enough for the pod to fit.
func (x explainer) noteMistakes() {
	for _, c := range x.typos {
		x.explanation.Mistakes = append(x.explanation.Mistakes, c.Action)
	}
	for _, name := range []corev1.ResourceName{corev1.ResourceCPU, corev1.ResourceMemory} {
		if c, wrong := x.wrongUnit(x.pod.Pod, name); wrong && len(x.explanation.Nodes) > 0 {
			x.explanation.Mistakes = append(x.explanation.Mistakes, c.Action)
		}
	}
}

// Failures returns every filter's rejection of one node.
func Failures(attempt *engine.Attempt, node *framework.NodeInfo) (failures []explain.Failure) {
	if rejection := attempt.PreFilterRejection(); rejection.Status != nil {
		failures = append(failures, failureOf(rejection))
	}
	return append(failures, failuresOf(attempt.FilterFailures(node))...)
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

// filter fills in the explanation's Nodes, in the cache's order.
func (x explainer) filter(ctx context.Context, attempt *engine.Attempt) (feasible []*framework.NodeInfo, err error) {
	nodes := attempt.Nodes()
	for _, check := range attempt.Filters {
		if check.PreFilterStatus != nil {
			x.explanation.Failures = append(x.explanation.Failures, preFilterFailure(check))
		}
	}
	x.explanation.Nodes = make([]explain.Node, len(nodes))
	for i, node := range nodes {
		filterFailures := attempt.FilterFailures(node)
		x.explanation.Nodes[i] = explain.Node{Name: node.Node.Name, Failures: failuresOf(filterFailures)}
		if len(filterFailures) == 0 {
			feasible = append(feasible, node)
		}
	}
	if feasible, err = attempt.FilterWithExtenders(ctx, feasible); err != nil {
		return nil, err
	}
	for i := range x.explanation.Nodes {
		node := &x.explanation.Nodes[i]
		if rejection := attempt.ExtenderRejection(node.Name); rejection.Status != nil {
			node.Failures = append(node.Failures, failureOf(rejection))
		}
		node.Fits = len(node.Failures)+len(x.explanation.Failures) == 0
	}
	return feasible, nil
}

func (x explainer) score(ctx context.Context, attempt *engine.Attempt, feasible []*framework.NodeInfo) error {
	if len(feasible) == 0 {
		return nil
	}
	var fitting []*explain.Node
	for i := range x.explanation.Nodes {
		if x.explanation.Nodes[i].Fits {
			fitting = append(fitting, &x.explanation.Nodes[i])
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

// A preFilterDescriber is a filter that can add details to a PreFilter rejection.
type preFilterDescriber interface{ DescribePreFilter() string }

func preFilterFailure(check engine.PreparedFilter) explain.Failure {
	failure := failureOf(engine.Rejection{Plugin: check.Plugin, Status: check.PreFilterStatus})
	if r, ok := check.Filter.(preFilterDescriber); ok {
		failure.Detail = r.DescribePreFilter()
	}
	return failure
}

type deviceDescriber interface {
	DescribeDevices(node *framework.NodeInfo) []explain.DeviceRequest
}

// failuresOf leaves out PreFilter rejections, which the explanation lists once for all nodes.
func failuresOf(filterFailures []engine.FilterFailure) (failures []explain.Failure) {
	for _, o := range filterFailures {
		if o.PreFilterStatus != nil {
			continue
		}
		failure := failureOf(engine.Rejection{Plugin: o.Plugin, Status: o.Status})
		if fit, ok := o.Filter.(*plugins.FitFilter); ok {
			for _, s := range fit.Shortages(o.Node) {
				failure.Shortages = append(failure.Shortages, explain.Shortage{
					Resource: s.Name, Wants: *plugins.Quantity(s.Name, s.Wants), Free: *plugins.Quantity(s.Name, s.Free), Allocatable: *plugins.Quantity(s.Name, s.Allocatable),
				})
			}
		}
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
		if describer, ok := o.Filter.(deviceDescriber); ok {
			failure.Devices = describer.DescribeDevices(o.Node)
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
