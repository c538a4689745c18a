// Package core declares the plain kinds of the core group.
package core

import (
	"context"
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/validation"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apiserver/pkg/registry/rest"
	"k8s.io/apiserver/pkg/storage"
	storageerrors "k8s.io/apiserver/pkg/storage/errors"
	"k8s.io/apiserver/pkg/util/dryrun"

	"github.com/minicp-dev/minicp/controlplane/internal/check"
	"github.com/minicp-dev/minicp/controlplane/internal/kinds/fill"
	"github.com/minicp-dev/minicp/controlplane/internal/registry"
)

// Namespaces declares Namespace.
func Namespaces() registry.Declaration {
	type T = *corev1.Namespace
	return registry.Kind[T]{
		GroupVersion: corev1.SchemeGroupVersion, Plural: "namespaces", ShortNames: []string{"ns"},
		Name: validation.ValidateNamespaceName,
		Default: func(ns T) {
			labelWithName(ns)
			fill.Zero(&ns.Status.Phase, corev1.NamespaceActive)
		},
		PrepareCreate: func(_ registry.Request, ns T) {
			labelWithName(ns) // a generated name is known only now
			ns.Status.Phase = corev1.NamespaceActive
			if !slices.Contains(ns.Spec.Finalizers, corev1.FinalizerKubernetes) {
				ns.Spec.Finalizers = append(ns.Spec.Finalizers, corev1.FinalizerKubernetes)
			}
		},
		PrepareUpdate: func(_ registry.Request, ns, old T) { ns.Spec.Finalizers = old.Spec.Finalizers },
		Validate:      validateFinalizers,
		Spec:          registry.At(func(ns T) *corev1.NamespaceSpec { return &ns.Spec }),
		Status: &registry.Status[T]{
			At:       registry.At(func(ns T) *corev1.NamespaceStatus { return &ns.Status }),
			Validate: validatePhase,
		},
		Fields: map[string]func(T) string{"status.phase": func(ns T) string { return string(ns.Status.Phase) }},
		Columns: []registry.Column[T]{
			registry.Text("Status", func(ns T) string { return string(ns.Status.Phase) }),
			registry.Age[T](),
		},
		ReturnDeleted: true,
		Storages: func(host *registry.Host, store *registry.Store[T]) map[string]rest.Storage {
			store.ShouldDeleteDuringUpdate = func(_ context.Context, _ string, obj, _ runtime.Object) bool {
				return len(obj.(T).Spec.Finalizers) == 0
			}
			return map[string]rest.Storage{
				"": &namespaces{store, host, store},
				"finalize": finalizer{store.Subresource(registry.UpdateRules[T]{
					Prepare: func(_ registry.Request, ns, old T) { ns.Status = old.Status },
					Validate: func(root *check.Field, ns, _ T) {
						root.At("metadata.finalizers").Finalizers(ns.Finalizers)
						for f, name := range check.Each(root.At("spec.finalizers"), ns.Spec.Finalizers) {
							validateFinalizer(f, *name)
						}
					},
					ResetFields: []string{"status"},
				})},
			}
		},
	}
}

func validateFinalizers(root *check.Field, ns *corev1.Namespace) {
	for _, name := range ns.Spec.Finalizers {
		validateFinalizer(root.At("spec.finalizers"), name)
	}
}

func validateFinalizer(f *check.Field, name corev1.FinalizerName) {
	if f.Is(string(name), check.LabelKey) {
		f.Is(string(name), check.QualifiedFinalizer)
	}
}

func validatePhase(root *check.Field, ns, _ *corev1.Namespace) {
	f, phase := root.At("status.Phase"), ns.Status.Phase
	f.InvalidIf(ns.DeletionTimestamp == nil && phase != corev1.NamespaceActive, phase, "may only be 'Active' if `deletionTimestamp` is empty")
	f.InvalidIf(ns.DeletionTimestamp != nil && phase != corev1.NamespaceTerminating, phase, "may only be 'Terminating' if `deletionTimestamp` is not empty")
}

func labelWithName(ns *corev1.Namespace) {
	if ns.Name != "" {
		fill.Key(&ns.Labels, corev1.LabelMetadataName, ns.Name)
	}
}

// finalizer serves namespaces/finalize, which takes a PUT and nothing else.
type finalizer struct{ updater }

type updater interface {
	rest.Storage
	rest.Updater
	rest.ResetFieldsStrategy
}

// singleObjects is a store without Delete and DeleteCollection.
type singleObjects interface {
	updater
	rest.Creater //nolint:misspell // the library's name
	rest.Getter
	rest.Lister
	rest.Watcher
	rest.Scoper
	rest.ShortNamesProvider
	rest.SingularNameProvider
	rest.StorageVersionProvider
}

// namespaces deletes in two phases, and never a whole collection.
type namespaces struct {
	singleObjects
	host  *registry.Host
	store *registry.Store[*corev1.Namespace]
}

func (n *namespaces) DeleteReturnsDeletedObject() bool { return true }

// Delete marks a namespace as Terminating. It goes once its spec has no finalizer left.
func (n *namespaces) Delete(ctx context.Context, name string, admit rest.ValidateObjectFunc,
	options *metav1.DeleteOptions,
) (runtime.Object, bool, error) {
	obj, err := n.Get(ctx, name, &metav1.GetOptions{})
	if err != nil {
		return nil, false, err
	}
	ns := obj.(*corev1.Namespace)
	if options = options.DeepCopy(); options == nil {
		options = &metav1.DeleteOptions{}
	}
	fill.Nil(&options.Preconditions, metav1.Preconditions{})
	fill.Nil(&options.Preconditions.UID, ns.UID)
	preconditions := storage.Preconditions{UID: options.Preconditions.UID, ResourceVersion: options.Preconditions.ResourceVersion}
	if err := preconditions.Check(name, ns); err != nil {
		return nil, false, apierrors.NewConflict(n.store.DefaultQualifiedResource, name, fmt.Errorf("a precondition failed: %w", err))
	}
	switch {
	case ns.DeletionTimestamp == nil:
		ns, err = n.terminate(ctx, name, admit, &preconditions, options)
		return ns, false, err
	case len(ns.Spec.Finalizers) > 0:
		return ns, false, nil
	}
	return n.store.Delete(ctx, name, admit, options)
}

func (n *namespaces) terminate(ctx context.Context, name string, admit rest.ValidateObjectFunc,
	preconditions *storage.Preconditions, options *metav1.DeleteOptions,
) (*corev1.Namespace, error) {
	key, err := n.store.KeyFunc(ctx, name)
	if err != nil {
		return nil, err
	}
	result := &corev1.Namespace{}
	err = n.store.Storage.GuaranteedUpdate(ctx, key, result, false, preconditions,
		storage.SimpleUpdate(func(obj runtime.Object) (runtime.Object, error) {
			if admit != nil {
				if err := admit(ctx, obj); err != nil {
					return nil, err
				}
			}
			ns := obj.(*corev1.Namespace)
			fill.Nil(&ns.DeletionTimestamp, metav1.NewTime(n.host.Now()))
			ns.Status.Phase = corev1.NamespaceTerminating
			ns.Finalizers = withPropagation(ns.Finalizers, options)
			return ns, nil
		}), dryrun.IsDryRun(options.DryRun), nil)
	return result, storageerrors.InterpretUpdateError(err, n.store.DefaultQualifiedResource, name)
}

// withPropagation sets the garbage collector's finalizers as a deletion asks.
func withPropagation(finalizers []string, options *metav1.DeleteOptions) []string {
	policy := options.PropagationPolicy
	if orphan := options.OrphanDependents; orphan != nil { // Old clients still send it.
		policy = new(metav1.DeletePropagationBackground)
		if *orphan {
			policy = new(metav1.DeletePropagationOrphan)
		}
	}
	if policy == nil {
		return finalizers
	}
	finalizers = slices.DeleteFunc(finalizers, func(name string) bool {
		return name == metav1.FinalizerOrphanDependents || name == metav1.FinalizerDeleteDependents
	})
	switch *policy {
	case metav1.DeletePropagationOrphan:
		return append(finalizers, metav1.FinalizerOrphanDependents)
	case metav1.DeletePropagationForeground:
		return append(finalizers, metav1.FinalizerDeleteDependents)
	}
	return finalizers
}
