package check

import (
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	apivalidation "k8s.io/apimachinery/pkg/api/validation"
)

// HugePages tells whether a resource is a size of huge pages.
func HugePages(name corev1.ResourceName) bool {
	return strings.HasPrefix(string(name), corev1.ResourceHugePagesPrefix)
}

// Native tells whether Kubernetes itself defines a resource.
func Native(name corev1.ResourceName) bool {
	return !strings.Contains(string(name), "/") || strings.Contains(string(name), corev1.ResourceDefaultNamespacePrefix)
}

// Extended tells whether a resource is a third party's, and has a name that a quota can refer to.
func Extended(name corev1.ResourceName) bool {
	return !Native(name) && !strings.HasPrefix(string(name), corev1.DefaultResourceRequestsPrefix) &&
		LabelKey(corev1.DefaultResourceRequestsPrefix+string(name)) == nil
}

// Overcommittable tells whether a request for a resource may be below its limit.
func Overcommittable(name corev1.ResourceName) bool { return Native(name) && !HugePages(name) }

func objectCount(name corev1.ResourceName) bool {
	switch name {
	case corev1.ResourcePods, corev1.ResourceQuotas, corev1.ResourceServices, corev1.ResourceReplicationControllers,
		corev1.ResourceSecrets, corev1.ResourceConfigMaps, corev1.ResourcePersistentVolumeClaims,
		corev1.ResourceServicesNodePorts, corev1.ResourceServicesLoadBalancers:
		return true
	}
	return false
}

func containerResource(name corev1.ResourceName) bool {
	return name == corev1.ResourceCPU || name == corev1.ResourceMemory || name == corev1.ResourceEphemeralStorage || HugePages(name)
}

// QuotaResource tells whether a name without a domain is one that quotas know.
func QuotaResource(name corev1.ResourceName) bool {
	switch name {
	case corev1.ResourceRequestsCPU, corev1.ResourceRequestsMemory, corev1.ResourceRequestsEphemeralStorage, corev1.ResourceRequestsStorage,
		corev1.ResourceLimitsCPU, corev1.ResourceLimitsMemory, corev1.ResourceLimitsEphemeralStorage:
		return true
	}
	return containerResource(name) || objectCount(name) || strings.HasPrefix(string(name), corev1.ResourceRequestsHugePagesPrefix)
}

// ResourceName checks the name of any resource, and tells whether it is valid.
func (f *Field) ResourceName(name corev1.ResourceName) bool {
	if !f.Is(string(name), LabelKey) {
		return false
	}
	known := strings.Contains(string(name), "/") || QuotaResource(name) || name == corev1.ResourceStorage
	f.InvalidIf(!known, name, "must be a standard resource type or fully qualified")
	return known
}

// ContainerResourceName checks the name of a resource that a container can ask for.
func (f *Field) ContainerResourceName(name corev1.ResourceName) {
	f.ResourceName(name)
	switch {
	case !strings.Contains(string(name), "/") && !containerResource(name):
		f.Invalid(name, "must be a standard resource for containers")
	case !Native(name) && !Extended(name):
		f.Invalid(name, "doesn't follow extended resource name standard")
	}
}

// NonNegativeQuantity checks a quantity's sign.
func (f *Field) NonNegativeQuantity(quantity resource.Quantity) {
	if quantity.Sign() < 0 {
		f.Invalid(quantity.String(), apivalidation.IsNegativeErrorMsg)
	}
}

// PositiveQuantity checks that a quantity is above zero.
func (f *Field) PositiveQuantity(quantity resource.Quantity) {
	if quantity.Sign() <= 0 {
		f.Invalid(quantity.String(), "must be greater than zero")
	}
}

// ResourceQuantity checks a quantity of the named resource. Object counts and extended resources must be integers.
func (f *Field) ResourceQuantity(name corev1.ResourceName, quantity resource.Quantity) {
	f.NonNegativeQuantity(quantity)
	if (objectCount(name) || Extended(name)) && quantity.MilliValue()%1000 != 0 {
		f.Invalid(quantity, "must be an integer")
	}
}
