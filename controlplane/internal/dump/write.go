package dump

import (
	"bufio"
	"encoding/json"
	"io"

	"sigs.k8s.io/yaml"
)

// Write writes the objects as one List, without Secrets' values. It returns a summary.
func (d *Dump) Write(out io.Writer, keepValues, asJSON bool) ([]string, error) {
	// The kind comes last, as with kubectl, so that a file that is cut short is not taken for a smaller cluster.
	start, separator, end := "apiVersion: v1\nitems:\n", "", "kind: List\n"
	if asJSON {
		start, separator, end = `{"apiVersion": "v1", "items": [`+"\n", ",\n", "\n"+`], "kind": "List"}`+"\n"
	}
	// A bufio.Writer keeps its first error for Flush.
	w, values, summary := bufio.NewWriter(out), redactor{}, d.notes.clone()
	_, _ = w.WriteString(start)
	for i, it := range d.items {
		obj, err := it.fields()
		if err != nil {
			return nil, err
		}
		obj.SetManagedFields(nil)
		if dropSecrets(obj); !keepValues {
			values.redact(obj)
		}
		var data []byte
		if asJSON {
			data, err = json.Marshal(obj.Object)
		} else {
			data, err = yaml.Marshal([]map[string]any{obj.Object})
		}
		if err != nil {
			return nil, err
		}
		if i > 0 {
			_, _ = w.WriteString(separator)
		}
		_, _ = w.Write(data)
		summary.add("Dumped", it.kind.Kind, 1)
	}
	_, _ = w.WriteString(end)
	return summary.lines("Dumped", unreadable, partial), w.Flush()
}
