// Package podconfig lists the ConfigMaps and Secrets that a pod needs in order to start. The kubelets wait for them, and
// package readiness reports those that are missing.
package podconfig

import (
	"maps"
	"slices"

	certificatesv1 "k8s.io/api/certificates/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/utils/ptr"

	"github.com/minicp-dev/minicp/internal/kube"
)

// Ref is a reference to a ConfigMap or a Secret that is not optional.
type Ref struct {
	// Secret is true for a Secret, and false for a ConfigMap.
	Secret bool
	Name   string
	// Keys must all be in the object.
	Keys []string
}

// Getter looks objects up. Its methods return nil for an object that does not exist.
type Getter interface {
	ConfigMap(namespace, name string) *corev1.ConfigMap
	Secret(namespace, name string) *corev1.Secret
}

// Check reports whether the object exists and, if it does, the first of r.Keys that it lacks.
func (r Ref) Check(objects Getter, namespace string) (exists bool, missingKey string) {
	var (
		text   map[string]string
		binary map[string][]byte
	)
	if r.Secret {
		secret := objects.Secret(namespace, r.Name)
		if secret == nil {
			return false, ""
		}
		binary = secret.Data
	} else {
		configMap := objects.ConfigMap(namespace, r.Name)
		if configMap == nil {
			return false, ""
		}
		text, binary = configMap.Data, configMap.BinaryData
	}
	for _, key := range r.Keys {
		_, inText := text[key]
		_, inBinary := binary[key]
		if !inText && !inBinary {
			return true, key
		}
	}
	return true, ""
}

type refs []Ref

func (r *refs) add(ref Ref, optional *bool) {
	if !ptr.Deref(optional, false) {
		*r = append(*r, ref)
	}
}

// OfVolume returns the references that must resolve before a volume can be mounted.
func OfVolume(volume *corev1.Volume) []Ref {
	var required refs
	switch {
	case volume.ConfigMap != nil:
		required.add(Ref{Name: volume.ConfigMap.Name, Keys: keysOf(volume.ConfigMap.Items)}, volume.ConfigMap.Optional)
	case volume.Secret != nil:
		required.add(Ref{Secret: true, Name: volume.Secret.SecretName, Keys: keysOf(volume.Secret.Items)}, volume.Secret.Optional)
	case volume.Projected != nil:
		for _, source := range volume.Projected.Sources {
			if c := source.ConfigMap; c != nil {
				required.add(Ref{Name: c.Name, Keys: keysOf(c.Items)}, c.Optional)
			} else if s := source.Secret; s != nil {
				required.add(Ref{Secret: true, Name: s.Name, Keys: keysOf(s.Items)}, s.Optional)
			}
		}
	}
	return required
}

func keysOf(items []corev1.KeyToPath) (keys []string) {
	for _, item := range items {
		keys = append(keys, item.Key)
	}
	return keys
}

// OfEnvironment returns the references that must resolve before a container can be created.
func OfEnvironment(container *corev1.Container) []Ref {
	var required refs
	for _, source := range container.EnvFrom {
		if c := source.ConfigMapRef; c != nil {
			required.add(Ref{Name: c.Name}, c.Optional)
		} else if s := source.SecretRef; s != nil {
			required.add(Ref{Secret: true, Name: s.Name}, s.Optional)
		}
	}
	for _, variable := range container.Env {
		if variable.ValueFrom == nil {
			continue
		}
		if c := variable.ValueFrom.ConfigMapKeyRef; c != nil {
			required.add(Ref{Name: c.Name, Keys: []string{c.Key}}, c.Optional)
		} else if s := variable.ValueFrom.SecretKeyRef; s != nil {
			required.add(Ref{Secret: true, Name: s.Name, Keys: []string{s.Key}}, s.Optional)
		}
	}
	return required
}

// UsesVolume reports whether any container mounts the volume, or uses it as a device. A kubelet sets up no other volumes.
func UsesVolume(pod *corev1.Pod, name string) bool {
	uses := func(c corev1.Container) bool {
		return slices.ContainsFunc(c.VolumeMounts, func(mount corev1.VolumeMount) bool { return mount.Name == name }) ||
			slices.ContainsFunc(c.VolumeDevices, func(device corev1.VolumeDevice) bool { return device.Name == name })
	}
	return slices.ContainsFunc(pod.Spec.Containers, uses) || slices.ContainsFunc(pod.Spec.InitContainers, uses) ||
		slices.ContainsFunc(pod.Spec.EphemeralContainers, func(c corev1.EphemeralContainer) bool { return uses(corev1.Container(c.EphemeralContainerCommon)) })
}

// Files returns the content of each key of the object, binary ones too. It is nil if there is no such object.
func (r Ref) Files(objects Getter, namespace string) map[string]string {
	if exists, _ := r.Check(objects, namespace); !exists {
		return nil
	}
	files := map[string]string{}
	maps.Copy(files, r.data(objects, namespace))
	if configMap := objects.ConfigMap(namespace, r.Name); !r.Secret && configMap != nil {
		for key, value := range configMap.BinaryData {
			files[key] = string(value)
		}
	}
	return files
}

// SelectsBundle reports whether a projection takes a ClusterTrustBundle.
func SelectsBundle(source *corev1.ClusterTrustBundleProjection, bundle *certificatesv1.ClusterTrustBundle) bool {
	if source.Name != nil {
		return bundle.Name == *source.Name
	}
	return bundle.Spec.SignerName == ptr.Deref(source.SignerName, "") && kube.Selector(source.LabelSelector).Matches(labels.Set(bundle.Labels))
}
