package preemption

import (
	"fmt"
	"math"
	"time"
)

// tieBreak is one of the measures by which candidates are compared. Less is better.
type tieBreak struct {
	name    string
	measure func(*Trial) int64
	word    func(*Trial) string
}

// tieBreaks are in Kubernetes' order.
func tieBreaks() [5]tieBreak {
	count := func(t *Trial) string { return fmt.Sprint(len(t.Victims)) }
	return [...]tieBreak{
		{
			"fewest budget violations", func(t *Trial) int64 { return t.Violations },
			func(t *Trial) string { return fmt.Sprint(t.Violations) },
		},
		{
			"lowest top priority of the victims", func(t *Trial) int64 { return int64(t.Victims[0].Priority) },
			func(t *Trial) string { return fmt.Sprint(t.Victims[0].Priority) },
		},
		{
			// Counted up from the lowest priority there is, so that another victim always adds to it.
			"lowest sum of the victims' priorities", func(t *Trial) int64 { return prioritySum(t) - math.MinInt32*int64(len(t.Victims)) },
			func(t *Trial) string { return fmt.Sprint(prioritySum(t)) },
		},
		{"fewest victims", func(t *Trial) int64 { return int64(len(t.Victims)) }, count},
		{
			"latest start of the top victim", func(t *Trial) int64 { return -startOf(t.Victims[0]) },
			func(t *Trial) string {
				if start := t.Victims[0].Pod.Status.StartTime; start != nil {
					return start.UTC().Format(time.RFC3339)
				}
				return "not started"
			},
		},
	}
}

func prioritySum(t *Trial) (sum int64) {
	for _, victim := range t.Victims {
		sum += int64(victim.Priority)
	}
	return sum
}

// compare returns the place of the first tie-break that tells two candidates
// apart, or one past the last, and whether a is the better.
func compare(rules *[5]tieBreak, a, b *Trial) (int, bool) {
	for i := range rules {
		if x, y := rules[i].measure(a), rules[i].measure(b); x != y {
			return i, x < y
		}
	}
	return len(rules), false
}

// choose returns the best candidate and the next best, if any. The first of equals wins.
func choose(candidates []*Trial) (best, second *Trial) {
	rules := tieBreaks()
	beats := func(a, b *Trial) bool {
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

// Decider names the tie-break between two candidates, and gives their figures. It is empty for equals.
func Decider(a, b *Trial) (name, figures string) {
	rules := tieBreaks()
	at, better := compare(&rules, a, b)
	if at == len(rules) {
		return "", ""
	}
	rule := rules[at]
	if at == 2 && len(a.Victims) != len(b.Victims) && len(a.Victims) < len(b.Victims) == better {
		rule = rules[3] // which is what that sum comes down to
	}
	return rule.name, rule.word(a) + " against " + rule.word(b)
}
