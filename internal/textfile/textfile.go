// Package textfile evens out the ways in which editors save text.
package textfile

import (
	"bytes"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// Normalize returns a file as UTF-8 without a byte order mark, from UTF-16 too, with line feeds.
func Normalize(data []byte) ([]byte, error) {
	text, _, err := transform.Bytes(unicode.BOMOverride(transform.Nop), data)
	// A carriage return alone ends a line in YAML, but would hide the separators of documents.
	text = bytes.ReplaceAll(text, []byte("\r\n"), []byte("\n"))
	return bytes.ReplaceAll(text, []byte("\r"), []byte("\n")), err
}
