package device

import (
	v1 "k8s.io/api/resource/v1"

	"github.com/minicp-dev/minicp/controlplane/internal/gated"
	"github.com/minicp-dev/minicp/internal/features"
)

func gatedInClass() []gated.Field {
	return []gated.Field{gated.Fields[v1.DeviceClassSpec](features.DRAExtendedResource, "extendedResourceName")}
}

func gatedInSlice() []gated.Field {
	return []gated.Field{
		gated.Fields[v1.ResourceSliceSpec](features.DRAOptionalNodeOperations, "skipNodeOperations"),
		gated.Fields[v1.ResourceSliceSpec](features.DRAPartitionableDevices, "perDeviceNodeSelection", "sharedCounters"),
		gated.Fields[v1.ResourceSliceSpec](features.DRAPartitionableDevicesType, "partitionTypeAttribute"),
		gated.Fields[v1.Device](features.DRAConsumableCapacity, "allowMultipleAllocations"),
		gated.Fields[v1.Device](features.DRADeviceBindingConditions, "bindsToNode", "bindingConditions", "bindingFailureConditions"),
		gated.Fields[v1.Device](features.DRADeviceTaints, "taints"),
		gated.Fields[v1.Device](features.DRANodeAllocatableResources, "nodeAllocatableResources"),
		gated.Fields[v1.Device](features.DRAPartitionableDevices, "consumesCounters", "nodeName", "nodeSelector", "allNodes"),
		gated.Fields[v1.DeviceAttribute](features.DRAListTypeAttributes, "ints", "bools", "strings", "versions"),
		gated.Fields[v1.DeviceCapacity](features.DRAConsumableCapacity, "requestPolicy"),
		gated.Fields[v1.DeviceCounterConsumption](features.DRADeviceCompatibilityGroups, "compatibilityGroups"),
	}
}

// gatedInClaim is for claim templates too.
func gatedInClaim() []gated.Field {
	fields := []gated.Field{
		gated.Fields[v1.DeviceRequest](features.DRAPrioritizedList, "firstAvailable"),
		gated.Fields[v1.ExactDeviceRequest](features.DRAAdminAccess, "adminAccess"),
		gated.Fields[v1.ExactDeviceRequest](features.DRAConsumableCapacity, "capacity"),
		gated.Fields[v1.ExactDeviceRequest](features.DRADerivedAttributes, "derivedAttributes"),
		gated.Fields[v1.DeviceSubRequest](features.DRAConsumableCapacity, "capacity"),
		gated.Fields[v1.DeviceSubRequest](features.DRADerivedAttributes, "derivedAttributes"),

		gated.Fields[v1.ResourceClaimStatus](features.DRAResourceClaimDeviceStatus, "devices"),
		gated.Fields[v1.AllocatedDeviceStatus](features.DRAConsumableCapacity, "shareID"),
		gated.Fields[v1.DeviceRequestAllocationResult](features.DRAAdminAccess, "adminAccess"),
		gated.Fields[v1.DeviceRequestAllocationResult](features.DRAConsumableCapacity, "shareID", "consumedCapacity"),
		gated.Fields[v1.DeviceRequestAllocationResult](features.DRADeviceBindingConditions, "bindingConditions", "bindingFailureConditions"),
		gated.Fields[v1.DeviceRequestAllocationResult](features.DRAOptionalNodeOperations, "skipNodeOperations"),
	}
	// 1.34 drops another set of fields than its successors do.
	if !features.Since(35) {
		return append(fields, gated.Fields[v1.AllocationResult](features.DRADeviceBindingConditions, "allocationTimestamp"))
	}
	return append(fields,
		gated.Fields[v1.DeviceConstraint](features.DRAConsumableCapacity, "distinctAttribute"),
		gated.Fields[v1.ExactDeviceRequest](features.DRADeviceTaints, "tolerations"),
		gated.Fields[v1.DeviceSubRequest](features.DRADeviceTaints, "tolerations"),
	)
}

// withNullDevices writes a slice as 1.34 does, where the field lacks omitempty.
func withNullDevices(slice map[string]any) {
	if spec, _ := slice["spec"].(map[string]any); spec != nil && spec["devices"] == nil {
		spec["devices"] = nil
	}
}
