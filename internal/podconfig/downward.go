package podconfig

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	"k8s.io/utils/ptr"

	"github.com/minicp-dev/minicp/internal/podresources"
)

// FieldValue returns a field of the downward API.
func FieldValue(pod *corev1.Pod, fieldPath string) string {
	field, key, subscripted := strings.Cut(strings.TrimSuffix(fieldPath, "']"), "['")
	entries := map[string]map[string]string{"metadata.labels": pod.Labels, "metadata.annotations": pod.Annotations}
	if all, isMap := entries[field]; isMap && subscripted {
		return all[key]
	} else if isMap {
		var lines []string
		for _, key := range slices.Sorted(maps.Keys(all)) {
			lines = append(lines, fmt.Sprintf("%s=%q", key, all[key]))
		}
		return strings.Join(lines, "\n")
	}
	return cmp.Or(map[string]string{
		"metadata.name": pod.Name, "metadata.namespace": pod.Namespace, "metadata.uid": string(pod.UID),
		"spec.nodeName": pod.Spec.NodeName, "spec.serviceAccountName": pod.Spec.ServiceAccountName,
		"status.podIP": pod.Status.PodIP, "status.podIPs": pod.Status.PodIP, "status.hostIP": pod.Status.HostIP, "status.hostIPs": pod.Status.HostIP,
	}[field], Unknown)
}

// ResourceValue returns a container's request or limit, in units of the divisor and rounded up. A missing limit is the pod's, or
// else the node's allocatable.
func ResourceValue(pod *corev1.Pod, container string, node *corev1.Node, selector *corev1.ResourceFieldSelector) string {
	var own corev1.ResourceRequirements
	for _, c := range slices.Concat(pod.Spec.InitContainers, pod.Spec.Containers) {
		if c.Name == cmp.Or(selector.ContainerName, container) {
			own = c.Resources
		}
	}
	kind, rest, _ := strings.Cut(selector.Resource, ".")
	name := corev1.ResourceName(rest)
	amount := podresources.Amount(name, own.Requests[name])
	if kind == "limits" {
		shared := ptr.Deref(pod.Spec.Resources, corev1.ResourceRequirements{})
		amount = cmp.Or(podresources.Amount(name, own.Limits[name]), podresources.Amount(name, shared.Limits[name]))
		if amount == 0 && node != nil {
			amount = podresources.Amount(name, node.Status.Allocatable[name])
		}
	}
	divisor := cmp.Or(podresources.Amount(name, selector.Divisor), podresources.Amount(name, resource.MustParse("1")))
	return strconv.FormatInt((amount+divisor-1)/divisor, 10)
}
