package devices

import (
	"slices"

	corev1 "k8s.io/api/core/v1"
	resourcev1 "k8s.io/api/resource/v1"
	"k8s.io/dynamic-resource-allocation/structured"
	"k8s.io/utils/ptr"

	"github.com/minicp-dev/minicp/internal/devicestate"
	"github.com/minicp-dev/minicp/internal/features"
	"github.com/minicp-dev/minicp/internal/kube"
	"github.com/minicp-dev/minicp/internal/podrefs"
)

// A holder is a claim that has a device, or a share of one.
type holder struct {
	claim *resourcev1.ResourceClaim
	*resourcev1.DeviceRequestAllocationResult
}

func (h holder) isShare() bool {
	return h.ShareID != nil && features.Enabled(features.DRAConsumableCapacity)
}

// hold records the devices that a claim holds now, and reports whether that has freed any.
func (inv *Inventory) hold(claim *resourcev1.ResourceClaim, allocation *resourcev1.AllocationResult) (freed bool) {
	before, after := devicestate.Results(inv.held[claim.UID]), devicestate.Results(allocation)
	if sameDevices(before, after) {
		return false
	}
	inv.held[claim.UID] = allocation
	if len(after) == 0 {
		delete(inv.held, claim.UID)
	}
	for i := range before {
		id := devicestate.IDOf(&before[i])
		inv.setHolders(id, slices.DeleteFunc(inv.holders[id], func(h holder) bool { return h.claim.UID == claim.UID }))
		freed = freed || !ptr.Deref(before[i].AdminAccess, false) && (before[i].ShareID != nil || inv.holders[id] == nil)
	}
	for i := range after {
		// Admin access leaves a device free for others.
		if id := devicestate.IDOf(&after[i]); !ptr.Deref(after[i].AdminAccess, false) {
			inv.setHolders(id, append(inv.holders[id], holder{claim, &after[i]}))
		}
	}
	return freed
}

func sameDevices(a, b []resourcev1.DeviceRequestAllocationResult) bool {
	return slices.EqualFunc(a, b, func(x, y resourcev1.DeviceRequestAllocationResult) bool {
		return devicestate.IDOf(&x) == devicestate.IDOf(&y) && ptr.Equal(x.ShareID, y.ShareID)
	})
}

// setHolders also updates the allocator's view of the device.
func (inv *Inventory) setHolders(id devicestate.ID, holders []holder) {
	inv.holders[id] = holders
	if len(holders) == 0 {
		delete(inv.holders, id)
	}
	key := structured.MakeDeviceID(id.Driver, id.Pool, id.Device)
	inv.state.AllocatedDevices.Delete(key)
	delete(inv.state.AggregatedCapacity, key)
	for _, h := range holders {
		if h.isShare() {
			inv.state.AggregatedCapacity.Insert(structured.NewDeviceConsumedCapacity(key, h.ConsumedCapacity))
		} else {
			inv.state.AllocatedDevices.Insert(key)
		}
	}
	inv.touch(poolID{id.Driver, id.Pool})
}

// WithoutPod frees the devices of the claims that only this pod uses, until undo is called. It is for explanations.
func (inv *Inventory) WithoutPod(pod *corev1.Pod) (undo func()) {
	var freed []*resourcev1.ResourceClaim
	for _, name := range podrefs.ResourceClaims(pod) {
		claim := inv.claims[kube.Key{Namespace: pod.Namespace, Name: name}]
		if claim != nil && devicestate.ReservedFor(claim, pod) && !slices.ContainsFunc(claim.Status.ReservedFor, func(c resourcev1.ResourceClaimConsumerReference) bool {
			other, _ := inv.cache.Pod(c.UID)
			return c.UID != pod.UID && (other != nil || !devicestate.IsPod(c))
		}) {
			inv.hold(claim, nil)
			freed = append(freed, claim)
		}
	}
	return func() {
		for _, claim := range freed {
			inv.hold(claim, inv.allocationOf(claim))
		}
	}
}
