package configfile

import (
	"reflect"
	"strings"
	"testing"
	"time"

	"golang.org/x/text/encoding/unicode"
)

const (
	head  = "apiVersion: minicp.dev/v1alpha1\nkind: Cluster\n"
	clean = head + `nodePools:
- {name: a, count: 2, capacity: {cpu: 4}}
- {name: b, count: 2, capacity: {cpu: 4}}
behaviors:
- {name: crash, exitCode: 1}
faults:
- {verb: get, latency: 2s}
`
)

func TestFilesAsPeopleSaveThem(t *testing.T) {
	want, _, err := parse([]byte(clean))
	if err != nil {
		t.Fatal(err)
	}
	if want.NodePools[1].Capacity.Cpu().Value() != 4 || want.Behaviors[0].ExitCode.IntValue() != 1 || want.Faults[0].Latency != 2*time.Second {
		t.Fatalf("got %+v", want)
	}
	crlf := strings.ReplaceAll(clean, "\n", "\r\n")
	wide, _ := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(crlf)
	for name, text := range map[string]string{
		"CRLF": crlf, "byte order mark": "\ufeff" + clean, "UTF-16": wide,
		"empty documents": "---\n# nothing\n---\n" + clean + "---\n",
		"anchors":         strings.NewReplacer("- {name: a", "- &a {name: a", "b, count: 2, capacity: {cpu: 4}", "b, <<: *a").Replace(clean),
		"JSON": "{\n\t" + `"apiVersion": "minicp.dev/v1alpha1", "kind": "Cluster", "faults": [{"verb": "get", "latency": "2s"}], "behaviors": [{"name": "crash", "exitCode": 1}],
	"nodePools": [{"name": "a", "count": 2, "capacity": {"cpu": "4"}}, {"name": "b", "count": 2, "capacity": {"cpu": 4}}]}`,
	} {
		if got, _, err := parse([]byte(text)); err != nil || !reflect.DeepEqual(got, want) {
			t.Errorf("%s: got %+v, %v", name, got, err)
		}
	}
}

func TestMistakesAreNamed(t *testing.T) {
	for text, want := range map[string]string{
		head + "pools: []":                                     `line 3: unknown key "pools": the nearest is "nodePools"`,
		head + "behaviours: []":                                `the nearest is "behaviors"`,
		head + "nodePools:\n- name: a\n  cuont: 1":             `line 5: unknown key "cuont": the nearest is "count"`,
		head + "behaviors:\n- exitcode: 1":                     `line 4: unknown key "exitcode": the nearest is "exitCode"`,
		head + "nodes: many":                                   "line 3: nodes needs a whole number",
		head + "nodes: 1\nnodes: 2":                            "already defined at line 3",
		head + "controllers: deployment":                       "line 3: controllers needs a list",
		head + "faults:\n- latency: 5":                         "line 4: latency needs a duration with its unit",
		head + "faults:\n- verb: get\n  latncy: 5s":            `line 5: unknown key "latncy": the nearest is "latency"`,
		head + "nodePools:\n- labels: {gpu: true}":             "line 4: gpu needs text",
		head + "nodePools:\n- capacity: {cpu: 4GB}":            "line 4: cpu: quantities",
		head + "---\n" + head:                                  "line 4: a second document",
		head + "faults: &a [*a]":                               "aliases expand",
		head + "nodePools:\n- capacity: {cpu: '1e-999999999'}": "line 4: cpu: quantity is out of range",
		head + "nodePools:\n- capacity: {cpu: 1e999999999}":    "line 4: cpu: quantity is out of range",
		head + "controllers: [&a " + strings.Repeat("x", 500_000) + strings.Repeat(", *a", 400) + "]": "aliases expand",
		"apiVersion: v2\nkind: Cluster\nnew: 1":                                                       "reads files with apiVersion: minicp.dev/v1alpha1",
		"apiversion: v1\nkind: Cluster":                                                               `the nearest is "apiVersion"`,
		"# nothing":                                                                                   "holds no configuration",
	} {
		if _, _, err := parse([]byte(text)); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%.80q gave %v, want %s", text, err, want)
		}
	}
}

func FuzzParse(f *testing.F) {
	f.Add(clean)
	f.Add(head + "nodePools: [&a {count: 1}, {<<: [*a]}]")
	f.Fuzz(func(t *testing.T, text string) {
		if file, _, err := parse([]byte(text)); err == nil && (file.Kind != kind || file.APIVersion != apiVersion) {
			t.Errorf("took %+v", file)
		}
	})
}
