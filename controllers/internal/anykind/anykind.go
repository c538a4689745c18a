// Package anykind reads and patches objects through their metadata alone, for controllers that handle every kind.
package anykind

import (
	"context"
	"encoding/json"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/metadata"

	"github.com/minicp-dev/minicp/internal/kube"
	"github.com/minicp-dev/minicp/internal/reconcile"
)

// Stub returns the metadata that identifies obj in a Get, a Delete or an event.
func Stub(resource kube.Resource, obj metav1.Object) *metav1.PartialObjectMetadata {
	return &metav1.PartialObjectMetadata{
		TypeMeta: metav1.TypeMeta{APIVersion: resource.GroupVersion().String(), Kind: resource.Kind},
		ObjectMeta: metav1.ObjectMeta{
			Namespace: obj.GetNamespace(), Name: obj.GetName(), UID: obj.GetUID(), ResourceVersion: obj.GetResourceVersion(),
		},
	}
}

// Patcher builds metadata patches. Each fails with a conflict if the object's resourceVersion has changed.
type Patcher struct{ Client metadata.Interface }

type change struct {
	ResourceVersion string                   `json:"resourceVersion"`
	OwnerReferences *[]metav1.OwnerReference `json:"ownerReferences,omitempty"`
	Finalizers      *[]string                `json:"finalizers,omitempty"`
}

// SetOwners replaces obj's owner references.
func (p Patcher) SetOwners(resource kube.Resource, obj metav1.Object, owners []metav1.OwnerReference) reconcile.Write {
	return p.patch("set-owners", resource, obj, change{OwnerReferences: &owners})
}

// SetFinalizers replaces obj's finalizers.
func (p Patcher) SetFinalizers(resource kube.Resource, obj metav1.Object, finalizers []string) reconcile.Write {
	return p.patch("set-finalizers", resource, obj, change{Finalizers: &finalizers})
}

func (p Patcher) patch(verb reconcile.Verb, resource kube.Resource, obj metav1.Object, c change) reconcile.Write {
	c.ResourceVersion = obj.GetResourceVersion()
	return reconcile.Do(verb, Stub(resource, obj), func(ctx context.Context) error {
		body, err := json.Marshal(map[string]change{"metadata": c})
		if err != nil {
			return err
		}
		_, err = p.Client.Resource(resource.GroupVersionResource).Namespace(obj.GetNamespace()).
			Patch(ctx, obj.GetName(), types.MergePatchType, body, metav1.PatchOptions{})
		return err
	})
}
