package explaintext

import (
	"strings"

	"github.com/minicp-dev/minicp/controlplane/readiness"
	"github.com/minicp-dev/minicp/controlplane/twin"
	"github.com/minicp-dev/minicp/internal/prose"
	"github.com/minicp-dev/minicp/internal/term"
)

// Report formats a cluster's problems, those that are stuck first. verbose names every pod.
func Report(r *twin.Report, verbose bool) string {
	p := &page{verbose: verbose}
	sections := map[readiness.State][]twin.Problem{}
	pending := 0
	for _, problem := range r.Problems {
		state := problem.State
		if problem.Stuck() {
			state = readiness.Stuck
		}
		if sections[state] = append(sections[state], problem); problem.Pending {
			pending += len(problem.Pods)
		}
	}
	verdict := "Nothing is stuck"
	if stuck := len(sections[readiness.Stuck]); stuck > 0 {
		verdict = prose.Count(stuck, "problem")
	}
	p.line("%s: %d of %s %s Pending, on %s.", verdict, pending, prose.Count(r.Pods, "pod"), prose.Agree(pending, "is", "are"), prose.Count(r.Nodes, "node"))
	for _, problem := range sections[readiness.Stuck] {
		p.WriteString("\n")
		p.problem("", problem)
		p.fixes("  ", problem.Fixes)
	}
	for _, section := range []struct {
		state readiness.State
		title string
	}{{readiness.Restricted, "Cordons and exhausted budgets:"}, {readiness.Progressing, "Under way:"}} {
		for i, problem := range sections[section.state] {
			if i == 0 {
				p.heading("%s", section.title)
			}
			p.problem("  ", problem)
		}
	}
	p.notes(r.Notes)
	return p.String()
}

func (p *page) problem(indent string, problem twin.Problem) {
	subject := p.object(problem.Object)
	state, pods := "unready", prose.List(problem.Pods)
	if problem.Pending {
		state = "Pending"
	} else if problem.Terminating {
		state = "Terminating"
	}
	if len(problem.Pods) > 1 && !p.verbose {
		pods = prose.Count(len(problem.Pods), "pod")
	}
	switch {
	case pods == "":
	case problem.Object.Kind == "Pod":
		subject += " is " + state
	default:
		subject += " has " + pods + " " + state
	}
	if predicate, isAboutIt := strings.CutPrefix(problem.Answer, "it "); isAboutIt && len(problem.Pods) == 0 {
		p.sentence("%s%s %s", indent, subject, term.Line(predicate))
	} else {
		p.sentence("%s%s: %s", indent, subject, term.Line(problem.Answer))
	}
}
