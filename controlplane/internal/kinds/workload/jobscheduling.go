package workload

import (
	"context"
	"fmt"

	batchv1 "k8s.io/api/batch/v1"
	scheduling "k8s.io/api/scheduling/v1alpha3"
	"k8s.io/apimachinery/pkg/api/operation"
	"k8s.io/utils/ptr"

	"github.com/minicp-dev/minicp/controlplane/internal/check"
)

func validateJobScheduling(f *check.Field, spec *batchv1.JobSpec) {
	ctx, create, s := context.Background(), operation.Operation{Type: operation.Create}, spec.Scheduling
	if policy := s.SchedulingPolicy; policy != nil {
		f.Add(scheduling.Validate_WorkloadPodGroupSchedulingPolicy(ctx, create, f.At("schedulingPolicy").Path(), policy, nil)...)
		if gang, parallelism := policy.Gang, ptr.Deref(spec.Parallelism, 1); gang != nil && gang.MinCount != nil {
			f.At("schedulingPolicy.gang.minCount").InvalidIf(*gang.MinCount > parallelism, *gang.MinCount, fmt.Sprintf("must not be greater than parallelism (%d)", parallelism))
		}
	}
	if s.SchedulingConstraints != nil {
		f.Add(scheduling.Validate_WorkloadPodGroupSchedulingConstraints(ctx, create, f.At("schedulingConstraints").Path(), s.SchedulingConstraints, nil)...)
	}
	if s.DisruptionMode != nil {
		f.Add(scheduling.Validate_WorkloadPodGroupDisruptionMode(ctx, create, f.At("disruptionMode").Path(), s.DisruptionMode, nil)...)
	}
	f.At("resourceClaims").MaxItems(len(s.ResourceClaims), 4)
	for at, claim := range check.Each(f.At("resourceClaims"), s.ResourceClaims) {
		f.Add(scheduling.Validate_WorkloadPodGroupResourceClaim(ctx, create, at.Path(), claim, nil)...)
	}
}

// validateJobSchedulingUpdate lets only a gang's size change.
func validateJobSchedulingUpdate(f *check.Field, now, before *batchv1.JobSchedulingConfiguration) {
	if now == nil || before == nil {
		f.Immutable(now, before)
		return
	}
	if policy, old := now.SchedulingPolicy, before.SchedulingPolicy; policy == nil || old == nil || policy.Gang == nil || old.Gang == nil {
		f.At("schedulingPolicy").Immutable(policy, old)
	}
	f.At("schedulingConstraints").Immutable(now.SchedulingConstraints, before.SchedulingConstraints)
	f.At("disruptionMode").Immutable(now.DisruptionMode, before.DisruptionMode)
	f.At("resourceClaims").Immutable(now.ResourceClaims, before.ResourceClaims)
}
