package engine

import (
	"context"
	"fmt"
	"slices"
	"strings"

	resourcev1 "k8s.io/api/resource/v1"

	"github.com/minicp-dev/minicp/scheduler/framework"
)

// Decision is the outcome of an Attempt.
type Decision struct {
	// Node is where the pod goes. If it is nil, Message says why, and Remedy what to do.
	Node    *framework.NodeInfo
	Message string
	Remedy  framework.Remedy
	// Deallocate is a claim whose devices should be freed, so that the pod can get others.
	Deallocate *resourcev1.ResourceClaim
}

// Decide picks the best node or, if there is none, looks for a remedy.
func (a *Attempt) Decide(ctx context.Context) (Decision, error) {
	if len(a.Nodes()) == 0 {
		return Decision{Message: noNodes}, nil
	}
	feasible, err := a.findNodesThatFit(ctx)
	if err != nil {
		return Decision{}, err
	}
	switch len(feasible) {
	case 0:
		return a.RunPostFilters(func(plugin framework.PostFilterPlugin) (framework.Remedy, error) { return plugin.PostFilter(ctx, a) })
	case 1:
		return Decision{Node: feasible[0]}, nil
	}
	if err := a.engine.ScoreErr; err != nil {
		return Decision{}, err
	}
	totals, err := a.Score(ctx, feasible, nil)
	if err != nil {
		return Decision{}, err
	}
	return Decision{Node: feasible[a.engine.selectHost(totals)]}, nil
}

const noNodes = "no nodes available to schedule pods"

// findNodesThatFit returns enough feasible nodes, or just the nominated one if that is feasible.
func (a *Attempt) findNodesThatFit(ctx context.Context) ([]*framework.NodeInfo, error) {
	if a.PreFilterRejection().Status != nil {
		return nil, nil
	}
	if err := a.engine.FilterErr; err != nil {
		return nil, err
	}
	if node := a.Node(a.Nomination(a.pod.Pod.UID)); node != nil && a.Filter(node) == nil {
		if feasible, err := a.FilterWithExtenders(ctx, []*framework.NodeInfo{node}); len(feasible) > 0 || err != nil {
			return feasible, err
		}
	}
	e, nodes := a.engine, a.Nodes()
	if a.outsideSubset.Status != nil {
		nodes = a.nodeSubset
	}
	if len(nodes) == 0 {
		return nil, nil
	}
	feasible, enough, at := e.feasible[:0], e.numFeasibleNodesToFind(len(nodes)), e.next%len(nodes)
	for range nodes {
		node := nodes[at]
		if at++; at == len(nodes) {
			at = 0
		}
		if a.Filter(node) == nil {
			if feasible = append(feasible, node); len(feasible) == enough {
				break
			}
		}
	}
	if e.feasible = feasible; a.outsideSubset.Status == nil {
		e.next = at
	}
	if _, err := a.FilterError(); err != nil {
		return nil, err
	}
	return a.FilterWithExtenders(ctx, feasible)
}

// FilterWithExtenders drops the nodes that an extender rejects.
func (a *Attempt) FilterWithExtenders(ctx context.Context, nodes []*framework.NodeInfo) ([]*framework.NodeInfo, error) {
	for _, extender := range a.engine.Extenders {
		if len(nodes) == 0 || !extender.Interested(a.pod.Pod) {
			continue
		}
		rejected, err := extender.Filter(ctx, a.pod.Pod, nodes)
		if err != nil {
			return nil, err
		}
		nodes = slices.DeleteFunc(nodes, func(node *framework.NodeInfo) bool {
			status := rejected[node.Node.Name]
			if status != nil {
				if a.byExtender == nil {
					a.byExtender = map[string]Rejection{}
				}
				a.byExtender[node.Node.Name] = Rejection{extender.Name(), status}
			}
			return status != nil
		})
	}
	return nodes, nil
}

// ExtenderRejection returns an extender's rejection of a node, after FilterWithExtenders has run.
func (a *Attempt) ExtenderRejection(node string) Rejection { return a.byExtender[node] }

// Summary returns the "0/N nodes are available" message, without preemption's addition.
func (a *Attempt) Summary() string {
	nodes := a.Nodes()
	if len(nodes) == 0 {
		return noNodes
	}
	if rejection := a.PreFilterRejection(); rejection.Status != nil {
		return fmt.Sprintf("0/%d nodes are available: %s.", len(nodes), strings.Join(rejection.Status.Reasons, ", "))
	}
	var histogram Histogram
	for _, node := range nodes {
		histogram.Add(a.Rejection(node))
	}
	return histogram.Message(len(nodes))
}

// RunPostFilters builds the failure message, and calls the PostFilter plugins in turn until one nominates a node.
func (a *Attempt) RunPostFilters(ask func(framework.PostFilterPlugin) (framework.Remedy, error)) (Decision, error) {
	decision := Decision{Message: a.Summary()}
	var notes []string
	keep := len(a.engine.PostFilters) == 0
	postFilters := a.engine.PostFilters
	if a.engine.Deallocator != nil {
		deallocation := a.engine.Deallocator.Deallocation(a)
		decision.Deallocate = deallocation.Claim
		if deallocation.Message != "" {
			notes = append(notes, deallocation.Message)
		}
		if deallocation.Final {
			postFilters = nil
		}
	}
	for _, plugin := range postFilters {
		remedy, err := ask(plugin)
		if err != nil {
			return Decision{}, fmt.Errorf("running PostFilter plugin %q: %w", plugin.Name(), err)
		}
		if remedy.Message != "" {
			notes = append(notes, remedy.Message)
		}
		keep = keep || remedy.KeepNomination
		if decision.Remedy = remedy; remedy.Node != "" {
			break
		}
	}
	decision.Remedy.KeepNomination = keep && decision.Remedy.Node == ""
	if len(notes) > 0 {
		decision.Message += " " + strings.Join(notes, ", ")
	}
	return decision, nil
}

// Histogram counts the reasons of many nodes' rejections.
type Histogram struct {
	counts map[string]int
	// Consecutive nodes often share one status, so runs are counted before the map is updated.
	last *framework.Status
	run  int
}

// Add counts one node's rejection.
func (h *Histogram) Add(status *framework.Status) {
	if status != h.last {
		h.flush()
		h.last = status
	}
	h.run++
}

func (h *Histogram) flush() {
	if h.last != nil && h.run > 0 {
		if h.counts == nil {
			h.counts = map[string]int{}
		}
		for _, reason := range h.last.Reasons {
			h.counts[reason] += h.run
		}
	}
	h.run = 0
}

// Message formats the counts as kube-scheduler does.
func (h *Histogram) Message(nodes int) string {
	h.flush()
	parts := make([]string, 0, len(h.counts))
	for reason, count := range h.counts {
		parts = append(parts, fmt.Sprintf("%d %s", count, reason))
	}
	slices.Sort(parts)
	return fmt.Sprintf("0/%d nodes are available: %s.", nodes, strings.Join(parts, ", "))
}
