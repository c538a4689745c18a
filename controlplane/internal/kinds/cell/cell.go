// Package cell writes the values that the tables of several kinds show.
package cell

import (
	"cmp"
	"fmt"
	"strings"
)

// What a table shows in place of a value.
const (
	None    = "<none>"
	Unset   = "<unset>"
	Unknown = "<unknown>"
)

// List joins values with commas, or gives None.
func List[S ~string](values []S) string { return cmp.Or(Join(values), None) }

// Join joins values with commas.
func Join[S ~string](values []S) string {
	return strings.Join(Map(values, func(value S) string { return string(value) }), ",")
}

// Map writes each of a list's items.
func Map[T any](items []T, write func(T) string) []string {
	texts := make([]string, len(items))
	for i, item := range items {
		texts[i] = write(item)
	}
	return texts
}

// First joins the first three values, and counts the others.
func First(values []string) string {
	const shown = 3
	if len(values) <= shown {
		return Join(values)
	}
	return fmt.Sprintf("%s + %d more...", Join(values[:shown]), len(values)-shown)
}

// Optional writes a value that may be absent.
func Optional[T any](value *T, absent string) string {
	if value == nil {
		return absent
	}
	return fmt.Sprint(*value)
}
