package yamlfile

import (
	"strings"
	"testing"
)

func TestDocuments(t *testing.T) {
	for text, want := range map[string]string{
		"a: 1\n---\n# nothing\n---\nb: yes\n...\n":        `{"a":1} {"b":true}`,
		`{"a":"& *"}` + "\n{\"b\":2}\n---\n{c: 3}":        `{"a":"& *"} {"b":2} {"c":3}`,
		"a: &a {x: 1, z: 2}\nb: {<<: *a, x: 3}":           `{"a":{"x":1,"z":2},"b":{"x":3,"z":2}}`,
		"a: &a {x: 1}\nb: &b {z: 2}\nc: {<<: *a, <<: *b}": `{"a":{"x":1},"b":{"z":2},"c":{"x":1,"z":2}}`,
	} {
		documents, err := new(Reader).Documents([]byte(text))
		var got []string
		for _, document := range documents {
			got = append(got, string(document.JSON))
		}
		if err != nil || strings.Join(got, " ") != want {
			t.Errorf("%q gave %s, %v", text, got, err)
		}
	}
}

func TestMistakesAreNamedWithoutTheirValues(t *testing.T) {
	aliases := "a: &a " + strings.Repeat("x", 100_000) + "\nb: [" + strings.Repeat("*a,", 100) + "]\n"
	for text, want := range map[string]string{
		"a: 1\n---\nkind: A\nb: hunter2\nkind: B": `document 2: line 5: key "kind" is on line 3 already`,
		"a: [{b: hunter2, b: hunter2}]":           `key "b" is on line 1 already`,
		`{"a": {"b": "hunter2", "b": 1}}`:         `duplicate field "a.b"`,
		"{a: 1}\n{b: hunter2}":                    "put --- between documents",
		"  a: 1\nb: hunter2":                      "put --- between documents",
		"a: 1\n...\nb: hunter2":                   "put --- between documents",
		"a: 1\n--- {b: hunter2}":                  "only a comment may follow",
		"a: *hunter2":                             "names no anchor",
		"a: {{hunter2}}":                          "line 1: a key must be text",
		"~: hunter2":                              "line 1: a key must be text",
		"a: !!int hunter2":                        "does not fit its tag",
		"a: &a [*a]":                              "aliases expand",
		aliases + "---\n" + aliases:               "document 2: YAML aliases expand to more than 16 MiB",
	} {
		_, err := new(Reader).Documents([]byte(text))
		if err == nil || !strings.Contains(err.Error(), want) || strings.Contains(err.Error(), "hunter2") {
			t.Errorf("%.60q gave %v, want %s", text, err, want)
		}
	}
}
