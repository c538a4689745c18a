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

// FileGrowth is how many bytes aliases may add to a file.
const FileGrowth = 16 << 20

// nodeSize is what a node takes besides its text, so that aliases of empty nodes count too.
const nodeSize = 2

// ErrTooLarge is wrapped by the error for YAML that is past its limit.
var ErrTooLarge = errors.New("YAML aliases expand")

// Check rejects a YAML stream that its aliases expand to more than limit bytes. A stream
// without aliases is not rejected for its size. One that may have aliases and does not
// parse cannot be measured, and gets the parser's error.
func Check(data []byte, limit int) error {
	if bytes.IndexByte(data, '&') < 0 || bytes.IndexByte(data, '*') < 0 || json.Valid(data) {
		return nil
	}
	m := meter{limit: limit, anchors: map[*yaml.Node]int{}}
	total := 0
	for decoder := yaml.NewDecoder(bytes.NewReader(data)); ; {
		var document yaml.Node
		if err := decoder.Decode(&document); errors.Is(err, io.EOF) {
			return nil
		} else if err != nil {
			return err
		}
		if total += m.size(&document); m.aliased && total > limit {
			return fmt.Errorf("%w to more than %d bytes", ErrTooLarge, limit)
		}
	}
}

// CheckFile is Check with the limit for a file: its own size plus FileGrowth.
func CheckFile(data []byte) error {
	err := Check(data, len(data)+FileGrowth)
	if errors.Is(err, ErrTooLarge) {
		return fmt.Errorf("%w the file by more than %d MiB: use fewer, or smaller anchors", ErrTooLarge, FileGrowth>>20)
	}
	return err
}

// meter visits each node once. Sizes stop just past the limit, so they cannot overflow.
type meter struct {
	limit   int
	anchors map[*yaml.Node]int
	aliased bool
}

func (m *meter) size(node *yaml.Node) int {
	if node.Kind == yaml.AliasNode {
		m.aliased = true
		if size, measured := m.anchors[node.Alias]; measured {
			return size
		}
		// The alias is inside its own anchor, and expands without end.
		return m.limit + 1
	}
	size := nodeSize + len(node.Value)
	for _, child := range node.Content {
		size = min(size+m.size(child), m.limit+1)
	}
	if node.Anchor != "" {
		m.anchors[node] = size
	}
	return size
}
