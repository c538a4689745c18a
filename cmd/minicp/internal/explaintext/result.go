package explaintext

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/minicp-dev/minicp/controlplane/readiness"
	"github.com/minicp-dev/minicp/controlplane/twin"
	"github.com/minicp-dev/minicp/internal/prose"
	"github.com/minicp-dev/minicp/internal/term"
)

// maxPreemptions is how many are listed one by one, unless the page is verbose.
const maxPreemptions = 10

// Result formats the answer to a what-if question. verbose names every pod.
func Result(r *twin.Result, verbose bool) string {
	p := &page{verbose: verbose}
	p.line("%s.", r.Summary)
	for _, group := range r.AddedNodes {
		p.line("  after adding %s", group)
	}
	if r.PlacedByThem != nil {
		p.line("  where these Pending pods went first: %s", p.counts(r.PlacedByThem))
	}
	if r.Fit != nil {
		p.WriteString("\n")
		p.sentence("Without preemption, %d: then %s", r.Fit.Without.Pods, term.Line(r.Fit.Without.Answer))
		p.sentence("With preemption, %d: then %s", r.Fit.With.Pods, term.Line(r.Fit.With.Answer))
		if r.Preemptions != nil {
			p.line("What follows is the cost of that preemption.")
		}
	}
	if r.Needed != nil {
		p.heading("Add:")
		for _, group := range r.Needed {
			p.line("  %s, like %s", group, group.Like)
		}
	}
	p.each(r.Each)
	p.refusals(r.Blocked)
	p.impact(r.Impact)
	if r.Unhelped != nil {
		p.heading("No node helps:")
		for _, problem := range r.Unhelped {
			p.problem("  ", problem)
		}
	}
	p.notes(r.Notes)
	return p.String()
}

// each groups the nodes whose drains end alike.
func (p *page) each(results []twin.Result) {
	var outcomes []string
	nodes := map[string][]string{}
	for _, r := range results {
		var budgets, harmed []string
		for _, refusal := range r.Blocked {
			budgets = append(budgets, cmp.Or(refusal.Budget, "a pod that "+refusal.Message))
		}
		for _, harm := range r.Harmed {
			harmed = append(harmed, p.object(harm.Workload))
		}
		outcome := "Safe"
		if slices.Sort(budgets); budgets != nil {
			outcome = "Blocked by " + prose.List(slices.Compact(budgets))
		} else if harmed != nil {
			outcome = "Strands pods of " + prose.List(harmed)
		}
		if nodes[outcome] == nil && r.OK {
			outcomes = slices.Insert(outcomes, 0, outcome)
		} else if nodes[outcome] == nil {
			outcomes = append(outcomes, outcome)
		}
		nodes[outcome] = append(nodes[outcome], r.Nodes...)
	}
	for _, outcome := range outcomes {
		p.heading("%s:", outcome)
		p.line("  %s", strings.Join(nodes[outcome], ", "))
	}
}

func (p *page) refusals(refusals []twin.Refusal) {
	for i, refusal := range refusals {
		if i == 0 {
			p.heading("Refused:")
		}
		p.line("  %s: %s", p.object(refusal.Object), term.Line(refusal.Message))
	}
}

func (p *page) impact(impact twin.Impact) {
	for i, harm := range impact.Harmed {
		if i == 0 {
			p.heading("Left short:")
		}
		state := fmt.Sprintf("%d of %d Ready, from %d", harm.Ready, harm.Wanted, harm.ReadyBefore)
		if len(harm.Pending) > 0 {
			state += fmt.Sprintf(", and %d newly Pending", len(harm.Pending))
		}
		if harm.Answer != "" {
			state += ": " + strings.TrimSuffix(term.Line(harm.Answer), ".")
		}
		if p.line("  %s: %s", p.object(harm.Workload), state); p.verbose && harm.Pending != nil {
			p.line("    %s", strings.Join(harm.Pending, ", "))
		}
	}
	p.preemptions(impact.Preemptions)
	separator := "\n"
	for _, part := range [][2]string{{"Budgets broken", prose.List(impact.Budgets)}, {"Placed", p.counts(impact.Placed)}, {"Replaced", p.counts(impact.Replaced)}} {
		if part[1] != "" {
			p.WriteString(separator)
			p.line("%s: %s.", part[0], part[1])
			separator = ""
		}
	}
}

func (p *page) preemptions(preemptions []twin.Preemption) {
	if len(preemptions) == 0 {
		return
	}
	p.heading("Preempted:")
	if len(preemptions) <= maxPreemptions || p.verbose {
		for i, preemption := range preemptions {
			p.line("  %s on %s, by %s", p.victims(preemptions[i:i+1]), preemption.Node, p.object(preemption.Preemptor))
		}
		return
	}
	var pairs [][2]readiness.Ref
	counts := map[[2]readiness.Ref]int{}
	for _, preemption := range preemptions {
		for _, victim := range preemption.Victims {
			pair := [2]readiness.Ref{victim.Workload, preemption.Preemptor}
			if counts[pair]++; counts[pair] == 1 {
				pairs = append(pairs, pair)
			}
		}
	}
	for _, pair := range pairs {
		p.line("  %s, by %s", p.podsOf(counts[pair], pair[0]), p.object(pair[1]))
	}
}
