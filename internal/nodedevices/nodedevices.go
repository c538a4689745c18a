// Package nodedevices describes the devices of a simulated node. The description is kept in an annotation of the Node,
// and the device-driver controller publishes it.
package nodedevices

import (
	"cmp"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	resourcev1 "k8s.io/api/resource/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/minicp-dev/minicp/internal/strictjson"
)

const (
	// Annotation holds a node's groups of devices, as JSON.
	Annotation = "minicp.dev/devices"
	// MaxDevices is the most devices that a node may have.
	MaxDevices = 1024
	// indexAttribute numbers a driver's devices on a node from 0.
	indexAttribute = "index"
)

// Group is some identical devices on a node.
type Group struct {
	// Driver is a DNS name, such as gpu.example.com. Its first label names the devices: gpu-0, gpu-1 and so on.
	Driver string `json:"driver"`
	// Count defaults to 1.
	Count int `json:"count,omitempty"`
	// Attributes and Capacity are what selectors see. Each device also has the attribute "index".
	Attributes map[string]Attribute         `json:"attributes,omitempty"`
	Capacity   map[string]resource.Quantity `json:"capacity,omitempty"`
	// Shared lets several claims use a device, each consuming a part of its capacity.
	Shared bool `json:"shared,omitempty"`
	// ExtendedResourceName, such as example.com/gpu, lets pods ask for the driver's devices without a claim.
	ExtendedResourceName string `json:"extendedResourceName,omitempty"`
	// NoClass leaves it to the user to create a DeviceClass. Otherwise there is one that has the driver's name.
	NoClass bool `json:"noClass,omitempty"`
}

// Attribute is written as a string, an integer or a boolean, or in the API's form, such as {version: 1.2.3}.
type Attribute resourcev1.DeviceAttribute

// UnmarshalJSON implements json.Unmarshaler.
func (a *Attribute) UnmarshalJSON(data []byte) (err error) {
	switch data[0] {
	case '{':
		return strictjson.Decode(data, (*resourcev1.DeviceAttribute)(a))
	case '"':
		err = json.Unmarshal(data, &a.StringValue)
	case 't', 'f':
		err = json.Unmarshal(data, &a.BoolValue)
	default:
		err = json.Unmarshal(data, &a.IntValue)
	}
	if err != nil {
		return fmt.Errorf("a device attribute is a string, an integer, a boolean or {version: 1.2.3}, not %s", data)
	}
	return nil
}

// Annotate makes groups a node's devices.
func Annotate(node *corev1.Node, groups []Group) {
	if len(groups) > 0 {
		// These types always encode.
		text, _ := json.Marshal(groups)
		metav1.SetMetaDataAnnotation(&node.ObjectMeta, Annotation, string(text))
	}
}

// Of returns a node's devices.
func Of(node *corev1.Node) (groups []Group, _ error) {
	text, annotated := node.Annotations[Annotation]
	if !annotated {
		return nil, nil
	}
	if err := strictjson.Decode([]byte(text), &groups); err != nil {
		return nil, err
	}
	return groups, Validate(groups)
}

// Slices returns the specs of the ResourceSlices that publish a node's devices. Each driver has one pool, which has the node's name.
func Slices(node string, groups []Group) (specs []resourcev1.ResourceSliceSpec) {
	byDriver := map[string][]resourcev1.Device{}
	for _, group := range groups {
		for range cmp.Or(group.Count, 1) {
			byDriver[group.Driver] = append(byDriver[group.Driver], group.device(len(byDriver[group.Driver])))
		}
	}
	for _, driver := range slices.Sorted(maps.Keys(byDriver)) {
		// A slice of this size still has room for taints.
		chunks := slices.Collect(slices.Chunk(byDriver[driver], resourcev1.ResourceSliceMaxDevicesWithAdvancedFeatures))
		for _, devices := range chunks {
			specs = append(specs, resourcev1.ResourceSliceSpec{
				Driver: driver, NodeName: &node, Devices: devices, Pool: resourcev1.ResourcePool{Name: node, ResourceSliceCount: int64(len(chunks))},
			})
		}
	}
	return specs
}

func (g Group) device(index int) resourcev1.Device {
	kind, _, _ := strings.Cut(g.Driver, ".")
	device := resourcev1.Device{
		Name:       fmt.Sprintf("%.58s-%d", kind, index),
		Attributes: map[resourcev1.QualifiedName]resourcev1.DeviceAttribute{indexAttribute: {IntValue: new(int64(index))}},
		Capacity:   map[resourcev1.QualifiedName]resourcev1.DeviceCapacity{},
	}
	for name, value := range g.Attributes {
		device.Attributes[resourcev1.QualifiedName(name)] = resourcev1.DeviceAttribute(value)
	}
	for name, amount := range g.Capacity {
		device.Capacity[resourcev1.QualifiedName(name)] = resourcev1.DeviceCapacity{Value: amount}
	}
	if g.Shared {
		device.AllowMultipleAllocations = new(true)
	}
	return device
}

// Class returns the class that selects all of the driver's devices.
func (g Group) Class() *resourcev1.DeviceClass {
	class := &resourcev1.DeviceClass{ObjectMeta: metav1.ObjectMeta{Name: g.Driver}}
	class.Spec.Selectors = []resourcev1.DeviceSelector{{CEL: &resourcev1.CELDeviceSelector{Expression: fmt.Sprintf("device.driver == %q", g.Driver)}}}
	if g.ExtendedResourceName != "" {
		class.Spec.ExtendedResourceName = &g.ExtendedResourceName
	}
	return class
}
