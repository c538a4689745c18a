package registry

import (
	"context"

	autoscalingv1 "k8s.io/api/autoscaling/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/validation"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/managedfields"
	"k8s.io/apimachinery/pkg/util/validation/field"
	"k8s.io/apiserver/pkg/registry/rest"
	"sigs.k8s.io/structured-merge-diff/v6/fieldpath"

	"github.com/minicp-dev/minicp/controlplane/internal/check"
	"github.com/minicp-dev/minicp/internal/features"
)

// Scale declares the scale subresource of a kind whose count is spec.replicas.
type Scale[T Object] struct {
	Replicas func(T) **int32
	Status   func(T) autoscalingv1.ScaleStatus
}

type scaleStorage[T Object] struct{ store *Store[T] }

func (s *scaleStorage[T]) New() runtime.Object { return &autoscalingv1.Scale{} }

func (s *scaleStorage[T]) Destroy() {}

func (s *scaleStorage[T]) GroupVersionKind(schema.GroupVersion) schema.GroupVersionKind {
	return autoscalingv1.SchemeGroupVersion.WithKind("Scale")
}

func (s *scaleStorage[T]) scaleOf(object runtime.Object) *autoscalingv1.Scale {
	obj := object.(T)
	scale := &autoscalingv1.Scale{
		ObjectMeta: metav1.ObjectMeta{
			Namespace: obj.GetNamespace(), Name: obj.GetName(), UID: obj.GetUID(),
			ResourceVersion: obj.GetResourceVersion(), CreationTimestamp: obj.GetCreationTimestamp(),
		},
		Status: s.store.kind.Scale.Status(obj),
	}
	if replicas := *s.store.kind.Scale.Replicas(obj); replicas != nil {
		scale.Spec.Replicas = *replicas
	}
	return scale
}

func (s *scaleStorage[T]) Get(ctx context.Context, name string, options *metav1.GetOptions) (runtime.Object, error) {
	obj, err := s.store.Get(ctx, name, options)
	if err != nil {
		return nil, err
	}
	return s.scaleOf(obj), nil
}

func (s *scaleStorage[T]) Update(ctx context.Context, name string, info rest.UpdatedObjectInfo, _ rest.ValidateObjectFunc,
	validate rest.ValidateObjectUpdateFunc, _ bool, options *metav1.UpdateOptions,
) (runtime.Object, bool, error) {
	obj, _, err := s.store.Update(ctx, name, scaleUpdate[T]{info, s}, nil, func(ctx context.Context, obj, old runtime.Object) error {
		return validate(ctx, s.scaleOf(obj), s.scaleOf(old))
	}, false, options)
	if err != nil {
		return nil, false, err
	}
	return s.scaleOf(obj), false, nil
}

func (s *scaleStorage[T]) ConvertToTable(ctx context.Context, obj, options runtime.Object) (*metav1.Table, error) {
	type scale = *autoscalingv1.Scale
	return table[scale]{now: s.store.host.Now, columns: []Column[scale]{
		Text("Name", func(s scale) string { return s.Name }),
		Number("Desired", func(s scale) int32 { return s.Spec.Replicas }),
		Number("Available", func(s scale) int32 { return s.Status.Replicas }),
		Age[scale](),
	}}.ConvertToTable(ctx, obj, options)
}

// scaleUpdate turns a request about a Scale into an update of its parent.
type scaleUpdate[T Object] struct {
	rest.UpdatedObjectInfo
	storage *scaleStorage[T]
}

func (u scaleUpdate[T]) UpdatedObject(ctx context.Context, old runtime.Object) (runtime.Object, error) {
	kind, obj := u.storage.store.kind, old.DeepCopyObject().(T)
	ownership := managedfields.NewScaleHandler(obj.GetManagedFields(), kind.GroupVersion,
		managedfields.ResourcePathMappings{kind.GroupVersion.String(): fieldpath.MakePathOrDie("spec", "replicas")})
	before := u.storage.scaleOf(obj)
	var err error
	if before.ManagedFields, err = ownership.ToSubresource(); err != nil {
		return nil, err
	}
	updated, err := u.UpdatedObjectInfo.UpdatedObject(ctx, before)
	if err != nil {
		return nil, err
	}
	scale, ok := updated.(*autoscalingv1.Scale)
	if !ok {
		return nil, apierrors.NewBadRequest("the body must be a Scale")
	}
	errs := validation.ValidateNonnegativeField(int64(scale.Spec.Replicas), field.NewPath("spec", "replicas"))
	if !features.Since(35) {
		root := check.Root()
		root.At("metadata.labels").Labels(scale.Labels)
		root.At("metadata.finalizers").Finalizers(scale.Finalizers)
		errs = append(errs, root.Errors()...)
	}
	if len(errs) > 0 {
		return nil, apierrors.NewInvalid(schema.GroupKind{Group: autoscalingv1.GroupName, Kind: "Scale"}, obj.GetName(), errs)
	}
	entries, err := ownership.ToParent(scale.ManagedFields)
	if err != nil {
		return nil, err
	}
	obj.SetManagedFields(entries)
	obj.SetResourceVersion(scale.ResourceVersion)
	*kind.Scale.Replicas(obj) = &scale.Spec.Replicas
	return obj, nil
}
