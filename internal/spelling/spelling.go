// Package spelling finds the name that was probably meant.
package spelling

import (
	"strings"

	"github.com/agext/levenshtein"
)

// Nearest returns the one name that differs from word by a slip of the hand, or "". If several are as near, as eu-1a and
// eu-1b are to eu-1d, or only a digit differs, word is taken to be another name and not a slip.
func Nearest(word string, names []string) (nearest string) {
	least := 1
	if len(word) > 4 {
		least = 2
	}
	found := false
	for _, name := range names {
		switch distance := levenshtein.Distance(strings.ToLower(word), strings.ToLower(name), nil); {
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
