package registry

import (
	"context"
	"slices"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/api/validate/content"
	"k8s.io/apimachinery/pkg/api/validation"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/validation/field"
	"k8s.io/apiserver/pkg/registry/rest"
	"k8s.io/apiserver/pkg/storage/names"
	"sigs.k8s.io/structured-merge-diff/v6/fieldpath"

	"github.com/minicp-dev/minicp/controlplane/internal/check"
	"github.com/minicp-dev/minicp/controlplane/internal/gated"
	"github.com/minicp-dev/minicp/internal/features"
	"github.com/minicp-dev/minicp/internal/saturate"
	"github.com/minicp-dev/minicp/internal/seed"
)

// UpdateRules are the update strategy of a resource or subresource.
type UpdateRules[T Object] struct {
	// Prepare resets to their old values the fields that this endpoint may not change.
	Prepare  func(request Request, obj, old T)
	Validate func(root *check.Field, obj, old T)
	// ResetFields lists the dotted paths that Prepare resets, which are left out of managedFields.
	ResetFields []string

	warnings       func(T) []string
	createOnUpdate bool
}

// strategy adapts a Kind to the interfaces of the generic registry.
type strategy[T Object] struct {
	runtime.ObjectTyper
	kind   Kind[T]
	host   *Host
	update UpdateRules[T]
}

func (k Kind[T]) newStrategy(host *Host) *strategy[T] {
	rules := UpdateRules[T]{Prepare: k.prepareUpdate, Validate: k.validateUpdate, warnings: k.Warnings, createOnUpdate: k.CreateOnUpdate}
	if k.Status != nil && !k.Status.KeptInResource {
		rules.ResetFields = append([]string{"status"}, k.ResetFields...)
	}
	return &strategy[T]{ObjectTyper: host.Scheme, kind: k, host: host, update: rules}
}

func (k Kind[T]) prune(obj, old T) {
	if k.Gated != nil {
		gated.Drop(obj, old, k.Gated)
	}
	if k.Prune != nil {
		k.Prune(obj)
	}
}

func (k Kind[T]) prepareUpdate(request Request, obj, old T) {
	if k.Status != nil && !k.Status.KeptInResource {
		k.Status.At.copy(obj, old)
	}
	if k.PrepareUpdate != nil {
		k.PrepareUpdate(request, obj, old)
	}
	if k.NewGeneration != nil && k.NewGeneration(obj, old) {
		obj.SetGeneration(old.GetGeneration() + 1)
	}
}

func (k Kind[T]) validateUpdate(root *check.Field, obj, old T) {
	root.Ratchet(func(root *check.Field) { k.validate(root, obj) }, func(root *check.Field) { k.validate(root, old) })
	if k.ValidateUpdate != nil {
		k.ValidateUpdate(root, obj, old)
	}
}

func (k Kind[T]) validateFinalizers(root *check.Field, obj T) {
	if !k.AnyFinalizer {
		root.At("metadata.finalizers").Finalizers(obj.GetFinalizers())
	}
}

func (k Kind[T]) validate(root *check.Field, obj T) {
	k.validateFinalizers(root, obj)
	if k.Validate != nil {
		k.Validate(root, obj)
	}
}

func (k Kind[T]) statusRules() UpdateRules[T] {
	reset := append([]string{"spec"}, k.Status.ResetFields...)
	if k.Status.ResetMetadata {
		reset = append(reset, "metadata")
	}
	return UpdateRules[T]{
		Prepare: func(request Request, obj, old T) {
			k.Spec.copy(obj, old)
			if k.Status.ResetMetadata {
				metav1.ResetObjectMetaForStatus(obj, old)
			}
			if k.Status.Prepare != nil {
				k.Status.Prepare(request, obj, old)
			}
		},
		Validate: func(root *check.Field, obj, old T) {
			if !k.Status.AnyFinalizer && !slices.Equal(obj.GetFinalizers(), old.GetFinalizers()) {
				k.validateFinalizers(root, obj)
			}
			if k.Status.Validate != nil {
				root.Ratchet(func(root *check.Field) { k.Status.Validate(root, obj, old) }, func(root *check.Field) { k.Status.Validate(root, old, old) })
			}
		},
		ResetFields: reset,
	}
}

func (s *strategy[T]) NamespaceScoped() bool { return s.kind.Namespaced }

func (s *strategy[T]) GenerateName(base string) string {
	return GenerateName(s.host.Seed, s.kind.Plural, base)
}

// GenerateName turns a generateName into a name for an object of a kind.
func GenerateName(source *seed.Source, kind, base string) string {
	return base[:min(len(base), names.MaxGeneratedNameLength)] + source.Suffix(kind, base)
}

func (s *strategy[T]) Canonicalize(runtime.Object) {}

func (s *strategy[T]) AllowCreateOnUpdate(context.Context) bool { return s.update.createOnUpdate }

func (s *strategy[T]) AllowUnconditionalUpdate(context.Context) bool {
	return !s.kind.ResourceVersionRequired
}

func (s *strategy[T]) DefaultGarbageCollectionPolicy(context.Context) rest.GarbageCollectionPolicy {
	return s.kind.GarbageCollectionPolicy
}

// clearTypeMeta clears TypeMeta. With one Go type for the external and the internal
// version, nothing else does, and a stray one defeats the detection of no-op writes.
func clearTypeMeta(obj runtime.Object) {
	obj.GetObjectKind().SetGroupVersionKind(schema.GroupVersionKind{})
}

func (s *strategy[T]) PrepareForCreate(ctx context.Context, object runtime.Object) {
	obj := object.(T)
	clearTypeMeta(obj)
	obj.SetCreationTimestamp(metav1.NewTime(s.host.Now()))
	if s.host.Seed != nil {
		obj.SetUID(s.host.Seed.UID(s.kind.Plural, obj.GetNamespace(), obj.GetName()))
	}
	if status := s.kind.Status; status != nil && !status.KeptOnCreate && !status.KeptInResource {
		status.At.clear(obj)
	}
	if s.kind.NewGeneration != nil {
		obj.SetGeneration(1)
	}
	var none T
	s.kind.prune(obj, none)
	if s.kind.PrepareCreate != nil {
		s.kind.PrepareCreate(Request{ctx, s.host}, obj)
	}
}

func (s *strategy[T]) Validate(_ context.Context, object runtime.Object) field.ErrorList {
	obj, name := object.(T), s.kind.Name
	if name == nil {
		name = subdomainName
	}
	root := check.Root()
	s.kind.validate(root, obj)
	if s.kind.ValidateCreate != nil {
		s.kind.ValidateCreate(root, obj)
	}
	if !features.Since(35) && slices.ContainsFunc(obj.GetOwnerReferences(), func(ref metav1.OwnerReference) bool { return ref.UID == "" }) {
		// The library reports this as later versions do.
		root.At("metadata.ownerReferences.uid").Invalid("", "uid must not be empty")
		return root.Errors()
	}
	// If nothing is wrong here, the library goes on to check all of the metadata but the format of names.
	prefix := obj.GetGenerateName()
	if len(root.Errors()) == 0 && len(name(obj.GetName(), false)) == 0 && (prefix == "" || len(name(prefix, true)) == 0) {
		return nil
	}
	return append(validation.ValidateObjectMetaAccessor(obj, s.kind.Namespaced, name, field.NewPath("metadata")), root.Errors()...)
}

// subdomainName is validation.NameIsDNSSubdomain, with a short cut for valid names.
func subdomainName(name string, prefix bool) []string {
	whole := name
	if prefix {
		whole = strings.TrimSuffix(name, "-")
	}
	if check.DNSSubdomain(whole) == nil && len(name) < content.DNS1123SubdomainMaxLength {
		return nil
	}
	return validation.NameIsDNSSubdomain(name, prefix)
}

// withCurrentDefaults gives a stored object the defaults that a gate has added since, so that they do not count as a change.
func (s *strategy[T]) withCurrentDefaults(stored runtime.Object) runtime.Object {
	if !s.host.GatesSwitched || s.kind.Default == nil {
		return stored
	}
	stored = stored.DeepCopyObject()
	s.kind.Default(stored.(T))
	return stored
}

func (s *strategy[T]) PrepareForUpdate(ctx context.Context, obj, old runtime.Object) {
	clearTypeMeta(obj)
	clearTypeMeta(old)
	old = s.withCurrentDefaults(old)
	if s.kind.PruneLast {
		defer s.kind.prune(obj.(T), old.(T))
	} else {
		s.kind.prune(obj.(T), old.(T))
	}
	s.update.Prepare(Request{ctx, s.host}, obj.(T), old.(T))
}

func (s *strategy[T]) ValidateUpdate(_ context.Context, obj, old runtime.Object) field.ErrorList {
	if s.update.Validate == nil {
		return nil
	}
	root := check.Root()
	s.update.Validate(root, obj.(T), s.withCurrentDefaults(old).(T))
	return root.Errors()
}

func (s *strategy[T]) WarningsOnCreate(_ context.Context, obj runtime.Object) []string {
	if s.kind.Warnings == nil {
		return nil
	}
	return s.kind.Warnings(obj.(T))
}

func (s *strategy[T]) WarningsOnUpdate(_ context.Context, obj, old runtime.Object) []string {
	if s.update.warnings == nil || s.kind.NewGeneration != nil && obj.(T).GetGeneration() == old.(T).GetGeneration() {
		return nil
	}
	return s.update.warnings(obj.(T))
}

func (s *strategy[T]) GetResetFields() map[fieldpath.APIVersion]*fieldpath.Set {
	set := fieldpath.NewSet()
	for _, dotted := range s.update.ResetFields {
		var path fieldpath.Path
		for name := range strings.SplitSeq(dotted, ".") {
			path = append(path, fieldpath.PathElement{FieldName: &name})
		}
		set.Insert(path)
	}
	return map[fieldpath.APIVersion]*fieldpath.Set{fieldpath.APIVersion(s.kind.GroupVersion.String()): set}
}

type gracefulStrategy[T Object] struct{ *strategy[T] }

func (s gracefulStrategy[T]) CheckGracefulDelete(_ context.Context, obj runtime.Object, options *metav1.DeleteOptions) bool {
	if options == nil {
		return false
	}
	// The library turns this into a time.Duration, which holds about 292 years.
	options.GracePeriodSeconds = new(int64(saturate.Seconds(s.kind.GracePeriod(obj.(T), options.GracePeriodSeconds)) / time.Second))
	return true
}
