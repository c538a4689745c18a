package parity

import (
	"maps"
	"math"
	"math/rand/v2"
	"net/http"
	"path"
	"reflect"
	"slices"
	"strings"
	"testing"
	"time"

	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/intstr"

	"github.com/minicp-dev/minicp/controlplane"
	"github.com/minicp-dev/minicp/controlplane/cptest"
	"github.com/minicp-dev/minicp/controlplane/internal/kinds"
)

func extremesOf(goType reflect.Type) []any {
	switch {
	case goType == reflect.TypeFor[resource.Quantity]():
		return []any{"1e999999999", "1e-999999999", "1e999", "1e16", "9999999Ei", "9223372036854775807"}
	case goType == reflect.TypeFor[intstr.IntOrString]():
		return []any{math.MaxInt32, math.MinInt32, "2147483647%", "99999999999999999999%"}
	case goType == reflect.TypeFor[metav1.Duration]():
		return []any{"2562047h", "-2562047h"}
	case goType == reflect.TypeFor[metav1.Time](), goType == reflect.TypeFor[metav1.MicroTime]():
		return []any{"9999-12-31T23:59:59.000000Z", "0001-01-01T00:00:01.000000Z"}
	case goType.Kind() == reflect.Int32:
		return []any{math.MaxInt32, math.MinInt32}
	case goType.Kind() == reflect.Int64:
		return []any{int64(math.MaxInt64), int64(math.MinInt64), int64(9999999999)}
	}
	return nil
}

// numericFields lists the numbers, quantities and times of a type, also those inside fields that value lacks.
func numericFields(keys []string, goType reflect.Type, value any, found func(keys []string, extremes []any)) {
	within := func(key string, goType reflect.Type, value any) {
		numericFields(append(slices.Clip(keys), key), goType, value, found)
	}
	if goType.Kind() == reflect.Pointer {
		goType = goType.Elem()
	}
	members, _ := value.(object)
	switch extremes := extremesOf(goType); {
	case extremes != nil:
		found(keys, extremes)
	case len(keys) > 12, goType == reflect.TypeFor[metav1.ObjectMeta]():
	case goType.Kind() == reflect.Slice:
		for i, item := range items(value) {
			within(encode(i), goType.Elem(), item)
		}
	case goType.Kind() == reflect.Map:
		for _, key := range slices.Sorted(maps.Keys(members)) {
			within(key, goType.Elem(), members[key])
		}
		if len(members) == 0 && goType.Elem() == reflect.TypeFor[resource.Quantity]() {
			within("cpu", goType.Elem(), nil)
		}
	case goType.Kind() == reflect.Struct:
		for _, member := range reflect.VisibleFields(goType) {
			name, _, _ := strings.Cut(member.Tag.Get("json"), ",")
			if inline := len(member.Index) == 1 || goType.Field(member.Index[0]).Name != "ObjectMeta"; name != "" && inline {
				within(name, member.Type, members[name])
			}
		}
	}
}

// TestExtremeValuesStopNothing stores every kind with an extreme value in each numeric field
// in turn, lets all components react, and then runs an ordinary pod. -mutations 0 tries every value.
func TestExtremeValuesStopNothing(t *testing.T) {
	t.Parallel()
	if *record != "" {
		t.Skip("nothing to record")
	}
	bases, seeds := readYAML[library](t, "testdata/cases/bases.yaml"), readYAML[map[string]seed](t, "testdata/seeds.yaml")
	for name := range bases.Bases {
		seeds["base-"+name] = seed{Base: name}
	}
	cp := cptest.Start(t, controlplane.Config{PodLimit: 300})
	s, random := connectTo(t, cp.RESTConfig()), rand.New(rand.NewPCG(*sampleSeed, 0))
	s.createNamespace(t, "extremes", nil)
	tried, stored := map[string]bool{}, 0
	for _, name := range slices.Sorted(maps.Keys(seeds)) {
		p := player{t: t, server: s, library: bases, name: name, ns: "extremes"}
		valid := p.body("create", p.expand(bases.Bases[seeds[name].Base]).(object), p.expand(seeds[name].Set)).(object)
		typed, err := kinds.Scheme().New(schema.FromAPIVersionAndKind(valid["apiVersion"].(string), valid["kind"].(string)))
		if err != nil || valid["kind"] == "CustomResourceDefinition" {
			continue
		}
		if lookup(valid, "metadata.name") == nil {
			assign(valid, []string{"metadata", "name"}, name, false)
		}
		numericFields(nil, reflect.TypeOf(typed), valid, func(keys []string, extremes []any) {
			field := valid["apiVersion"].(string) + valid["kind"].(string) + strings.Join(keys, ".")
			if *sampleSize > 0 {
				extremes = extremes[random.IntN(len(extremes)):][:1]
			}
			for _, extreme := range extremes {
				if *sampleSize > 0 && tried[field] {
					return
				}
				body := assign(decode[any](encode(valid)), keys, extreme, false).(object)
				if tried[field] = storeAndSettle(t, cp, s, body, mutation{keys, extreme}); tried[field] {
					stored++
				}
			}
		})
	}
	if stored < 100 {
		t.Errorf("only %d objects were accepted", stored)
	}
	cp.ApplyYAML(`{apiVersion: v1, kind: Pod, metadata: {name: ordinary}, spec: {containers: [{name: app, image: app}]}}`)
	cp.Settle()
	pod := s.call(t, request{method: http.MethodGet, path: "/api/v1/namespaces/default/pods/ordinary"}).body
	if lookup(pod, "status.containerStatuses.0.ready") != true {
		t.Errorf("the ordinary pod is not ready: %v", pod["status"])
	}
}

func storeAndSettle(t *testing.T, cp *cptest.Cluster, s *server, body object, m mutation) (stored bool) {
	collection := s.collection(body, "extremes")
	at := path.Join(collection, lookup(body, "metadata.name").(string))
	got := s.call(t, request{method: http.MethodPost, path: collection, body: body})
	if got.ok() {
		defer cp.Settle()
		defer s.remove(t, at)
	}
	if got.ok() && m.keys[0] == "status" {
		got = s.call(t, request{method: http.MethodPatch, path: at + "/status", contentType: mergePatch, body: object{"status": body["status"]}})
	}
	if got.status >= http.StatusInternalServerError {
		t.Errorf("%s, %s: %v", body["kind"], m, got.body["message"])
	}
	if got.ok() {
		cp.Advance(time.Second)
	}
	return got.ok()
}
