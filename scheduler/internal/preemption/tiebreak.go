package preemption

import (
	"fmt"
	"math"
	"time"
)

// tieBreak is one of the measures by which candidates are compared. Less is better.
type tieBreak struct {
	name    string
	measure func(*DryRun) int64
	format  func(*DryRun) string
}

// tieBreaks are in Kubernetes' order.
func tieBreaks() [5]tieBreak {
	count := func(t *DryRun) string { return fmt.Sprint(len(t.Victims)) }
	return [...]tieBreak{
		{
			"fewest budget violations", func(t *DryRun) int64 { return t.Violations },
			func(t *DryRun) string { return fmt.Sprint(t.Violations) },
		},
		{
			"lowest top priority of the victims", func(t *DryRun) int64 { return int64(t.Victims[0].Priority) },
			func(t *DryRun) string { return fmt.Sprint(t.Victims[0].Priority) },
		},
		{
			// Priorities are offset to be non-negative, so that each further victim increases the sum.
			"lowest sum of the victims' priorities", func(t *DryRun) int64 { return prioritySum(t) - math.MinInt32*int64(len(t.Victims)) },
			func(t *DryRun) string { return fmt.Sprint(prioritySum(t)) },
		},
		{"fewest victims", func(t *DryRun) int64 { return int64(len(t.Victims)) }, count},
		{
			"latest start of the top victim", func(t *DryRun) int64 { return -startOf(t.Victims[0]) },
			func(t *DryRun) string {
				if start := t.Victims[0].Pod.Status.StartTime; start != nil {
					return start.UTC().Format(time.RFC3339)
				}
				return "not started"
			},
		},
	}
}

func prioritySum(t *DryRun) (sum int64) {
	for _, victim := range t.Victims {
		sum += int64(victim.Priority)
	}
	return sum
}

// compare returns the index of the first tie-break on which two candidates differ, or len(rules), and whether a
// wins it.
func compare(rules *[5]tieBreak, a, b *DryRun) (int, bool) {
	for i := range rules {
		if x, y := rules[i].measure(a), rules[i].measure(b); x != y {
			return i, x < y
		}
	}
	return len(rules), false
}

// pickOneNode returns the best candidate and the next best, if any. The first of equals wins.
func pickOneNode(candidates []*DryRun) (best, second *DryRun) {
	rules := tieBreaks()
	beats := func(a, b *DryRun) bool {
		if b == nil {
			return true
		}
		_, better := compare(&rules, a, b)
		return better
	}
	for _, candidate := range candidates {
		if beats(candidate, best) {
			best, second = candidate, best
		} else if beats(candidate, second) {
			second = candidate
		}
	}
	return best, second
}

// TieBreakBetween names the tie-break that decides between two candidates, with their values. Both are empty for a
// tie.
func TieBreakBetween(a, b *DryRun) (name, figures string) {
	rules := tieBreaks()
	at, better := compare(&rules, a, b)
	if at == len(rules) {
		return "", ""
	}
	rule := rules[at]
	if at == 2 && len(a.Victims) != len(b.Victims) && len(a.Victims) < len(b.Victims) == better {
		rule = rules[3] // the sums differ only because of the number of victims
	}
	return rule.name, rule.format(a) + " against " + rule.format(b)
}
