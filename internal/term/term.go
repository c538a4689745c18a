// Package term makes text that users control safe to print on a terminal.
package term

import (
	"strconv"
	"strings"
	"unicode"
)

// Escape replaces each non-printable character with its Go escape, so that text cannot move the cursor, start a line or
// hide other text.
func Escape(text string) string { return EscapeExcept(text, "") }

// EscapeExcept is Escape that lets some characters through, such as tabs or line breaks.
func EscapeExcept(text, allowed string) string {
	var out strings.Builder
	for _, r := range text {
		if unicode.IsGraphic(r) || strings.ContainsRune(allowed, r) {
			out.WriteRune(r)
		} else {
			out.WriteString(strings.Trim(strconv.QuoteRuneToASCII(r), "'"))
		}
	}
	return out.String()
}

// Line is Escape for a message, whose line breaks become spaces.
func Line(text string) string {
	return Escape(strings.Join(strings.FieldsFunc(text, func(r rune) bool { return r == '\n' || r == '\t' }), " "))
}
