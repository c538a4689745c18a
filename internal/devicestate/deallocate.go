package devicestate

import (
	"context"
	"slices"

	resourcev1 "k8s.io/api/resource/v1"

	"github.com/minicp-dev/minicp/internal/kube"
)

// Deallocate clears a claim's status, and then removes the finalizer that protected its allocation. It fails with a
// conflict if the claim has changed.
func Deallocate(ctx context.Context, api kube.API, claim *resourcev1.ResourceClaim) error {
	next := *claim
	if claim.Status.Allocation != nil {
		next.Status = resourcev1.ResourceClaimStatus{}
		written, err := api.Update(ctx, &next, "status")
		if err != nil {
			return err
		}
		next = *written.(*resourcev1.ResourceClaim)
	}
	next.Finalizers = slices.DeleteFunc(slices.Clone(next.Finalizers), func(name string) bool { return name == resourcev1.Finalizer })
	_, err := api.Update(ctx, &next, "")
	return err
}
