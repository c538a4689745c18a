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

// maxConflicts bounds the tries to write an object that others keep writing.
const maxConflicts = 8

// Reservation keeps volumes, and the choice of node, for the waiting claims of one pod.
type Reservation struct {
	storage *Storage
	node    string
	// Volumes has an entry for each of Claims: nil if one is to be provisioned.
	Claims  []*corev1.PersistentVolumeClaim
	Volumes []*corev1.PersistentVolume
}

// Reserve returns nil if the pod has no claim that waits for it.
func (s *Storage) Reserve(pod *corev1.Pod, node *corev1.Node) (*Reservation, error) {
	f, refusal := s.prepare(pod)
	if refusal != nil {
		return nil, errors.New(refusal.Reasons[0])
	}
	if f == nil {
		return nil, nil
	}
	volumes, obstacles := f.plan(node)
	if len(obstacles) > 0 {
		return nil, errors.New(obstacles[0].words())
	}
	if len(f.waiting) == 0 {
		return nil, nil
	}
	r := &Reservation{storage: s, node: node.Name, Volumes: volumes}
	for i, w := range f.waiting {
		r.Claims = append(r.Claims, w.PersistentVolumeClaim)
		promised := s.promises[w.UID]
		if promised == nil {
			promised = &promise{node: node.Name}
			if volumes[i] != nil {
				promised = &promise{volume: volumes[i].Name}
				s.promisedVolumes[promised.volume] = true
			}
			s.promises[w.UID] = promised
		}
		promised.holders++
	}
	return r, nil
}

// Release forgets the promises. What has been written of them stays.
func (r *Reservation) Release() {
	for _, claim := range r.Claims {
		promised := r.storage.promises[claim.UID]
		if promised.holders--; promised.holders == 0 {
			delete(r.storage.promises, claim.UID)
			delete(r.storage.promisedVolumes, promised.volume)
		}
	}
}

// Write asks the volume binder to bind the chosen volumes, and provisioners to make
// the others. Unlike the other methods it may be called from any goroutine.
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
		return nil, false, nil // Check tells whether that suits the pod
	}
	claim = claim.DeepCopy()
	metav1.SetMetaDataAnnotation(&claim.ObjectMeta, volumehelper.AnnSelectedNode, r.node)
	return claim, true, nil
}

// update reads the live object after a conflict, which would otherwise cost the pod a backoff.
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

// Check tells whether every claim is bound within the node's reach, or why that will
// not happen. The caches must show what Write wrote.
func (r *Reservation) Check() (done bool, err error) {
	s := r.storage
	node := s.cache.Node(r.node)
	if node == nil {
		return false, fmt.Errorf("node %q has gone", r.node)
	}
	done = true
	for i, wanted := range r.Claims {
		claim := s.claims.Get(wanted.Namespace, wanted.Name)
		switch {
		case claim == nil || claim.UID != wanted.UID || claim.DeletionTimestamp != nil:
			return false, fmt.Errorf("persistentvolumeclaim %q has been deleted", wanted.Name)
		case fullyBound(claim):
			volume := s.volumes.Get("", claim.Spec.VolumeName)
			if !reachOf(volume).has(node.Node) {
				return false, fmt.Errorf("pv %q node affinity doesn't match node %q", volume.Name, r.node)
			}
			done = done && volume != nil
			continue
		case r.Volumes[i] != nil:
			if volume := s.volumes.Get("", r.Volumes[i].Name); volume == nil || !volumehelper.IsVolumeBoundToClaim(volume, claim) {
				return false, fmt.Errorf("volume %q is no longer set aside for PVC %q", r.Volumes[i].Name, claim.Name)
			}
		case claim.Spec.VolumeName == "" && claim.Annotations[volumehelper.AnnSelectedNode] != r.node:
			// Taking the annotation away is how a provisioner asks for another node.
			return false, fmt.Errorf("provisioning failed for PVC %q", claim.Name)
		}
		done = false
	}
	return done, nil
}
