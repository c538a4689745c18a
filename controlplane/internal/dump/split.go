package dump

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"

	"sigs.k8s.io/yaml"

	"github.com/minicp-dev/minicp/internal/yamlfile"
	"github.com/minicp-dev/minicp/internal/yamllimit"
)

// skip measures a JSON value, and keeps nothing of it.
type skip struct{ length int }

func (s *skip) UnmarshalJSON(data []byte) error {
	s.length = len(data)
	return nil
}

// splitJSON finds the objects in a stream of them, and the items of each.
func (f file) splitJSON() (documents []document, _ error) {
	decoder := json.NewDecoder(bytes.NewReader(f.text))
	for {
		d, err := f.nextJSON(decoder)
		if err == nil {
			documents = append(documents, d)
			continue
		}
		rest := f.text[d.start:]
		if len(bytes.TrimSpace(rest)) == 0 {
			return documents, nil
		}
		// The offsets of a decoder that has read tokens are not those of the file, so read the document again.
		err = cmp.Or(json.NewDecoder(bytes.NewReader(rest)).Decode(&skip{}), err)
		if syntax, ok := errors.AsType[*json.SyntaxError](err); ok {
			return nil, fmt.Errorf("%s: %w", f.place(d.start+int(syntax.Offset)-1), err)
		} else if errors.Is(err, io.ErrUnexpectedEOF) {
			return nil, fmt.Errorf("%s: the JSON ends early: is the file cut short?", f.place(len(f.text)))
		}
		return nil, fmt.Errorf("%s: %w", f.place(int(decoder.InputOffset())), err)
	}
}

func (f file) nextJSON(decoder *json.Decoder) (d document, _ error) {
	d.start = int(decoder.InputOffset())
	if token, err := decoder.Token(); err != nil || token != json.Delim('{') {
		return d, cmp.Or(err, errors.New("this is no Kubernetes object"))
	}
	d.start = int(decoder.InputOffset()) - 1
	var items span
	for decoder.More() {
		name, err := decoder.Token()
		if err != nil {
			return d, err
		}
		if name != "items" || !bytes.HasPrefix(bytes.TrimLeft(f.text[decoder.InputOffset():], ": \t\n"), []byte("[")) {
			if err := decoder.Decode(&skip{}); err != nil {
				return d, err
			}
			continue
		}
		if _, err := decoder.Token(); err != nil {
			return d, err
		}
		for items.start = int(decoder.InputOffset()); decoder.More(); {
			var value skip
			if err := decoder.Decode(&value); err != nil {
				return d, err
			}
			items.end = int(decoder.InputOffset())
			d.items = append(d.items, span{items.end - value.length, items.end})
		}
		if _, err := decoder.Token(); err != nil {
			return d, err
		}
	}
	_, err := decoder.Token()
	if d.end = int(decoder.InputOffset()); d.items != nil {
		d.header = slices.Concat(f.text[d.start:items.start], f.text[items.end:d.end])
	}
	return d, err
}

// splitYAML finds the documents and, if cutItems is set, the items of each list in block style.
func (f file) splitYAML(cutItems bool) (documents []document) {
	var (
		d       document
		offset  int
		inItems bool
		indent  int // of the items' dashes
	)
	for line := range bytes.Lines(f.text) {
		start, content := offset, bytes.TrimLeft(line, " ")
		offset += len(line)
		depth, blank := len(line)-len(content), len(content) == 0 || content[0] == '\n' || content[0] == '#'
		first := len(d.items) == 0
		switch {
		case bytes.HasPrefix(line, []byte("---")) && (len(bytes.TrimSpace(line)) == 3 || bytes.HasPrefix(bytes.TrimSpace(line[3:]), []byte("#"))):
			d.end = start
			documents, d, inItems = append(documents, d), document{span: span{start: offset}}, false
		case inItems && (first || depth == indent) && (bytes.HasPrefix(content, []byte("- ")) || string(content) == "-\n"):
			indent, d.items = depth, append(d.items, span{start, offset})
		case inItems && !first && (blank || depth > 0):
			d.items[len(d.items)-1].end = offset
		default:
			inItems = inItems && blank || cutItems && first && string(bytes.TrimRight(line, " \n")) == "items:"
			if !blank && cutItems && len(d.header) < maxHeader {
				d.header = append(d.header, line...)
			}
		}
	}
	d.end = offset
	return append(documents, d)
}

// maxHeader is far more than the fields of a list take besides its items.
const maxHeader = 64 << 10

// yamlToJSON converts a document or an item. It returns nil for an empty document.
func (f file) yamlToJSON(s span, isItem bool) ([]byte, error) {
	text := f.text[s.start:s.end]
	err := yamllimit.Check(text, 16*len(text))
	var data []byte
	if err == nil && !bytes.Contains(text, []byte("\n...")) {
		data, err = yaml.YAMLToJSONStrict(text)
	}
	if err != nil || data == nil {
		// That reader takes twice as long, but its errors quote no value. The blank lines give them the file's line numbers.
		documents, err := new(yamlfile.Reader).Documents(append(bytes.Repeat([]byte("\n"), f.line(s.start)-1), text...))
		if err != nil {
			return nil, fmt.Errorf("%s: %s", f.place(s.start), strings.TrimPrefix(err.Error(), "document 1: "))
		} else if len(documents) != 1 {
			return nil, fmt.Errorf("%s: this is not one YAML document", f.place(s.start))
		}
		data = documents[0].JSON
	}
	switch {
	case string(data) == "null":
		return nil, nil
	case isItem:
		// An item is parsed with its dash, as a list of one.
		return data[1 : len(data)-1], nil
	}
	return data, nil
}
