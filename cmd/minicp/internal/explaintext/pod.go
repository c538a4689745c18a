// Package explaintext formats explanations and what-if results for a terminal.
package explaintext

import (
	"cmp"
	"fmt"
	"strings"
	"text/tabwriter"
	"time"

	"github.com/minicp-dev/minicp/internal/prose"
	"github.com/minicp-dev/minicp/internal/term"
	"github.com/minicp-dev/minicp/scheduler/explain"
)

const (
	// listWidth bounds each list of pods or nodes.
	listWidth    = 64
	maxScoreRows = 5
	maxRecords   = 4
	// labelWidth fits the name of any built-in filter.
	labelWidth = 19
)

// page escapes every line as it is written, so that no field can be forgotten.
type page struct {
	strings.Builder
	namespace string
	verbose   bool
}

func (p *page) line(format string, args ...any) {
	p.WriteString(term.Escape(fmt.Sprintf(format, args...)) + "\n")
}

func (p *page) heading(format string, args ...any) {
	p.WriteString("\n")
	p.line(format, args...)
}

func (p *page) labelled(label, format string, args ...any) {
	p.line("  %-*s %s", labelWidth, label, fmt.Sprintf(format, args...))
}

// Pod formats a pod's explanation, with similar nodes grouped.
func Pod(explanation *explain.Pod) string {
	p := &page{namespace: explanation.Namespace}
	dryRun := ""
	if explanation.DryRun {
		dryRun = " (dry run)"
	}
	p.line("Pod %s/%s%s %s.", explanation.Namespace, explanation.Name, dryRun, explanation.Summary)
	if explanation.Message != "" {
		p.line("%s", explanation.Message)
	}
	if len(explanation.Failures) > 0 {
		p.heading("On any node")
		p.failures(explanation.Failures, "")
	}
	var fitting, rejected []*explain.Node
	for i := range explanation.Nodes {
		if node := &explanation.Nodes[i]; node.Fits {
			fitting = append(fitting, node)
		} else if len(node.Failures) > 0 {
			rejected = append(rejected, node)
		}
	}
	if own := explanation.On(explanation.Node); own != nil && !own.Fits && explanation.State == explain.Scheduled {
		p.line("If it came now, that node would not take it.")
	}
	p.scores(explanation, fitting)
	p.rejections(rejected)
	p.suggestions(explanation.Suggestions)
	p.history(explanation.History)
	return p.String()
}

func (p *page) scores(explanation *explain.Pod, nodes []*explain.Node) {
	if len(nodes) == 0 {
		return
	}
	placed := explanation.State == explain.Scheduled || explanation.State == explain.Binding
	p.heading("Scores now, on the %s that would take it", prose.Count(len(nodes), "node"))
	table := tabwriter.NewWriter(p, 0, 0, 2, ' ', 0)
	row := func(cells ...string) {
		for i := range cells {
			cells[i] = term.Escape(cells[i])
		}
		_, _ = fmt.Fprintln(table, "  "+strings.Join(cells, "\t")) // writing to a page cannot fail
	}
	header := []string{"NODE", "TOTAL"}
	for _, score := range nodes[0].Scores {
		header = append(header, fmt.Sprintf("%s x%d", score.Plugin, score.Weight))
	}
	row(header...)
	own := func(node *explain.Node) bool { return placed && node.Name == explanation.Node }
	hidden := 0
	for i, similar := range group(nodes, func(node *explain.Node) string { return fmt.Sprint(node.Scores, own(node)) }) {
		first := similar[0]
		if i >= maxScoreRows && !own(first) {
			hidden += len(similar)
			continue
		}
		cells := []string{first.Name, fmt.Sprint(first.Score)}
		if own(first) {
			cells[0] += " (its node)"
		} else if len(similar) > 1 {
			cells[0] += fmt.Sprintf(" and %d similar", len(similar)-1)
		}
		for _, score := range first.Scores {
			cells = append(cells, fmt.Sprint(score.Score))
		}
		row(cells...)
	}
	_ = table.Flush()
	if hidden > 0 {
		p.line("  and %d more", hidden)
	}
}

func (p *page) failures(failures []explain.Failure, indent string) {
	for _, failure := range failures {
		label := indent + failure.Plugin
		for fact := range strings.SplitSeq(cmp.Or(failure.Detail, strings.Join(failure.Reasons, ", ")), "; ") {
			p.labelled(label, "%s", fact)
			label = ""
		}
		if len(failure.Pods) > 0 {
			p.labelled("", "because of %s", list(failure.Pods, p.name, len(failure.Pods) < explain.MaxResponsible))
		}
	}
}

func (p *page) suggestions(suggestions []explain.Suggestion) {
	if len(suggestions) > 0 {
		p.heading("Any one of these would let it schedule")
	}
	for i, s := range suggestions {
		outcome := "fits on " + s.Node
		if len(s.Victims) > 0 {
			outcome = fmt.Sprintf("preempts %s on %s", p.all(s.Victims), s.Node)
		} else if s.Fits > 1 {
			outcome += fmt.Sprintf(" and %d more", s.Fits-1)
		}
		for j, change := range s.Changes {
			if j == 0 {
				p.line("  %d. %s", i+1, change)
			} else {
				p.line("     and %s", change)
			}
		}
		p.line("     -> %s", outcome)
	}
}

func (p *page) history(records []explain.Record) {
	if len(records) > 0 {
		p.heading("Preemptions")
	}
	for _, r := range records[max(0, len(records)-maxRecords):] {
		p.line("  %s  %s preempted %s on %s", r.Time.UTC().Format(time.RFC3339), p.ranked([]explain.PodRef{r.Preemptor}, true), p.ranked(r.Victims, true), r.Node)
		if r.Rationale != "" {
			p.line("  %20s  %s was %s", "", r.Node, r.Rationale)
		}
	}
}

// name leaves out the namespace of the pod that is being explained.
func (p *page) name(ref explain.PodRef) string {
	name := ref.Name
	if ref.Namespace != p.namespace {
		name = ref.Namespace + "/" + name
	}
	if ref.Nominated {
		name += " (nominated)"
	}
	return name
}

func (p *page) all(refs []explain.PodRef) string {
	names := make([]string, len(refs))
	for i, ref := range refs {
		names[i] = p.name(ref)
	}
	return strings.Join(names, ", ")
}

// ranked lists pods with the range of their priorities. Unless all is set, it keeps to listWidth.
func (p *page) ranked(refs []explain.PodRef, all bool) string {
	if len(refs) == 0 {
		return "no pod"
	}
	names, low, high := list(refs, p.name, true), refs[0].Priority, refs[0].Priority
	if all {
		names = p.all(refs)
	}
	for _, ref := range refs {
		low, high = min(low, ref.Priority), max(high, ref.Priority)
	}
	if low == high {
		return fmt.Sprintf("%s (priority %d)", names, low)
	}
	return fmt.Sprintf("%s (priority %d to %d)", names, low, high)
}

// list joins names up to listWidth. It counts the omitted items only if complete says that items is the full list.
func list[T any](items []T, name func(T) string, complete bool) string {
	text, shown := "", 0
	for _, item := range items {
		next := name(item)
		if shown > 0 {
			next = ", " + next
			if len(text)+len(next) > listWidth {
				break
			}
		}
		text, shown = text+next, shown+1
	}
	switch {
	case shown == len(items):
		return text
	case complete:
		return fmt.Sprintf("%s and %d more", text, len(items)-shown)
	default:
		return text + " and more"
	}
}
