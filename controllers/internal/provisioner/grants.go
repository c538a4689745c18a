package provisioner

import (
	"context"
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/minicp-dev/minicp/internal/component"
)

var grantKind = schema.GroupKind{Group: "gateway.networking.k8s.io", Kind: "ReferenceGrant"}

// referenceGrant is the Gateway API's object with which a namespace lets others refer to its objects.
type referenceGrant struct {
	Spec struct {
		From []grantEntry `json:"from"`
		To   []grantEntry `json:"to"`
	} `json:"spec"`
}

type grantEntry struct {
	Group     string `json:"group"`
	Kind      string `json:"kind"`
	Namespace string `json:"namespace"`
	Name      string `json:"name"`
}

func (g referenceGrant) allows(claim *corev1.PersistentVolumeClaim, source dataSource) bool {
	return slices.Contains(g.Spec.From, grantEntry{Kind: claimKind.Kind, Namespace: claim.Namespace}) &&
		slices.ContainsFunc(g.Spec.To, func(to grantEntry) bool {
			return to.Group == source.kind.Group && to.Kind == source.kind.Kind && (to.Name == "" || to.Name == source.Name)
		})
}

// checkGrant fails unless a ReferenceGrant lets a claim use its source in another namespace. It reads from the API
// server, since the cache has only the metadata of custom resources.
func checkGrant(ctx context.Context, env component.Env, claim *corev1.PersistentVolumeClaim) error {
	source := dataSourceOf(claim)
	if resource, served := env.Catalog.ResourceFor(grantKind); served {
		for _, cached := range env.Catalog.List(resource.GroupResource(), source.Namespace) {
			like := &unstructured.Unstructured{}
			like.SetGroupVersionKind(grantKind.WithVersion(resource.Version))
			like.SetNamespace(source.Namespace)
			like.SetName(cached.GetName())
			stored, err := env.API.Get(ctx, like)
			if err != nil {
				return err
			}
			var grant referenceGrant
			if err := runtime.DefaultUnstructuredConverter.FromUnstructured(stored.(*unstructured.Unstructured).Object, &grant); err == nil && grant.allows(claim, source) {
				return nil
			}
		}
	}
	return fmt.Errorf("accessing %s of %s dataSource from %s/%s isn't allowed", source.Key, source.kind.Kind, claim.Namespace, claim.Name)
}
