package storage

import (
	"fmt"
	"maps"
	"reflect"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apiserver/pkg/storage"
)

// selection is the objects that a list or a watch is about.
type selection struct {
	scope
	store     *store
	predicate storage.SelectionPredicate
	// answered tells that the predicate asks for nothing but the scope.
	answered bool
}

func (s *store) selection(key string, options storage.ListOptions) (selection, error) {
	key, err := storage.PrepareKey(s.prefix, key, options.Recursive)
	selected := selection{scope: scope{key: []byte(Root + key), recursive: options.Recursive}, store: s, predicate: options.Predicate}
	if field := options.Predicate.Field; field != nil && s.cache.fieldOf != nil {
		selected.field, selected.byField = field.RequiresExactMatch(s.cache.indexedField)
		if selected.byField && len(field.Requirements()) == 1 {
			rest := options.Predicate
			rest.Field = fields.Everything()
			selected.answered = rest.Label != nil && rest.Empty()
		}
	}
	return selected, err
}

// mayMatch rules out most objects without decoding them or building their field sets.
func (s selection) mayMatch(v version) bool {
	if !s.covers(v) {
		return false
	}
	// A conversion webhook may change labels.
	return s.predicate.Label == nil || v.object == nil || s.store.conversionWebhook || s.predicate.Label.Matches(labels.Set(v.object.GetLabels()))
}

func (s selection) mayConcern(c change) bool { return s.mayMatch(c.current) || s.mayMatch(c.old) }

// selectObject returns the version's object if it is selected. The object is shared, and must not be changed.
func (s selection) selectObject(v version) (runtime.Object, error) {
	if !s.mayMatch(v) {
		return nil, nil
	}
	obj, err := s.store.object(v)
	if err != nil || s.answered {
		return obj, err
	}
	if matches, err := s.predicate.Matches(obj); !matches || err != nil {
		return nil, err
	}
	return obj, nil
}

// object returns a version as the store's registry holds it. The object is shared, and must not be changed.
func (s *store) object(v version) (runtime.Object, error) {
	switch {
	case v.converted != nil:
		return v.converted.get(s, v)
	case v.object != nil:
		return v.object, nil
	}
	obj, err := s.decode(v)
	if err == nil {
		cacheQuantityStrings(obj)
	}
	return obj, err
}

func (s *store) decode(v version) (runtime.Object, error) {
	obj, err := runtime.Decode(s.codec, v.stored.Value)
	if err != nil {
		return nil, storage.NewInternalError(fmt.Errorf("reading %s: %w", v.stored.Key, err))
	}
	return obj, s.Versioner().UpdateObject(obj, uint64(v.stored.ModRevision))
}

// shallowCopy returns an object whose type and resourceVersion may be changed, as encoding does, and nothing else.
func shallowCopy(obj runtime.Object) runtime.Object {
	if custom, ok := obj.(*unstructured.Unstructured); ok {
		content := maps.Clone(custom.Object)
		if metadata, ok := content["metadata"].(map[string]any); ok {
			content["metadata"] = maps.Clone(metadata)
		}
		return &unstructured.Unstructured{Object: content}
	}
	value := reflect.New(reflect.TypeOf(obj).Elem())
	value.Elem().Set(reflect.ValueOf(obj).Elem())
	return value.Interface().(runtime.Object)
}
