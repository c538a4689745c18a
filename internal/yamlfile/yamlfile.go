// Package yamlfile converts users' YAML and JSON files to JSON, as kubectl does. Unlike kubectl, it never drops content
// silently, it limits alias expansion, and its errors never quote a value, which may be a secret.
package yamlfile

import (
	"bufio"
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"
	utilyaml "k8s.io/apimachinery/pkg/util/yaml"
	kjson "sigs.k8s.io/json"
	kyaml "sigs.k8s.io/yaml"

	"github.com/minicp-dev/minicp/internal/textfile"
	"github.com/minicp-dev/minicp/internal/yamllimit"
)

// Reader reads files whose aliases share one limit. The zero value is ready.
type Reader struct{ aliases yamllimit.Budget }

// Document is a non-empty document of a file.
type Document struct {
	// Number counts from 1, empty documents included.
	Number int
	JSON   []byte
}

// Single returns the JSON of a file that must hold one document.
func Single(data []byte) ([]byte, error) {
	documents, err := new(Reader).Documents(data)
	if err != nil {
		return nil, err
	}
	if len(documents) != 1 {
		return nil, fmt.Errorf("it must hold one document, and holds %d", len(documents))
	}
	return documents[0].JSON, nil
}

// Documents reads one file. Its errors start with the document's number.
func (r *Reader) Documents(data []byte) (documents []Document, err error) {
	if data, err = textfile.Normalize(data); err != nil {
		return nil, err
	}
	sections := utilyaml.NewYAMLReader(bufio.NewReader(bytes.NewReader(data)))
	for number, lines := 1, 0; ; {
		section, err := sections.Read()
		if errors.Is(err, io.EOF) {
			return documents, nil
		} else if err != nil {
			return nil, fmt.Errorf("document %d: only a comment may follow --- on its line", number)
		}
		values, err := r.cachedSection(section)
		if err != nil {
			// Parse it again after as many blank lines as precede it, so that the error has the file's line numbers.
			_, placed := new(Reader).section(append(bytes.Repeat([]byte("\n"), lines), section...))
			return nil, fmt.Errorf("document %d: %w", number, cmp.Or(placed, err))
		}
		for _, value := range values {
			if string(value) != "null" {
				documents = append(documents, Document{number, value})
			}
			number++
		}
		lines += bytes.Count(section, []byte("\n")) + 1
	}
}

// section reads what lies between two separators: JSON values, or one YAML document.
func (r *Reader) section(text []byte) ([][]byte, error) {
	if values, ok := splitJSON(text); ok {
		for _, value := range values {
			if repeated, _ := kjson.UnmarshalStrict(value, new(any), kjson.DisallowDuplicateFields); len(repeated) > 0 {
				return nil, repeated[0]
			}
		}
		return values, nil
	}
	if err := r.check(text); err != nil {
		return nil, err
	}
	value, err := kyaml.YAMLToJSON(text)
	if err != nil && strings.Contains(err.Error(), "excessive aliasing") {
		return nil, err
	} else if err != nil {
		return nil, errors.New("a value does not fit its tag, or cannot be represented in JSON, like .inf: put it in quotes")
	}
	return [][]byte{value}, nil
}

func splitJSON(text []byte) (values [][]byte, ok bool) {
	for decoder := json.NewDecoder(bytes.NewReader(text)); ; {
		var value json.RawMessage
		if err := decoder.Decode(&value); err != nil {
			return values, errors.Is(err, io.EOF) && len(values) > 0
		}
		values = append(values, value)
	}
}

// check rejects YAML that the conversion to JSON would partly drop, or would need too much memory for.
func (r *Reader) check(text []byte) error {
	decoder := yaml.NewDecoder(bytes.NewReader(text))
	var document yaml.Node
	switch err := decoder.Decode(&document); {
	case errors.Is(err, io.EOF):
		return nil
	case err != nil && strings.Contains(err.Error(), "unknown anchor"):
		return errors.New("an alias names no anchor: put a value that starts with * in quotes")
	case err != nil:
		return err
	}
	if err := decoder.Decode(new(yaml.Node)); !errors.Is(err, io.EOF) {
		return errors.New("more follows its end: put --- between documents")
	}
	if err := r.aliases.Spend(&document); err != nil {
		return err
	}
	return checkKeys(&document)
}

// checkKeys rejects duplicate keys. The libraries' strict modes cannot be used, because they also reject a key that
// overrides one from a merge (<<).
func checkKeys(node *yaml.Node) error {
	if node.Kind == yaml.MappingNode {
		lines := map[string]int{}
		for pair := range slices.Chunk(node.Content, 2) {
			line, key := pair[0].Line, cmp.Or(pair[0].Alias, pair[0])
			if key.Kind != yaml.ScalarNode || key.Tag == "!!null" {
				return fmt.Errorf("line %d: a key must be text: put it in quotes, or render the template first", line)
			}
			if first, repeated := lines[key.Value]; repeated && key.Tag != "!!merge" {
				return fmt.Errorf("line %d: key %q is on line %d already: remove one, or put --- between documents", line, key.Value, first)
			}
			lines[key.Value] = line
		}
	}
	for _, child := range node.Content {
		if err := checkKeys(child); err != nil {
			return err
		}
	}
	return nil
}
