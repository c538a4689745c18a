package deviceclaim

import (
	"context"
	"slices"

	resourcev1 "k8s.io/api/resource/v1"

	"github.com/minicp-dev/minicp/internal/devicestate"
	"github.com/minicp-dev/minicp/internal/kube"
	"github.com/minicp-dev/minicp/internal/reconcile"
)

// planClaim drops the reservations of pods that have ended. With the last one goes the allocation, if the scheduler
// made it, and then the claim itself, if it was generated for such a pod.
func (c caches) planClaim(api kube.API, claim *resourcev1.ResourceClaim) (p reconcile.Plan) {
	if claim == nil {
		return p
	}
	next := *claim
	next.Status.ReservedFor = slices.DeleteFunc(slices.Clone(claim.Status.ReservedFor), func(consumer resourcev1.ResourceClaimConsumerReference) bool {
		pod := c.pods.Get(claim.Namespace, consumer.Name)
		return devicestate.IsPod(consumer) && (pod == nil || pod.UID != consumer.UID || hasEnded(pod))
	})
	released, unused := len(next.Status.ReservedFor) < len(claim.Status.ReservedFor), len(next.Status.ReservedFor) == 0
	switch {
	case unused && (released || claim.DeletionTimestamp != nil) && slices.Contains(claim.Finalizers, resourcev1.Finalizer):
		p.Add(reconcile.Do("deallocate", claim, func(ctx context.Context) error { return devicestate.Deallocate(ctx, api, claim) }))
	case released:
		p.Add(reconcile.UpdateStatus(&next))
	}
	// The garbage collector deletes the claims of a pod that is gone.
	if owner := devicestate.OwnerPod(claim); owner != nil && unused && claim.DeletionTimestamp == nil {
		if pod := c.pods.Get(claim.Namespace, owner.Name); pod != nil && pod.UID == owner.UID && hasEnded(pod) {
			p.Then(reconcile.Delete(claim))
		}
	}
	return p
}
