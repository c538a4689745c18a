package devices

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	resourcev1 "k8s.io/api/resource/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/minicp-dev/minicp/internal/devicestate"
	"github.com/minicp-dev/minicp/internal/informer"
	"github.com/minicp-dev/minicp/internal/kube"
)

// maxConflicts limits the retries of a write that keeps getting conflicts.
const maxConflicts = 8

// Writer writes reservations. Unlike all else here, it may be used from any goroutine, by one at a time for a reservation.
type Writer struct {
	API kube.API
	// Claims is ahead of the inventory, and CatchUp waits until it shows all writes.
	Claims  informer.Cache[*resourcev1.ResourceClaim]
	CatchUp func(context.Context) error
}

// Write allocates the claims and reserves them for the pod. If it creates a claim, it returns the pod's status for that.
func (w Writer) Write(ctx context.Context, r *Reservation) (extended *corev1.PodExtendedResourceClaimStatus, _ error) {
	for i := range r.claims {
		claim := &r.claims[i]
		if claim.stored == nil {
			wanted := &resourcev1.ResourceClaim{ObjectMeta: devicestate.GeneratedMeta(r.pod, "extended-resources"), Spec: claim.assumed.Spec}
			wanted.Annotations, wanted.Finalizers = map[string]string{resourcev1.ExtendedResourceClaimAnnotation: "true"}, []string{resourcev1.Finalizer}
			created, err := w.API.Create(ctx, wanted)
			if err != nil {
				return nil, fmt.Errorf("create claim for extended resources %s: %w", kube.KeyOf(wanted), err)
			}
			claim.stored = created.(*resourcev1.ResourceClaim)
			extended = &corev1.PodExtendedResourceClaimStatus{ResourceClaimName: claim.stored.Name, RequestMappings: r.mappings}
		}
		if err := w.update(ctx, claim, func(current *resourcev1.ResourceClaim) error { return w.reserve(ctx, current, claim.allocation, r.pod) }); err != nil {
			return nil, err
		}
	}
	return extended, nil
}

func (w Writer) reserve(ctx context.Context, claim *resourcev1.ResourceClaim, allocation *resourcev1.AllocationResult, pod *corev1.Pod) error {
	switch {
	case claim == nil || claim.DeletionTimestamp != nil:
		return errors.New("a claim got deleted in the meantime")
	case claim.Status.Allocation != nil && !sameDevices(claim.Status.Allocation.Devices.Results, allocation.Devices.Results):
		return fmt.Errorf("claim %s got allocated elsewhere in the meantime", kube.KeyOf(claim))
	case devicestate.ReservedFor(claim, pod):
		return nil
	}
	next := *claim
	if claim.Status.Allocation == nil && !slices.Contains(claim.Finalizers, resourcev1.Finalizer) {
		next.Finalizers = append(slices.Clip(claim.Finalizers), resourcev1.Finalizer)
		protected, err := w.API.Update(ctx, &next, "")
		if err != nil {
			return fmt.Errorf("add finalizer to claim %s: %w", kube.KeyOf(claim), err)
		}
		next = *protected.(*resourcev1.ResourceClaim)
	}
	next.Status.Allocation = cmp.Or(next.Status.Allocation, allocation)
	next.Status.ReservedFor = append(slices.Clip(next.Status.ReservedFor), devicestate.Consumer(pod))
	if _, err := w.API.Update(ctx, &next, "status"); err != nil {
		return fmt.Errorf("add reservation to claim %s: %w", kube.KeyOf(claim), err)
	}
	return nil
}

// Undo takes back the pod's reservations, and deletes the claim for its extended resources. Other claims stay allocated.
func (w Writer) Undo(ctx context.Context, r *Reservation) (err error) {
	for i := range r.claims {
		if r.claims[i].stored == nil {
			continue
		}
		err = errors.Join(err, w.update(ctx, &r.claims[i], func(claim *resourcev1.ResourceClaim) error {
			switch {
			case claim != nil && devicestate.IsExtendedClaim(claim) && metav1.IsControlledBy(claim, r.pod):
				return Deallocate(ctx, w.API, claim)
			case claim == nil || !devicestate.ReservedFor(claim, r.pod):
				return nil
			}
			next := *claim
			next.Status.ReservedFor = slices.DeleteFunc(slices.Clone(claim.Status.ReservedFor), func(c resourcev1.ResourceClaimConsumerReference) bool { return c.UID == r.pod.UID })
			_, err := w.API.Update(ctx, &next, "status")
			return err
		}))
	}
	return err
}

// update calls write with the latest version of a claim, or with nil if it is gone, and again after a conflict.
func (w Writer) update(ctx context.Context, claim *reservedClaim, write func(*resourcev1.ResourceClaim) error) (err error) {
	claim.writing <- struct{}{}
	defer func() { <-claim.writing }()
	for range maxConflicts {
		if err := w.CatchUp(ctx); err != nil {
			return err
		}
		current := w.Claims.Get(claim.stored.Namespace, claim.stored.Name)
		if current != nil && current.UID != claim.stored.UID {
			current = nil
		}
		if err = write(current); !apierrors.IsConflict(err) {
			break
		}
	}
	return err
}
