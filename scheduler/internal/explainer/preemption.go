package explainer

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"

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

// preempt accounts for a pod that fits nowhere.
func (x explainer) preempt(ctx context.Context, attempt *engine.Attempt) error {
	account := x.account
	account.State, account.Message = explain.Unschedulable, attempt.Summary()
	switch {
	case len(account.Nodes) == 0:
		account.Summary = "cannot be scheduled: the cluster has no nodes"
		return nil
	case len(account.Failures) > 0:
		account.Summary = "cannot be scheduled: " + strings.Join(account.Failures[0].Reasons, ", ")
	case len(account.Nodes) == 1:
		account.Summary = "does not fit on the only node"
	default:
		account.Summary = fmt.Sprintf("fits on none of %d nodes", len(account.Nodes))
	}
	decision, outcome, err := x.survey(ctx, attempt)
	if err != nil {
		return err
	}
	account.Message = decision.Message
	nominated := x.cache.Node(x.cache.Nomination(x.pod.Pod.UID))
	switch remedy := decision.Remedy; {
	case remedy.Node != "":
		account.State, account.Node = explain.Preempting, remedy.Node
		account.Summary = fmt.Sprintf("fits on %s by preempting %s", remedy.Node, count(len(remedy.Victims), "pod"))
	case remedy.KeepNomination && nominated != nil && engine.AwaitsVictims(x.pod, nominated):
		var victims []string
		for _, pod := range nominated.Pods {
			if pod.Evicting && pod.Priority < x.pod.Priority {
				victims = append(victims, pod.Pod.Namespace+"/"+pod.Pod.Name)
			}
		}
		slices.Sort(victims)
		account.State, account.Node = explain.Preempting, nominated.Node.Name
		account.Summary = fmt.Sprintf("is nominated to %s, and waits for its victims to stop: %s", account.Node, strings.Join(victims, ", "))
	case len(account.Failures) > 0:
		return nil
	case x.preemptor() == nil:
		account.Summary += ", and preemption is switched off"
	case remedy.KeepNomination:
		account.Summary += ", and its preemptionPolicy is Never"
	default:
		account.Summary += ", and preemption does not help"
	}
	places := make(map[string]int, len(account.Nodes))
	for i, node := range account.Nodes {
		places[node.Name] = i
	}
	for _, trial := range outcome.Trials {
		account.Nodes[places[trial.Node.Node.Name]].Preemption = x.trial(attempt, trial, outcome)
	}
	return nil
}

// survey runs the PostFilter plugins, preemption in its thorough form.
func (x explainer) survey(ctx context.Context, attempt *engine.Attempt) (decision engine.Decision, outcome preemption.Outcome, err error) {
	decision, err = attempt.FailWith(func(plugin framework.PostFilterPlugin) (framework.Remedy, error) {
		p, ok := plugin.(*preemption.Plugin)
		if !ok {
			return plugin.PostFilter(ctx, attempt)
		}
		var err error
		outcome, err = p.Survey(ctx, attempt)
		return outcome.Remedy, err
	})
	return decision, outcome, err
}

func (x explainer) trial(attempt *engine.Attempt, trial *preemption.Trial, outcome preemption.Outcome) *explain.Preemption {
	if status := attempt.Rejection(trial.Node); status == nil || status.Unresolvable {
		return &explain.Preemption{Verdict: explain.NotHelpful}
	}
	var stripped framework.NodeInfo
	preemption.Strip(&stripped, trial.Node, x.pod)
	if len(stripped.Removed) == 0 {
		return &explain.Preemption{Verdict: explain.NoVictims}
	}
	p := &explain.Preemption{Verdict: explain.Lost, Removable: refs(stripped.Removed), Victims: refs(trial.Victims)}
	slices.SortFunc(p.Removable, func(a, b explain.PodRef) int {
		return cmp.Or(cmp.Compare(b.Priority, a.Priority), cmp.Compare(a.Namespace, b.Namespace), cmp.Compare(a.Name, b.Name))
	})
	if trial.Blocker != nil {
		if p.Verdict, p.StillBlocked = explain.Blocked, failuresOf(attempt.Objections(&stripped)); p.StillBlocked == nil {
			rejection := attempt.ExtenderRejection(trial.Node.Node.Name)
			if rejection.Status == nil {
				rejection = engine.Rejection{Plugin: x.preemptor().Name(), Status: trial.Blocker}
			}
			p.StillBlocked = []explain.Failure{failureOf(rejection)}
		}
		return p
	}
	for _, budget := range trial.Broken {
		p.Budgets = append(p.Budgets, budget.Namespace+"/"+budget.Name)
	}
	slices.Sort(p.Budgets)
	p.Budgets = slices.Compact(p.Budgets)
	rival := outcome.Winner
	if trial == outcome.Winner {
		p.Verdict, rival = explain.Chosen, outcome.RunnerUp
	}
	if rival != nil {
		p.Rival = rival.Node.Node.Name
		if p.TieBreak, p.Figures = preemption.Decider(trial, rival); p.TieBreak == "" && p.Verdict == explain.Lost {
			p.Verdict = explain.Tied
		}
	}
	return p
}

func count(n int, noun string) string {
	if n == 1 {
		return "1 " + noun
	}
	return fmt.Sprintf("%d %ss", n, noun)
}
