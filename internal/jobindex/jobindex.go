// Package jobindex reads and writes the completion indexes of an Indexed Job, such as "1,3-5".
package jobindex

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"strings"
)

// Set is a set of completion indexes, stored as sorted, non-adjacent spans.
type Set []span

type span struct{ first, last int }

// Parse returns the indexes in text that are below limit. The error names the first item that is malformed, out of
// order or not below limit. The set holds the rest even then, because a Job that was scaled down has such a status.
func Parse(text string, limit int) (set Set, err error) {
	if text == "" {
		return nil, nil
	}
	previous := -1
	for item := range strings.SplitSeq(text, ",") {
		from, to, isSpan := strings.Cut(item, "-")
		if !isSpan {
			to = from
		}
		first, firstErr := strconv.Atoi(from)
		last, lastErr := strconv.Atoi(to)
		wellFormed := firstErr == nil && lastErr == nil && first <= last
		if wellFormed && first < limit {
			set = append(set, span{first, min(last, limit-1)})
		}
		if err == nil && (!wellFormed || first <= previous || isSpan && first == last || last >= limit) {
			err = fmt.Errorf("must list indexes and ranges below %d in increasing order; %q does not fit", limit, item)
		}
		previous = last
	}
	return set.With(), err
}

// With returns the set with more indexes in it.
func (set Set) With(more ...int) (merged Set) {
	spans := slices.Clone(set)
	for _, index := range more {
		spans = append(spans, span{index, index})
	}
	slices.SortFunc(spans, func(a, b span) int { return cmp.Compare(a.first, b.first) })
	for _, s := range spans {
		if n := len(merged); n > 0 && s.first <= merged[n-1].last+1 {
			merged[n-1].last = max(merged[n-1].last, s.last)
		} else {
			merged = append(merged, s)
		}
	}
	return merged
}

// Skip returns the lowest index from index on that is not in the set.
func (set Set) Skip(index int) int {
	i, _ := slices.BinarySearchFunc(set, index, func(s span, index int) int { return cmp.Compare(s.last, index) })
	if i < len(set) && set[i].first <= index {
		return set[i].last + 1
	}
	return index
}

// Has reports whether index is in the set.
func (set Set) Has(index int) bool { return set.Skip(index) != index }

// Len returns the number of indexes.
func (set Set) Len() (n int) {
	for _, s := range set {
		n += s.last - s.first + 1
	}
	return n
}

// Shared counts the indexes that are in both sets.
func (set Set) Shared(other Set) (n int) {
	for len(set) > 0 && len(other) > 0 {
		n += max(min(set[0].last, other[0].last)-max(set[0].first, other[0].first)+1, 0)
		if set[0].last < other[0].last {
			set = set[1:]
		} else {
			other = other[1:]
		}
	}
	return n
}

func (set Set) String() string {
	parts := make([]string, len(set))
	for i, s := range set {
		parts[i] = strconv.Itoa(s.first)
		switch {
		case s.last == s.first+1:
			parts[i] += "," + strconv.Itoa(s.last)
		case s.last > s.first:
			parts[i] += "-" + strconv.Itoa(s.last)
		}
	}
	return strings.Join(parts, ",")
}
