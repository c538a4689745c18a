package podconfig

import (
	"net"
	"regexp"
	"strconv"
	"strings"

	corev1 "k8s.io/api/core/v1"
)

// Unknown stands for a value that exists only once a container runs: an address or a line of an env file.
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

// Sources are where a container's variables come from.
type Sources struct {
	Getter
	Node *corev1.Node
	// Services get variables of their own.
	Services []*corev1.Service
	// ReadFile reads an env file from one of the pod's volumes. It may be nil.
	ReadFile func(volume, path string) []byte
}

// Environment returns the variables that a kubelet gives a container.
func Environment(pod *corev1.Pod, container *corev1.Container, objects Sources) map[string]string {
	environment := map[string]string{}
	for _, service := range objects.Services {
		addServiceVariables(environment, service)
	}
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
			value = FieldValue(pod, from.FieldRef.FieldPath)
		case from.ResourceFieldRef != nil:
			value = ResourceValue(pod, container.Name, objects.Node, from.ResourceFieldRef)
		case from.FileKeyRef != nil && objects.ReadFile != nil:
			value, ok = fromEnvFile(objects.ReadFile(from.FileKeyRef.VolumeName, from.FileKeyRef.Path), from.FileKeyRef.Key)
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

// addServiceVariables adds those of a Service with an address, in Kubernetes' form and in that of Docker's links.
func addServiceVariables(environment map[string]string, service *corev1.Service) {
	address := service.Spec.ClusterIP
	if address == "" || address == corev1.ClusterIPNone {
		return
	}
	set := func(suffix, value string) {
		environment[strings.ToUpper(strings.ReplaceAll(service.Name+"_"+suffix, "-", "_"))] = value
	}
	set("SERVICE_HOST", address)
	for i, port := range service.Spec.Ports {
		number, protocol := strconv.Itoa(int(port.Port)), strings.ToLower(string(port.Protocol))
		link, url := "PORT_"+number+"_"+protocol, protocol+"://"+net.JoinHostPort(address, number)
		if i == 0 {
			set("SERVICE_PORT", number)
			set("PORT", url)
		}
		if port.Name != "" {
			set("SERVICE_PORT_"+port.Name, number)
		}
		set(link, url)
		set(link+"_PROTO", protocol)
		set(link+"_PORT", number)
		set(link+"_ADDR", address)
	}
}

// fromEnvFile finds KEY='VALUE' at the start of a line. The value may have several lines.
func fromEnvFile(file []byte, key string) (value string, found bool) {
	match := regexp.MustCompile(`(?m)^[ \t]*` + regexp.QuoteMeta(key) + `=(?:'([^']*)'|(.*))`).FindSubmatch(file)
	if match == nil {
		return "", false
	}
	return string(match[1]) + string(match[2]), true
}
