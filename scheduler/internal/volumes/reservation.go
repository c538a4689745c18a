package volumes

import (
	"context"
	"errors"
	"fmt"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	volumehelper "k8s.io/component-helpers/storage/volume"

	"github.com/minicp-dev/minicp/internal/kube"
)

// maxConflicts limits the retries of a write that keeps getting conflicts.
const maxConflicts = 8

// Reservation holds the assumed volumes, or the selected node, for one pod's unbound claims.
type Reservation struct {
	storage *Storage
	node    string
	// Volumes has an entry for each of Claims: nil if one is to be provisioned.
	Claims  []*corev1.PersistentVolumeClaim
	Volumes []*corev1.PersistentVolume
}

// Reserve assumes volumes for the pod's unbound claims. It returns nil if there are none.
func (s *Storage) Reserve(pod *corev1.Pod, node *corev1.Node) (*Reservation, error) {
	f, rejection := s.prepare(pod)
	if rejection != nil {
		return nil, errors.New(rejection.Reasons[0])
	}
	if f == nil {
		return nil, nil
	}
	volumes, conflicts := f.findVolumes(node)
	if len(conflicts) > 0 {
		return nil, errors.New(conflicts[0].detail())
	}
	if len(f.unbound) == 0 {
		return nil, nil
	}
	r := &Reservation{storage: s, node: node.Name, Volumes: volumes}
	for i, w := range f.unbound {
		r.Claims = append(r.Claims, w.PersistentVolumeClaim)
		assumed := s.assumed[w.UID]
		if assumed == nil {
			assumed = &assumption{node: node.Name}
			if volumes[i] != nil {
				assumed = &assumption{volume: volumes[i].Name}
				s.assumedVolumes[assumed.volume] = true
			}
			s.assumed[w.UID] = assumed
		}
		assumed.holders++
	}
	return r, nil
}

// Release forgets the assumed bindings. It does not undo Write.
func (r *Reservation) Release() {
	for _, claim := range r.Claims {
		assumed := r.storage.assumed[claim.UID]
		if assumed.holders--; assumed.holders == 0 {
			delete(r.storage.assumed, claim.UID)
			delete(r.storage.assumedVolumes, assumed.volume)
		}
	}
}

// Write sets claimRef on the chosen volumes, and selected-node on the claims that must be provisioned. Unlike the
// other methods, it may be called from any goroutine.
func (r *Reservation) Write(ctx context.Context, api kube.API) error {
	for i, claim := range r.Claims {
		var err error
		if volume := r.Volumes[i]; volume != nil {
			err = update(ctx, api, volume, func(volume *corev1.PersistentVolume) (*corev1.PersistentVolume, bool, error) {
				if volume.Spec.ClaimRef != nil && !volumehelper.IsVolumeBoundToClaim(volume, claim) {
					return nil, false, fmt.Errorf("volume %q has been taken by another claim", volume.Name)
				}
				return volumehelper.GetBindVolumeToClaim(volume, claim)
			})
		} else {
			err = update(ctx, api, claim, r.selectNode)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func (r *Reservation) selectNode(claim *corev1.PersistentVolumeClaim) (*corev1.PersistentVolumeClaim, bool, error) {
	if claim.Spec.VolumeName != "" || volumehelper.IsDelayBindingProvisioning(claim) {
		return nil, false, nil // Check reports whether that suits the pod
	}
	claim = claim.DeepCopy()
	metav1.SetMetaDataAnnotation(&claim.ObjectMeta, volumehelper.AnnSelectedNode, r.node)
	return claim, true, nil
}

// update retries a conflict with the live object, because failing would put the pod in backoff.
func update[T kube.Pointer](ctx context.Context, api kube.API, object T, change func(T) (T, bool, error)) error {
	for try := 1; ; try++ {
		next, changed, err := change(object)
		if err != nil || !changed {
			return err
		}
		if _, err = api.Update(ctx, next, ""); !apierrors.IsConflict(err) || try == maxConflicts {
			return err
		}
		live, err := api.Get(ctx, object)
		if err != nil {
			return err
		}
		if live.GetUID() != object.GetUID() {
			return fmt.Errorf("%q has been replaced", object.GetName())
		}
		object = live.(T)
	}
}

// Check reports whether every claim is bound to a volume that the node can use. It returns an error if that can no
// longer happen. The caches must show Write's changes.
func (r *Reservation) Check() (done bool, err error) {
	s := r.storage
	node := s.cache.Node(r.node)
	if node == nil {
		return false, fmt.Errorf("node %q was deleted", r.node)
	}
	done = true
	for i, wanted := range r.Claims {
		claim := s.claims.Get(wanted.Namespace, wanted.Name)
		switch {
		case claim == nil || claim.UID != wanted.UID || claim.DeletionTimestamp != nil:
			return false, fmt.Errorf("persistentvolumeclaim %q has been deleted", wanted.Name)
		case fullyBound(claim):
			volume := s.volumes.Get("", claim.Spec.VolumeName)
			if !nodeAffinityOf(volume).has(node.Node) {
				return false, fmt.Errorf("pv %q node affinity doesn't match node %q", volume.Name, r.node)
			}
			done = done && volume != nil
			continue
		case r.Volumes[i] != nil:
			if volume := s.volumes.Get("", r.Volumes[i].Name); volume == nil || !volumehelper.IsVolumeBoundToClaim(volume, claim) {
				return false, fmt.Errorf("volume %q is no longer reserved for PVC %q", r.Volumes[i].Name, claim.Name)
			}
		case claim.Spec.VolumeName == "" && claim.Annotations[volumehelper.AnnSelectedNode] != r.node:
			// A provisioner removes the annotation to ask for another node.
			return false, fmt.Errorf("provisioning failed for PVC %q", claim.Name)
		}
		done = false
	}
	return done, nil
}
