package devices

import (
	"context"
	"slices"

	resourcev1 "k8s.io/api/resource/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/minicp-dev/minicp/internal/devicestate"
	"github.com/minicp-dev/minicp/internal/features"
	"github.com/minicp-dev/minicp/internal/kube"
	"github.com/minicp-dev/minicp/scheduler/framework"
	"github.com/minicp-dev/minicp/scheduler/internal/engine"
)

// Deallocation implements engine.Deallocator. It picks a claim whose devices kept the pod off a node, if no other pod
// uses it: a new allocation may suit the pod better.
func (p *Plugin) Deallocation(attempt *engine.Attempt) engine.Deallocation {
	var f *filter
	for _, prepared := range attempt.Filters {
		f, _ = prepared.Filter.(*filter)
		if f != nil {
			break
		}
	}
	// kube-scheduler stops at a PreFilter that rejects the pod. This plugin's PostFilter then misses its state, and fails.
	if rejected := attempt.PreFilterRejection(); rejected.Status != nil && attempt.RunsBefore(rejected.Plugin, Name) {
		return engine.Deallocation{Message: "not found", Final: true}
	}
	if claim := f.blockingClaim(attempt); claim != nil && devicestate.IsExtendedClaim(claim) {
		return engine.Deallocation{Claim: claim, Message: "deletion of ResourceClaim completed"}
	} else if claim != nil {
		return engine.Deallocation{Claim: claim, Message: "deallocation of ResourceClaim completed"}
	}
	switch {
	case features.Since(35):
		return engine.Deallocation{}
	case f == nil || f.rejection != nil:
		return engine.Deallocation{Message: "no new claims to deallocate"}
	}
	return engine.Deallocation{Message: "still not schedulable"}
}

func (f *filter) blockingClaim(attempt *engine.Attempt) *resourcev1.ResourceClaim {
	if f == nil {
		return nil
	}
	for _, claim := range f.allocated {
		if f.assumed[claim.UID] != nil || slices.ContainsFunc(claim.Status.ReservedFor, func(c resourcev1.ResourceClaimConsumerReference) bool { return c.UID != f.pod.UID }) {
			continue
		}
		if slices.ContainsFunc(attempt.Nodes(), func(node *framework.NodeInfo) bool {
			return !claim.availableOn(node.Node) && attempt.Rejection(node) == f.unavailable
		}) {
			return claim.ResourceClaim
		}
	}
	return nil
}

// Deallocate carries out a Deallocation. It may be called from any goroutine.
func Deallocate(ctx context.Context, api kube.API, claim *resourcev1.ResourceClaim) error {
	if !devicestate.IsExtendedClaim(claim) {
		next := *claim
		next.Status = resourcev1.ResourceClaimStatus{}
		_, err := api.Update(ctx, &next, "status")
		return err
	}
	if err := devicestate.Deallocate(ctx, api, claim); err != nil || claim.DeletionTimestamp != nil {
		return err
	}
	return api.Delete(ctx, claim, *metav1.NewPreconditionDeleteOptions(string(claim.UID)))
}
