package dump

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"regexp"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	kjson "sigs.k8s.io/json"

	"github.com/minicp-dev/minicp/controlplane/internal/manifest"
	"github.com/minicp-dev/minicp/internal/textfile"
	"github.com/minicp-dev/minicp/internal/yamlfile"
)

// ReadFiles reads files, and the YAML and JSON files in and below directories. The path "-" stands for stdin.
func ReadFiles(ctx context.Context, stdin io.Reader, paths ...string) (*Dump, error) {
	d := &Dump{}
	err := manifest.EachFile(stdin, paths, func(name string, data []byte) error {
		text, err := textfile.Normalize(data)
		if err != nil {
			return fmt.Errorf("%s: %w", name, err)
		}
		items, err := file{name, withoutWarnings(withoutLogs(text))}.items(ctx)
		d.items = append(d.items, items...)
		return err
	})
	if err == nil && d.Empty() {
		err = fmt.Errorf("%s holds no Kubernetes objects", strings.Join(paths, ", "))
	}
	return d, err
}

// withoutLogs blanks the container logs that kubectl cluster-info dump puts between its lists. Line numbers stay.
func withoutLogs(text []byte) []byte {
	const start, end = "\n==== START logs for container ", "==== END logs for container "
	for rest := text; ; {
		i := bytes.Index(rest, []byte(start))
		if i < 0 {
			return text
		}
		section := rest[i:]
		title, _, _ := bytes.Cut(section[len(start):], []byte("\n"))
		last := append([]byte(end), title...)
		j := bytes.Index(section, last)
		if j < 0 {
			// The file is cut short here, which the parser then reports.
			return text
		}
		section, rest = section[:j+len(last)], section[j+len(last):]
		blank(section)
	}
}

// withoutWarnings blanks the lines that kubectl prints for a server's warnings, which a dump has if it was saved with 2>&1.
func withoutWarnings(text []byte) []byte {
	for line := range bytes.Lines(text) {
		if bytes.HasPrefix(line, []byte("Warning: ")) {
			blank(line)
		}
	}
	return text
}

// blank overwrites text with spaces, and keeps its line breaks.
func blank(text []byte) {
	for i, c := range text {
		if c != '\n' {
			text[i] = ' '
		}
	}
}

// file is the text of a file, or of a response.
type file struct {
	name string
	text []byte
}

// span is a part of a file.
type span struct{ start, end int }

// document is an object, or a list with its items cut out, so that they can be converted in parallel.
type document struct {
	span
	// header is the JSON of all but the items.
	header []byte
	items  []span
}

// head is the fields that tell what a JSON object is.
type head struct {
	metav1.TypeMeta
	Metadata struct {
		Name     string `json:"name"`
		Continue string `json:"continue"`
	} `json:"metadata"`
}

func (f file) line(offset int) int { return 1 + bytes.Count(f.text[:offset], []byte("\n")) }

func (f file) place(offset int) string { return fmt.Sprintf("%s, line %d", f.name, f.line(offset)) }

var startsAsJSON = regexp.MustCompile(`\A\s*\{\s*"`)

func (f file) items(ctx context.Context) ([]item, error) {
	if startsAsJSON.Match(f.text) {
		documents, err := f.splitJSON()
		if err == nil {
			return f.convert(ctx, documents, func(s span, _ bool) ([]byte, error) { return f.text[s.start:s.end], nil })
		} else if !bytes.Contains(f.text, []byte("\n---")) {
			return nil, err
		}
	}
	items, err := f.convert(ctx, f.splitYAML(true), f.yamlToJSON)
	if err != nil && strings.Contains(err.Error(), "names no anchor") {
		// An item refers to an anchor in another.
		return f.convert(ctx, f.splitYAML(false), f.yamlToJSON)
	}
	return items, err
}

// convert returns the objects of the documents. toJSON is called for each item, and for each document without a header.
func (f file) convert(ctx context.Context, documents []document, toJSON func(s span, isItem bool) ([]byte, error)) ([]item, error) {
	type job struct {
		span
		list *head // nil unless it is an item
	}
	var jobs []job
	for _, d := range documents {
		if d.items == nil {
			jobs = append(jobs, job{span: d.span})
			continue
		}
		header, err := yamlfile.Single(d.header)
		list := &head{}
		if err != nil || kjson.UnmarshalCaseSensitivePreserveInts(header, list) != nil || !list.isList() {
			// Read it whole. It is damaged, or an object that has a field named items.
			if err == nil && list.Kind == "" {
				return nil, fmt.Errorf("%s: the list that starts here has no kind: is the file cut short?", f.place(d.start))
			}
			jobs = append(jobs, job{span: d.span})
			continue
		}
		for _, s := range d.items {
			jobs = append(jobs, job{s, list})
		}
	}
	found := make([][]item, len(jobs))
	err := inParallel(ctx, len(jobs), func(i int) error {
		j := jobs[i]
		data, err := toJSON(j.span, j.list != nil)
		if err == nil && data != nil {
			found[i], err = itemsOf(data, j.list, func() string { return f.place(j.start) })
		}
		return err
	})
	return slices.Concat(found...), err
}

func (h *head) isList() bool {
	return h.Kind == "List" || strings.HasSuffix(h.Kind, "List") && h.Metadata.Name == ""
}

// itemsOf returns an object, or the objects in a list. The items of a typed list have no kind of their own.
func itemsOf(data []byte, list *head, place func() string) (items []item, _ error) {
	var own struct {
		head
		Items []json.RawMessage `json:"items"`
	}
	// An object whose fields have other types is reported when it is decoded.
	_ = kjson.UnmarshalCaseSensitivePreserveInts(data, &own)
	if list != nil && own.Kind == "" && own.APIVersion == "" {
		own.APIVersion, own.Kind = list.APIVersion, strings.TrimSuffix(list.Kind, "List")
	}
	switch {
	case own.APIVersion == "" || own.Kind == "":
		return nil, fmt.Errorf("%s: this is no Kubernetes object: it needs an apiVersion and a kind", place())
	case !own.isList():
		return []item{{own.GroupVersionKind(), data, place}}, nil
	}
	for i, member := range own.Items {
		more, err := itemsOf(member, &own.head, func() string { return fmt.Sprintf("%s, item %d", place(), i+1) })
		if err != nil {
			return nil, err
		}
		items = append(items, more...)
	}
	return items, nil
}
