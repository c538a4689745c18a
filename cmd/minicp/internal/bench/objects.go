package bench

import (
	"context"
	"fmt"
	"strconv"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

func volumes(ctx context.Context, r *run) error {
	core := r.client.CoreV1()
	// Clean volumes up last, because a bound claim blocks their deletion.
	r.undo = append([]func(context.Context) error{func(ctx context.Context) error {
		return core.PersistentVolumes().DeleteCollection(ctx, metav1.DeleteOptions{}, r.own())
	}}, r.undo...)
	if err := r.watch(ctx, "persistentvolumeclaims", &corev1.PersistentVolumeClaim{}); err != nil {
		return err
	}
	size, modes := corev1.ResourceList{corev1.ResourceStorage: resource.MustParse("1Gi")}, []corev1.PersistentVolumeAccessMode{corev1.ReadWriteOnce}
	err := r.measure(ctx, r.Size, func() error {
		err := r.inParallel(ctx, r.Size, func(ctx context.Context, i int) error {
			meta := r.meta(r.namespace + "-" + strconv.Itoa(i))
			r.tracker.mark(meta.Name, created)
			_, err := core.PersistentVolumes().Create(ctx, &corev1.PersistentVolume{ObjectMeta: meta, Spec: corev1.PersistentVolumeSpec{
				StorageClassName: r.namespace, Capacity: size, AccessModes: modes,
				PersistentVolumeSource: corev1.PersistentVolumeSource{CSI: &corev1.CSIPersistentVolumeSource{Driver: "bench.minicp.dev", VolumeHandle: meta.Name}},
			}}, metav1.CreateOptions{})
			if err == nil {
				_, err = core.PersistentVolumeClaims(r.namespace).Create(ctx, &corev1.PersistentVolumeClaim{ObjectMeta: meta, Spec: corev1.PersistentVolumeClaimSpec{
					StorageClassName: &r.namespace, AccessModes: modes, Resources: corev1.VolumeResourceRequirements{Requests: size},
				}}, metav1.CreateOptions{})
			}
			return err
		})
		if err != nil {
			return err
		}
		return r.await(ctx, bound, r.Size)
	})
	if err != nil {
		return err
	}
	return r.checkVolumes(ctx)
}

func (r *run) checkVolumes(ctx context.Context) error {
	volumes, err := r.client.CoreV1().PersistentVolumes().List(ctx, r.own())
	if err != nil {
		return err
	}
	claims, err := r.client.CoreV1().PersistentVolumeClaims(r.namespace).List(ctx, metav1.ListOptions{})
	if err != nil {
		return err
	}
	claimOf := map[string]string{}
	for _, volume := range volumes.Items {
		if ref := volume.Spec.ClaimRef; ref != nil {
			claimOf[volume.Name] = ref.Name
		}
	}
	for _, claim := range claims.Items {
		if claim.Status.Phase != corev1.ClaimBound || claimOf[claim.Spec.VolumeName] != claim.Name {
			return fmt.Errorf("wrong end state: claim %s has no volume that names it in turn", claim.Name)
		}
	}
	if len(claims.Items) != r.Size {
		return fmt.Errorf("wrong end state: there are %d claims instead of %d", len(claims.Items), r.Size)
	}
	return nil
}

func configMaps(ctx context.Context, r *run) error {
	maps, data := r.client.CoreV1().ConfigMaps(r.namespace), map[string]string{"data": strings.Repeat("x", 1024)}
	err := r.measure(ctx, r.Size, func() error {
		return r.inParallel(ctx, r.Size, func(ctx context.Context, i int) error {
			meta := r.meta("map-" + strconv.Itoa(i))
			r.tracker.mark(meta.Name, created)
			_, err := maps.Create(ctx, &corev1.ConfigMap{ObjectMeta: meta, Data: data}, metav1.CreateOptions{})
			r.tracker.mark(meta.Name, stored)
			return err
		})
	})
	if err != nil {
		return err
	}
	list, err := maps.List(ctx, r.own())
	if err == nil && len(list.Items) != r.Size {
		return fmt.Errorf("wrong end state: there are %d ConfigMaps instead of %d", len(list.Items), r.Size)
	}
	return err
}
