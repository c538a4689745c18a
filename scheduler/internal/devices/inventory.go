// Package devices is the DynamicResources plugin, and the writes that allocate a pod's claims on the chosen node. The
// search for devices is that of k8s.io/dynamic-resource-allocation.
package devices

import (
	"cmp"
	"maps"
	"slices"
	"sync"

	corev1 "k8s.io/api/core/v1"
	resourcev1 "k8s.io/api/resource/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"
	dracel "k8s.io/dynamic-resource-allocation/cel"
	"k8s.io/dynamic-resource-allocation/structured"

	"github.com/minicp-dev/minicp/internal/devicestate"
	"github.com/minicp-dev/minicp/internal/features"
	"github.com/minicp-dev/minicp/internal/informer"
	"github.com/minicp-dev/minicp/internal/kube"
	"github.com/minicp-dev/minicp/scheduler/internal/cache"
)

// Inventory is the cluster's devices, classes and claims, plus the allocations that the scheduler has assumed. Like
// the cache, it is fed events, and belongs to the scheduler's goroutine.
//
// Whatever changes the devices that a node can get also changes that node's generation in the cache. So the result of
// an allocation holds for all pods with equal claims until then, and a scheduling cycle usually searches one node.
type Inventory struct {
	cache     *cache.Cache
	templates informer.Cache[*resourcev1.ResourceClaimTemplate]
	// freed is called when a device has become free, or has more capacity left.
	freed func(claim *resourcev1.ResourceClaim)
	cel   func() *dracel.Cache

	classes map[string]*resourcev1.DeviceClass
	// backing has the class behind each extended resource.
	backing map[corev1.ResourceName]*resourcev1.DeviceClass
	rules   map[string]*resourcev1.DeviceTaintRule
	pools   map[poolID]*pool
	// poolsOn has the pools with a slice for a node. Under "" are those with a slice that names no node.
	poolsOn map[string][]*pool

	claims         map[kube.Key]*resourcev1.ResourceClaim
	extendedClaims map[types.UID]*resourcev1.ResourceClaim // by pod
	assumed        map[types.UID]*assumption               // by claim
	held           map[types.UID]*resourcev1.AllocationResult
	holders        map[devicestate.ID][]holder
	state          structured.AllocatedState

	verdicts map[string][]verdict // by the claims' signature, and then by node
	dryRun   types.UID
}

// maxExpressions is how many compiled selectors are kept.
const maxExpressions = 256

// NewInventory returns an empty inventory.
func NewInventory(cluster *cache.Cache, templates informer.Cache[*resourcev1.ResourceClaimTemplate], freed func(*resourcev1.ResourceClaim)) *Inventory {
	return &Inventory{
		cache: cluster, templates: templates, freed: freed,
		cel:     sync.OnceValue(func() *dracel.Cache { return dracel.NewCache(maxExpressions, devicestate.CELFeatures()) }),
		classes: map[string]*resourcev1.DeviceClass{}, rules: map[string]*resourcev1.DeviceTaintRule{},
		pools: map[poolID]*pool{}, poolsOn: map[string][]*pool{},
		claims: map[kube.Key]*resourcev1.ResourceClaim{}, extendedClaims: map[types.UID]*resourcev1.ResourceClaim{},
		assumed: map[types.UID]*assumption{}, held: map[types.UID]*resourcev1.AllocationResult{}, holders: map[devicestate.ID][]holder{},
		state:    structured.AllocatedState{AllocatedDevices: sets.New[structured.DeviceID](), AggregatedCapacity: structured.NewConsumedCapacityCollection()},
		verdicts: map[string][]verdict{},
	}
}

// SetClass takes in a change to a DeviceClass.
func (inv *Inventory) SetClass(old, class *resourcev1.DeviceClass) {
	if class == nil {
		delete(inv.classes, old.Name)
	} else {
		inv.classes[class.Name] = class
	}
	inv.cache.TouchAll()
	if !features.Enabled(features.DRAExtendedResource) {
		return
	}
	// Of two classes with one extended resource the newer wins, and then the first by name.
	inv.backing = map[corev1.ResourceName]*resourcev1.DeviceClass{}
	for _, class := range slices.SortedFunc(maps.Values(inv.classes), func(a, b *resourcev1.DeviceClass) int {
		return cmp.Or(a.CreationTimestamp.Compare(b.CreationTimestamp.Time), cmp.Compare(b.Name, a.Name))
	}) {
		inv.backing[devicestate.ImplicitResource(class.Name)] = class
		if name := class.Spec.ExtendedResourceName; name != nil {
			inv.backing[corev1.ResourceName(*name)] = class
		}
	}
}

// SetRule takes in a change to a DeviceTaintRule.
func (inv *Inventory) SetRule(old, rule *resourcev1.DeviceTaintRule) {
	if rule == nil {
		delete(inv.rules, old.Name)
	} else {
		inv.rules[rule.Name] = rule
	}
	for _, p := range inv.pools {
		p.tainted = nil
	}
	inv.cache.TouchAll()
}

// SetClaim takes in a change to a ResourceClaim.
func (inv *Inventory) SetClaim(old, claim *resourcev1.ResourceClaim) {
	if old != nil && devicestate.IsExtendedClaim(old) {
		if pod := devicestate.OwnerPod(old).UID; inv.extendedClaims[pod] != nil && inv.extendedClaims[pod].UID == old.UID {
			delete(inv.extendedClaims, pod)
		}
	}
	if claim == nil {
		delete(inv.claims, kube.KeyOf(old))
	} else {
		inv.claims[kube.KeyOf(claim)] = claim
		if devicestate.IsExtendedClaim(claim) {
			inv.extendedClaims[devicestate.OwnerPod(claim).UID] = claim
		}
	}
	inv.refresh(informer.Latest(old, claim))
}

// refresh brings the holders of a claim's devices up to date.
func (inv *Inventory) refresh(claim *resourcev1.ResourceClaim) {
	if inv.hold(claim, inv.allocationOf(claim)) {
		inv.freed(claim)
	}
}

// latest returns the current version of a claim, or nil if it was deleted.
func (inv *Inventory) latest(claim *resourcev1.ResourceClaim) *resourcev1.ResourceClaim {
	if current := inv.claims[kube.KeyOf(claim)]; current != nil && current.UID == claim.UID {
		return current
	}
	return nil
}

// allocationOf returns a claim's allocation, the assumed one, or nil.
func (inv *Inventory) allocationOf(claim *resourcev1.ResourceClaim) *resourcev1.AllocationResult {
	if current := inv.latest(claim); current != nil && current.Status.Allocation != nil {
		return current.Status.Allocation
	}
	if assumed := inv.assumed[claim.UID]; assumed != nil {
		return assumed.allocation
	}
	return nil
}

// classLister is the inventory as a structured.DeviceClassLister.
type classLister map[string]*resourcev1.DeviceClass

func (l classLister) List() ([]*resourcev1.DeviceClass, error) {
	return slices.Collect(maps.Values(l)), nil
}

func (l classLister) Get(name string) (*resourcev1.DeviceClass, error) {
	if class := l[name]; class != nil {
		return class, nil
	}
	return nil, apierrors.NewNotFound(resourcev1.Resource("deviceclass"), name)
}
