package registry

import (
	"context"
	"maps"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apiserver/pkg/registry/generic"
	genericregistry "k8s.io/apiserver/pkg/registry/generic/registry"
	"k8s.io/apiserver/pkg/registry/rest"
	"k8s.io/apiserver/pkg/storage"
	"k8s.io/client-go/tools/cache"
	"sigs.k8s.io/structured-merge-diff/v6/fieldpath"

	"github.com/minicp-dev/minicp/internal/kube"
)

// Store serves a Kind.
type Store[T Object] struct {
	*genericregistry.Store
	kind Kind[T]
	host *Host
}

// ShortNames implements rest.ShortNamesProvider.
func (s *Store[T]) ShortNames() []string { return s.kind.ShortNames }

// Categories implements rest.CategoriesProvider.
func (s *Store[T]) Categories() []string { return s.kind.Categories }

// Open implements Declaration.
func (k Kind[T]) Open(host *Host) (func() map[string]rest.Storage, error) {
	kind, resource := k.groupVersionKind(), k.Resource().GroupResource()
	list, err := host.Scheme.New(k.GroupVersion.WithKind(kind.Kind + "List"))
	if err != nil {
		return nil, err
	}
	rules := k.newStrategy(host)
	store := &Store[T]{kind: k, host: host, Store: &genericregistry.Store{
		NewFunc:                   func() runtime.Object { return k.newObject() },
		NewListFunc:               list.DeepCopyObject,
		DefaultQualifiedResource:  resource,
		SingularQualifiedResource: k.GroupVersion.WithResource(strings.ToLower(kind.Kind)).GroupResource(),
		PredicateFunc:             k.predicate,
		CreateStrategy:            rules,
		UpdateStrategy:            rules,
		DeleteStrategy:            rules,
		ResetFieldsStrategy:       rules,
		ReturnDeletedObject:       k.ReturnDeleted,
		TableConvertor:            table[T]{servedColumns(k.Columns), rest.NewDefaultTableConvertor(resource), host.Now},
	}}
	if k.GracePeriod != nil {
		store.DeleteStrategy = gracefulStrategy[T]{rules}
	}
	if k.TTL > 0 {
		store.TTLFunc = func(runtime.Object, uint64, bool) (uint64, error) { return uint64(k.TTL.Seconds()), nil }
	}
	stored := kube.Resource{GroupVersionResource: k.Resource(), Kind: kind.Kind, Namespaced: k.Namespaced}
	options := &generic.StoreOptions{RESTOptions: host.Storage(stored), AttrFunc: k.attributes}
	if value := k.Fields[k.IndexedField]; value != nil {
		options.TriggerFunc = storage.IndexerFuncs{k.IndexedField: func(obj runtime.Object) string { return value(obj.(T)) }}
		options.Indexers = &cache.Indexers{storage.FieldIndex(k.IndexedField): func(obj any) ([]string, error) {
			return []string{value(obj.(T))}, nil
		}}
	}
	if err := store.CompleteWithOptions(options); err != nil {
		return nil, err
	}
	host.stores[resource] = store
	return store.wire, nil
}

func (s *Store[T]) wire() map[string]rest.Storage {
	served := map[string]rest.Storage{"": s}
	if s.kind.Status != nil {
		status := s.Subresource(s.kind.statusRules())
		if served["status"] = status; !s.kind.Status.NoTable {
			served["status"] = struct {
				*Subresource[T]
				rest.TableConvertor
			}{status, s.TableConvertor}
		}
	}
	if s.kind.Scale != nil {
		served["scale"] = &scaleStorage[T]{s}
	}
	if s.kind.Storages != nil {
		maps.Copy(served, s.kind.Storages(s.host, s))
	}
	return served
}

func (k Kind[T]) attributes(obj runtime.Object) (labels.Set, fields.Set, error) {
	typed := obj.(T)
	set := make(fields.Set, len(k.Fields)+2)
	for name, value := range k.Fields {
		set[name] = value(typed)
	}
	set["metadata.name"] = typed.GetName()
	if k.Namespaced {
		set["metadata.namespace"] = typed.GetNamespace()
	}
	return typed.GetLabels(), set, nil
}

func (k Kind[T]) predicate(label labels.Selector, field fields.Selector) storage.SelectionPredicate {
	predicate := storage.SelectionPredicate{Label: label, Field: field, GetAttrs: k.attributes}
	if k.IndexedField != "" {
		predicate.IndexFields = []string{k.IndexedField}
	}
	return predicate
}

// Subresource returns a view of the store that reads whole objects and updates
// them under rules of its own, as status does.
func (s *Store[T]) Subresource(rules UpdateRules[T]) *Subresource[T] {
	strategy := &strategy[T]{ObjectTyper: s.host.Scheme, kind: s.kind, host: s.host, update: rules}
	return &Subresource[T]{store: s, strategy: strategy}
}

// Subresource serves get, update and patch of one aspect of a kind.
type Subresource[T Object] struct {
	store    *Store[T]
	strategy *strategy[T]
}

// New implements rest.Storage.
func (s *Subresource[T]) New() runtime.Object { return s.store.New() }

// Destroy implements rest.Storage. The store belongs to the resource.
func (s *Subresource[T]) Destroy() {}

// Get implements rest.Getter.
func (s *Subresource[T]) Get(ctx context.Context, name string, options *metav1.GetOptions) (runtime.Object, error) {
	return s.store.Get(ctx, name, options)
}

// Update implements rest.Updater. It never creates.
func (s *Subresource[T]) Update(ctx context.Context, name string, info rest.UpdatedObjectInfo, createValidation rest.ValidateObjectFunc,
	updateValidation rest.ValidateObjectUpdateFunc, _ bool, options *metav1.UpdateOptions,
) (runtime.Object, bool, error) {
	// Copied for each call, so that hooks which Storages sets later apply here too.
	store := *s.store.Store
	store.UpdateStrategy = s.strategy
	return store.Update(ctx, name, info, createValidation, updateValidation, false, options)
}

// GetResetFields implements rest.ResetFieldsStrategy.
func (s *Subresource[T]) GetResetFields() map[fieldpath.APIVersion]*fieldpath.Set {
	return s.strategy.GetResetFields()
}
