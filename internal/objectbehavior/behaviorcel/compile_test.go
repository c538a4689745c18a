package behaviorcel

import (
	"encoding/json"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/yaml"

	"github.com/minicp-dev/minicp/internal/objectbehavior"
)

func compile(t *testing.T, spec string) (*Program, error) {
	t.Helper()
	b := &objectbehavior.ObjectBehavior{Spec: objectbehavior.ObjectBehaviorSpec{Resource: "widgets.example.com"}}
	if err := yaml.UnmarshalStrict([]byte(spec), &b.Spec); err != nil {
		t.Fatal(err)
	}
	program, errs := Compile(b)
	return program, errs.ToAggregate()
}

func TestMistakesNameTheirField(t *testing.T) {
	for spec, want := range map[string]string{
		`resource: ""`:                           "spec.resource: Required",
		`resource: Widget`:                       "spec.resource: Invalid",
		`resource: objectbehaviors.minicp.dev`:   "cannot select it",
		`when: "object.a =="`:                    "spec.when: Invalid",
		`when: "1 + 1"`:                          "must evaluate to bool",
		`after: soon`:                            "spec.after: Invalid",
		`after: -1s`:                             "spec.after: Invalid",
		`conditions: [{type: A, status: Maybe}]`: "spec.conditions[0].status: Unsupported",
		`status: {a: [{b: "${HOME}"}]}`:          "spec.status.a[0].b: Invalid",
		`status: {a: "${1"}`:                     "no closing }",
		`status: {"${1}": a}`:                    "a key cannot hold",
		`status: 3`:                              "spec.status: Invalid value: must be an object",
		`create: [{apiVersion: v1, kind: "${'Secret'}", metadata: {name: a}}]`: "spec.create[0].kind",
		`create: [{apiVersion: v1, kind: Secret}]`:                             "spec.create[0].metadata.name: Required",
		`status: {a: "` + strings.Repeat("${1}", 501) + `"}`:                   "at most 500 expressions",
	} {
		if _, err := compile(t, spec); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%.80s gave %v, want %s", spec, err, want)
		}
	}
}

func TestValues(t *testing.T) {
	obj := &unstructured.Unstructured{Object: map[string]any{
		"n": int64(3), "text": "a\"}, b: ${1}\n", "large": strings.Repeat("x", 1<<20), "list": slices.Repeat([]any{int64(1)}, 200),
	}}
	for value, want := range map[string]string{
		"${object.n}":                         `3`,
		"n=${object.n}!":                      `"n=3!"`,
		"${object.n > 1}":                     `true`,
		"${object.text}":                      `"a\"}, b: ${1}\n"`,
		"${{'a': {'b': '}'}}}":                `{"a":{"b":"}"}}`,
		"$${HOME} $5":                         `"${HOME} $5"`,
		"${object.?none}":                     `null`,
		"${bytes('a')}":                       `"YQ=="`,
		"${now + duration('1h')}":             `"1970-01-01T01:00:00Z"`,
		"${object.none}":                      "spec.status.v: no such key",
		"${object.list.map(i, object.large)}": "exceed 3 MiB",
		"${object.list.all(a, object.list.all(b, object.list.all(c, a == c)))}": "cost limit exceeded",
	} {
		program, err := compile(t, "status: {v: "+strconv.Quote(value)+"}")
		if err != nil {
			t.Fatal(err)
		}
		effects, err := program.Evaluate(obj, time.Unix(0, 0))
		got, _ := json.Marshal(effects.Status["v"])
		if err == nil && string(got) != want || err != nil && !strings.Contains(err.Error(), want) {
			t.Errorf("%s gave %.80s and %v, want %s", value, got, err, want)
		}
	}
}
