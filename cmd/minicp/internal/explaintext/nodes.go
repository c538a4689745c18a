package explaintext

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/minicp-dev/minicp/internal/prose"
	"github.com/minicp-dev/minicp/scheduler/explain"
)

// maxGroups keeps the rejected nodes of any cluster to about a screen.
const maxGroups = 6

// group groups nodes by key, and preserves their order.
func group(nodes []*explain.Node, key func(*explain.Node) string) (groups [][]*explain.Node) {
	places := map[string]int{}
	for _, node := range nodes {
		k := key(node)
		at, known := places[k]
		if !known {
			at, places[k], groups = len(groups), len(groups), append(groups, nil)
		}
		groups[at] = append(groups[at], node)
	}
	return groups
}

// groupKey returns a key function under which nodes that fail for the same causes are equal. If exact is set, the figures
// of their resources and of their preemptions must match too.
func groupKey(exact bool) func(*explain.Node) string {
	return func(node *explain.Node) string {
		var key strings.Builder
		add := func(failures []explain.Failure) {
			for _, failure := range failures {
				if fmt.Fprint(&key, failure.Plugin, failure.Reasons); exact || failure.Plugin != "NodeResourcesFit" {
					key.WriteString(failure.Detail)
				}
			}
		}
		add(node.Failures)
		if p := node.Preemption; p != nil {
			fmt.Fprint(&key, p.Verdict, p.Budgets)
			if add(p.StillBlocked); exact {
				fmt.Fprint(&key, p.TieBreak, len(p.Victims))
			}
		}
		return key.String()
	}
}

func (p *page) rejections(nodes []*explain.Node) {
	// The nodes that the pod is meant for come first.
	slices.SortStableFunc(nodes, func(a, b *explain.Node) int { return cmp.Compare(min(len(a.Excluded), 1), min(len(b.Excluded), 1)) })
	groups := group(nodes, groupKey(true))
	if len(groups) > maxGroups {
		groups = group(nodes, groupKey(false))
	}
	hidden := 0
	for i, similar := range groups {
		if i >= 2*maxGroups {
			hidden += len(similar)
			continue
		}
		first := similar[0]
		if len(similar) == 1 {
			p.heading("%s", first.Name)
		} else {
			likewise := "likewise"
			if len(group(similar, groupKey(true))) > 1 {
				likewise += " (with other figures)"
			}
			p.heading("%s, and %s %s", first.Name, likewise, list(similar[1:], func(node *explain.Node) string { return node.Name }, true))
		}
		p.failures(first.Failures, "")
		p.preemption(first.Preemption)
	}
	if hidden > 0 {
		p.heading("Another %s fail in other ways: -o json has them all.", prose.Count(hidden, "node"))
	}
}

func (p *page) preemption(trial *explain.Preemption) {
	if trial == nil {
		return
	}
	const label = "preemption"
	switch trial.Verdict {
	case explain.NotHelpful:
		p.labelled(label, "cannot help with that")
		return
	case explain.NoVictims:
		p.labelled(label, "finds no pod of lower priority")
		return
	case explain.Blocked:
		p.labelled(label, "could remove %s, but then:", p.ranked(trial.Removable, false))
		p.failures(trial.StillBlocked, "  ")
		return
	}
	p.labelled(label, "would evict %s", p.ranked(trial.Victims, true))
	if spared := len(trial.Removable) - len(trial.Victims); spared > 0 {
		p.labelled("", "and spare %s of lower priority", prose.Count(spared, "other pod"))
	}
	if len(trial.Budgets) > 0 {
		p.labelled("", "breaks the disruption budget %s", strings.Join(trial.Budgets, ", "))
	}
	switch {
	case trial.Rival == "":
		p.labelled("", "wins as the only candidate")
	case trial.TieBreak == "":
		p.labelled("", "ties with %s by every rule: the choice is left to chance", trial.Rival)
	case trial.Verdict == explain.Chosen:
		p.labelled("", "wins over %s by %s (%s)", trial.Rival, trial.TieBreak, trial.Figures)
	default:
		p.labelled("", "loses to %s by %s (%s)", trial.Rival, trial.TieBreak, trial.Figures)
	}
}
