package devices

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	resourcev1 "k8s.io/api/resource/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	"k8s.io/component-helpers/scheduling/corev1/nodeaffinity"
	"k8s.io/dynamic-resource-allocation/resourceclaim"

	"github.com/minicp-dev/minicp/internal/features"
	"github.com/minicp-dev/minicp/scheduler/framework"
	"github.com/minicp-dev/minicp/scheduler/internal/cache"
	"github.com/minicp-dev/minicp/scheduler/internal/queue"
)

// Name is the plugin's name.
const Name = "DynamicResources"

// Plugin is DynamicResources. A node must reach the devices of the pod's allocated claims, and have devices for the others.
type Plugin struct {
	*Inventory
	Now func() time.Time
	// FilterTimeout bounds the search on one node, unless it is 0. BindingTimeout is how long a device may take to meet
	// its binding conditions.
	FilterTimeout, BindingTimeout time.Duration
}

// Name implements framework.Plugin.
func (*Plugin) Name() string { return Name }

// PreEnqueue holds a pod back until its claims exist. The scheduler asks again when one of them changes.
func (p *Plugin) PreEnqueue(pod *corev1.Pod) *framework.Status {
	claims, err := p.claimsOf(pod)
	for _, claim := range claims {
		if pod.UID != p.dryRun {
			err = cmp.Or(err, claim.missing)
		}
	}
	if err != nil {
		return framework.Unresolvable(err.Error())
	}
	return nil
}

// filter is the plugin's state for one pod. Every rejection is unresolvable: as in Kubernetes, no pod is preempted for its devices.
type filter struct {
	*Plugin
	pod       *corev1.Pod
	allocated []allocatedClaim
	pending   []podClaim
	// extended are the pod's extended resources that a class backs. A node that lists one in its allocatable needs no device for it.
	extended []corev1.ResourceName
	// signature is the same for pods whose pending claims and extended resources are.
	signature []byte
	verdicts  []verdict

	unavailable, unallocatable *framework.Status
	rejection                  *framework.Status // by PreFilter
	err                        error
}

type allocatedClaim struct {
	podClaim
	allocation *resourcev1.AllocationResult
	nodes      *nodeaffinity.LazyErrorNodeSelector // nil for all
	// unusable says why the allocation is of no use on any node.
	unusable string
}

func (c allocatedClaim) availableOn(node *corev1.Node) bool {
	if c.unusable != "" || c.nodes == nil {
		return c.unusable == ""
	}
	matches, _ := c.nodes.Match(node)
	return matches
}

// PreFilter implements framework.FilterPlugin.
func (p *Plugin) PreFilter(pod *framework.PodInfo, _ framework.Snapshot) (framework.Filter, *framework.Status) {
	if f := p.prepare(pod); f != nil {
		return f, f.rejection
	}
	return nil, nil
}

// prepare returns nil for a pod that uses no devices.
func (p *Plugin) prepare(info *framework.PodInfo) *filter {
	var extended []corev1.ResourceName
	for _, amount := range info.Requests.Other {
		if p.Backs(amount.Name) {
			extended = append(extended, amount.Name)
		}
	}
	if extended == nil && len(info.Pod.Spec.ResourceClaims) == 0 {
		return nil
	}
	f := &filter{
		Plugin: p, pod: info.Pod, extended: extended,
		unavailable: framework.Unresolvable("resourceclaim not available on the node"), unallocatable: framework.Unresolvable("cannot allocate all claims"),
	}
	claims, err := p.claimsOf(f.pod)
	for _, claim := range claims {
		if allocation := p.allocationOf(claim.ResourceClaim); allocation != nil {
			f.allocated = append(f.allocated, p.allocatedClaim(claim, allocation))
		} else {
			f.pending = append(f.pending, claim)
			f.signature = cache.AppendMessage(append(f.signature, 'c'), &claim.Spec)
			err = cmp.Or(err, p.checkClasses(claim))
		}
	}
	if err != nil {
		f.rejection = framework.Unresolvable(err.Error())
	}
	f.addExtended()
	return f
}

func (p *Plugin) allocatedClaim(claim podClaim, allocation *resourcev1.AllocationResult) allocatedClaim {
	c := allocatedClaim{podClaim: claim, allocation: allocation}
	if allocation.NodeSelector != nil {
		c.nodes = nodeaffinity.NewLazyErrorNodeSelector(allocation.NodeSelector)
	}
	if ready, err := bindingProgress(claim.ResourceClaim, allocation); err != nil {
		c.unusable = err.Error()
	} else if since := allocation.AllocationTimestamp; !ready && since != nil && p.Now().Sub(since.Time) >= p.BindingTimeout {
		c.unusable = fmt.Sprintf("its devices have not met their binding conditions in %s", p.BindingTimeout)
	}
	return c
}

// addExtended takes up the claim of an earlier attempt, if the pod has one.
func (f *filter) addExtended() {
	claim := f.extendedClaims[f.pod.UID]
	if claim == nil {
		if f.extended != nil {
			wanted, mappings := f.extendedClaim(f.pod, f.extended)
			f.signature = cache.AppendMessage(append(f.signature, 'e'), &wanted.Spec)
			for _, mapping := range mappings {
				f.signature = cache.AppendString(cache.AppendString(f.signature, mapping.ResourceName), mapping.RequestName)
			}
		}
		return
	}
	earlier := allocatedClaim{podClaim: podClaim{ResourceClaim: claim, label: "claim " + claim.Name}, unusable: "an earlier attempt has left it behind"}
	if status := f.pod.Status.ExtendedResourceClaimStatus; claim.Status.Allocation != nil && status != nil && status.ResourceClaimName == claim.Name {
		earlier = f.allocatedClaim(earlier.podClaim, claim.Status.Allocation)
	}
	f.allocated, f.extended = append(f.allocated, earlier), nil
}

// Filter implements framework.Filter.
func (f *filter) Filter(node *framework.NodeInfo) *framework.Status {
	if status := f.verdictOn(node).status; status != nil {
		return status
	}
	for _, claim := range f.allocated {
		if !claim.availableOn(node.Node) {
			return f.unavailable
		}
	}
	return nil
}

// Err implements engine.Fallible.
func (f *filter) Err() error { return f.err }

// CouldHelp implements framework.Waker. The scheduler itself wakes a pod when one of its own claims changes.
func (f *filter) CouldHelp(change framework.Change) bool {
	switch object := change.Latest().(type) {
	case *corev1.Node:
		old, updated := change.Old.(*corev1.Node)
		return change.New != nil && f.rejection == nil && (!updated || !maps.Equal(old.Labels, object.Labels) ||
			f.extended != nil && !maps.EqualFunc(old.Status.Allocatable, object.Status.Allocatable, resource.Quantity.Equal))
	case *resourcev1.ResourceClaim, *resourcev1.ResourceSlice, *resourcev1.DeviceTaintRule:
		return f.signature != nil && f.rejection == nil
	case *resourcev1.DeviceClass:
		return f.signature != nil
	}
	return false
}

// EventsToRegister implements engine.EnqueueExtension.
func (*filter) EventsToRegister() queue.EventKind { return queue.NodeChanged | queue.ObjectChanged }

// AppendGroupKey implements engine.Groupable.
func (f *filter) AppendGroupKey(key []byte) []byte {
	key = cache.AppendString(key, string(f.signature))
	for _, claim := range f.allocated {
		key = cache.AppendString(key, string(claim.UID))
	}
	if f.rejection != nil {
		key = cache.AppendString(key, f.rejection.Reasons[0])
	}
	return key
}

// SkipsScore implements engine.ScoreSkipper. Only prioritized lists are scored.
func (p *Plugin) SkipsScore(pod *framework.PodInfo) bool {
	claims, _ := p.claimsOf(pod.Pod)
	return !features.Since(35) || !slices.ContainsFunc(claims, func(claim podClaim) bool {
		return slices.ContainsFunc(claim.Spec.Devices.Requests, func(r resourcev1.DeviceRequest) bool { return len(r.FirstAvailable) > 0 })
	})
}

// Score prefers the nodes that give the pod the earliest alternatives of its prioritized lists.
func (p *Plugin) Score(pod *framework.PodInfo, _ framework.Snapshot, nodes []*framework.NodeInfo, scores []int64) {
	f := p.prepare(pod)
	for i, node := range nodes {
		for _, claim := range f.allocated {
			scores[i] += rank(claim.ResourceClaim, claim.allocation)
		}
		if allocations := f.verdictOn(node).allocations; allocations != nil {
			for j, claim := range f.pending {
				scores[i] += rank(claim.ResourceClaim, &allocations[j])
			}
		}
	}
	if best := slices.Max(scores); best > 0 {
		for i := range scores {
			scores[i] = scores[i] * framework.MaxScore / best
		}
	}
}

// rank gives 8 points for a first alternative, 7 for a second, and so on.
func rank(claim *resourcev1.ResourceClaim, allocation *resourcev1.AllocationResult) (points int64) {
	for _, r := range claim.Spec.Devices.Requests {
		for i, sub := range r.FirstAvailable {
			name := resourceclaim.CreateSubRequestRef(r.Name, sub.Name)
			if slices.ContainsFunc(allocation.Devices.Results, func(result resourcev1.DeviceRequestAllocationResult) bool { return result.Request == name }) {
				points += int64(resourcev1.FirstAvailableDeviceRequestMaxSize - i)
			}
		}
	}
	return points
}
