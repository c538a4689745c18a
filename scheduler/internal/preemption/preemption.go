// Package preemption is the PostFilter plugin that makes room for a pod by choosing
// pods of lower priority to evict. It only proposes: it writes nothing, and
// remembers nothing from one pod to the next.
package preemption

import (
	"context"
	"fmt"
	"math/rand/v2"
	"slices"

	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/utils/ptr"

	"github.com/minicp-dev/minicp/scheduler/framework"
	"github.com/minicp-dev/minicp/scheduler/internal/engine"
)

// Extender may drop candidates and change their victims.
type Extender interface {
	Name() string
	// Narrow returns the candidates that remain. It must leave each some victims.
	Narrow(ctx context.Context, pod *corev1.Pod, candidates []*Trial) ([]*Trial, error)
}

// Plugin is DefaultPreemption.
type Plugin struct {
	Budgets    func(namespace string) []*policyv1.PodDisruptionBudget
	Nomination func(pod types.UID) string
	Extenders  []Extender
	// The search ends at MinPercentage of the nodes, but no fewer than MinNodes, as candidates.
	MinPercentage, MinNodes int
	// Random picks where it starts.
	Random *rand.Rand
}

// Name implements framework.Plugin.
func (*Plugin) Name() string { return "DefaultPreemption" }

// Outcome is the whole of one pass.
type Outcome struct {
	framework.Remedy
	// Trials has an entry for each node tried, if Survey made the Outcome.
	Trials []*Trial
	// Winner and RunnerUp are the best candidates, if there are so many.
	Winner, RunnerUp *Trial
}

// PostFilter implements framework.PostFilterPlugin.
func (p *Plugin) PostFilter(ctx context.Context, attempt framework.Attempt) (framework.Remedy, error) {
	outcome, err := p.run(ctx, attempt, false)
	return outcome.Remedy, err
}

// Survey is PostFilter for an explanation: it tries every node, and keeps what it finds.
func (p *Plugin) Survey(ctx context.Context, attempt framework.Attempt) (Outcome, error) {
	return p.run(ctx, attempt, true)
}

func (p *Plugin) run(ctx context.Context, attempt framework.Attempt, survey bool) (outcome Outcome, err error) {
	if reason := p.ineligible(attempt); reason != "" {
		outcome.KeepNomination, outcome.Message = true, "preemption: not eligible due to "+reason+"."
		return outcome, nil
	}
	// The second pass has statuses of its own: what blocks a node once its pods of
	// lower priority have gone is seldom what blocked it first.
	var blockers engine.Histogram
	note := func(trial Trial) {
		blockers.Add(trial.Blocker)
		if survey {
			outcome.Trials = append(outcome.Trials, new(trial))
		}
	}
	unhelpful := framework.Unresolvable("Preemption is not helpful for scheduling")
	var hopeful []*framework.NodeInfo
	for _, node := range attempt.Nodes() {
		if status := attempt.Rejection(node); status != nil && !status.Unresolvable {
			hopeful = append(hopeful, node)
		} else {
			note(Trial{Node: node, Blocker: unhelpful})
		}
	}
	start, enough := 0, len(hopeful)
	if !survey && len(hopeful) > 0 {
		start, enough = p.Random.IntN(len(hopeful)), max(p.MinNodes, len(hopeful)*p.MinPercentage/100)
	}
	candidates := p.search(attempt, hopeful, start, enough, note)
	if candidates, err = p.narrow(ctx, attempt.Pod().Pod, candidates, note); err != nil {
		return outcome, err
	}
	if len(candidates) == 0 {
		outcome.Message = "preemption: " + blockers.Message(len(attempt.Nodes()))
		return outcome, nil
	}
	if survey {
		outcome.Trials = append(outcome.Trials, candidates...)
	}
	outcome.Winner, outcome.RunnerUp = choose(candidates)
	outcome.Node, outcome.Victims = outcome.Winner.Node.Node.Name, outcome.Winner.Victims
	outcome.Message = fmt.Sprintf("preemption: found a potential placement for pod on node %s, preempting %d victims", outcome.Node, len(outcome.Victims))
	outcome.Rationale = rationale(outcome.Winner, outcome.RunnerUp, len(candidates))
	return outcome, nil
}

func (p *Plugin) ineligible(attempt framework.Attempt) string {
	pod := attempt.Pod()
	if ptr.Deref(pod.Pod.Spec.PreemptionPolicy, "") == corev1.PreemptNever {
		return "preemptionPolicy=Never"
	}
	if node := attempt.Node(p.Nomination(pod.Pod.UID)); node != nil && engine.AwaitsVictims(pod, node) {
		if status := attempt.Rejection(node); status == nil || !status.Unresolvable {
			return "a terminating pod on the nominated node"
		}
	}
	return ""
}

func (p *Plugin) trials(attempt framework.Attempt) *trials {
	return &trials{
		attempt: attempt, budgets: budgets{p.Budgets, map[string][]budget{}},
		noVictims: framework.Unresolvable("No preemption victims found for incoming pod"),
	}
}

// VictimsOn returns the victims on one node that rejects the pod, or nil if preemption has no way there.
func (p *Plugin) VictimsOn(attempt framework.Attempt, node *framework.NodeInfo) []*framework.PodInfo {
	if status := attempt.Rejection(node); status == nil || status.Unresolvable || p.ineligible(attempt) != "" {
		return nil
	}
	return p.trials(attempt).try(node).Victims
}

// search goes on until it has enough candidates, of which one breaks no budget.
func (p *Plugin) search(attempt framework.Attempt, nodes []*framework.NodeInfo, start, enough int, failed func(Trial)) (candidates []*Trial) {
	t, harmless := p.trials(attempt), false
	for i := 0; i < len(nodes) && (len(candidates) < enough || !harmless); i++ {
		if trial := t.try(nodes[(start+i)%len(nodes)]); trial.Blocker != nil {
			failed(trial)
		} else {
			candidates = append(candidates, new(trial))
			harmless = harmless || trial.Violations == 0
		}
	}
	return candidates
}

func (p *Plugin) narrow(ctx context.Context, pod *corev1.Pod, candidates []*Trial, failed func(Trial)) ([]*Trial, error) {
	for _, extender := range p.Extenders {
		if len(candidates) == 0 {
			break
		}
		kept, err := extender.Narrow(ctx, pod, candidates)
		if err != nil {
			return nil, err
		}
		dropped := framework.Unresolvable("node(s) were ruled out for preemption by an extender")
		for _, candidate := range candidates {
			if slices.Contains(kept, candidate) {
				slices.SortFunc(candidate.Victims, byImportance)
			} else {
				failed(Trial{Node: candidate.Node, Blocker: dropped})
			}
		}
		candidates = kept
	}
	return candidates, nil
}

func rationale(winner, runnerUp *Trial, candidates int) string {
	if runnerUp == nil {
		return "the only candidate"
	}
	name, figures := Decider(winner, runnerUp)
	if name == "" {
		return fmt.Sprintf("one of the equally good among %d candidates", candidates)
	}
	return fmt.Sprintf("the best of %d candidates, ahead of %s by %s (%s)", candidates, runnerUp.Node.Node.Name, name, figures)
}
