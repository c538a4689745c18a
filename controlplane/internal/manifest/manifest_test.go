package manifest

import (
	"errors"
	"os"
	"path/filepath"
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
		"nested List":     `{"apiVersion": "v1", "kind": "List", "items": [` + a + `, {"apiVersion": "v1", "kind": "List", "items": [` + b + "]}]}",
		"List":            `{"apiVersion": "v1", "kind": "List", "items": [` + a + "," + b + "]}",
	} {
		got, err := Parse(name, []byte(text))
		if err != nil || len(got) != 2 || !reflect.DeepEqual(got[0].Object, want[0].Object) || !reflect.DeepEqual(got[1].Object, want[1].Object) {
			t.Errorf("%s: got %v, %v", name, got, err)
		}
	}
}

func TestBadObjectsAreNamedWithoutSecrets(t *testing.T) {
	const secret = "{apiVersion: v1, kind: Secret, metadata: {name: s}, "
	for text, want := range map[string]string{
		secret + "stringData: {pin: 424242}}":                                              "stringData.pin needs text",
		secret + "data: {pin: '424242!'}}":                                                 "data.pin is not base64",
		secret + "stringData: [424242]}":                                                   "stringData needs keys and values",
		secret + "stringdata: {pin: '424242'}}":                                            `unknown field "stringdata"`,
		"{stringData: {pin: '424242'}}":                                                    "needs an apiVersion and a kind",
		"{apiVersion: v1, kind: List, item: [" + secret + "}]}":                            "needs a list under the key items",
		"{apiVersion: v1, kind: PodList, items: [{spec: {overhead: {cpu: 1e999999999}}}]}": "item 1: spec.overhead.cpu: quantity is out of range",
	} {
		if _, err := Parse("file", []byte(text)); err == nil || !strings.Contains(err.Error(), want) || strings.Contains(err.Error(), "424242") {
			t.Errorf("%s gave %v, want %s", text, err, want)
		}
	}
}

func TestReadFollowsLinksOnce(t *testing.T) {
	root, elsewhere := t.TempDir(), t.TempDir()
	if err := errors.Join(
		os.WriteFile(filepath.Join(elsewhere, "a.yaml"), []byte(clean), 0o600),
		os.WriteFile(filepath.Join(root, "empty.yaml"), nil, 0o600),
		os.Symlink(elsewhere, filepath.Join(root, "linked")),
		os.Symlink(elsewhere, filepath.Join(root, "again")),
		os.Symlink(root, filepath.Join(elsewhere, "loop")),
	); err != nil {
		t.Skip(err)
	}
	if got, err := Read(root, filepath.Join(root, "empty.yaml")); err != nil || len(got) != 2 {
		t.Errorf("got %v, %v", got, err)
	}
}
