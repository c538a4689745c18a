// Package kube is the API as built-in components see it: object types, the interface that they read
// and write through, and its REST implementation.
package kube

import (
	"context"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// API reads and writes objects of the built-in kinds, and infers the kind from the Go type. It never modifies an
// argument, so a shallow copy of a cached object is safe to pass. Results may be shared with caches: do not modify
// them.
type API interface {
	// Get reads, bypassing the caches, the object that has the type, namespace and name of like.
	Get(ctx context.Context, like Object) (Object, error)
	Create(ctx context.Context, obj Object) (Object, error)
	// Update replaces obj, or the named subresource of it, such as "status".
	Update(ctx context.Context, obj Object, subresource string) (Object, error)
	Delete(ctx context.Context, obj Object, options metav1.DeleteOptions) error
	Bind(ctx context.Context, binding *corev1.Binding) error
}

// IsStale reports whether a write failed only because it was planned from a cache
// that lagged. Such failures are retried, and not worth reporting to users.
func IsStale(err error) bool {
	return apierrors.IsConflict(err) || apierrors.IsNotFound(err) || apierrors.IsAlreadyExists(err)
}
