package devices

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/go-logr/logr"
	corev1 "k8s.io/api/core/v1"
	resourcev1 "k8s.io/api/resource/v1"
	"k8s.io/dynamic-resource-allocation/structured"
	"k8s.io/klog/v2"

	"github.com/minicp-dev/minicp/internal/features"
	"github.com/minicp-dev/minicp/scheduler/framework"
)

const (
	// maxSignatures bounds the kinds of claim whose verdicts are kept.
	maxSignatures = 64
	// The allocator tries every subset of too few devices before it gives up. Above this count they are counted first.
	maxUncounted = 8
)

// A verdict is the result of allocating a pod's pending claims on a node. It holds while the node's generation does.
type verdict struct {
	generation uint64
	status     *framework.Status
	// allocations has an entry for each of claimsOn. It is shared, so copy what you change.
	allocations []resourcev1.AllocationResult
}

func (f *filter) verdictOn(node *framework.NodeInfo) verdict {
	if f.signature == nil {
		return verdict{}
	}
	if node.Generation == 0 {
		// The pods of a hypothetical node make no difference.
		node = f.cache.Node(node.Node.Name)
	}
	if node.Index >= len(f.verdicts) {
		f.verdicts = f.verdictsFor(f.signature)
	}
	known := &f.verdicts[node.Index]
	if known.generation == node.Generation {
		return *known
	}
	if errors.Is(f.err, errTimeout) {
		return verdict{status: framework.Unresolvable(errTimeout.Error())}
	}
	v, err := f.allocate(node)
	if err != nil {
		// This is not kept, because the error names the pod's own claim.
		f.err = cmp.Or(f.err, err)
		return verdict{status: framework.Unresolvable(err.Error())}
	}
	v.generation = node.Generation
	*known = v
	return v
}

func (inv *Inventory) verdictsFor(signature []byte) []verdict {
	verdicts, known := inv.verdicts[string(signature)]
	if !known && len(inv.verdicts) >= maxSignatures {
		clear(inv.verdicts)
	}
	if missing := inv.cache.IndexLimit() - len(verdicts); missing > 0 {
		verdicts = append(verdicts, make([]verdict, missing)...)
		inv.verdicts[string(signature)] = verdicts
	}
	return verdicts
}

// claimsOn returns the claims to allocate on a node. If there are mappings, the last claim is for extended resources.
func (f *filter) claimsOn(node *framework.NodeInfo) ([]podClaim, []corev1.ContainerExtendedResourceRequest) {
	backed := slices.DeleteFunc(slices.Clone(f.extended), func(name corev1.ResourceName) bool { return node.Allocatable.Get(name) > 0 })
	claim, mappings := f.extendedClaim(f.pod, backed)
	if mappings == nil {
		return f.pending, nil
	}
	return append(slices.Clip(f.pending), podClaim{ResourceClaim: claim, label: "the pod's extended resources"}), mappings
}

var errTimeout = errors.New("timed out trying to allocate devices")

func (f *filter) allocate(node *framework.NodeInfo) (verdict, error) {
	claims, _ := f.claimsOn(node)
	if len(claims) == 0 {
		return verdict{}, nil
	}
	if slices.ContainsFunc(claims, func(claim podClaim) bool { return f.hasTooFew(claim, node.Node) }) {
		return verdict{status: f.unallocatable}, nil
	}
	switch allocations, err := f.search(node.Node, f.slicesFor(node.Node.Name), claims...); {
	case errors.Is(err, structured.ErrFailedAllocationOnNode):
		return verdict{status: framework.Unresolvable(err.Error())}, nil
	case errors.Is(err, errTimeout):
		return verdict{}, fmt.Errorf("node %s: %w", node.Node.Name, errTimeout)
	case err != nil:
		return verdict{}, err
	case allocations == nil:
		return verdict{status: f.unallocatable}, nil
	default:
		return verdict{allocations: allocations}, nil
	}
}

// hasTooFew reports whether a large request has fewer candidates on a node than it needs.
func (f *filter) hasTooFew(claim podClaim, node *corev1.Node) bool {
	return slices.ContainsFunc(claim.Spec.Devices.Requests, func(r resourcev1.DeviceRequest) bool {
		// The allocator reports a count above the limit as an error.
		if r.Exactly == nil || r.Exactly.Count <= maxUncounted || r.Exactly.Count > resourcev1.AllocationResultsMaxSize {
			return false
		}
		found := f.findCandidates(request{r.Name, *r.Exactly}, node)
		return !found.selectorFailed && !found.suffices()
	})
}

// search runs the library's allocator. It returns nil if the claims do not fit.
func (p *Plugin) search(node *corev1.Node, published []*resourcev1.ResourceSlice, claims ...podClaim) ([]resourcev1.AllocationResult, error) {
	ctx := klog.NewContext(context.Background(), logr.Discard())
	if p.FilterTimeout > 0 {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeoutCause(ctx, p.FilterTimeout, errTimeout)
		defer cancel()
	}
	allocator, err := structured.NewAllocator(ctx, allocatorFeatures(), p.state, classLister(p.classes), published, p.cel())
	if err != nil {
		return nil, err
	}
	wanted := make([]*resourcev1.ResourceClaim, len(claims))
	for i, claim := range claims {
		wanted[i] = claim.ResourceClaim
	}
	allocations, err := allocator.Allocate(ctx, node, wanted)
	if err != nil && ctx.Err() != nil {
		return nil, errTimeout
	}
	return allocations, err
}

func allocatorFeatures() structured.Features {
	return structured.Features{
		AdminAccess:             features.Enabled(features.DRAAdminAccess),
		CompatibilityGroups:     features.Enabled(features.DRADeviceCompatibilityGroups),
		ConsumableCapacity:      features.Enabled(features.DRAConsumableCapacity),
		DerivedAttributes:       features.Enabled(features.DRADerivedAttributes),
		DeviceBindingAndStatus:  hasBindingConditions(),
		DeviceTaints:            features.Enabled(features.DRADeviceTaints),
		FractionalCapacityRange: features.Enabled(features.DRAFractionalCapacityRange),
		ListTypeAttributes:      features.Enabled(features.DRAListTypeAttributes),
		OptionalNodeOperations:  features.Enabled(features.DRAOptionalNodeOperations),
		PartitionableDevices:    features.Enabled(features.DRAPartitionableDevices),
		PrioritizedList:         features.Enabled(features.DRAPrioritizedList),
	}
}

func hasBindingConditions() bool {
	return features.Enabled(features.DRADeviceBindingConditions) && features.Enabled(features.DRAResourceClaimDeviceStatus)
}
