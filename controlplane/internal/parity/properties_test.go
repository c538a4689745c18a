package parity

import (
	"cmp"
	"context"
	"iter"
	"reflect"
	"runtime/debug"
	"testing"
	"time"

	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/diff"
	"sigs.k8s.io/randfill"

	"github.com/minicp-dev/minicp/controlplane/internal/check"
	"github.com/minicp-dev/minicp/controlplane/internal/kinds"
	"github.com/minicp-dev/minicp/controlplane/internal/registry"
)

// randomObjects yields an empty object of a kind and then seeded, ever fuller ones.
func randomObjects(t *testing.T, declaration registry.Declaration) iter.Seq[runtime.Object] {
	return func(yield func(runtime.Object) bool) {
		var empty runtime.Object
		for kind := range kinds.Scheme().KnownTypes(declaration.Resource().GroupVersion()) {
			gvk := declaration.Resource().GroupVersion().WithKind(kind)
			if plural, _ := meta.UnsafeGuessKindToResource(gvk); plural == declaration.Resource() {
				empty = must(kinds.Scheme().New(gvk))(t)
			}
		}
		if empty == nil {
			t.Fatal("the resource has no type")
		}
		for seed := range 20 {
			obj := empty.DeepCopyObject()
			if seed > 0 {
				randfill.NewWithSeed(int64(seed)).NilChance(1-float64(seed)/20).NumElements(1, 2).Funcs(
					func(q *resource.Quantity, c randfill.Continue) {
						*q = *resource.NewScaledQuantity(c.Int63n(1e7)-1e3, resource.Micro)
					},
					func(*runtime.RawExtension, randfill.Continue) {}, func(*metav1.FieldsV1, randfill.Continue) {},
				).Fill(obj)
			}
			if !yield(obj) {
				return
			}
		}
	}
}

func TestDefaultingTwiceChangesNothing(t *testing.T) {
	t.Parallel()
	for _, declaration := range kinds.All() {
		if _, computed := declaration.(registry.Virtual); computed {
			continue
		}
		t.Run(declaration.Resource().String(), func(t *testing.T) {
			for once := range randomObjects(t, declaration) {
				kinds.Scheme().Default(once)
				twice := once.DeepCopyObject()
				if kinds.Scheme().Default(twice); check.Differ(once, twice) {
					t.Fatal(diff.Diff(once, twice))
				}
			}
		})
	}
}

// runHooks calls all functions of a registry.Kind, as a create of old and an update to obj
// would. It uses reflection because kinds.All hides each kind's type parameter.
func runHooks(kind reflect.Value, obj, old runtime.Object) {
	call := func(holder reflect.Value, name string, args ...any) {
		var values []reflect.Value
		for _, arg := range args {
			values = append(values, reflect.ValueOf(arg))
		}
		if hook := holder.FieldByName(name); !hook.IsNil() {
			hook.Call(values)
		}
	}
	request, root := registry.Request{Context: context.Background(), Host: &registry.Host{Now: time.Now}}, check.Root()
	obj, old = obj.DeepCopyObject(), old.DeepCopyObject()
	for _, column := range kind.FieldByName("Columns").Seq2() {
		call(column, "Cell", time.Now(), obj)
	}
	call(kind, "Prune", old)
	call(kind, "PrepareCreate", request, old)
	call(kind, "Validate", root, old)
	call(kind, "ValidateCreate", root, old)
	call(kind, "Warnings", old)
	call(kind, "Prune", obj)
	call(kind, "PrepareUpdate", request, obj, old)
	call(kind, "Validate", root, obj)
	call(kind, "ValidateUpdate", root, obj, old)
	if status := kind.FieldByName("Status"); !status.IsNil() {
		call(status.Elem(), "Prepare", request, obj, old)
		call(status.Elem(), "Validate", root, obj, old)
	}
}

func TestNoObjectPanicsRulesOrColumns(t *testing.T) {
	t.Parallel()
	for _, declaration := range kinds.All() {
		kind := reflect.ValueOf(declaration)
		if !kind.FieldByName("Columns").IsValid() {
			continue
		}
		t.Run(declaration.Resource().String(), func(t *testing.T) {
			defer func() {
				if cause := recover(); cause != nil {
					t.Errorf("%v\n%s", cause, debug.Stack())
				}
			}()
			var previous runtime.Object
			for obj := range randomObjects(t, declaration) {
				runHooks(kind, obj, obj)
				kinds.Scheme().Default(obj)
				runHooks(kind, obj, cmp.Or(previous, obj))
				previous = obj
			}
		})
	}
}
