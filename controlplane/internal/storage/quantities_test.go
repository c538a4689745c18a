package storage

import (
	"reflect"
	"testing"

	corev1 "k8s.io/api/core/v1"
	resourcev1 "k8s.io/api/resource/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	"k8s.io/apimachinery/pkg/runtime"
)

func TestMarshallingDoesNotWriteToACachedObject(t *testing.T) {
	t.Parallel()
	size := func() *resource.Quantity { return resource.NewQuantity(64<<20, resource.BinarySI) }
	for _, obj := range []interface {
		runtime.Object
		Marshal() ([]byte, error)
	}{
		&corev1.Pod{Spec: corev1.PodSpec{
			Volumes:  []corev1.Volume{{VolumeSource: corev1.VolumeSource{EmptyDir: &corev1.EmptyDirVolumeSource{SizeLimit: size()}}}},
			Overhead: corev1.ResourceList{corev1.ResourceMemory: *size()},
			Containers: []corev1.Container{{Env: []corev1.EnvVar{
				{ValueFrom: &corev1.EnvVarSource{ResourceFieldRef: &corev1.ResourceFieldSelector{Divisor: *size()}}},
			}}},
		}},
		&resourcev1.ResourceSlice{Spec: resourcev1.ResourceSliceSpec{Devices: []resourcev1.Device{{
			Capacity: map[resourcev1.QualifiedName]resourcev1.DeviceCapacity{
				"memory": {Value: *size(), RequestPolicy: &resourcev1.CapacityRequestPolicy{Default: size()}},
			},
		}}}},
	} {
		cacheQuantityStrings(obj)
		before := obj.DeepCopyObject()
		_, err := obj.Marshal()
		must(t, err)
		if !reflect.DeepEqual(before, obj) {
			t.Errorf("marshalling changed a %T", obj)
		}
	}
}
