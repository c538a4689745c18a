package manifest

import (
	"reflect"
	"strings"
	"testing"

	"golang.org/x/text/encoding/unicode"
)

const clean = `apiVersion: v1
kind: ConfigMap
metadata: {name: a, labels: {app: web}, annotations: {app: web}}
data:
  text: |
    größe
    two
---
apiVersion: v1
kind: Secret
metadata: {name: b}
`

func TestManifestsAsPeopleSaveThem(t *testing.T) {
	want, err := Parse("clean", []byte(clean))
	if err != nil || len(want) != 2 {
		t.Fatalf("got %v, %v", want, err)
	}
	const (
		a = `{"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "a", "labels": {"app": "web"}, "annotations": {"app": "web"}}, "data": {"text": "größe\ntwo\n"}}`
		b = `{"apiVersion": "v1", "kind": "Secret", "metadata": {"name": "b"}}`
	)
	crlf := strings.ReplaceAll(clean, "\n", "\r\n")
	wide, _ := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(crlf)
	for name, text := range map[string]string{
		"CRLF": crlf, "CR": strings.ReplaceAll(clean, "\n", "\r"), "byte order mark": "\ufeff" + clean, "UTF-16": wide,
		"empty documents": "---\n# nothing\n---\n" + clean + "---\n",
		"anchors":         strings.Replace(clean, "{app: web}, annotations: {app: web}", "&both {app: web}, annotations: *both", 1),
		"JSON":            a + "\n" + b,
		"List":            `{"apiVersion": "v1", "kind": "List", "items": [` + a + "," + b + "]}",
	} {
		got, err := Parse(name, []byte(text))
		if err != nil || len(got) != 2 || !reflect.DeepEqual(got[0].Object, want[0].Object) || !reflect.DeepEqual(got[1].Object, want[1].Object) {
			t.Errorf("%s: got %v, %v", name, got, err)
		}
	}
}
