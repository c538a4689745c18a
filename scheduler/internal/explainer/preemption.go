package explainer

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/minicp-dev/minicp/internal/prose"
	"github.com/minicp-dev/minicp/scheduler/explain"
	"github.com/minicp-dev/minicp/scheduler/framework"
	"github.com/minicp-dev/minicp/scheduler/internal/engine"
	"github.com/minicp-dev/minicp/scheduler/internal/preemption"
)

// preemptor returns nil if the profile has preemption switched off.
func (x explainer) preemptor() *preemption.Plugin {
	for _, plugin := range x.engine.PostFilters {
		if p, ok := plugin.(*preemption.Plugin); ok {
			return p
		}
	}
	return nil
}

// preempt explains a pod that fits on no node.
func (x explainer) preempt(ctx context.Context, attempt *engine.Attempt) error {
	explanation := x.explanation
	explanation.State, explanation.Message = explain.Unschedulable, attempt.Summary()
	switch {
	case len(explanation.Nodes) == 0:
		explanation.Summary = "cannot be scheduled: the cluster has no nodes"
		return nil
	case len(explanation.Failures) > 0:
		explanation.Summary = "cannot be scheduled: " + strings.Join(explanation.Failures[0].Reasons, ", ")
	case len(explanation.Nodes) == 1:
		explanation.Summary = "does not fit on the only node"
	default:
		explanation.Summary = fmt.Sprintf("fits on none of %d nodes", len(explanation.Nodes))
	}
	decision, outcome, err := x.dryRunPostFilters(ctx, attempt)
	if err != nil {
		return err
	}
	explanation.Message = decision.Message
	nominated := x.cache.Node(x.cache.Nomination(x.pod.Pod.UID))
	switch remedy := decision.Remedy; {
	case remedy.Node != "":
		explanation.State, explanation.Node = explain.Preempting, remedy.Node
		explanation.Summary = fmt.Sprintf("fits on %s by preempting %s", remedy.Node, prose.Count(len(remedy.Victims), "pod"))
	case remedy.KeepNomination && nominated != nil && engine.AwaitsVictims(x.pod, nominated):
		var victims []string
		stopping := slices.DeleteFunc(slices.Clone(nominated.Pods), func(pod *framework.PodInfo) bool { return !pod.Evicting || pod.Priority >= x.pod.Priority })
		for _, pod := range stopping {
			victims = append(victims, pod.Pod.Namespace+"/"+pod.Pod.Name)
		}
		if node := explanation.On(nominated.Node.Name); node != nil {
			node.Preemption = &explain.Preemption{Verdict: explain.Chosen, Victims: refs(stopping)}
		}
		slices.Sort(victims)
		explanation.State, explanation.Node = explain.Preempting, nominated.Node.Name
		explanation.Summary = fmt.Sprintf("is nominated to %s, and waits for its victims to stop: %s", explanation.Node, strings.Join(victims, ", "))
	case len(explanation.Failures) > 0:
		return nil
	case x.preemptor() == nil:
		explanation.Summary += ", and preemption is switched off"
	case remedy.KeepNomination:
		explanation.Summary += ", and its preemptionPolicy is Never"
	default:
		explanation.Summary += ", and preemption does not help"
	}
	positions := make(map[string]int, len(explanation.Nodes))
	for i, node := range explanation.Nodes {
		positions[node.Name] = i
	}
	for _, dryRun := range outcome.DryRuns {
		explanation.Nodes[positions[dryRun.Node.Node.Name]].Preemption = x.dryRun(attempt, dryRun, outcome)
	}
	return nil
}

// dryRunPostFilters runs the PostFilter plugins, with preemption evaluating every node.
func (x explainer) dryRunPostFilters(ctx context.Context, attempt *engine.Attempt) (decision engine.Decision, outcome preemption.Outcome, err error) {
	decision, err = attempt.RunPostFilters(func(plugin framework.PostFilterPlugin) (framework.Remedy, error) {
		p, ok := plugin.(*preemption.Plugin)
		if !ok {
			return plugin.PostFilter(ctx, attempt)
		}
		var err error
		outcome, err = p.DryRunAll(ctx, attempt)
		return outcome.Remedy, err
	})
	return decision, outcome, err
}

func (x explainer) dryRun(attempt *engine.Attempt, dryRun *preemption.DryRun, outcome preemption.Outcome) *explain.Preemption {
	if status := attempt.Rejection(dryRun.Node); status == nil || status.Unresolvable {
		return &explain.Preemption{Verdict: explain.NotHelpful}
	}
	var stripped framework.NodeInfo
	preemption.RemoveLowerPriority(&stripped, dryRun.Node, x.pod)
	if len(stripped.Removed) == 0 {
		return &explain.Preemption{Verdict: explain.NoVictims}
	}
	p := &explain.Preemption{Verdict: explain.Lost, Removable: refs(stripped.Removed), Victims: refs(dryRun.Victims)}
	slices.SortFunc(p.Removable, func(a, b explain.PodRef) int {
		return cmp.Or(cmp.Compare(b.Priority, a.Priority), cmp.Compare(a.Namespace, b.Namespace), cmp.Compare(a.Name, b.Name))
	})
	if dryRun.Status != nil {
		if p.Verdict, p.StillBlocked = explain.Blocked, failuresOf(attempt.FilterFailures(&stripped)); p.StillBlocked == nil {
			rejection := attempt.ExtenderRejection(dryRun.Node.Node.Name)
			if rejection.Status == nil {
				rejection = engine.Rejection{Plugin: x.preemptor().Name(), Status: dryRun.Status}
			}
			p.StillBlocked = []explain.Failure{failureOf(rejection)}
		}
		return p
	}
	for _, budget := range dryRun.Violated {
		p.Budgets = append(p.Budgets, budget.Namespace+"/"+budget.Name)
	}
	slices.Sort(p.Budgets)
	p.Budgets = slices.Compact(p.Budgets)
	rival := outcome.Winner
	if dryRun == outcome.Winner {
		p.Verdict, rival = explain.Chosen, outcome.RunnerUp
	}
	if rival != nil {
		p.Rival = rival.Node.Node.Name
		if p.TieBreak, p.Figures = preemption.TieBreakBetween(dryRun, rival); p.TieBreak == "" && p.Verdict == explain.Lost {
			p.Verdict = explain.Tied
		}
	}
	return p
}
