// Package yamllimit bounds what YAML aliases expand to, without expanding them.
package yamllimit

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"

	"go.yaml.in/yaml/v3"
)

// FileGrowth is how many bytes aliases may add to the files that one command reads.
const FileGrowth = 16 << 20

// Each node counts this many bytes on top of its text, so that aliases of empty nodes count too.
const (
	encodedNodeSize = 2
	decodedNodeSize = 16
)

// ErrTooLarge is wrapped by the error for YAML that is past its limit.
var ErrTooLarge = errors.New("YAML aliases expand")

// Check rejects a YAML stream whose aliases expand it to more than limit bytes. A stream without aliases is never
// rejected for its size. If the stream may have aliases but does not parse, Check returns the parser's error.
func Check(data []byte, limit int) error {
	if bytes.IndexByte(data, '&') < 0 || bytes.IndexByte(data, '*') < 0 || json.Valid(data) {
		return nil
	}
	m := meter{limit: limit, nodeSize: encodedNodeSize, anchors: map[*yaml.Node]int{}}
	total := 0
	for decoder := yaml.NewDecoder(bytes.NewReader(data)); ; {
		var document yaml.Node
		if err := decoder.Decode(&document); errors.Is(err, io.EOF) {
			return nil
		} else if err != nil {
			return err
		}
		total += m.size(&document)
		if m.growth > 0 && total > limit {
			return fmt.Errorf("%w to more than %d bytes", ErrTooLarge, limit)
		}
	}
}

// Budget limits the total alias expansion of several documents to FileGrowth. The zero value is ready to use.
type Budget struct{ spent int }

// Spend counts what a document's aliases add to it.
func (b *Budget) Spend(document *yaml.Node) error {
	m := meter{limit: FileGrowth, nodeSize: decodedNodeSize, anchors: map[*yaml.Node]int{}}
	m.size(document)
	b.spent += m.growth
	if b.spent > FileGrowth {
		return fmt.Errorf("%w to more than %d MiB: use fewer aliases, or smaller anchors", ErrTooLarge, FileGrowth>>20)
	}
	return nil
}

// meter computes the expanded size of a document, visiting each node once. Sizes are capped just past the limit, so
// they cannot overflow.
//
// For example, in {a: &a [x, x], b: &b [*a, *a], c: [*b, *b]} the size of a is recorded once, b counts as twice that,
// and c as twice b.
type meter struct {
	limit, nodeSize int
	anchors         map[*yaml.Node]int
	// growth is the size of all aliases so far.
	growth int
}

func (m *meter) size(node *yaml.Node) int {
	if node.Kind == yaml.AliasNode {
		size, measured := m.anchors[node.Alias]
		if !measured {
			// The alias is inside its own anchor, and expands without end.
			size = m.limit + 1
		}
		m.growth = min(m.growth+size, m.limit+1)
		return size
	}
	size := m.nodeSize + len(node.Value)
	for _, child := range node.Content {
		size = min(size+m.size(child), m.limit+1)
	}
	if node.Anchor != "" {
		m.anchors[node] = size
	}
	return size
}
