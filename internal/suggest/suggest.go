// Package suggest finds the name that a user probably meant.
package suggest

import (
	"cmp"
	"slices"
	"strings"

	"github.com/agext/levenshtein"
)

// Nearest returns the name with the smallest edit distance to word, ignoring case. A substitution costs as much as a
// deletion plus an insertion, so that "pools" is nearer to "nodePools" than to "port". There must be a name.
func Nearest(word string, names []string) string {
	costs := levenshtein.NewParams().SubCost(2)
	distance := func(name string) int {
		return levenshtein.Distance(strings.ToLower(word), strings.ToLower(name), costs)
	}
	return slices.MinFunc(names, func(a, b string) int { return cmp.Compare(distance(a), distance(b)) })
}
