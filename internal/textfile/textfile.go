// Package textfile normalizes the encodings and line endings that editors save.
package textfile

import (
	"bytes"
	"unicode/utf8"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// Normalize returns a file as UTF-8 without a byte order mark, from UTF-16 too, with line feeds.
func Normalize(data []byte) ([]byte, error) {
	if len(data) > 0 && data[0] < utf8.RuneSelf && bytes.IndexByte(data, '\r') < 0 {
		return data, nil
	}
	text, _, err := transform.Bytes(unicode.BOMOverride(transform.Nop), data)
	// A lone carriage return ends a line in YAML, but the document splitter would not recognize it.
	text = bytes.ReplaceAll(text, []byte("\r\n"), []byte("\n"))
	return bytes.ReplaceAll(text, []byte("\r"), []byte("\n")), err
}
