// Package preemption is the DefaultPreemption plugin, which chooses lower-priority pods to evict. It only proposes
// victims: it writes nothing, and keeps no state between pods.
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
	// ProcessPreemption returns the candidates that remain. Each must keep at least one victim.
	ProcessPreemption(ctx context.Context, pod *corev1.Pod, candidates []*DryRun) ([]*DryRun, error)
}

// Plugin is DefaultPreemption.
type Plugin struct {
	Budgets    func(namespace string) []*policyv1.PodDisruptionBudget
	Nomination func(pod types.UID) string
	Extenders  []Extender
	// The search stops once MinPercentage of the nodes, and at least MinNodes, are candidates.
	MinPercentage, MinNodes int
	// Random picks where it starts.
	Random *rand.Rand
}

// Name implements framework.Plugin.
func (*Plugin) Name() string { return "DefaultPreemption" }

// Outcome is the full result of preemption for one pod.
type Outcome struct {
	framework.Remedy
	// DryRuns has an entry for each node. Only DryRunAll sets it.
	DryRuns []*DryRun
	// Winner and RunnerUp are the best candidates, if there are so many.
	Winner, RunnerUp *DryRun
}

// PostFilter implements framework.PostFilterPlugin.
func (p *Plugin) PostFilter(ctx context.Context, attempt framework.Attempt) (framework.Remedy, error) {
	outcome, err := p.run(ctx, attempt, false)
	return outcome.Remedy, err
}

// DryRunAll is PostFilter for an explanation: it evaluates every node, and returns each result.
func (p *Plugin) DryRunAll(ctx context.Context, attempt framework.Attempt) (Outcome, error) {
	return p.run(ctx, attempt, true)
}

func (p *Plugin) run(ctx context.Context, attempt framework.Attempt, explaining bool) (outcome Outcome, err error) {
	if reason := p.ineligible(attempt); reason != "" {
		outcome.KeepNomination, outcome.Message = true, "preemption: not eligible due to "+reason+"."
		return outcome, nil
	}
	// Preemption counts its own reasons: without its lower-priority pods, a node is often rejected by a different
	// filter.
	var reasons engine.Histogram
	note := func(result DryRun) {
		reasons.Add(result.Status)
		if explaining {
			outcome.DryRuns = append(outcome.DryRuns, new(result))
		}
	}
	unhelpful := framework.Unresolvable("Preemption is not helpful for scheduling")
	var potential []*framework.NodeInfo
	for _, node := range attempt.Nodes() {
		if status := attempt.Rejection(node); status != nil && !status.Unresolvable {
			potential = append(potential, node)
		} else {
			note(DryRun{Node: node, Status: unhelpful})
		}
	}
	start, enough := 0, len(potential)
	if !explaining && len(potential) > 0 {
		start, enough = p.Random.IntN(len(potential)), max(p.MinNodes, len(potential)*p.MinPercentage/100)
	}
	candidates := p.findCandidates(attempt, potential, start, enough, note)
	if candidates, err = p.callExtenders(ctx, attempt.Pod().Pod, candidates, note); err != nil {
		return outcome, err
	}
	if len(candidates) == 0 {
		outcome.Message = "preemption: " + reasons.Message(len(attempt.Nodes()))
		return outcome, nil
	}
	if explaining {
		outcome.DryRuns = append(outcome.DryRuns, candidates...)
	}
	outcome.Winner, outcome.RunnerUp = pickOneNode(candidates)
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

func (p *Plugin) dryRunner(attempt framework.Attempt) *dryRunner {
	return &dryRunner{
		attempt: attempt, budgets: budgets{p.Budgets, map[string][]budget{}},
		noVictims: framework.Unresolvable("No preemption victims found for incoming pod"),
	}
}

// VictimsOn returns the victims on one node that rejects the pod, or nil if preemption cannot help there.
func (p *Plugin) VictimsOn(attempt framework.Attempt, node *framework.NodeInfo) []*framework.PodInfo {
	if status := attempt.Rejection(node); status == nil || status.Unresolvable || p.ineligible(attempt) != "" {
		return nil
	}
	return p.dryRunner(attempt).selectVictims(node).Victims
}

// findCandidates stops when it has enough candidates, and one of them violates no PodDisruptionBudget.
func (p *Plugin) findCandidates(attempt framework.Attempt, nodes []*framework.NodeInfo, start, enough int, failed func(DryRun)) (candidates []*DryRun) {
	t, foundNonViolating := p.dryRunner(attempt), false
	for i := 0; i < len(nodes) && (len(candidates) < enough || !foundNonViolating); i++ {
		if result := t.selectVictims(nodes[(start+i)%len(nodes)]); result.Status != nil {
			failed(result)
		} else {
			candidates = append(candidates, new(result))
			foundNonViolating = foundNonViolating || result.Violations == 0
		}
	}
	return candidates
}

func (p *Plugin) callExtenders(ctx context.Context, pod *corev1.Pod, candidates []*DryRun, failed func(DryRun)) ([]*DryRun, error) {
	for _, extender := range p.Extenders {
		if len(candidates) == 0 {
			break
		}
		kept, err := extender.ProcessPreemption(ctx, pod, candidates)
		if err != nil {
			return nil, err
		}
		dropped := framework.Unresolvable("node(s) were ruled out for preemption by an extender")
		for _, candidate := range candidates {
			if slices.Contains(kept, candidate) {
				slices.SortFunc(candidate.Victims, byImportance)
			} else {
				failed(DryRun{Node: candidate.Node, Status: dropped})
			}
		}
		candidates = kept
	}
	return candidates, nil
}

func rationale(winner, runnerUp *DryRun, candidates int) string {
	if runnerUp == nil {
		return "the only candidate"
	}
	name, figures := TieBreakBetween(winner, runnerUp)
	if name == "" {
		return fmt.Sprintf("one of the equally good among %d candidates", candidates)
	}
	return fmt.Sprintf("the best of %d candidates, ahead of %s by %s (%s)", candidates, runnerUp.Node.Node.Name, name, figures)
}
