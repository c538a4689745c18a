// Package term makes text that users control safe to print on a terminal.
package term

import (
	"regexp"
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

var plainWord = regexp.MustCompile(`^[\w./:@+=-]+$`)

// CommandLine joins words for a POSIX shell, and quotes those that need it.
func CommandLine(words ...string) string {
	quoted := make([]string, len(words))
	for i, word := range words {
		if quoted[i] = word; !plainWord.MatchString(word) {
			quoted[i] = "'" + strings.ReplaceAll(word, "'", `'\''`) + "'"
		}
	}
	return strings.Join(quoted, " ")
}
