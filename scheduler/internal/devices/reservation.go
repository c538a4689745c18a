package devices

import (
	"cmp"
	"errors"
	"fmt"

	corev1 "k8s.io/api/core/v1"
	resourcev1 "k8s.io/api/resource/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/minicp-dev/minicp/internal/devicestate"
	"github.com/minicp-dev/minicp/internal/kube"
	"github.com/minicp-dev/minicp/scheduler/framework"
)

// An assumption keeps a claim's devices from other claims while pods that use it are being bound.
type assumption struct {
	allocation *resourcev1.AllocationResult
	pods       int
	// writing is held by the pod that writes the claim, so that the pods of a shared claim do not conflict.
	writing chan struct{}
}

// Reservation holds the assumed allocations of one pod's claims.
type Reservation struct {
	inventory *Inventory
	pod       *corev1.Pod
	claims    []reservedClaim
	// mappings is set if the last claim is to be created for the pod's extended resources.
	mappings []corev1.ContainerExtendedResourceRequest
}

type reservedClaim struct {
	*assumption
	// assumed is the claim that the inventory knows the assumption by, and stored the one in the API, if it is there.
	assumed, stored *resourcev1.ResourceClaim
}

// Reserve assumes allocations for the pod's claims on a node that has passed the filter. It returns nil if the pod
// needs none. newUID makes the ID of a share in a device.
func (p *Plugin) Reserve(pod *framework.PodInfo, node *framework.NodeInfo, newUID func() types.UID) (*Reservation, error) {
	f := p.prepare(pod)
	if f == nil {
		return nil, nil
	}
	if status := cmp.Or(p.PreEnqueue(pod.Pod), f.rejection); status != nil {
		return nil, errors.New(status.Reasons[0])
	}
	if status := f.Filter(node); status != nil {
		return nil, errors.New(status.Reasons[0])
	}
	pending, mappings := f.claimsOn(node)
	if len(pending)+len(f.allocated) == 0 {
		return nil, nil
	}
	r, allocations := &Reservation{inventory: p.Inventory, pod: pod.Pod, mappings: mappings}, f.verdictOn(node).allocations
	for _, claim := range f.allocated {
		r.assume(claim.ResourceClaim, claim.allocation)
	}
	for i, claim := range pending {
		allocation := allocations[i].DeepCopy()
		if hasBindingConditions() {
			allocation.AllocationTimestamp = new(metav1.NewTime(p.Now()).Rfc3339Copy())
		}
		for j := range allocation.Devices.Results {
			if result := &allocation.Devices.Results[j]; result.ShareID != nil {
				result.ShareID = new(newUID())
			}
		}
		r.assume(claim.ResourceClaim, allocation)
	}
	if mappings != nil {
		r.claims[len(r.claims)-1].stored = nil
	}
	return r, nil
}

func (r *Reservation) assume(claim *resourcev1.ResourceClaim, allocation *resourcev1.AllocationResult) {
	inv := r.inventory
	assumed := inv.assumed[claim.UID]
	if assumed == nil || !sameDevices(assumed.allocation.Devices.Results, allocation.Devices.Results) {
		assumed = &assumption{allocation: allocation, writing: make(chan struct{}, 1)}
		inv.assumed[claim.UID] = assumed
		inv.hold(claim, allocation)
	}
	assumed.pods++
	r.claims = append(r.claims, reservedClaim{assumed, claim, claim})
}

// Release forgets the assumed allocations. The inventory must show Write's changes by then.
func (r *Reservation) Release() {
	inv := r.inventory
	for _, claim := range r.claims {
		claim.pods--
		if claim.pods == 0 && inv.assumed[claim.assumed.UID] == claim.assumption {
			delete(inv.assumed, claim.assumed.UID)
			inv.refresh(claim.assumed)
		}
	}
}

// Claims returns the claims that exist in the API.
func (r *Reservation) Claims() (keys []kube.Key) {
	for _, claim := range r.claims {
		if claim.stored != nil {
			keys = append(keys, kube.KeyOf(claim.stored))
		}
	}
	return keys
}

// Check reports whether the binding conditions of all devices are met. It returns an error if they no longer can be.
// Before Write, it goes by the assumed allocations.
func (r *Reservation) Check(written bool) (done bool, _ error) {
	done = true
	for _, claim := range r.claims {
		current := claim.assumed
		if written {
			if current = r.inventory.latest(claim.stored); current == nil || !devicestate.ReservedFor(current, r.pod) {
				return false, fmt.Errorf("claim %s is no longer reserved for the pod", kube.KeyOf(claim.stored))
			}
		}
		ready, err := bindingProgress(current, claim.allocation)
		if err != nil {
			return false, err
		}
		done = done && ready
	}
	return done, nil
}
