package devices

import (
	"cmp"
	"context"
	"iter"
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"
	resourcev1 "k8s.io/api/resource/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/component-helpers/scheduling/corev1/nodeaffinity"
	dracel "k8s.io/dynamic-resource-allocation/cel"
	"k8s.io/utils/ptr"

	"github.com/minicp-dev/minicp/internal/devicestate"
	"github.com/minicp-dev/minicp/internal/informer"
)

type poolID struct{ driver, name string }

// A pool is the slices that a driver publishes under one name.
type pool struct {
	poolID
	published map[string]*resourcev1.ResourceSlice
	// nodes are the keys of Inventory.poolsOn that list the pool.
	nodes sets.Set[string]
	// tainted is published with the taints of the rules added, by name. It is nil when stale.
	tainted []*resourcev1.ResourceSlice
}

// SetSlice takes in a change to a ResourceSlice. A slice cannot move to another pool.
func (inv *Inventory) SetSlice(old, slice *resourcev1.ResourceSlice) {
	latest := informer.Latest(old, slice)
	id := poolID{latest.Spec.Driver, latest.Spec.Pool.Name}
	p := inv.pools[id]
	if p == nil {
		p = &pool{poolID: id, published: map[string]*resourcev1.ResourceSlice{}, nodes: sets.New[string]()}
		inv.pools[id] = p
	}
	p.tainted = nil
	node := nodeOf(latest)
	if slice != nil {
		p.published[slice.Name] = slice
		if !p.nodes.Has(node) {
			p.nodes.Insert(node)
			inv.poolsOn[node] = append(inv.poolsOn[node], p)
		}
	}
	inv.touch(id)
	if slice != nil {
		return
	}
	delete(p.published, old.Name)
	if !slices.ContainsFunc(slices.Collect(maps.Values(p.published)), func(other *resourcev1.ResourceSlice) bool { return nodeOf(other) == node }) {
		p.nodes.Delete(node)
		inv.poolsOn[node] = slices.DeleteFunc(inv.poolsOn[node], func(other *pool) bool { return other == p })
	}
	if len(inv.poolsOn[node]) == 0 {
		delete(inv.poolsOn, node)
	}
	if len(p.published) == 0 {
		delete(inv.pools, id)
	}
}

func nodeOf(slice *resourcev1.ResourceSlice) string { return ptr.Deref(slice.Spec.NodeName, "") }

// touch changes the generation of each node that may use a pool.
func (inv *Inventory) touch(id poolID) {
	switch p := inv.pools[id]; {
	case p == nil:
	case p.nodes.Has(""):
		inv.cache.TouchAll()
	default:
		for node := range p.nodes {
			inv.cache.Touch(node)
		}
	}
}

// poolsFor returns the pools that a node may be able to use, in the allocator's order.
func (inv *Inventory) poolsFor(node string) []*pool {
	pools := slices.Concat(inv.poolsOn[node], inv.poolsOn[""])
	slices.SortFunc(pools, func(a, b *pool) int { return cmp.Or(cmp.Compare(a.driver, b.driver), cmp.Compare(a.name, b.name)) })
	return slices.Compact(pools)
}

// slicesFor returns those pools whole, since the allocator must see that a pool is complete.
func (inv *Inventory) slicesFor(node string) (all []*resourcev1.ResourceSlice) {
	for _, p := range inv.poolsFor(node) {
		all = append(all, inv.slicesOf(p)...)
	}
	return all
}

func (inv *Inventory) slicesOf(p *pool) []*resourcev1.ResourceSlice {
	if p.tainted == nil {
		for _, name := range slices.Sorted(maps.Keys(p.published)) {
			p.tainted = append(p.tainted, inv.withRules(p.published[name]))
		}
	}
	return p.tainted
}

func (inv *Inventory) withRules(slice *resourcev1.ResourceSlice) *resourcev1.ResourceSlice {
	tainted := slice
	for _, name := range slices.Sorted(maps.Keys(inv.rules)) {
		for i := range slice.Spec.Devices {
			if !devicestate.Taints(inv.rules[name], device{slice, &slice.Spec.Devices[i]}.id()) {
				continue
			}
			if tainted == slice {
				tainted = slice.DeepCopy()
			}
			tainted.Spec.Devices[i].Taints = append(tainted.Spec.Devices[i].Taints, inv.rules[name].Spec.Taint)
		}
	}
	return tainted
}

// A device is a published device with its slice.
type device struct {
	slice *resourcev1.ResourceSlice
	*resourcev1.Device
}

func (d device) id() devicestate.ID {
	return devicestate.ID{Driver: d.slice.Spec.Driver, Pool: d.slice.Spec.Pool.Name, Device: d.Name}
}

// devicesOn returns the devices that a node can reach. incomplete is set for those whose pool lacks a slice.
func (inv *Inventory) devicesOn(node *corev1.Node) iter.Seq2[device, bool] {
	return func(yield func(d device, incomplete bool) bool) {
		for _, p := range inv.poolsFor(node.Name) {
			current := devicestate.Current(inv.slicesOf(p))
			for _, slice := range current {
				spec := &slice.Spec
				perDevice := ptr.Deref(spec.PerDeviceNodeSelection, false)
				if !perDevice && !reaches(node, spec.NodeName, spec.AllNodes, spec.NodeSelector) {
					continue
				}
				for i := range spec.Devices {
					d := &spec.Devices[i]
					if (!perDevice || reaches(node, d.NodeName, d.AllNodes, d.NodeSelector)) && !yield(device{slice, d}, int64(len(current)) != spec.Pool.ResourceSliceCount) {
						return
					}
				}
			}
		}
	}
}

func reaches(node *corev1.Node, name *string, all *bool, selector *corev1.NodeSelector) bool {
	return ptr.Deref(name, "") == node.Name || ptr.Deref(all, false) || selector != nil && selects(selector, node)
}

// selects is false for a selector that does not parse.
func selects(selector *corev1.NodeSelector, node *corev1.Node) bool {
	matches, _ := nodeaffinity.NewLazyErrorNodeSelector(selector).Match(node)
	return matches
}

// failedSelector returns the first selector that a device does not match, or nil.
func (inv *Inventory) failedSelector(d device, selectors []resourcev1.DeviceSelector) (*resourcev1.CELDeviceSelector, error) {
	input := dracel.Device{Driver: d.slice.Spec.Driver, AllowMultipleAllocations: d.AllowMultipleAllocations, Attributes: d.Attributes, Capacity: d.Capacity}
	for _, selector := range selectors {
		compiled := inv.cel().GetOrCompile(selector.CEL.Expression)
		if compiled.Error != nil {
			return selector.CEL, compiled.Error
		}
		// The cost limit bounds an evaluation.
		if matches, _, err := compiled.DeviceMatches(context.Background(), input); !matches || err != nil {
			return selector.CEL, err
		}
	}
	return nil, nil
}
