package readiness

import (
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/utils/ptr"
)

// publishedCA is the ConfigMap that a controller creates in every namespace.
const publishedCA = "kube-root-ca.crt"

func (v *view) configMap(namespace, name string, optional *bool, keys ...string) Diagnosis {
	ref := Ref{Kind: "ConfigMap", Namespace: namespace, Name: name}
	if ptr.Deref(optional, false) || name == publishedCA {
		return ready(ref, "")
	}
	var config *corev1.ConfigMap
	if err := v.attempt(func() { config = get[*corev1.ConfigMap](v, configMaps, namespace, name) }); err != nil {
		return v.unreadable(ref, err)
	}
	if config == nil {
		return blocked(ref, MissingConfigMap, "does not exist")
	}
	for _, key := range keys {
		_, text := config.Data[key]
		if _, binary := config.BinaryData[key]; !text && !binary {
			return blocked(ref, MissingConfigMap, "has no key %q", key)
		}
	}
	return ready(ref, "")
}

func (v *view) secret(namespace, name string, optional *bool, keys ...string) Diagnosis {
	ref := Ref{Kind: "Secret", Namespace: namespace, Name: name}
	if ptr.Deref(optional, false) {
		return ready(ref, "")
	}
	var secret *corev1.Secret
	if err := v.attempt(func() { secret = get[*corev1.Secret](v, secrets, namespace, name) }); err != nil {
		return v.unreadable(ref, err)
	}
	if secret == nil {
		return blocked(ref, MissingSecret, "does not exist")
	}
	for _, key := range keys {
		if _, ok := secret.Data[key]; !ok {
			return blocked(ref, MissingSecret, "has no key %q", key)
		}
	}
	return ready(ref, "")
}

func keysOf(items []corev1.KeyToPath) (keys []string) {
	for _, item := range items {
		keys = append(keys, item.Key)
	}
	return keys
}

// mounted checks the ConfigMaps and Secrets behind a volume.
func (v *view) mounted(pod *corev1.Pod, volume *corev1.Volume) Diagnosis {
	d := Diagnosis{State: Ready}
	switch {
	case volume.ConfigMap != nil:
		return v.configMap(pod.Namespace, volume.ConfigMap.Name, volume.ConfigMap.Optional, keysOf(volume.ConfigMap.Items)...)
	case volume.Secret != nil:
		return v.secret(pod.Namespace, volume.Secret.SecretName, volume.Secret.Optional, keysOf(volume.Secret.Items)...)
	case volume.Projected != nil:
		for _, from := range volume.Projected.Sources {
			if c := from.ConfigMap; c != nil {
				d = worse(d, v.configMap(pod.Namespace, c.Name, c.Optional, keysOf(c.Items)...))
			} else if s := from.Secret; s != nil {
				d = worse(d, v.secret(pod.Namespace, s.Name, s.Optional, keysOf(s.Items)...))
			}
		}
	}
	return d
}

// environment checks the ConfigMaps and Secrets in the environment of the containers that have not started.
func (v *view) environment(pod *corev1.Pod) Diagnosis {
	d, all := Diagnosis{State: Ready}, statuses(pod)
	for _, container := range slices.Concat(pod.Spec.InitContainers, pod.Spec.Containers) {
		if slices.ContainsFunc(all, func(s corev1.ContainerStatus) bool {
			return s.Name == container.Name && (s.State.Running != nil || s.State.Terminated != nil)
		}) {
			continue
		}
		for _, from := range container.EnvFrom {
			if c := from.ConfigMapRef; c != nil {
				d = worse(d, v.configMap(pod.Namespace, c.Name, c.Optional))
			} else if s := from.SecretRef; s != nil {
				d = worse(d, v.secret(pod.Namespace, s.Name, s.Optional))
			}
		}
		for _, variable := range container.Env {
			from := ptr.Deref(variable.ValueFrom, corev1.EnvVarSource{})
			if c := from.ConfigMapKeyRef; c != nil {
				d = worse(d, v.configMap(pod.Namespace, c.Name, c.Optional, c.Key))
			} else if s := from.SecretKeyRef; s != nil {
				d = worse(d, v.secret(pod.Namespace, s.Name, s.Optional, s.Key))
			}
		}
	}
	return d
}
