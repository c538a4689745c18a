package job

import (
	"cmp"
	"slices"
	"strconv"
	"strings"
)

// indexes is a set of completion indexes, stored as sorted, non-adjacent spans.
type indexes []span

type span struct{ first, last int }

// parseIndexes reads "1,3-5", leaving out what is malformed or not below limit.
func parseIndexes(text string, limit int) (set indexes) {
	for part := range strings.SplitSeq(text, ",") {
		from, to, isSpan := strings.Cut(part, "-")
		if !isSpan {
			to = from
		}
		first, err1 := strconv.Atoi(from)
		last, err2 := strconv.Atoi(to)
		if err1 == nil && err2 == nil && first <= last && first < limit {
			set = append(set, span{first, min(last, limit-1)})
		}
	}
	return set.with()
}

// with returns the set with more indexes in it.
func (set indexes) with(more ...int) (merged indexes) {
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

// skip returns the lowest index from index on that is not in the set.
func (set indexes) skip(index int) int {
	i, _ := slices.BinarySearchFunc(set, index, func(s span, index int) int { return cmp.Compare(s.last, index) })
	if i < len(set) && set[i].first <= index {
		return set[i].last + 1
	}
	return index
}

func (set indexes) has(index int) bool { return set.skip(index) != index }

func (set indexes) len() (n int) {
	for _, s := range set {
		n += s.last - s.first + 1
	}
	return n
}

// shared counts the indexes that are in both sets.
func (set indexes) shared(other indexes) (n int) {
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

func (set indexes) String() string {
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
