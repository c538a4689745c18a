// Package prose puts counts and lists into English sentences.
package prose

import (
	"fmt"
	"strings"
)

// Count returns "1 pod" or "3 pods".
func Count(n int, noun string) string {
	switch {
	case n == 1, strings.HasSuffix(noun, "ts"):
	case strings.HasSuffix(noun, "s"):
		noun += "es"
	case strings.HasSuffix(noun, "y") && !strings.HasSuffix(noun, "ay"):
		noun = strings.TrimSuffix(noun, "y") + "ies"
	default:
		noun += "s"
	}
	return fmt.Sprint(n, " ", noun)
}

// Agree returns one if n is 1, and otherwise many.
func Agree(n int, one, many string) string {
	if n == 1 {
		return one
	}
	return many
}

// List returns "a, b and c".
func List(items []string) string {
	if len(items) < 2 {
		return strings.Join(items, "")
	}
	return strings.Join(items[:len(items)-1], ", ") + " and " + items[len(items)-1]
}

// Some is List for at most limit items, as in "a, b and 5 more".
func Some(items []string, limit int) string {
	if len(items) <= limit {
		return List(items)
	}
	return fmt.Sprintf("%s and %d more", strings.Join(items[:limit], ", "), len(items)-limit)
}
