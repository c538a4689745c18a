package parity

import (
	"cmp"
	"iter"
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
		if _, computed := declaration.(registry.Computed); computed {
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

func TestNoObjectPanicsRulesOrColumns(t *testing.T) {
	t.Parallel()
	host := &registry.Host{Scheme: kinds.Scheme(), Now: time.Now}
	for _, declaration := range kinds.All() {
		kind, stored := declaration.(interface {
			Exercise(host *registry.Host, obj, old runtime.Object)
		})
		if !stored {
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
				kind.Exercise(host, obj, obj)
				kinds.Scheme().Default(obj)
				kind.Exercise(host, obj, cmp.Or(previous, obj))
				previous = obj
			}
		})
	}
}
