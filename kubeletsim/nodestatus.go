package kubeletsim

import (
	"cmp"
	"crypto/sha256"
	"encoding/hex"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/google/uuid"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/minicp-dev/minicp/internal/features"
	"github.com/minicp-dev/minicp/internal/podresources"
)

const (
	// reportEvery is how often a kubelet writes a node status that has not changed.
	reportEvery   = 5 * time.Minute
	kubeletPort   = 10250
	hollowRuntime = "minicp://hollow"
)

// declaredFeatures are those that a kubelet declares with the process's feature gates, in order.
func declaredFeatures() (names []string) {
	for _, gate := range [...]features.Gate{
		features.DRANodeAllocatableResources, features.DRAOptionalNodeOperations, features.ExtendWebSocketsToKubelet,
		features.InPlacePodLevelResourcesVerticalScaling, features.InPlacePodVerticalScalingInitContainers, features.InPlacePodVerticalScalingMemoryBackedVolumes,
		features.RestartAllContainersOnContainerExits, features.UserNamespacesHostNetworkSupport, features.VolumeBindMountOptions,
	} {
		if features.Enabled(gate) && features.Enabled(features.NodeDeclaredFeatures) {
			names = append(names, gate.String())
		}
	}
	return names
}

// reportedEarlier tells whether a node's status is from an earlier run of minicp, which may have had another version or other gates.
func (f *Fleet) reportedEarlier(node *corev1.Node) bool {
	const own = "+minicp"
	version := node.Status.NodeInfo.KubeletVersion
	return node.Status.NodeInfo.ContainerRuntimeVersion == hollowRuntime && strings.HasSuffix(version, own) && strings.HasSuffix(f.config.Version, own) &&
		(version != f.config.Version || node.CreationTimestamp.Time.Before(f.began.Truncate(time.Second)))
}

// platform is the node's operating system and architecture.
func platform(node *corev1.Node) (os, arch string) {
	info := &node.Status.NodeInfo
	return cmp.Or(node.Labels[corev1.LabelOSStable], info.OperatingSystem, "linux"), cmp.Or(node.Labels[corev1.LabelArchStable], info.Architecture, "amd64")
}

// nodeStatus returns the status that the kubelet reports, apart from the conditions. For a node that a user created, it
// keeps the fields that are set and fills in the rest.
func (f *Fleet) nodeStatus(node *corev1.Node) corev1.NodeStatus {
	status := node.Status
	reportsFeatures := features.Enabled(features.SupplementalGroupsPolicy)
	if status.Features == nil && (reportsFeatures || status.RuntimeHandlers == nil) {
		// This is the first status update. The user may have set allocatable without capacity.
		status.Capacity = withDefaults(status.Capacity, status.Allocatable)
		if reportsFeatures {
			status.Features = &corev1.NodeFeatures{SupplementalGroupsPolicy: new(true)}
		}
	}
	status.Capacity = withDefaults(status.Capacity, defaultCapacity())
	status.Allocatable = allocatable(status)
	if internalAddress(node) == "" {
		status.Addresses = append(slices.Clip(status.Addresses),
			corev1.NodeAddress{Type: corev1.NodeInternalIP, Address: f.addresses.assign(types.UID(node.Name), nodeRange)},
			corev1.NodeAddress{Type: corev1.NodeHostName, Address: node.Name})
	}
	if status.NodeInfo.KubeletVersion == "" {
		status.NodeInfo = f.nodeInfo(node)
	}
	if f.reportedEarlier(node) {
		status.NodeInfo.KubeletVersion, status.DeclaredFeatures = f.config.Version, nil
	}
	if !features.Enabled(features.DisableNodeKubeProxyVersion) {
		status.NodeInfo.KubeProxyVersion = status.NodeInfo.KubeletVersion
	}
	if status.DeclaredFeatures == nil {
		status.DeclaredFeatures = declaredFeatures()
	}
	if status.RuntimeHandlers == nil {
		status.RuntimeHandlers = []corev1.NodeRuntimeHandler{{
			Features: &corev1.NodeRuntimeHandlerFeatures{RecursiveReadOnlyMounts: new(true), UserNamespaces: new(true)},
		}}
	}
	status.DaemonEndpoints.KubeletEndpoint.Port = cmp.Or(status.DaemonEndpoints.KubeletEndpoint.Port, kubeletPort)
	status.Images = f.images.listed(node)
	status.VolumesInUse = f.volumesInUse(node)
	return status
}

// allocatable returns the node's allocatable resources. Built-in resources keep any value that is set. Extended
// resources are advertised through capacity alone, so they are copied from it.
func allocatable(status corev1.NodeStatus) corev1.ResourceList {
	list := maps.Clone(status.Capacity)
	for name, amount := range status.Allocatable {
		if _, exists := list[name]; exists && !podresources.IsExtended(name) {
			list[name] = amount
		}
	}
	return list
}

func withDefaults(own, defaults corev1.ResourceList) corev1.ResourceList {
	list := corev1.ResourceList{}
	maps.Copy(list, defaults)
	maps.Copy(list, own)
	return list
}

func (f *Fleet) nodeInfo(node *corev1.Node) corev1.NodeSystemInfo {
	os, arch := platform(node)
	sum := sha256.Sum256([]byte(node.Name))
	return corev1.NodeSystemInfo{
		MachineID: hex.EncodeToString(sum[:16]), SystemUUID: uuid.UUID(sum[:16]).String(), BootID: uuid.UUID(sum[16:]).String(),
		KubeletVersion: f.config.Version, KernelVersion: "none", OperatingSystem: os, Architecture: arch,
		OSImage: "minicp hollow node", ContainerRuntimeVersion: hollowRuntime,
	}
}

// healthyCondition is a condition as a healthy kubelet reports it. event is the reason of the event recorded when the
// node enters it.
type healthyCondition struct {
	kind                   corev1.NodeConditionType
	status                 corev1.ConditionStatus
	reason, message, event string
}

var healthyConditions = [...]healthyCondition{
	{corev1.NodeMemoryPressure, corev1.ConditionFalse, "KubeletHasSufficientMemory", "kubelet has sufficient memory available", "NodeHasSufficientMemory"},
	{corev1.NodeDiskPressure, corev1.ConditionFalse, "KubeletHasNoDiskPressure", "kubelet has no disk pressure", "NodeHasNoDiskPressure"},
	{corev1.NodePIDPressure, corev1.ConditionFalse, "KubeletHasSufficientPID", "kubelet has sufficient PID available", "NodeHasSufficientPID"},
	{corev1.NodeReady, corev1.ConditionTrue, "KubeletReady", "kubelet is posting ready status", "NodeReady"},
}

func (h healthyCondition) indexIn(conditions []corev1.NodeCondition) int {
	return slices.IndexFunc(conditions, func(c corev1.NodeCondition) bool { return c.Type == h.kind })
}

// reportDue reports whether one of the kubelet's conditions is missing, wrong or old.
func reportDue(now time.Time, node *corev1.Node) bool {
	conditions := node.Status.Conditions
	return slices.ContainsFunc(healthyConditions[:], func(want healthyCondition) bool {
		i := want.indexIn(conditions)
		return i < 0 || conditions[i].Status != want.status || now.Sub(conditions[i].LastHeartbeatTime.Time) >= reportEvery
	})
}

// reportConditions sets the kubelet's conditions, and returns the event reasons for those that changed.
func reportConditions(now time.Time, status *corev1.NodeStatus) (changed []string) {
	status.Conditions = slices.Clone(status.Conditions)
	for _, want := range healthyConditions {
		i := want.indexIn(status.Conditions)
		if i < 0 {
			i, status.Conditions = len(status.Conditions), append(status.Conditions, corev1.NodeCondition{})
		}
		condition := &status.Conditions[i]
		if condition.Status != want.status {
			*condition = corev1.NodeCondition{Type: want.kind, Status: want.status, Reason: want.reason, Message: want.message, LastTransitionTime: metav1.NewTime(now)}
			changed = append(changed, want.event)
		}
		condition.LastHeartbeatTime = metav1.NewTime(now)
	}
	return changed
}
