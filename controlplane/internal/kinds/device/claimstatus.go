package device

import (
	"path"
	"slices"

	v1 "k8s.io/api/resource/v1"
	"k8s.io/apimachinery/pkg/util/validation"
	"k8s.io/utils/ptr"

	"github.com/minicp-dev/minicp/controlplane/internal/check"
	"github.com/minicp-dev/minicp/controlplane/internal/kinds/fill"
	"github.com/minicp-dev/minicp/controlplane/internal/registry"
)

func prepareClaimStatus(_ registry.Request, claim, old *v1.ResourceClaim) {
	status := &claim.Status
	// The status of a device goes when the device is deallocated.
	status.Devices = slices.DeleteFunc(status.Devices, func(device v1.AllocatedDeviceStatus) bool {
		return isAllocated(device, old.Status.Allocation) && !isAllocated(device, status.Allocation)
	})
	if status.Allocation == nil {
		return
	}
	for i := range status.Allocation.Devices.Results {
		result := &status.Allocation.Devices.Results[i]
		for j := range result.Tolerations {
			fill.Zero(&result.Tolerations[j].Operator, v1.DeviceTolerationOpEqual)
		}
	}
}

func isAllocated(device v1.AllocatedDeviceStatus, allocation *v1.AllocationResult) bool {
	return allocation != nil && slices.ContainsFunc(allocation.Devices.Results, func(r v1.DeviceRequestAllocationResult) bool {
		return r.Driver == device.Driver && r.Pool == device.Pool && r.Device == device.Device && string(ptr.Deref(r.ShareID, "")) == ptr.Deref(device.ShareID, "")
	})
}

func validateClaimStatus(root *check.Field, claim, old *v1.ResourceClaim) {
	f, status := root.At("status"), &claim.Status
	generated(f, status, v1.Validate_ResourceClaimStatus)
	f.At("reservedFor").ForbidIf(len(status.ReservedFor) > 0 && status.Allocation == nil, "may not be specified when `allocated` is not set")
	for f, consumer := range check.Each(f.At("reservedFor"), status.ReservedFor) {
		f.At("resource").Require(consumer.Resource)
		f.At("name").Require(consumer.Name)
		f.At("uid").Require(string(consumer.UID))
		f.ForbidIf(claim.DeletionTimestamp != nil && !slices.Contains(old.Status.ReservedFor, *consumer), "new entries may not be added while `deletionTimestamp` is set")
	}
	for f, device := range check.Each(f.At("devices"), status.Devices) {
		validateDeviceStatus(f, device)
		f.InvalidIf(!isAllocated(*device, status.Allocation), path.Join(device.Driver, device.Pool, device.Device), "must be an allocated device in the claim")
	}
	if status.Allocation != nil && old.Status.Allocation != nil {
		f.At("allocation").Immutable(status.Allocation, old.Status.Allocation)
	} else if status.Allocation != nil {
		validateAllocation(f.At("allocation"), status.Allocation, &claim.Spec)
	}
}

func validateAllocation(f *check.Field, allocation *v1.AllocationResult, spec *v1.ResourceClaimSpec) {
	f.At("nodeSelector").NodeSelector(allocation.NodeSelector)
	for f, result := range check.Each(f.At("devices.results"), allocation.Devices.Results) {
		validateRequestName(f.At("request"), result.Request, spec)
		f.At("device").Is(result.Device, check.DNSLabel)
		validateTolerations(f.At("tolerations"), result.Tolerations)
		validateBindingConditions(f, result.BindingConditions, result.BindingFailureConditions)
	}
	for f, config := range check.Each(f.At("devices.config"), allocation.Devices.Config) {
		validateRequestNames(f.At("requests"), config.Requests, spec)
		validateConfig(f, config.DeviceConfiguration)
	}
}

func validateDeviceStatus(f *check.Field, device *v1.AllocatedDeviceStatus) {
	f.At("driver").DriverName(device.Driver)
	validatePoolName(f.At("pool"), device.Pool)
	f.At("device").Is(device.Device, check.DNSLabel)
	f.At("conditions").MaxItems(len(device.Conditions), v1.AllocatedDeviceStatusMaxConditions)
	f.At("conditions").Conditions(device.Conditions)
	if device.Data != nil && len(device.Data.Raw) > 0 {
		validateJSONObject(f.At("data"), device.Data.Raw, v1.AllocatedDeviceStatusDataMaxLength)
	}
	for f, address := range check.Each(f.At("networkData.ips"), ptr.Deref(device.NetworkData, v1.NetworkDeviceData{}).IPs) {
		f.Add(validation.IsValidInterfaceAddress(f.Path(), *address)...)
	}
}
