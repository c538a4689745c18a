package quotausage

import (
	corev1 "k8s.io/api/core/v1"
	resourcev1 "k8s.io/api/resource/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/informers"

	"github.com/minicp-dev/minicp/internal/devicestate"
	"github.com/minicp-dev/minicp/internal/features"
	"github.com/minicp-dev/minicp/internal/informer"
	"github.com/minicp-dev/minicp/internal/podresources"
	"github.com/minicp-dev/minicp/internal/saturate"
)

// DeviceClaims is the resource of ResourceClaims.
func DeviceClaims() schema.GroupResource { return resourcev1.Resource("resourceclaims") }

// Cluster has the other objects that a ResourceClaim's usage depends on.
type Cluster struct {
	DeviceClasses informer.Cache[*resourcev1.DeviceClass]
	Pods          informer.Cache[*corev1.Pod]
}

// In returns the Cluster of a set of informers.
func In(factory informers.SharedInformerFactory) Cluster {
	return Cluster{
		informer.CacheOf[*resourcev1.DeviceClass](factory.Resource().V1().DeviceClasses()), informer.CacheOf[*corev1.Pod](factory.Core().V1().Pods()),
	}
}

// addDevices charges a claim's devices to their class, and to the extended resources that the class backs.
func (c Cluster) addDevices(usage corev1.ResourceList, claim *resourcev1.ResourceClaim) {
	// A pod has been charged for its extended resources already.
	var charged corev1.ResourceList
	if devicestate.IsExtendedClaim(claim) {
		owner := devicestate.OwnerPod(claim)
		if pod := c.Pods.Get(claim.Namespace, owner.Name); pod != nil && pod.UID == owner.UID {
			charged = podresources.Requests(pod)
		}
	}
	for name, devices := range mostDevices(claim) {
		usage[corev1.ResourceName(name+deviceSuffix)] = *resource.NewQuantity(devices, resource.DecimalSI)
		if !features.Enabled(features.DRAExtendedResource) {
			continue
		}
		backed := []corev1.ResourceName{devicestate.ImplicitResource(name)}
		if class := c.DeviceClasses.Get("", name); class != nil && class.Spec.ExtendedResourceName != nil {
			backed = append(backed, corev1.ResourceName(*class.Spec.ExtendedResourceName))
		}
		for _, extended := range backed {
			total := resource.NewQuantity(max(0, devices-saturate.Value(charged[extended])), resource.DecimalSI)
			total.Add(usage[requestsPrefix+extended])
			usage[requestsPrefix+extended] = *total
		}
	}
}

// mostDevices returns the most devices that a claim can get of each class.
func mostDevices(claim *resourcev1.ResourceClaim) map[string]int64 {
	total := map[string]int64{}
	for _, request := range claim.Spec.Devices.Requests {
		most := map[string]int64{}
		consider := func(class string, mode resourcev1.DeviceAllocationMode, n int64) {
			if mode == resourcev1.DeviceAllocationModeAll {
				n = resourcev1.AllocationResultsMaxSize
			}
			most[class] = max(most[class], n)
		}
		if exactly := request.Exactly; exactly != nil {
			consider(exactly.DeviceClassName, exactly.AllocationMode, exactly.Count)
		}
		for _, option := range request.FirstAvailable {
			consider(option.DeviceClassName, option.AllocationMode, option.Count)
		}
		for class, n := range most {
			total[class] = saturate.Add(total[class], n)
		}
	}
	return total
}
