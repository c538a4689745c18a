package nodedevices

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/blang/semver/v4"
	corev1 "k8s.io/api/core/v1"
	resourcev1 "k8s.io/api/resource/v1"
	"k8s.io/apimachinery/pkg/api/validate/content"
	"k8s.io/utils/ptr"

	"github.com/minicp-dev/minicp/internal/features"
	"github.com/minicp-dev/minicp/internal/podresources"
	"github.com/minicp-dev/minicp/internal/quantity"
)

// Validate rejects what the API server would reject once the devices are published, when nobody sees the error.
func Validate(groups []Group) error {
	total := 0
	for _, group := range groups {
		if err := group.validate(); err != nil {
			return fmt.Errorf("devices of driver %q: %w", group.Driver, err)
		}
		total += cmp.Or(group.Count, 1)
	}
	if total > MaxDevices {
		return fmt.Errorf("%d devices are too many: a node may have %d", total, MaxDevices)
	}
	return nil
}

func (g Group) validate() error {
	const maxValues = resourcev1.ResourceSliceMaxAttributesAndCapacitiesPerDevice - 1
	extended := corev1.ResourceName(g.ExtendedResourceName)
	switch {
	case !isDomain(g.Driver):
		return fmt.Errorf("the driver must be a lower-case DNS name of up to %d characters, such as gpu.example.com", resourcev1.DriverNameMaxLength)
	case g.Count < 0 || g.Count > MaxDevices:
		return fmt.Errorf("the count is %d: it must be from 1 to %d", g.Count, MaxDevices)
	case len(g.Attributes)+len(g.Capacity) > maxValues:
		return fmt.Errorf("there may be %d attributes and capacities in all", maxValues)
	case extended != "" && (!podresources.IsExtended(extended) || content.IsLabelKey(g.ExtendedResourceName) != nil):
		return fmt.Errorf("%q is no extended resource name, such as example.com/gpu", extended)
	case extended != "" && g.NoClass:
		return errors.New("an extendedResourceName belongs to the class, so it cannot go with noClass")
	}
	for _, name := range slices.Sorted(maps.Keys(g.Attributes)) {
		if err := cmp.Or(checkName(name), g.Attributes[name].check()); err != nil {
			return fmt.Errorf("attribute %q: %w", name, err)
		}
	}
	for _, name := range slices.Sorted(maps.Keys(g.Capacity)) {
		if err := cmp.Or(checkName(name), quantity.Check(g.Capacity[name])); err != nil {
			return fmt.Errorf("capacity %q: %w", name, err)
		}
	}
	return nil
}

func isDomain(name string) bool {
	return len(name) <= resourcev1.DriverNameMaxLength && content.IsDNS1123Subdomain(name) == nil
}

func checkName(name string) error {
	domain, id, qualified := strings.Cut(name, "/")
	if !qualified {
		id = name
	}
	if qualified && !isDomain(domain) || len(id) > resourcev1.DeviceMaxIDLength || content.IsCIdentifier(id) != nil {
		return fmt.Errorf("a name is up to %d letters, digits and underscores, optionally after a domain and a slash", resourcev1.DeviceMaxIDLength)
	}
	return nil
}

func (a Attribute) check() error {
	set := slices.DeleteFunc([]bool{a.StringValue != nil, a.IntValue != nil, a.BoolValue != nil, a.VersionValue != nil}, func(isSet bool) bool { return !isSet })
	switch {
	case len(set) != 1:
		return errors.New("it needs exactly one value: a string, an integer, a boolean or a version")
	case len(ptr.Deref(cmp.Or(a.StringValue, a.VersionValue), "")) > resourcev1.DeviceAttributeMaxValueLength:
		return fmt.Errorf("its value is longer than %d bytes", resourcev1.DeviceAttributeMaxValueLength)
	case a.VersionValue != nil:
		if _, err := semver.Parse(*a.VersionValue); err != nil {
			return fmt.Errorf("%q is no semantic version, such as 1.2.3", *a.VersionValue)
		}
	}
	return nil
}

// CheckFeatures rejects what the API server would silently drop in this process's version.
func CheckFeatures(groups []Group) error {
	for _, group := range groups {
		if group.Shared && !features.Enabled(features.DRAConsumableCapacity) {
			return fmt.Errorf("devices of driver %q: shared needs the feature gate %s", group.Driver, features.DRAConsumableCapacity)
		}
		if group.ExtendedResourceName != "" && !features.Enabled(features.DRAExtendedResource) {
			return fmt.Errorf("devices of driver %q: extendedResourceName needs the feature gate %s", group.Driver, features.DRAExtendedResource)
		}
	}
	return nil
}
