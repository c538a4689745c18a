// Package quotausage computes how much of a ResourceQuota an object uses. The quota controller and quota admission
// share it.
package quotausage

import (
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	resourcev1 "k8s.io/api/resource/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	resourcehelper "k8s.io/component-helpers/resource"
	"k8s.io/component-helpers/storage/volume"

	"github.com/minicp-dev/minicp/internal/devicestate"
	"github.com/minicp-dev/minicp/internal/features"
	"github.com/minicp-dev/minicp/internal/podresources"
	"github.com/minicp-dev/minicp/internal/podstate"
	"github.com/minicp-dev/minicp/internal/saturate"
)

const (
	countPrefix    = "count/"
	requestsPrefix = corev1.DefaultResourceRequestsPrefix
	limitsPrefix   = "limits."
	deviceSuffix   = ".deviceclass.resource.k8s.io/devices"
	classInfix     = ".storageclass.storage.k8s.io/"
)

// ResourceOf returns the API resource whose objects count against a quota entry: pods for requests.cpu, for example. It
// returns false if nothing counts against the entry, as with limits.example.com/gpu.
func ResourceOf(name corev1.ResourceName) (schema.GroupResource, bool) {
	switch name {
	case corev1.ResourcePods, corev1.ResourceServices, corev1.ResourcePersistentVolumeClaims, corev1.ResourceConfigMaps,
		corev1.ResourceSecrets, corev1.ResourceReplicationControllers, corev1.ResourceQuotas:
		return corev1.Resource(string(name)), true
	case corev1.ResourceServicesNodePorts, corev1.ResourceServicesLoadBalancers:
		return corev1.Resource("services"), true
	case corev1.ResourceRequestsStorage:
		return corev1.Resource("persistentvolumeclaims"), true
	}
	text := string(name)
	if counted, ok := strings.CutPrefix(text, countPrefix); ok {
		return schema.ParseGroupResource(counted), true
	}
	if strings.HasSuffix(text, classInfix+"persistentvolumeclaims") || strings.HasSuffix(text, classInfix+"requests.storage") {
		return corev1.Resource("persistentvolumeclaims"), true
	}
	if strings.HasSuffix(text, deviceSuffix) {
		return DeviceClaims(), true
	}
	requested, prefixed := strings.CutPrefix(text, requestsPrefix)
	if basic(requested) || basic(strings.TrimPrefix(text, limitsPrefix)) ||
		strings.HasPrefix(requested, corev1.ResourceHugePagesPrefix) || (prefixed && isExtended(corev1.ResourceName(requested))) {
		return corev1.Resource("pods"), true
	}
	return schema.GroupResource{}, false
}

// Counts reports whether a resource's objects count against a quota entry. Besides those of ResourceOf, claims count
// against the extended resources that their devices back.
func Counts(resource schema.GroupResource, name corev1.ResourceName) bool {
	if requested, prefixed := strings.CutPrefix(string(name), requestsPrefix); prefixed && resource == DeviceClaims() {
		return features.Enabled(features.DRAExtendedResource) && isExtended(corev1.ResourceName(requested))
	}
	of, used := ResourceOf(name)
	return used && of == resource
}

func isExtended(name corev1.ResourceName) bool {
	return podresources.IsExtended(name) || devicestate.IsImplicitResource(name) && features.Enabled(features.DRAExtendedResource)
}

func basic(name string) bool { return name == "cpu" || name == "memory" || name == "ephemeral-storage" }

// Of returns what obj, an object of the given resource, uses at that time.
func (c Cluster) Of(now time.Time, of schema.GroupResource, obj runtime.Object) corev1.ResourceList {
	usage := corev1.ResourceList{corev1.ResourceName(countPrefix + of.String()): count(1)}
	switch obj := obj.(type) {
	case *corev1.Pod:
		if until := ChargedUntil(obj); !podstate.Finished(obj) && (until.IsZero() || now.Before(until)) {
			addPod(usage, obj)
		}
	case *corev1.Service:
		addService(usage, obj)
	case *corev1.PersistentVolumeClaim:
		addClaim(usage, obj)
	case *resourcev1.ResourceClaim:
		c.addDevices(usage, obj)
	case *corev1.ConfigMap, *corev1.Secret, *corev1.ReplicationController, *corev1.ResourceQuota:
		usage[corev1.ResourceName(of.Resource)] = count(1)
	}
	return usage
}

// ChargedUntil is when a pod that is stuck terminating, as on a lost node, stops
// counting. It is zero for a pod that is not being deleted.
func ChargedUntil(pod *corev1.Pod) time.Time {
	if pod.DeletionTimestamp == nil || pod.DeletionGracePeriodSeconds == nil {
		return time.Time{}
	}
	return pod.DeletionTimestamp.Add(saturate.Seconds(*pod.DeletionGracePeriodSeconds))
}

func count(n int) resource.Quantity { return *resource.NewQuantity(int64(n), resource.DecimalSI) }

func addPod(usage corev1.ResourceList, pod *corev1.Pod) {
	usage[corev1.ResourcePods] = count(1)
	for name, amount := range podresources.Requests(pod) {
		if basic(string(name)) || strings.HasPrefix(string(name), corev1.ResourceHugePagesPrefix) {
			usage[name], usage[requestsPrefix+name] = amount, amount
		} else if isExtended(name) {
			usage[requestsPrefix+name] = amount
		}
	}
	for name, amount := range resourcehelper.PodLimits(pod, podresources.Options(pod)) {
		if basic(string(name)) {
			usage[limitsPrefix+name] = amount
		}
	}
}

func addService(usage corev1.ResourceList, service *corev1.Service) {
	var nodePorts, balancers int
	if service.Spec.Type == corev1.ServiceTypeLoadBalancer {
		balancers = 1
	}
	if balancers > 0 || service.Spec.Type == corev1.ServiceTypeNodePort {
		allocates := service.Spec.AllocateLoadBalancerNodePorts
		for _, port := range service.Spec.Ports {
			if port.NodePort != 0 || balancers == 0 || allocates == nil || *allocates {
				nodePorts++
			}
		}
	}
	usage[corev1.ResourceServices] = count(1)
	usage[corev1.ResourceServicesNodePorts], usage[corev1.ResourceServicesLoadBalancers] = count(nodePorts), count(balancers)
}

func addClaim(usage corev1.ResourceList, claim *corev1.PersistentVolumeClaim) {
	size := claim.Spec.Resources.Requests.Storage().DeepCopy()
	if allocated := claim.Status.AllocatedResources.Storage(); allocated.Cmp(size) > 0 {
		size = allocated.DeepCopy()
	}
	size.RoundUp(0)
	prefixes := []corev1.ResourceName{""}
	if class := volume.GetPersistentVolumeClaimClass(claim); class != "" {
		prefixes = append(prefixes, corev1.ResourceName(class+classInfix))
	}
	for _, prefix := range prefixes {
		usage[prefix+corev1.ResourcePersistentVolumeClaims], usage[prefix+corev1.ResourceRequestsStorage] = count(1), size
	}
}

// Unspecified lists, for each cpu or memory entry in names, the pod's containers that do not specify it. A quota with
// that entry rejects the pod if there are any.
func Unspecified(pod *corev1.Pod, names []corev1.ResourceName) map[corev1.ResourceName][]string {
	missing := map[corev1.ResourceName][]string{}
	if resourcehelper.IsPodLevelResourcesSet(pod) {
		return missing
	}
	for _, name := range names {
		limited, isLimit := strings.CutPrefix(string(name), limitsPrefix)
		stated := corev1.ResourceName(strings.TrimPrefix(limited, requestsPrefix))
		if stated != corev1.ResourceCPU && stated != corev1.ResourceMemory {
			continue
		}
		for _, container := range slices.Concat(pod.Spec.InitContainers, pod.Spec.Containers) {
			list := container.Resources.Requests
			if isLimit {
				list = container.Resources.Limits
			}
			if _, ok := list[stated]; !ok {
				missing[name] = append(missing[name], container.Name)
			}
		}
		slices.Sort(missing[name])
	}
	return missing
}
