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
	return slices.MinFunc(names, func(a, b string) int { return cmp.Compare(editDistance(word, a, costs), editDistance(word, b, costs)) })
}

func editDistance(a, b string, costs *levenshtein.Params) int {
	return levenshtein.Distance(strings.ToLower(a), strings.ToLower(b), costs)
}

// Correction returns the one name that word is probably a typo of, or "". If several are as near, as eu-1a and eu-1b are to
// eu-1d, or if only a digit differs, word is taken to be another name and not a typo.
func Correction(word string, names []string) (nearest string) {
	least := 1
	if len(word) > 4 {
		least = 2
	}
	found := false
	for _, name := range names {
		switch distance := editDistance(word, name, nil); {
		case distance > least || distance >= len(word) || distance > 0 && len(word) == len(name) && withoutDigits(word) == withoutDigits(name):
		case found && distance == least:
			nearest = ""
		default:
			nearest, least, found = name, distance, true
		}
	}
	return nearest
}

func withoutDigits(text string) string {
	return strings.Map(func(r rune) rune {
		if '0' <= r && r <= '9' {
			return -1
		}
		return r
	}, text)
}
