package parity

import (
	"fmt"
	"maps"
	"math/rand/v2"
	"net/http"
	"path"
	"reflect"
	"slices"
	"strconv"
	"strings"
	"testing"

	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/intstr"

	"github.com/minicp-dev/minicp/controlplane/internal/kinds"
)

// seed is a valid object whose fields are changed one at a time; see testdata/seeds.yaml.
type seed struct {
	Base   string `json:"base"`
	Set    object `json:"set"`
	Under  string `json:"under"`
	Update string `json:"update"`
}

type mutation struct {
	keys  []string
	value any
}

func (m mutation) String() string {
	return fmt.Sprintf("%s = %.40s", strings.Join(m.keys, "."), encode(m.value))
}

// mutations lists the changes to a value and all within it. They follow its Go type, so absent fields get set too.
func mutations(keys []string, goType reflect.Type, value any) (all []mutation) {
	try := func(values ...any) {
		for _, other := range values {
			if encode(other) != encode(value) {
				all = append(all, mutation{keys, other})
			}
		}
	}
	within := func(key string, goType reflect.Type, value any) {
		all = append(all, mutations(append(slices.Clip(keys), key), goType, value)...)
	}
	if goType.Kind() == reflect.Pointer {
		goType = goType.Elem()
	}
	members, _ := value.(object)
	switch try(nil); {
	case goType == reflect.TypeFor[resource.Quantity]():
		try("0", "-1", "1500u", "3Ti")
	case goType == reflect.TypeFor[intstr.IntOrString]():
		try(0, -1, 70000, "web", "0%", "101%", "7")
	case goType == reflect.TypeFor[metav1.Time](), goType == reflect.TypeFor[metav1.MicroTime]():
		try("2020-01-01T00:00:00.000000Z")
	case goType == reflect.TypeFor[[]byte](), goType == reflect.TypeFor[runtime.RawExtension]():
		try("eA==")
	case goType == reflect.TypeFor[metav1.ObjectMeta]():
		within("name", reflect.TypeFor[string](), members["name"])
		all = append(all, mutation{append(slices.Clip(keys), "finalizers"), []any{"plain"}},
			mutation{append(slices.Clip(keys), "labels", "a b"), "c"}, mutation{append(slices.Clip(keys), "annotations", "a"), "b"})
	case goType.Kind() == reflect.String:
		try("", "a", "a.b", "A_b c", "/a/../b", strings.Repeat("x", 64))
	case goType.Kind() == reflect.Bool:
		try(true, false)
	case goType.Kind() == reflect.Int32, goType.Kind() == reflect.Int64:
		try(-1, 0, 2, 200000)
	case goType.Kind() == reflect.Slice && len(items(value)) > 0:
		try(append(slices.Clip(items(value)), items(value)[0]))
		for i, item := range items(value) {
			within(strconv.Itoa(i), goType.Elem(), item)
		}
	case goType.Kind() == reflect.Slice:
		try([]any{decode[any](encode(reflect.Zero(goType.Elem()).Interface()))})
	case goType.Kind() == reflect.Map:
		for _, key := range slices.Sorted(maps.Keys(members)) {
			within(key, goType.Elem(), members[key])
		}
		all = append(all, mutation{append(slices.Clip(keys), "a b"), "1234"}, mutation{append(slices.Clip(keys), "example.com/a"), "1234"})
	case goType.Kind() == reflect.Struct:
		try(object{})
		for _, member := range reflect.VisibleFields(goType) {
			name, _, _ := strings.Cut(member.Tag.Get("json"), ",")
			if inline := len(member.Index) == 1 || goType.Field(member.Index[0]).Name != "ObjectMeta"; members != nil && name != "" && inline {
				within(name, member.Type, members[name])
			}
		}
	}
	return all
}

// TestMutations compares the verdicts on objects that are one field away from a valid one.
func TestMutations(t *testing.T) {
	t.Parallel()
	s, bases, seeds := connect(t), readYAML[library](t, "testdata/cases/bases.yaml"), readYAML[map[string]seed](t, "testdata/seeds.yaml")
	s.createNamespace(t, "seeds", nil)
	for name, seed := range seeds {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			p := player{t: t, server: s, library: bases, name: name, ns: "seeds"}
			base := p.expand(bases.Bases[seed.Base]).(object)
			if lookup(base, "metadata.name") == nil {
				base["metadata"] = object{"name": name}
			}
			valid := p.body("create", base, p.expand(seed.Set)).(object)
			r := request{method: http.MethodPost, path: s.collection(valid, p.ns), body: valid}
			if seed.Update != "" {
				created := s.call(t, r)
				if !created.ok() {
					t.Fatal(created.body["message"])
				}
				stored := path.Join(r.path, lookup(valid, "metadata.name").(string))
				defer s.remove(t, stored)
				r.method, r.path = http.MethodPut, path.Join(stored, seed.Update)
				if status := valid["status"]; status != nil {
					created.body["status"] = status
					created = s.call(t, request{method: http.MethodPut, path: stored + "/status", body: created.body})
				}
				valid = assign(created.body, []string{"metadata", "managedFields"}, nil, false).(object)
			}
			r.path += "?dryRun=All"
			mutate(t, s, r, valid, seed.Under, openRecording(t, "seed-"+name))
		})
	}
}

func mutate(t *testing.T, s *server, r request, valid object, under string, answers *recording) {
	judge := func(body any) answer {
		r.body, r.accept = body, ""
		got := s.call(t, r)
		a := summarize(got, nil, nil)
		if strings.HasPrefix(under, "status") && got.ok() {
			r.accept = asTable
			a.addTable(s.call(t, r).body)
		}
		return a
	}
	unchanged := judge(valid)
	if unchanged["reason"] != "" {
		t.Fatalf("the seed is refused: %v", unchanged)
	}
	answers.compare(t, "unchanged", unchanged)

	typed := must(kinds.Scheme().New(schema.FromAPIVersionAndKind(valid["apiVersion"].(string), valid["kind"].(string))))(t)
	all := slices.DeleteFunc(mutations(nil, reflect.TypeOf(typed), valid), func(m mutation) bool {
		at := strings.Join(m.keys, ".")
		return len(m.keys) == 0 || at == "kind" || at == "apiVersion" || !strings.HasPrefix(at, under) ||
			m.keys[0] == "status" && !strings.HasPrefix(under, "status")
	})
	if *record == "" && *sampleSize > 0 {
		rand.New(rand.NewPCG(*sampleSeed, 0)).Shuffle(len(all), func(i, j int) { all[i], all[j] = all[j], all[i] })
		all = all[:min(len(all), *sampleSize)]
	}
	names := answer{}
	for _, m := range all {
		got := judge(assign(decode[any](encode(valid)), m.keys, m.value, false))
		// Only what the mutation changed is kept.
		for key, before := range unchanged {
			if now, present := got[key]; !present && got["reason"] == "" {
				got[key] = "<gone>"
			} else if now == before && key != "http" {
				delete(got, key)
			}
		}
		names.add("", m.String(), "")
		answers.compare(t, names[""], got)
	}
}
