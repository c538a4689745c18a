package devices

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	resourcev1 "k8s.io/api/resource/v1"
	"k8s.io/dynamic-resource-allocation/resourceclaim"
	"k8s.io/utils/ptr"

	"github.com/minicp-dev/minicp/internal/devicestate"
	"github.com/minicp-dev/minicp/internal/features"
)

// candidates are the devices of a node, sorted by whether one request could get them if it were the only one.
type candidates struct {
	request
	available []device
	ruledOut  []ruledOut
	// matching counts the devices that pass the selectors.
	matching       int
	selectorFailed bool
}

// ruledOut is the devices that a request cannot have for one reason.
type ruledOut struct {
	why      string
	devices  []device
	holders  []holder
	mismatch bool
}

func (c *candidates) ruleOut(d device, why string, holders ...holder) *ruledOut {
	at := slices.IndexFunc(c.ruledOut, func(r ruledOut) bool { return r.why == why })
	if at < 0 {
		at, c.ruledOut = len(c.ruledOut), append(c.ruledOut, ruledOut{why: why})
	}
	group := &c.ruledOut[at]
	group.devices, group.holders = append(group.devices, d), append(group.holders, holders...)
	return group
}

func (c *candidates) suffices() bool {
	if c.AllocationMode == resourcev1.DeviceAllocationModeAll {
		return c.matching > 0 && len(c.available) == c.matching
	}
	return int64(len(c.available)) >= c.Count
}

// findCandidates tells, for each device on a node, whether a request could have it.
func (p *Plugin) findCandidates(r request, node *corev1.Node) *candidates {
	c := &candidates{request: r}
	for d, incomplete := range p.devicesOn(node) {
		if why := p.mismatch(c, d); why != "" {
			c.ruleOut(d, why).mismatch = true
			continue
		}
		c.matching++
		holders := p.holders[d.id()]
		inUse := !ptr.Deref(r.AdminAccess, false) && slices.ContainsFunc(holders, func(h holder) bool { return !h.isShare() })
		switch taint := untolerated(d, r.Tolerations); {
		case incomplete:
			c.ruleOut(d, "the pool is missing some of its slices")
		case taint != "":
			c.ruleOut(d, "the taint "+taint+" is not tolerated")
		case inUse:
			c.ruleOut(d, "in use", holders...)
		case p.fitsAlone(r, d, node):
			c.available = append(c.available, d)
		case len(holders) > 0:
			c.ruleOut(d, "too little capacity left"+wantedCapacity(r), holders...)
		case len(d.ConsumesCounters) > 0 && r.Capacity == nil:
			c.ruleOut(d, "too little left of the counters shared with other devices", p.counterHolders(d)...)
		default:
			c.matching--
			c.ruleOut(d, "too little capacity"+wantedCapacity(r), p.counterHolders(d)...)
		}
	}
	return c
}

// mismatch says which selector of the class or the request a device fails, if any.
func (p *Plugin) mismatch(c *candidates, d device) string {
	owner := " of class " + c.DeviceClassName
	failed, err := p.failedSelector(d, p.classes[c.DeviceClassName].Spec.Selectors)
	if failed == nil {
		owner = ""
		failed, err = p.failedSelector(d, c.Selectors)
	}
	if failed == nil {
		return ""
	}
	selector := "the selector `" + strings.Join(strings.Fields(failed.Expression), " ") + "`" + owner
	if err != nil {
		c.selectorFailed = true
		return fmt.Sprintf("%s fails with %q", selector, err)
	}
	return selector + " does not match"
}

func untolerated(d device, tolerations []resourcev1.DeviceToleration) string {
	for _, taint := range d.Taints {
		blocks := taint.Effect == resourcev1.DeviceTaintEffectNoSchedule || taint.Effect == resourcev1.DeviceTaintEffectNoExecute
		if blocks && features.Enabled(features.DRADeviceTaints) &&
			!slices.ContainsFunc(tolerations, func(t resourcev1.DeviceToleration) bool { return resourceclaim.ToleratesTaint(t, taint) }) {
			return (&corev1.Taint{Key: taint.Key, Value: taint.Value, Effect: corev1.TaintEffect(taint.Effect)}).ToString()
		}
	}
	return ""
}

func wantedCapacity(r request) string {
	if r.Capacity == nil {
		return ""
	}
	var amounts []string
	for _, name := range slices.Sorted(maps.Keys(r.Capacity.Requests)) {
		amounts = append(amounts, fmt.Sprintf("%s=%s", name, new(r.Capacity.Requests[name])))
	}
	return " for " + strings.Join(amounts, ",")
}

// fitsAlone asks the allocator whether a device has the capacity and the counters for a request. The device's pool is
// cut down to what decides that: the counters, the device, and the allocated devices that use the counters.
func (p *Plugin) fitsAlone(r request, d device, node *corev1.Node) bool {
	if r.Capacity == nil && len(d.ConsumesCounters) == 0 && !ptr.Deref(d.AllowMultipleAllocations, false) {
		return true
	}
	target := *d.Device
	target.Attributes = map[resourcev1.QualifiedName]resourcev1.DeviceAttribute{"minicp.dev/probed": {BoolValue: new(true)}}
	maps.Copy(target.Attributes, d.Attributes)
	var pool []*resourcev1.ResourceSlice
	for _, slice := range p.poolOf(d) {
		reduced := *slice
		reduced.Spec.Devices = nil
		for i := range slice.Spec.Devices {
			if other := (device{slice, &slice.Spec.Devices[i]}); other == d {
				reduced.Spec.Devices = append(reduced.Spec.Devices, target)
			} else if len(other.ConsumesCounters) > 0 && p.holders[other.id()] != nil {
				reduced.Spec.Devices = append(reduced.Spec.Devices, *other.Device)
			}
		}
		pool = append(pool, &reduced)
	}
	one := r.ExactDeviceRequest
	one.AllocationMode, one.Count = resourcev1.DeviceAllocationModeExactCount, 1
	one.Selectors = []resourcev1.DeviceSelector{{CEL: &resourcev1.CELDeviceSelector{Expression: `"probed" in device.attributes["minicp.dev"]`}}}
	claim := &resourcev1.ResourceClaim{}
	claim.Spec.Devices.Requests = []resourcev1.DeviceRequest{{Name: "probe", Exactly: &one}}
	allocations, err := p.search(node, pool, podClaim{ResourceClaim: claim})
	return allocations != nil || err != nil
}

// counterHolders returns who holds the other devices that use a device's counter sets.
func (p *Plugin) counterHolders(d device) (holders []holder) {
	usesSet := func(used resourcev1.DeviceCounterConsumption) bool {
		return slices.ContainsFunc(d.ConsumesCounters, func(own resourcev1.DeviceCounterConsumption) bool { return own.CounterSet == used.CounterSet })
	}
	for _, slice := range p.poolOf(d) {
		for i := range slice.Spec.Devices {
			if other := (device{slice, &slice.Spec.Devices[i]}); slices.ContainsFunc(other.ConsumesCounters, usesSet) {
				holders = append(holders, p.holders[other.id()]...)
			}
		}
	}
	return holders
}

func (inv *Inventory) poolOf(d device) []*resourcev1.ResourceSlice {
	return devicestate.Current(inv.slicesOf(inv.pools[poolID{d.slice.Spec.Driver, d.slice.Spec.Pool.Name}]))
}
