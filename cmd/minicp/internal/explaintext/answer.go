package explaintext

import (
	"fmt"
	"strings"

	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/minicp-dev/minicp/controlplane/readiness"
	"github.com/minicp-dev/minicp/controlplane/twin"
	"github.com/minicp-dev/minicp/internal/prose"
	"github.com/minicp-dev/minicp/internal/term"
	"github.com/minicp-dev/minicp/scheduler/explain"
)

// Explanation formats an explanation with the answer first. verbose adds every node's reasons.
func Explanation(e *twin.Explanation, verbose bool) string {
	p := &page{namespace: e.Object.Namespace, verbose: verbose}
	p.sentence("%s", headline(e))
	if e.Scheduling != nil && e.Scheduling.State == explain.Preempting {
		if node := e.Scheduling.On(e.Scheduling.Node); node != nil && node.Preemption != nil && len(node.Preemption.Victims) > 0 {
			p.line("  victims: %s", p.ranked(node.Preemption.Victims, true))
			p.budgets("  ", node.Preemption.Budgets)
		}
	}
	if chain := e.Readiness.Findings; len(chain) > 1 && (e.Nodes == nil || verbose) {
		for i, finding := range chain {
			p.line("%s%s", strings.Repeat("  ", i+1), term.Line(finding.String()))
		}
	}
	if e.Readiness.Hint != "" {
		p.line("%s", e.Readiness.Hint)
	}
	if len(e.Fixes) > 0 {
		p.heading("%s, tried on a twin:", prose.Agree(len(e.Fixes), "A fix", "Fixes"))
		p.fixes("  ", e.Fixes)
	} else if e.Nodes != nil && e.State != readiness.Progressing && e.Scheduling.Suggestions == nil {
		p.heading("No fix was found.")
	} else if e.Scheduling != nil && !verbose {
		p.suggestions(e.Scheduling.Suggestions)
	}
	if excluded := exclusions(e.Nodes); excluded != "" && e.Cause != twin.Preempting && e.Cause != twin.MissingClaim {
		p.heading("Not meant for it: %s.", excluded)
	}
	p.notes(e.Notes)
	if e.Scheduling != nil && verbose {
		account := *e.Scheduling
		if len(e.Fixes) > 0 {
			account.Suggestions = nil
		}
		p.WriteString("\n" + Pod(&account))
	} else if e.Scheduling != nil {
		p.history(e.Scheduling.History)
	}
	return p.String()
}

func headline(e *twin.Explanation) string {
	subject, answer, s := e.Object.String(), term.Line(e.Answer), e.Scheduling
	is := "is"
	if e.DryRun {
		is = "would be"
	}
	switch {
	case e.Object.Kind != "Pod" && e.Nodes != nil:
		return fmt.Sprintf("%s %s %s, with pod/%s Pending: %s", subject, is, e.State, s.Name, answer)
	case e.Object.Kind != "Pod":
	case s != nil && s.State == explain.Gone:
		return subject + " " + s.Summary
	case s != nil && e.DryRun && e.Readiness.State == "" && e.State == readiness.Progressing:
		return subject + " (dry run) " + s.Summary
	case e.Nodes != nil || s != nil && s.State == explain.Unschedulable:
		return fmt.Sprintf("%s %s Pending: %s", subject, is, answer)
	case s != nil && s.State == explain.Scheduled:
		subject += " on " + s.Node
	}
	if answer == "it is Ready" {
		return fmt.Sprintf("%s %s Ready", subject, is)
	}
	return fmt.Sprintf("%s %s %s: %s", subject, is, e.State, answer)
}

// sentence writes a line with a full stop, unless it ends in one or in a question mark.
func (p *page) sentence(format string, args ...any) {
	text := fmt.Sprintf(format, args...)
	if !strings.HasSuffix(text, "?") {
		text = strings.TrimSuffix(text, ".") + "."
	}
	p.line("%s", text)
}

// exclusions folds the nodes that a pod is not meant for into one line.
func exclusions(nodes []twin.NodeCause) string {
	var parts []string
	for _, by := range []struct {
		exclusion explain.Exclusion
		reason    string
	}{{explain.BySelector, "selector"}, {explain.ByResource, "resources"}, {explain.ByTaint, "taints"}, {explain.ByVolume, "volume"}} {
		count, pools := 0, sets.New[string]()
		for _, node := range nodes {
			if node.Excluded == by.exclusion {
				count++
				pools.Insert(node.Pool)
			}
		}
		if count > 0 {
			parts = append(parts, fmt.Sprintf("%s in %s (%s)", prose.Count(count, "node"), prose.Some(sets.List(pools), 4), by.reason))
		}
	}
	return strings.Join(parts, "; ")
}

func (p *page) fixes(indent string, fixes []twin.Fix) {
	for i, fix := range fixes {
		label, outcome := fmt.Sprintf("%d. ", i+1), ""
		switch {
		case fix.Places < fix.Of:
			outcome = fmt.Sprintf(": places %d of %d pods", fix.Places, fix.Of)
		case fix.Places > 1:
			outcome = fmt.Sprintf(": places all %d pods", fix.Places)
		}
		p.line("%s%s%s%s", indent, label, strings.Join(fix.Changes, ", and "), outcome)
		deeper := indent + strings.Repeat(" ", len(label))
		for _, command := range fix.Commands {
			p.line("%s$ %s", deeper, command)
		}
		var costs []string
		if victims := p.victims(fix.Impact.Preemptions); victims != "" {
			costs = append(costs, "preempts "+victims)
		}
		var harmed []string
		for _, harm := range fix.Impact.Harmed {
			harmed = append(harmed, p.podsOf(harm.Pods, harm.Workload))
		}
		if harmed != nil {
			costs = append(costs, "strands "+prose.List(harmed))
		}
		if budgets := fix.Impact.Budgets; budgets != nil {
			costs = append(costs, fmt.Sprintf("breaks the %s %s", prose.Agree(len(budgets), "budget", "budgets"), prose.List(budgets)))
		}
		if replaced := fix.Impact.Replaced; replaced != nil {
			costs = append(costs, "replaces "+p.counts(replaced))
		}
		if costs != nil {
			p.line("%sbut it %s", deeper, strings.Join(costs, "; "))
		}
	}
}

func (p *page) victims(preemptions []twin.Preemption) string {
	var names []string
	for _, preemption := range preemptions {
		for _, victim := range preemption.Victims {
			names = append(names, p.name(victim.PodRef))
		}
	}
	return prose.List(names)
}

// object leaves out the namespace that the page is about.
func (p *page) object(ref readiness.Ref) string {
	if ref.Namespace == "" || ref.Namespace == p.namespace {
		return ref.String()
	}
	return ref.String() + " in " + ref.Namespace
}

func (p *page) podsOf(pods int, workload readiness.Ref) string {
	if workload.Kind == "Pod" {
		return p.object(workload)
	}
	return prose.Count(pods, "pod") + " of " + p.object(workload)
}

func (p *page) counts(counts []twin.PodCount) string {
	var parts []string
	for _, count := range counts {
		parts = append(parts, p.podsOf(count.Pods, count.Workload))
	}
	return p.some(parts, 5)
}

// some shortens a list, unless the page is verbose.
func (p *page) some(items []string, limit int) string {
	if p.verbose {
		return prose.List(items)
	}
	return prose.Some(items, limit)
}

func (p *page) budgets(indent string, names []string) {
	if len(names) > 0 {
		p.line("%sbreaks the %s %s", indent, prose.Agree(len(names), "budget", "budgets"), prose.List(names))
	}
}

func (p *page) notes(notes []string) {
	for i, note := range notes {
		if i == 0 {
			p.WriteString("\n")
		}
		p.line("Note: %s", term.Line(note))
	}
}
