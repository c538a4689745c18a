// Package fieldcache computes the managedFields of a write without asking the library every time.
//
// The library's field manager takes longer than all the rest of a write. But its result
// depends only on the entries before, on the manager, and on which fields change, not on
// their values. So it is asked once for each such fingerprint.
//
// For example, a kubelet starts the 1,000 pods of a Deployment. Each has the one entry of
// kube-controller-manager, and each gains status.phase, five conditions and an address. The
// first pod's update goes to the library. The other 999 have the same fingerprint, and get a
// copy of that result with their own address and the present time put in.
package fieldcache

import (
	"cmp"
	"reflect"
	"slices"
	"sync"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/managedfields"
	"sigs.k8s.io/structured-merge-diff/v6/typed"
)

const (
	// maxBytes bounds the fingerprints in the cache. The results take about as much again.
	maxBytes = 4 << 20
	// With this many entries, the library starts to merge them by their age.
	maxManagers = 10
)

// Cache holds finished results only, so all clusters of a process share one.
type Cache struct {
	typeOf func(schema.GroupVersionKind) (typed.ParseableType, error)
	trees  sync.Map // reflect.Type to *node

	mu      sync.RWMutex
	results map[string][]maskedEntry
	size    int
}

// New returns a cache for the kinds whose schemas typeOf knows.
func New(typeOf func(schema.GroupVersionKind) (typed.ParseableType, error)) *Cache {
	return &Cache{typeOf: typeOf}
}

// Endpoint is a kind or one of its subresources.
type Endpoint struct {
	Kind        schema.GroupVersionKind
	Subresource string
	// IgnoresSpec tells that the field manager resets all of the spec.
	IgnoresSpec bool
	// FieldManager is called when the cache has no result.
	FieldManager func() (*managedfields.FieldManager, error)
}

// Update sets the managedFields that obj has once manager has made it of old. For a create, old is empty.
func (c *Cache) Update(e Endpoint, old, obj runtime.Object, manager string) error {
	live, next := old.(metav1.Object), obj.(metav1.Object)
	before := live.GetManagedFields()
	if len(before) == 0 && live.GetUID() != "" && len(next.GetManagedFields()) == 0 {
		return nil // Kubernetes too leaves an untracked object so.
	}
	f := fingerprints.Get().(*fingerprint)
	defer fingerprints.Put(f)
	if err := c.take(f, e, old, obj, manager); err != nil {
		return err
	}

	c.mu.RLock()
	result, known := c.results[string(f.bytes)]
	c.mu.RUnlock()
	if !known || f.uncacheable {
		entries, err := compute(e, old, obj, manager, !f.uncacheable)
		if err != nil || f.uncacheable {
			next.SetManagedFields(entries)
			return err
		}
		result = f.mask(entries, before)
		c.remember(string(f.bytes), result)
	}
	next.SetManagedFields(timed(f.fill(result, before), before))
	return nil
}

// compute calls the library's field manager. If timeless, it clears the old entries' times first, so that the result shows which entries were updated.
func compute(e Endpoint, old, obj runtime.Object, manager string, timeless bool) ([]metav1.ManagedFieldsEntry, error) {
	fields, err := e.FieldManager()
	if err != nil {
		return nil, err
	}
	if old, err = asDecoded(old); err != nil {
		return nil, err
	}
	if obj, err = asDecoded(obj); err != nil {
		return nil, err
	}
	if timeless {
		entries := old.(metav1.Object).GetManagedFields()
		for i := range entries {
			entries[i].Time = nil
		}
		obj.(metav1.Object).SetManagedFields(nil)
	}
	return fields.UpdateNoErrors(old, obj, manager).(metav1.Object).GetManagedFields(), nil
}

type message interface {
	runtime.Object
	Marshal() ([]byte, error)
	Unmarshal([]byte) error
}

// asDecoded returns obj as it would come from the wire. The library would take a
// nanosecond or an empty slice for a change, although neither is stored.
func asDecoded(obj runtime.Object) (runtime.Object, error) {
	given, ok := obj.(message)
	if !ok {
		return obj.DeepCopyObject(), nil
	}
	data, err := given.Marshal()
	if err != nil {
		return nil, err
	}
	decoded := reflect.New(reflect.TypeOf(obj).Elem()).Interface().(message)
	return decoded, decoded.Unmarshal(data)
}

func (c *Cache) take(f *fingerprint, e Endpoint, old, obj runtime.Object, manager string) error {
	tree, err := c.tree(e.Kind, reflect.TypeOf(obj).Elem())
	if err != nil {
		return err
	}
	live, given := old.(metav1.Object), obj.(metav1.Object).GetManagedFields()
	before, version := live.GetManagedFields(), e.Kind.GroupVersion().String()
	*f = fingerprint{bytes: f.bytes[:0], variables: f.variables[:0], scratch: f.scratch}
	f.uncacheable = len(before) >= maxManagers-1 || len(before) == 0 && live.GetUID() != "" ||
		e.Subresource == "" && len(given) > 0 && !reflect.DeepEqual(given, before)

	f.text(version, e.Kind.Kind, e.Subresource, manager)
	a, b := reflect.ValueOf(old).Elem(), reflect.ValueOf(obj).Elem()
	for i := range tree.fields {
		if field := &tree.fields[i]; field.name != "kind" && field.name != "apiVersion" && (field.name != "spec" || !e.IgnoresSpec) {
			f.field(i, field, a, b)
		}
	}
	f.number(end)
	for _, entry := range before {
		f.uncacheable = f.uncacheable || entry.APIVersion != version
		f.text(entry.Manager, string(entry.Operation), entry.Subresource, entry.FieldsType)
		// No variable has the number 0xff, so this ends the paths.
		f.bytes = append(f.appendMasked(f.bytes, entry.FieldsV1.GetRawBytes()), 0, 0xff)
	}
	return nil
}

func (c *Cache) tree(kind schema.GroupVersionKind, goType reflect.Type) (*node, error) {
	if tree, ok := c.trees.Load(goType); ok {
		return tree.(*node), nil
	}
	t, err := c.typeOf(kind)
	if err != nil {
		return nil, err
	}
	tree := newNode(goType, t.Schema, t.TypeRef, false)
	c.trees.Store(goType, tree)
	return tree, nil
}

func (c *Cache) remember(fingerprint string, result []maskedEntry) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.size += len(fingerprint); c.results == nil || c.size > maxBytes {
		c.results, c.size = map[string][]maskedEntry{}, len(fingerprint)
	}
	c.results[fingerprint] = result
}

// timed gives the updated entries the current time and the others their old one, and
// puts them in the order that follows from it.
func timed(entries, old []metav1.ManagedFieldsEntry) []metav1.ManagedFieldsEntry {
	byName := func(a, b metav1.ManagedFieldsEntry) int {
		return cmp.Or(cmp.Compare(a.Manager, b.Manager), cmp.Compare(a.APIVersion, b.APIVersion), cmp.Compare(a.Subresource, b.Subresource))
	}
	for i, entry := range entries {
		if entry.Time != nil {
			entries[i].Time = new(metav1.NewTime(time.Now().UTC()))
			continue
		}
		for _, was := range old {
			if was.Operation == entry.Operation && byName(was, entry) == 0 {
				entries[i].Time = was.Time.DeepCopy()
			}
		}
	}
	slices.SortFunc(entries, func(a, b metav1.ManagedFieldsEntry) int {
		return cmp.Or(cmp.Compare(a.Operation, b.Operation), cmp.Compare(seconds(a.Time), seconds(b.Time)), byName(a, b))
	})
	return entries
}

func seconds(t *metav1.Time) int64 {
	if t.IsZero() {
		return 0
	}
	return t.Unix()
}
