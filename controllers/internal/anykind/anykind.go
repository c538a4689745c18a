// Package anykind addresses and changes objects by their metadata alone, for the
// controllers that treat all kinds alike.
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

// Stub stands for obj in a Get, a Delete or an event.
func Stub(resource kube.Resource, obj metav1.Object) *metav1.PartialObjectMetadata {
	return &metav1.PartialObjectMetadata{
		TypeMeta: metav1.TypeMeta{APIVersion: resource.GroupVersion().String(), Kind: resource.Kind},
		ObjectMeta: metav1.ObjectMeta{
			Namespace: obj.GetNamespace(), Name: obj.GetName(), UID: obj.GetUID(), ResourceVersion: obj.GetResourceVersion(),
		},
	}
}

// Patcher makes writes that hold only while an object is at the version they were planned from.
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
