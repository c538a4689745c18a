// Package registry turns the declaration of a kind into the storage that an API
// server serves.
package registry

import (
	"context"
	"fmt"
	"reflect"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/api/equality"
	"k8s.io/apimachinery/pkg/api/validation"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apiserver/pkg/registry/rest"

	"github.com/minicp-dev/minicp/controlplane/internal/check"
	"github.com/minicp-dev/minicp/controlplane/internal/gated"
	"github.com/minicp-dev/minicp/controlplane/internal/olderapi"
)

// Object is a pointer to an API type with metadata.
type Object interface {
	metav1.Object
	runtime.Object
}

// Kind declares a stored kind. Only GroupVersion and Plural are required.
type Kind[T Object] struct {
	GroupVersion schema.GroupVersion
	Plural       string
	ShortNames   []string
	Categories   []string
	Namespaced   bool
	// Name checks names; they are DNS subdomains if it is nil.
	Name validation.ValidateNameFunc

	// Needs says which versions serve the kind. SubresourceNeeds adds to that, by the subresource's name.
	Needs            Needs
	SubresourceNeeds map[string]Needs
	// Gated lists the fields that are dropped while their gates are off.
	Gated     func() []gated.Field
	OlderJSON OlderJSON

	// Default fills unset fields. It runs on every decode of a request and after
	// each mutating webhook, so running it twice must change nothing.
	Default func(T)
	// Prune drops what is never stored. It runs on every write, after the gated
	// fields are dropped and before the two below.
	Prune func(T)
	// PruneLast delays both in an update until NewGeneration has compared the objects, as Kubernetes does for a few kinds.
	PruneLast bool
	// PrepareCreate and PrepareUpdate set what the server owns, after mutating
	// admission and after status has been reset.
	PrepareCreate func(request Request, obj T)
	PrepareUpdate func(request Request, obj, old T)
	// Validate checks creations and updates. The other two add to it.
	Validate       func(root *check.Field, obj T)
	ValidateCreate func(root *check.Field, obj T)
	ValidateUpdate func(root *check.Field, obj, old T)
	// Warnings go to the client. An update that keeps the generation, if there is one, gets none.
	Warnings func(T) []string
	// ResetFields lists the dotted paths, besides status, that are left out of managedFields.
	ResetFields []string
	// AnyFinalizer allows finalizers without a domain.
	AnyFinalizer bool

	// Spec is what an update of status leaves alone.
	Spec Section[T]
	// NewGeneration, if set, gives objects a generation, and tells when it grows.
	NewGeneration func(obj, old T) bool
	Status        *Status[T]
	Scale         *Scale[T]

	// Fields are the selectable fields besides metadata.name and metadata.namespace.
	Fields map[string]func(T) string
	// IndexedField names one of Fields that is cheap to select on. Lists and watches still
	// visit every object, but compare this field before they build its label and field sets.
	IndexedField string
	// Columns follow Name, unless they hold it. With none, a table shows Name and Created At.
	Columns []Column[T]

	// CreateOnUpdate lets a PUT create the object.
	CreateOnUpdate bool
	// ResourceVersionRequired rejects a PUT without a resourceVersion.
	ResourceVersionRequired bool
	// ReturnDeleted answers a deletion with the object instead of a Status.
	ReturnDeleted bool
	// GarbageCollectionPolicy applies when a delete request has no propagationPolicy.
	GarbageCollectionPolicy rest.GarbageCollectionPolicy
	// GracePeriod, if set, makes deletion graceful. It is given the seconds that
	// the request asks for, or nil.
	GracePeriod func(obj T, requested *int64) int64
	// TTL, if set, is how long an object lasts after its latest write.
	TTL time.Duration

	// Storages runs once all stores are open. It may set the store's hooks, and
	// returns further subresources by name; "" replaces the resource itself.
	Storages func(host *Host, store *Store[T]) map[string]rest.Storage
}

// Request is the context of a write.
type Request struct {
	context.Context
	Host *Host
}

// Section is a top-level field of a kind, such as its spec.
type Section[T Object] struct {
	copy  func(to, from T)
	clear func(T)
	equal func(a, b T) bool
}

// At builds a Section from its accessor.
func At[T Object, S any](field func(T) *S) Section[T] {
	return Section[T]{
		copy:  func(to, from T) { *field(to) = *field(from) },
		clear: func(obj T) { *field(obj) = *new(S) },
		equal: func(a, b T) bool {
			// The plain comparison is the quicker one, and most updates leave a section as it is.
			return reflect.DeepEqual(field(a), field(b)) || equality.Semantic.DeepEqual(field(a), field(b))
		},
	}
}

// Changed tells whether the section differs between two objects.
func (s Section[T]) Changed(obj, old T) bool { return !s.equal(obj, old) }

// Status declares the status subresource. Writes to the resource itself leave status alone.
type Status[T Object] struct {
	At Section[T]
	// AnyFinalizer lets an update of status add finalizers without a domain.
	AnyFinalizer bool
	// NoTable is for the kinds whose status Kubernetes does not serve as a Table.
	NoTable bool
	// KeptOnCreate keeps the status of a create request, as for a Node.
	KeptOnCreate bool
	// KeptInResource lets every write to the resource itself set status too.
	KeptInResource bool
	// ResetMetadata keeps an update of status from changing labels, annotations, finalizers and owners.
	ResetMetadata bool
	Prepare       func(request Request, obj, old T)
	Validate      func(root *check.Field, obj, old T)
	// ResetFields lists the dotted paths, besides spec, that Prepare resets.
	ResetFields []string
}

func (k Kind[T]) newObject() T {
	return reflect.New(reflect.TypeFor[T]().Elem()).Interface().(T)
}

func (k Kind[T]) groupVersionKind() schema.GroupVersionKind {
	return k.GroupVersion.WithKind(reflect.TypeFor[T]().Elem().Name())
}

// Resource implements Declaration.
func (k Kind[T]) Resource() schema.GroupVersionResource { return k.GroupVersion.WithResource(k.Plural) }

// Aliases returns the singular and the short names.
func (k Kind[T]) Aliases() []string {
	return append([]string{strings.ToLower(k.groupVersionKind().Kind)}, k.ShortNames...)
}

// AddToScheme implements Declaration.
func (k Kind[T]) AddToScheme(scheme *runtime.Scheme) error {
	scheme.AddTypeDefaultingFunc(k.newObject(), func(obj any) {
		if k.Default != nil {
			k.Default(obj.(T))
		}
		olderapi.DropUnknown(obj)
	})
	return scheme.AddFieldLabelConversionFunc(k.groupVersionKind(), func(label, value string) (string, string, error) {
		switch {
		case k.Fields == nil:
			return runtime.DefaultMetaV1FieldSelectorConversion(label, value)
		case k.Fields[label] != nil, label == "metadata.name", label == "metadata.namespace" && k.Namespaced:
			return label, value, nil
		}
		return "", "", fmt.Errorf("field label not supported: %s", label)
	})
}
