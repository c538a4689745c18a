package admit

import (
	"cmp"
	"errors"
	"slices"

	corev1 "k8s.io/api/core/v1"
	networkingv1 "k8s.io/api/networking/v1"
	storagev1 "k8s.io/api/storage/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/component-helpers/storage/volume"
	"k8s.io/utils/ptr"

	"github.com/minicp-dev/minicp/internal/claimstate"
	"github.com/minicp-dev/minicp/internal/features"
	"github.com/minicp-dev/minicp/internal/informer"
)

// defaultClass returns the name of the newest class that has one of the annotations, or nil.
func defaultClass[T metav1.Object](classes []T, annotations ...string) *string {
	classes = slices.DeleteFunc(classes, func(class T) bool {
		return !slices.ContainsFunc(annotations, func(key string) bool { return class.GetAnnotations()[key] == "true" })
	})
	if len(classes) == 0 {
		return nil
	}
	return new(slices.MinFunc(classes, func(a, b T) int {
		return cmp.Or(b.GetCreationTimestamp().Compare(a.GetCreationTimestamp().Time), cmp.Compare(a.GetName(), b.GetName()))
	}).GetName())
}

func defaultStorageClass(c Cluster) plugin {
	classes := informer.CacheOf[*storagev1.StorageClass](c.Informers.Storage().V1().StorageClasses())
	return plugin{mutate: onCreate(func(w write[corev1.PersistentVolumeClaim]) error {
		if !volume.PersistentVolumeClaimHasClass(w.obj) {
			w.obj.Spec.StorageClassName = claimstate.DefaultClass(classes.List())
		}
		return nil
	})}
}

func defaultIngressClass(c Cluster) plugin {
	classes := informer.CacheOf[*networkingv1.IngressClass](c.Informers.Networking().V1().IngressClasses())
	return plugin{mutate: onCreate(func(w write[networkingv1.Ingress]) error {
		if _, annotated := w.obj.Annotations["kubernetes.io/ingress.class"]; !annotated && w.obj.Spec.IngressClassName == nil {
			w.obj.Spec.IngressClassName = defaultClass(classes.List(), networkingv1.AnnotationIsDefaultIngressClass)
		}
		return nil
	})}
}

func addFinalizer[T any](finalizer string) admitFunc {
	return onCreate(func(w write[T]) error {
		if obj := any(w.obj).(metav1.Object); !slices.Contains(obj.GetFinalizers(), finalizer) {
			obj.SetFinalizers(append(obj.GetFinalizers(), finalizer))
		}
		return nil
	})
}

func storageProtection(Cluster) plugin {
	steps := []admitFunc{
		addFinalizer[corev1.PersistentVolumeClaim](claimstate.ClaimFinalizer),
		addFinalizer[corev1.PersistentVolume](claimstate.VolumeFinalizer),
	}
	if features.Enabled(features.VolumeAttributesClass) {
		steps = append(steps, addFinalizer[storagev1.VolumeAttributesClass](claimstate.AttributesFinalizer))
	}
	return plugin{mutate: sequence(steps...)}
}

func claimResize(c Cluster) plugin {
	classes := informer.CacheOf[*storagev1.StorageClass](c.Informers.Storage().V1().StorageClasses())
	return plugin{validate: on(func(w write[corev1.PersistentVolumeClaim]) error {
		if w.old == nil || w.obj.Spec.Resources.Requests.Storage().Cmp(*w.old.Spec.Resources.Requests.Storage()) <= 0 {
			return nil
		}
		if w.old.Status.Phase != corev1.ClaimBound {
			return errors.New("only bound persistent volume claims can be expanded")
		}
		if class := classes.Get("", volume.GetPersistentVolumeClaimClass(w.old)); class == nil || !ptr.Deref(class.AllowVolumeExpansion, false) {
			return errors.New("only dynamically provisioned pvc can be resized and the storageclass that provisions the pvc must support resize")
		}
		return nil
	})}
}
