package kinds

import (
	"maps"
	"os"
	"reflect"
	"slices"
	"strings"
	"testing"

	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/intstr"
	"k8s.io/apimachinery/pkg/util/sets"
	"sigs.k8s.io/randfill"

	"github.com/minicp-dev/minicp/controlplane/internal/gated"
	"github.com/minicp-dev/minicp/internal/features"
)

// gatedKinds returns each kind's gated fields by its Go type. It uses reflection because All hides the kinds' type parameter.
func gatedKinds() map[reflect.Type]func() []gated.Field {
	byType := map[reflect.Type]func() []gated.Field{}
	for _, declaration := range All() {
		kind := reflect.ValueOf(declaration)
		if declare := kind.FieldByName("Gated"); declare.IsValid() && !declare.IsNil() {
			byType[kind.FieldByName("Default").Type().In(0)] = declare.Interface().(func() []gated.Field)
		}
	}
	return byType
}

func typeName(t reflect.Type) string {
	return strings.TrimPrefix(t.PkgPath(), "k8s.io/api/") + "." + t.Name()
}

// apiFields adds the fields of t and all within it that k8s.io/api defines, such as "core/v1.PodSpec hostname".
func apiFields(t reflect.Type, fields sets.Set[string], visited sets.Set[reflect.Type]) {
	for t.Kind() == reflect.Pointer || t.Kind() == reflect.Slice || t.Kind() == reflect.Map {
		t = t.Elem()
	}
	if t.Kind() != reflect.Struct || !strings.HasPrefix(t.PkgPath(), "k8s.io/api/") || visited.Has(t) {
		return
	}
	visited.Insert(t)
	for f := range t.Fields() {
		if name := gated.JSONName(f); name != "" && name != "metadata" && name != "items" {
			fields.Insert(typeName(t) + " " + name)
		}
		apiFields(f.Type, fields, visited)
	}
}

// TestEveryFieldIsAccountedFor fails when new libraries bring a field that nobody has looked at.
func TestEveryFieldIsAccountedFor(t *testing.T) {
	existing, visited, declared, listed := sets.New[string](), sets.New[reflect.Type](), sets.New[string](), sets.New[string]()
	for goType := range maps.Values(ExternalScheme().AllKnownTypes()) {
		apiFields(goType, existing, visited)
	}
	for _, declare := range gatedKinds() {
		for _, field := range declare() {
			for _, name := range field.Names {
				declared.Insert(typeName(field.Owner) + " " + name)
			}
		}
	}
	text, err := os.ReadFile("testdata/fields.txt")
	if err != nil {
		t.Fatal(err)
	}
	for line := range strings.Lines(string(text)) {
		if words := strings.Fields(line); len(words) > 0 && words[0] != "#" {
			for _, name := range words[1:] {
				listed.Insert(words[0] + " " + name)
			}
		}
	}
	for _, field := range sets.List(existing.Difference(declared).Difference(listed)) {
		t.Errorf("%s is new: add it to its kind's Gated, or give it its defaults and validation and list it in testdata/fields.txt", field)
	}
	for _, field := range sets.List(listed.Difference(existing.Difference(declared))) {
		t.Errorf("%s is gated or gone: remove it from testdata/fields.txt", field)
	}
}

func filled(goType reflect.Type) runtime.Object {
	obj := reflect.New(goType.Elem()).Interface().(runtime.Object)
	randfill.NewWithSeed(1).NilChance(0).NumElements(1, 1).Funcs(
		func(s *string, _ randfill.Continue) { *s = "a" }, func(n *int64, _ randfill.Continue) { *n = 1 },
		func(*intstr.IntOrString, randfill.Continue) {},
		func(*resource.Quantity, randfill.Continue) {}, func(*runtime.RawExtension, randfill.Continue) {}, func(*metav1.FieldsV1, randfill.Continue) {},
	).Fill(obj)
	return obj
}

func TestAGatedFieldIsDroppedUnlessItIsStored(t *testing.T) {
	allOn := features.Defaults(features.Newest)
	for gate := range features.Gates() {
		allOn = allOn.With(gate, true)
	}
	dropped := sets.New[features.Gate]()
	var declared []features.Gate
	for goType, declare := range gatedKinds() {
		stored, none := filled(goType), reflect.Zero(goType).Interface()
		changes := func(set features.Set, old any) bool {
			defer features.Use(set)()
			obj := stored.DeepCopyObject()
			gated.Drop(obj, old, declare)
			return !reflect.DeepEqual(obj, stored)
		}
		if changes(allOn, none) {
			t.Errorf("%s loses a field with all gates on", goType)
		}
		for _, field := range declare() {
			declared = append(declared, field.Gate)
			if changes(allOn.With(field.Gate, false), none) {
				dropped.Insert(field.Gate)
			}
			if changes(allOn.With(field.Gate, false), stored) {
				t.Errorf("an update of a %s loses a stored field without %s", goType, field.Gate)
			}
		}
	}
	if idle := slices.DeleteFunc(declared, dropped.Has); len(idle) > 0 {
		t.Errorf("switching these gates off drops nothing: %v", idle)
	}
}
