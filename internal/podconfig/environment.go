package podconfig

import (
	"regexp"
	"strings"

	corev1 "k8s.io/api/core/v1"
)

// Unknown stands for a value that exists only once a container runs: an address, a resource or a line of an env file.
const Unknown = "unknown"

var variableReference = regexp.MustCompile(`\$\$|\$\([^)]*\)`)

// Expand replaces each $(NAME) for which lookup has a value, and each $$ by $.
func Expand(text string, lookup func(name string) (string, bool)) string {
	return variableReference.ReplaceAllStringFunc(text, func(reference string) string {
		if reference == "$$" {
			return "$"
		}
		if value, ok := lookup(reference[2 : len(reference)-1]); ok {
			return value
		}
		return reference
	})
}

// Environment returns the variables that a container's env and envFrom define.
func Environment(pod *corev1.Pod, container *corev1.Container, objects Getter) map[string]string {
	environment := map[string]string{}
	for _, source := range container.EnvFrom {
		var ref Ref
		if source.ConfigMapRef != nil {
			ref = Ref{Name: source.ConfigMapRef.Name}
		} else if source.SecretRef != nil {
			ref = Ref{Secret: true, Name: source.SecretRef.Name}
		}
		for key, value := range ref.data(objects, pod.Namespace) {
			environment[source.Prefix+key] = value
		}
	}
	for _, variable := range container.Env {
		value, ok := Unknown, true
		switch from := variable.ValueFrom; {
		case from == nil:
			value = Expand(variable.Value, func(name string) (string, bool) {
				earlier, ok := environment[name]
				return earlier, ok
			})
		case from.ConfigMapKeyRef != nil:
			value, ok = Ref{Name: from.ConfigMapKeyRef.Name}.data(objects, pod.Namespace)[from.ConfigMapKeyRef.Key]
		case from.SecretKeyRef != nil:
			value, ok = Ref{Secret: true, Name: from.SecretKeyRef.Name}.data(objects, pod.Namespace)[from.SecretKeyRef.Key]
		case from.FieldRef != nil:
			value = fieldValue(pod, from.FieldRef.FieldPath)
		}
		if ok {
			environment[variable.Name] = value
		}
	}
	return environment
}

func (r Ref) data(objects Getter, namespace string) map[string]string {
	if !r.Secret {
		if configMap := objects.ConfigMap(namespace, r.Name); configMap != nil {
			return configMap.Data
		}
		return nil
	}
	data := map[string]string{}
	if secret := objects.Secret(namespace, r.Name); secret != nil {
		for key, value := range secret.Data {
			data[key] = string(value)
		}
	}
	return data
}

func fieldValue(pod *corev1.Pod, fieldPath string) string {
	field, key, _ := strings.Cut(strings.TrimSuffix(fieldPath, "']"), "['")
	switch field {
	case "metadata.name":
		return pod.Name
	case "metadata.namespace":
		return pod.Namespace
	case "metadata.uid":
		return string(pod.UID)
	case "metadata.labels":
		return pod.Labels[key]
	case "metadata.annotations":
		return pod.Annotations[key]
	case "spec.nodeName":
		return pod.Spec.NodeName
	case "spec.serviceAccountName":
		return pod.Spec.ServiceAccountName
	}
	return Unknown
}
