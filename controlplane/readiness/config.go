package readiness

import (
	"slices"

	corev1 "k8s.io/api/core/v1"

	"github.com/minicp-dev/minicp/internal/podconfig"
)

// publishedCA is the ConfigMap that a controller creates in every namespace.
const publishedCA = "kube-root-ca.crt"

// ConfigMap implements podconfig.Getter.
func (v *view) ConfigMap(namespace, name string) *corev1.ConfigMap {
	return get[*corev1.ConfigMap](v, configMaps, namespace, name)
}

// Secret implements podconfig.Getter.
func (v *view) Secret(namespace, name string) *corev1.Secret {
	return get[*corev1.Secret](v, secrets, namespace, name)
}

// config returns the worst diagnosis among the ConfigMaps and Secrets that a pod requires.
func (v *view) config(namespace string, required []podconfig.Ref) Diagnosis {
	d := Diagnosis{State: Ready}
	for _, source := range required {
		ref, cause := Ref{Kind: "ConfigMap", Namespace: namespace, Name: source.Name}, MissingConfigMap
		if source.Secret {
			ref.Kind, cause = "Secret", MissingSecret
		} else if source.Name == publishedCA {
			continue
		}
		d = worse(d, v.ifReadable(ref, func() Diagnosis {
			switch exists, key := source.Check(v, namespace); {
			case !exists:
				return v.missingConfig(blocked(ref, cause, "does not exist"))
			case key != "":
				return v.missingConfig(blocked(ref, cause, "has no key %q", key))
			}
			return ready(ref, "")
		}))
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
		d = worse(d, v.config(pod.Namespace, podconfig.OfEnvironment(&container)))
	}
	return d
}
