package parity

import (
	"cmp"
	"fmt"
	"maps"
	"math/rand/v2"
	"net/http"
	"path"
	"reflect"
	"regexp"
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
	Skip   string `json:"skip"`
	Update string `json:"update"`
	Post   string `json:"post"`
	Body   object `json:"body"`
}

// readSeeds adds to each seed that creates a whole object a twin that updates it.
func readSeeds(t *testing.T) map[string]seed {
	seeds := readYAML[map[string]seed](t, "testdata/seeds.yaml")
	for name, twin := range maps.Clone(seeds) {
		if _, given := seeds[name+"-update"]; !given && twin.Under+twin.Update+twin.Post == "" && twin.Base != "pod" && twin.Base != "svc" {
			twin.Update, twin.Skip = ".", cmp.Or(twin.Skip, "spec.template.spec")
			seeds[name+"-update"] = twin
		}
	}
	return seeds
}

// covers tells whether a mutation is one of the seed's. An update also gets those of
// metadata and of whole sections, which show what its endpoint ignores.
func (s seed) covers(m mutation) bool {
	at := strings.Join(m.keys, ".")
	switch {
	case at == "" || at == "kind" || at == "apiVersion" || s.Skip != "" && strings.HasPrefix(at, s.Skip):
		return false
	case s.Update != "" && (len(m.keys) == 1 || m.keys[0] == "metadata"):
		return at != "metadata.name" && at != "metadata"
	}
	return strings.HasPrefix(at, s.Under) && (m.keys[0] != "status" || strings.HasPrefix(s.Under, "status"))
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
			mutation{append(slices.Clip(keys), "labels", "a b"), "c"}, mutation{append(slices.Clip(keys), "labels", "b"), "c"},
			mutation{append(slices.Clip(keys), "annotations", "a"), "b"})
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

// TestMutations compares the answers to objects that are one field away from a valid one.
func TestMutations(t *testing.T) {
	t.Parallel()
	s, bases := connect(t), readYAML[library](t, "testdata/cases/bases.yaml")
	s.createNamespace(t, "seeds", nil)
	chosen := regexp.MustCompile(currentProfile(t).Seeds)
	for name, seed := range readSeeds(t) {
		if !chosen.MatchString(name) || !s.serves(bases.Bases[seed.Base], seed.Update+seed.Post) && *profileName != defaultProfile {
			continue
		}
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			p := player{t: t, server: s, library: bases, name: name, ns: "seeds"}
			if seed.Base == "limits" || seed.Base == "quota" { // These would change how other seeds are admitted.
				p.ns = name
				s.createNamespace(t, name, nil)
			}
			r, valid := p.prepare(seed)
			mutate(t, s, r, valid, seed, openRecording(t, "seed-"+name))
		})
	}
}

// TestEveryWritableResourceHasASeed leaves out the kinds that are minicp's own, or whose rules are a library's.
func TestEveryWritableResourceHasASeed(t *testing.T) {
	t.Parallel()
	s, bases := connect(t), readYAML[library](t, "testdata/cases/bases.yaml")
	updated := map[string]bool{}
	for _, seed := range readSeeds(t) {
		if base := bases.Bases[seed.Base]; seed.Update != "" {
			updated[path.Join(base["apiVersion"].(string), path.Base(s.collection(base, "")), seed.Update)] = true
		}
	}
	exempt := regexp.MustCompile(`^(minicp\.dev|apiextensions|apiregistration)|/proxy$`)
	for key, entry := range s.resources {
		if slices.Contains(entry.Verbs, "update") && !updated[key] && !exempt.MatchString(key) {
			t.Errorf("no seed updates %s", key)
		}
	}
}

// prepare stores what a seed needs, and returns its request and the valid body for it.
func (p *player) prepare(seed seed) (request, object) {
	t, base := p.t, p.expand(p.Bases[seed.Base]).(object)
	if lookup(base, "metadata.name") == nil {
		base["metadata"] = object{"name": p.name}
	}
	valid := p.body("create", base, p.expand(seed.Set)).(object)
	collection := p.collection(valid, p.ns)
	if seed.Update+seed.Post == "" {
		return request{method: http.MethodPost, path: collection}, valid
	}
	succeed := func(method, at string, body any) object {
		got := p.call(t, request{method: method, path: at, body: body})
		if !got.ok() {
			t.Fatalf("%s %s: %v", method, at, got.body["message"])
		}
		return got.body
	}
	stored, at := succeed(http.MethodPost, collection, valid), path.Join(collection, lookup(valid, "metadata.name").(string))
	t.Cleanup(func() { p.remove(t, at) })
	if status := valid["status"]; status != nil {
		stored["status"] = status
		stored = succeed(http.MethodPut, at+"/status", stored)
	}
	switch {
	case seed.Post != "":
		return request{method: http.MethodPost, path: at + "/" + seed.Post}, p.expand(seed.Body).(object)
	case seed.Update == "scale":
		stored = succeed(http.MethodGet, at+"/scale", nil)
	}
	body := p.body("create", stored, p.expand(seed.Body))
	return request{method: http.MethodPut, path: path.Join(at, seed.Update)}, assign(body, []string{"metadata", "managedFields"}, nil, false).(object)
}

func mutate(t *testing.T, s *server, r request, valid object, seed seed, answers *recording) {
	// One request gives both the table and, in its row, the object.
	r.path, r.accept = r.path+"?dryRun=All&fieldManager=editor&includeObject=Object", asTable+",application/json"
	judge := func(body any) answer {
		r.body = body
		got := s.call(t, r)
		var table object
		if got.body["kind"] == "Table" {
			table, got.body = got.body, lookup(got.body, "rows.0.object").(object)
		}
		a := summarize(got, nil, []string{"apidiff", "editor"})
		a.addTable(table)
		return a
	}
	unchanged := judge(valid)
	answers.compare(t, "unchanged", unchanged)
	if unchanged["reason"] != "" && *profileName == defaultProfile {
		t.Fatalf("the seed is rejected: %v", unchanged)
	} else if unchanged["reason"] != "" {
		return // It needs a field that this profile drops.
	}

	typed := must(kinds.Scheme().New(schema.FromAPIVersionAndKind(valid["apiVersion"].(string), valid["kind"].(string))))(t)
	all := slices.DeleteFunc(mutations(nil, reflect.TypeOf(typed), valid), func(m mutation) bool { return !seed.covers(m) })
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
