package explainer

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/utils/ptr"

	"github.com/minicp-dev/minicp/scheduler/explain"
	"github.com/minicp-dev/minicp/scheduler/framework"
	"github.com/minicp-dev/minicp/scheduler/internal/devices"
	"github.com/minicp-dev/minicp/scheduler/internal/engine"
	"github.com/minicp-dev/minicp/scheduler/internal/plugins"
	"github.com/minicp-dev/minicp/scheduler/internal/preemption"
)

const (
	maxSuggestions = 5
	// maxTargets bounds the nodes, and maxChanges the changes for one, that are tried.
	maxTargets = 12
	maxChanges = 12
	// maxPriorities bounds the priorities that are tried for preemption.
	maxPriorities = 8
	// highestUserPriority is the most that a user's PriorityClass may have.
	highestUserPriority = 1_000_000_000
)

type proposal struct {
	explain.Suggestion
	cost float64
}

// suggest proposes changes for a few promising nodes, and keeps the smallest that work.
func (x explainer) suggest(ctx context.Context, attempt *engine.Attempt) (suggestions []explain.Suggestion) {
	var base []change
	if gates := x.pod.Pod.Spec.SchedulingGates; len(gates) > 0 {
		base = []change{{explain.Action{Type: explain.RemoveGates}, "remove the pod's scheduling gates", costEdit}}
	}
	var proposals []proposal
	tried := map[string]bool{}
	for _, node := range x.targets(attempt) {
		for _, how := range x.strategies(node) {
			changes := x.fix(node, slices.Clone(base), how)
			if key := strings.Join(propose(changes, node, 0).Changes, "\n"); len(changes) > 0 && !tried[key] {
				tried[key] = true
				proposals = append(proposals, x.verify(ctx, node, changes)...)
			}
		}
	}
	if x.explanation.Message != "" {
		proposals = append(proposals, x.byPreemption(ctx, base)...)
	}
	slices.SortStableFunc(proposals, func(a, b proposal) int { return cmp.Or(cmp.Compare(a.cost, b.cost), cmp.Compare(b.Fits, a.Fits)) })
	for _, p := range proposals {
		// Skip a proposal that contains a smaller suggestion.
		known := slices.ContainsFunc(suggestions, func(smaller explain.Suggestion) bool {
			return !slices.ContainsFunc(smaller.Changes, func(text string) bool { return !slices.Contains(p.Changes, text) })
		})
		if !known && len(suggestions) < maxSuggestions {
			suggestions = append(suggestions, p.Suggestion)
		}
	}
	return suggestions
}

// targets returns, for each combination of rejection reasons, the node that is closest to fitting. It leaves out the
// nodes that the pod is not meant for.
func (x explainer) targets(attempt *engine.Attempt) []string {
	excluded := sets.New[string]()
	for _, node := range x.explanation.Nodes {
		if node.Excluded != "" {
			excluded.Insert(node.Name)
		}
	}
	type target struct {
		name     string
		distance float64
	}
	best := map[string]target{}
	for _, node := range attempt.Nodes() {
		if excluded.Has(node.Node.Name) {
			continue
		}
		var reasons strings.Builder
		t := target{name: node.Node.Name}
		for _, o := range attempt.FilterFailures(node) {
			reasons.WriteString(strings.Join(o.Status.Reasons, ",") + ";")
			t.distance++
			if fit, ok := o.Filter.(*plugins.FitFilter); ok {
				for _, shortage := range fit.Shortages(o.Node) {
					t.distance += float64(shortage.Wants-shortage.Free) / float64(shortage.Wants) / 8
				}
			}
		}
		if other, ok := best[reasons.String()]; !ok || t.distance < other.distance || t.distance == other.distance && t.name < other.name {
			best[reasons.String()] = t
		}
	}
	var names []string
	for _, t := range slices.SortedFunc(maps.Values(best), func(a, b target) int { return cmp.Or(cmp.Compare(a.distance, b.distance), cmp.Compare(a.name, b.name)) }) {
		names = append(names, t.name)
	}
	return names[:min(len(names), maxTargets)]
}

// with applies the changes to the cache, calls inspect, and undoes them.
func (x explainer) with(target string, changes []change, inspect func(*engine.Attempt, *framework.NodeInfo)) {
	pod, node := x.pod.Pod.DeepCopy(), x.cache.Node(target)
	for _, c := range changes {
		switch {
		case c.ChangesPod():
			c.EditPod(&pod.Spec)
		case c.Node != "":
			changed := node.Node.DeepCopy()
			c.EditNode(changed)
			defer x.cache.SetNode(node.Node)
			x.cache.SetNode(changed)
		default:
			other, host := x.cache.Pod(c.Pod.UID)
			x.cache.RemovePod(c.Pod.UID)
			defer x.cache.AddPod(other, host)
			for _, plugin := range x.engine.Filters {
				if resources, ok := plugin.(*devices.Plugin); ok {
					defer resources.WithoutPod(other.Pod)()
				}
			}
		}
	}
	inspect(x.engine.Begin(framework.NewPodInfo(pod)), node)
}

// A strategy is one way to search for changes.
type strategy struct {
	// leavePod prefers changes to the cluster. preempt assumes that the pod evicts lower-priority pods.
	leavePod, preempt bool
}

func (x explainer) strategies(target string) []strategy {
	all := []strategy{{false, false}, {true, false}}
	outranks := func(other *framework.PodInfo) bool { return other.Priority < x.pod.Priority }
	if x.preemptor() != nil && slices.ContainsFunc(x.cache.Node(target).Pods, outranks) {
		all = append(all, strategy{false, true}, strategy{true, true})
	}
	return all
}

func (x explainer) passes(target string, changes []change, how strategy) (ok bool) {
	x.with(target, changes, func(attempt *engine.Attempt, node *framework.NodeInfo) {
		ok = x.engine.PreEnqueue(attempt.Pod().Pod).Status == nil &&
			(attempt.Filter(node) == nil || how.preempt && x.preemptor().VictimsOn(attempt, node) != nil)
	})
	return ok
}

// fix adds changes for one failure after another, and then drops those that turn out to be unnecessary. It returns
// nil if the node cannot be made to fit.
func (x explainer) fix(target string, changes []change, how strategy) []change {
	for !x.passes(target, changes, how) {
		var more []change
		x.with(target, changes, func(attempt *engine.Attempt, node *framework.NodeInfo) {
			if how.preempt {
				stripped := new(framework.NodeInfo)
				preemption.RemoveLowerPriority(stripped, node, attempt.Pod())
				node = stripped
			}
			if filterFailures := attempt.FilterFailures(node); len(filterFailures) > 0 {
				toPod, toCluster := x.podChanges(attempt.Pod().Pod, filterFailures[0]), x.clusterChanges(attempt.Pod(), filterFailures[0])
				if more = toPod; len(toPod) == 0 || how.leavePod && len(toCluster) > 0 {
					more = toCluster
				}
			}
		})
		if changes = append(changes, more...); len(more) == 0 || len(changes) > maxChanges {
			return nil
		}
	}
	for i := len(changes) - 1; i >= 0; i-- {
		if fewer := slices.Delete(slices.Clone(changes), i, i+1); x.passes(target, fewer, how) {
			changes = fewer
		}
	}
	return changes
}

// verify decides as the scheduler would, with all nodes and the extenders. It returns one proposal, or none.
func (x explainer) verify(ctx context.Context, target string, changes []change) (verified []proposal) {
	x.with(target, changes, func(attempt *engine.Attempt, node *framework.NodeInfo) {
		feasible := slices.DeleteFunc(slices.Clone(attempt.Nodes()), func(other *framework.NodeInfo) bool { return attempt.Filter(other) != nil })
		_, filterErr := attempt.FilterError()
		feasible, err := attempt.FilterWithExtenders(ctx, feasible)
		switch {
		case err != nil || filterErr != nil || x.engine.PreEnqueue(attempt.Pod().Pod).Status != nil:
		case len(feasible) > 0:
			if !slices.Contains(feasible, node) {
				target = feasible[0].Node.Name
			}
			verified = []proposal{propose(changes, target, len(feasible))}
		case x.preemptor() != nil:
			if outcome, err := x.preemptor().DryRunAll(ctx, attempt); err == nil && outcome.Winner != nil {
				p := propose(changes, outcome.Node, 0)
				p.Victims, p.cost = refs(outcome.Victims), p.cost+0.25
				verified = []proposal{p}
			}
		}
	})
	return verified
}

func propose(changes []change, node string, fits int) proposal {
	p := proposal{Suggestion: explain.Suggestion{Node: node, Fits: fits}}
	for _, c := range changes {
		p.Changes, p.Actions, p.cost = append(p.Changes, c.text), append(p.Actions, c.Action), p.cost+c.cost
	}
	return p
}

// byPreemption finds the lowest priority at which preemption would succeed.
func (x explainer) byPreemption(ctx context.Context, base []change) []proposal {
	if x.preemptor() == nil {
		return nil
	}
	polite := ptr.Deref(x.pod.Pod.Spec.PreemptionPolicy, "") == corev1.PreemptNever
	above := map[int32]bool{x.pod.Priority: true}
	for _, node := range x.cache.Nodes() {
		for _, other := range node.Pods {
			if other.Priority >= x.pod.Priority && other.Priority < highestUserPriority {
				above[other.Priority+1] = true
			}
		}
	}
	priorities := slices.Sorted(maps.Keys(above))
	for _, priority := range priorities[:min(len(priorities), maxPriorities)] {
		changes := slices.Clone(base)
		preempt := explain.Action{Type: explain.Preempt, Number: priority}
		switch {
		case priority > x.pod.Priority && polite:
			changes = append(changes, change{preempt, fmt.Sprintf("let the pod preempt, with a priority of %d or more", priority), costPreempt})
		case priority > x.pod.Priority:
			changes = append(changes, change{preempt, fmt.Sprintf("raise the pod's priority from %d to %d or more", x.pod.Priority, priority), costPreempt})
		case polite:
			changes = append(changes, change{preempt, "let the pod preempt (preemptionPolicy PreemptLowerPriority)", costEdit})
		}
		if len(changes) > 0 {
			if found := x.verify(ctx, "", changes); found != nil {
				return found
			}
		}
	}
	return nil
}
