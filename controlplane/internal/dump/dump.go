// Package dump reads the objects of another cluster, from files or from its API, and makes of them what a new cluster
// can store as it is.
//
// ReadFiles and ReadLive give a Dump, which holds each object as JSON. Prepare decodes them, stands in for what they
// refer to but lack, and marks what the built-in components must leave alone. Load puts the result in etcd.
package dump

import (
	"cmp"
	"context"
	goruntime "runtime"
	"sync/atomic"

	"golang.org/x/sync/errgroup"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/sets"
)

// Dump is the objects of a cluster, not yet decoded.
type Dump struct {
	items []item
	// provided has the objects that manifests are going to create, which need no stand-in.
	provided sets.Set[key]
	notes    notes
}

// item is one object.
type item struct {
	kind schema.GroupVersionKind
	json []byte
	// place names the file and the line, for errors.
	place func() string
}

// key identifies an object.
type key struct {
	kind            schema.GroupKind
	namespace, name string
}

// Empty reports whether there is nothing to import.
func (d *Dump) Empty() bool { return len(d.items) == 0 }

// AddManifest adds an object of a manifest if it was saved from a cluster. Any other is left to be applied.
func (d *Dump) AddManifest(obj *unstructured.Unstructured, source string) error {
	if obj.GetUID() == "" || obj.GetName() == "" {
		if d.provided == nil {
			d.provided = sets.New[key]()
		}
		d.provided.Insert(manifestKeys(obj)...)
		if kind, _, _ := unstructured.NestedString(obj.Object, "spec", "names", "kind"); obj.GroupVersionKind().GroupKind() == crdKind {
			group, _, _ := unstructured.NestedString(obj.Object, "spec", "group")
			d.provided.Insert(key{kind: schema.GroupKind{Group: group, Kind: kind}})
		}
		return nil
	}
	data, err := obj.MarshalJSON()
	d.items = append(d.items, item{obj.GroupVersionKind(), data, func() string { return source }})
	return err
}

// manifestKeys returns the keys that an object of a manifest has if its kind is namespaced, and if it is not.
func manifestKeys(obj *unstructured.Unstructured) []key {
	kind := obj.GroupVersionKind().GroupKind()
	return []key{{kind, cmp.Or(obj.GetNamespace(), metav1.NamespaceDefault), obj.GetName()}, {kind, "", obj.GetName()}}
}

// inParallel calls do for 0 to n-1 on every core. It returns the error of the lowest index that fails.
func inParallel(ctx context.Context, n int, do func(i int) error) error {
	var (
		group  errgroup.Group
		next   atomic.Int64
		failed atomic.Bool
	)
	errs := make([]error, n)
	for range goruntime.GOMAXPROCS(0) {
		group.Go(func() error {
			for !failed.Load() && ctx.Err() == nil {
				i := int(next.Add(1)) - 1
				if i >= n {
					break
				}
				if errs[i] = do(i); errs[i] != nil {
					failed.Store(true)
				}
			}
			return context.Cause(ctx)
		})
	}
	return cmp.Or(group.Wait(), cmp.Or(errs...))
}
