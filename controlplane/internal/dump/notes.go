package dump

import (
	"cmp"
	"maps"
	"slices"

	"github.com/minicp-dev/minicp/internal/prose"
)

// The topics of a summary, in the order in which they are shown.
const (
	loaded     = "Imported"
	unreadable = "Not allowed or unable to read"
	partial    = "Read only in some namespaces"
	noDevices  = "Missing, although pods claim devices"
	skipped    = "Skipped"
	unserved   = "Skipped, as their kind is unknown here"
	unknown    = "Dropped fields that are unknown here"
	switchOff  = "Switched off"
	madeUp     = "Made up, as the source lacks them"
	ownerless  = "Kept without their owners"
	simulated  = "Simulated provisioners"
	held       = "Held as they were"
)

// maxListed is how many entries a line of a summary names.
const maxListed = 8

// notes counts things by topic, for a summary. A count of zero stands for a name that is listed without one.
type notes map[string]map[string]int

func (n *notes) add(topic, what string, count int) {
	if *n == nil {
		*n = notes{}
	}
	if (*n)[topic] == nil {
		(*n)[topic] = map[string]int{}
	}
	(*n)[topic][what] += count
}

func (n notes) clone() notes {
	clone := notes{}
	for topic, counts := range n {
		clone[topic] = maps.Clone(counts)
	}
	return clone
}

// lines returns a line for each of the topics that has entries, with pods and nodes first, and then the most frequent.
func (n notes) lines(topics ...string) (lines []string) {
	for _, topic := range topics {
		counts := n[topic]
		names := slices.SortedFunc(maps.Keys(counts), func(a, b string) int {
			first := []string{"Node", "Pod"}
			return cmp.Or(cmp.Compare(slices.Index(first, b), slices.Index(first, a)), cmp.Compare(counts[b], counts[a]), cmp.Compare(a, b))
		})
		var entries []string
		for _, name := range names {
			if counts[name] > 0 {
				name = prose.Count(counts[name], name)
			}
			entries = append(entries, name)
		}
		if len(entries) > 0 {
			lines = append(lines, topic+": "+prose.Some(entries, maxListed)+".")
		}
	}
	return lines
}
