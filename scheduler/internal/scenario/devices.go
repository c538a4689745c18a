package scenario

import (
	"fmt"
	"maps"

	corev1 "k8s.io/api/core/v1"
	resourcev1 "k8s.io/api/resource/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"

	"github.com/minicp-dev/minicp/internal/devicestate"
	"github.com/minicp-dev/minicp/internal/features"
	"github.com/minicp-dev/minicp/internal/nodedevices"
)

// The drivers of the generated devices. Each has a class of its name.
const (
	// gpuDriver has whole devices with attributes and taints. Its class backs GPU.
	gpuDriver = "gpu.example.com"
	// partDriver has devices that overlap, by sharing counters.
	partDriver = "part.example.com"
	// nicDriver has devices with capacity for several claims, some of them for a whole zone.
	nicDriver = "nic.example.com"
)

// DeviceClasses are those that claims name.
func DeviceClasses() (classes []*resourcev1.DeviceClass) {
	for _, group := range []nodedevices.Group{{Driver: gpuDriver, ExtendedResourceName: string(GPU)}, {Driver: partDriver}, {Driver: nicDriver}} {
		classes = append(classes, group.Class())
	}
	classes[0].Spec.Config = []resourcev1.DeviceClassConfiguration{{DeviceConfiguration: resourcev1.DeviceConfiguration{
		Opaque: &resourcev1.OpaqueDeviceConfiguration{Driver: gpuDriver, Parameters: runtime.RawExtension{Raw: []byte(`{"sharing":"none"}`)}},
	}}}
	return classes
}

// Slices returns the devices of the nodes, and some that a whole zone shares.
func (g *Generator) Slices(nodes []string) (all []*resourcev1.ResourceSlice) {
	publish := func(driver, pool string, specs ...resourcev1.ResourceSliceSpec) {
		for i, spec := range specs {
			spec.Driver, spec.Pool = driver, resourcev1.ResourcePool{Name: pool, ResourceSliceCount: int64(len(specs))}
			all = append(all, &resourcev1.ResourceSlice{ObjectMeta: metav1.ObjectMeta{Name: fmt.Sprint(pool, "-", driver, "-", i)}, Spec: spec})
		}
	}
	for _, node := range nodes {
		if !g.OneIn(5) {
			publish(gpuDriver, node, resourcev1.ResourceSliceSpec{NodeName: &node, Devices: g.gpus()})
		}
		if g.OneIn(2) {
			counters := []resourcev1.CounterSet{{Name: "card", Counters: memory(4)}}
			publish(partDriver, node, resourcev1.ResourceSliceSpec{NodeName: &node, SharedCounters: counters}, resourcev1.ResourceSliceSpec{NodeName: &node, Devices: g.partitions()})
		}
		if g.OneIn(3) {
			publish(nicDriver, node, resourcev1.ResourceSliceSpec{NodeName: &node, Devices: []resourcev1.Device{g.nic()}})
		}
	}
	zone := &corev1.NodeSelector{NodeSelectorTerms: []corev1.NodeSelectorTerm{{MatchExpressions: []corev1.NodeSelectorRequirement{
		{Key: corev1.LabelTopologyZone, Operator: corev1.NodeSelectorOpIn, Values: []string{"z1"}},
	}}}}
	publish(nicDriver, "fabric", resourcev1.ResourceSliceSpec{NodeSelector: zone, Devices: []resourcev1.Device{g.nic()}})
	if g.OneIn(5) {
		all[0].Spec.Pool.ResourceSliceCount++ // which leaves its pool incomplete
	}
	return all
}

func (g *Generator) gpus() (devices []resourcev1.Device) {
	for i := range 2 + g.IntN(6) {
		device := resourcev1.Device{Name: fmt.Sprint("gpu-", i), Attributes: map[resourcev1.QualifiedName]resourcev1.DeviceAttribute{
			"model": {StringValue: new(Pick(g, "a", "a", "b"))}, "example.com/numa": {IntValue: new(g.Int64N(3))},
		}}
		if g.OneIn(6) {
			device.Taints = []resourcev1.DeviceTaint{{Key: "worn", Effect: Pick(g, resourcev1.DeviceTaintEffectNoSchedule, resourcev1.DeviceTaintEffectNoExecute)}}
		}
		devices = append(devices, device)
	}
	return devices
}

func memory(amount int64) map[string]resourcev1.Counter {
	return map[string]resourcev1.Counter{"memory": {Value: *resource.NewQuantity(amount, resource.DecimalSI)}}
}

func (g *Generator) partitions() (devices []resourcev1.Device) {
	for i := range 4 {
		size := Pick[int64](g, 1, 2, 4)
		devices = append(devices, resourcev1.Device{
			Name: fmt.Sprint("part-", i), ConsumesCounters: []resourcev1.DeviceCounterConsumption{{CounterSet: "card", Counters: memory(size)}},
			Attributes: map[resourcev1.QualifiedName]resourcev1.DeviceAttribute{"size": {IntValue: &size}, "example.com/numa": {IntValue: new(int64(0))}},
		})
	}
	return devices
}

func (g *Generator) nic() resourcev1.Device {
	bandwidth := resourcev1.DeviceCapacity{Value: resource.MustParse("10")}
	if g.OneIn(2) {
		two := resource.MustParse("2")
		bandwidth.RequestPolicy = &resourcev1.CapacityRequestPolicy{Default: &two, ValidRange: &resourcev1.CapacityRequestPolicyRange{Min: &two, Step: &two}}
	}
	return resourcev1.Device{
		Name: "nic", AllowMultipleAllocations: new(true), Capacity: map[resourcev1.QualifiedName]resourcev1.DeviceCapacity{"bandwidth": bandwidth},
		Attributes: map[resourcev1.QualifiedName]resourcev1.DeviceAttribute{"example.com/numa": {IntValue: new(g.Int64N(2))}},
	}
}

// TaintRule returns a rule that taints the first GPU of every node.
func TaintRule() *resourcev1.DeviceTaintRule {
	return &resourcev1.DeviceTaintRule{ObjectMeta: metav1.ObjectMeta{Name: "first"}, Spec: resourcev1.DeviceTaintRuleSpec{
		DeviceSelector: &resourcev1.DeviceTaintSelector{Device: new("gpu-0")}, Taint: resourcev1.DeviceTaint{Key: "worn", Effect: resourcev1.DeviceTaintEffectNoSchedule},
	}}
}

// Claim returns a claim with one or two requests, and perhaps a constraint.
func (g *Generator) Claim() *resourcev1.ResourceClaim {
	g.serial++
	claim := &resourcev1.ResourceClaim{ObjectMeta: metav1.ObjectMeta{Name: fmt.Sprint("claim-", g.serial)}}
	devices, constrained := &claim.Spec.Devices, g.OneIn(3)
	for i := range Pick(g, 1, 1, 2) {
		request := resourcev1.DeviceRequest{Name: fmt.Sprint("r", i), Exactly: g.request()}
		if g.OneIn(3) {
			request.Exactly = nil
			for j := range 2 + g.IntN(2) {
				r := g.request()
				request.FirstAvailable = append(request.FirstAvailable, resourcev1.DeviceSubRequest{
					Name: fmt.Sprint("s", j), DeviceClassName: r.DeviceClassName, Count: r.Count, Selectors: r.Selectors, Tolerations: r.Tolerations, Capacity: r.Capacity,
				})
			}
		} else if !constrained && g.OneIn(8) {
			request.Exactly.AllocationMode, request.Exactly.Count = resourcev1.DeviceAllocationModeAll, 0
		}
		devices.Requests = append(devices.Requests, request)
	}
	if numa := new(resourcev1.FullyQualifiedName("example.com/numa")); constrained {
		devices.Constraints = []resourcev1.DeviceConstraint{{MatchAttribute: numa}}
		if g.OneIn(2) && features.Enabled(features.DRAConsumableCapacity) {
			devices.Constraints[0] = resourcev1.DeviceConstraint{DistinctAttribute: numa}
		}
	}
	return claim
}

func (g *Generator) request() *resourcev1.ExactDeviceRequest {
	r := &resourcev1.ExactDeviceRequest{DeviceClassName: Pick(g, gpuDriver, gpuDriver, partDriver, nicDriver), Count: 1}
	selects := func(format string, value string) {
		if g.OneIn(2) {
			r.Selectors = []resourcev1.DeviceSelector{{CEL: &resourcev1.CELDeviceSelector{Expression: fmt.Sprintf(format, r.DeviceClassName, value)}}}
		}
	}
	switch r.DeviceClassName {
	case gpuDriver:
		r.Count = Pick[int64](g, 1, 1, 2, 3)
		selects("device.attributes[%q].model == %q", Pick(g, "a", "b"))
		if g.OneIn(3) {
			r.Tolerations = []resourcev1.DeviceToleration{{Key: "worn", Operator: resourcev1.DeviceTolerationOpExists}}
		}
	case partDriver:
		selects("device.attributes[%q].size >= %s", Pick(g, "2", "4"))
	default:
		if !g.OneIn(4) {
			r.Capacity = &resourcev1.CapacityRequirements{Requests: map[resourcev1.QualifiedName]resource.Quantity{"bandwidth": resource.MustParse(Pick(g, "1", "3", "6", "11"))}}
		}
	}
	if g.OneIn(60) {
		r.DeviceClassName = "missing"
	}
	return r
}

// AskForDevices gives some of a pod's containers extended resources that the classes back.
func (g *Generator) AskForDevices(pod *corev1.Pod) {
	for _, containers := range [][]corev1.Container{pod.Spec.InitContainers, pod.Spec.Containers} {
		for i := range containers {
			resources := &containers[i].Resources
			name := Pick(g, GPU, GPU, GPU, devicestate.ImplicitResource(gpuDriver), devicestate.ImplicitResource(partDriver))
			resources.Requests[name] = resource.MustParse(Pick(g, "1", "1", "2"))
			resources.Limits = maps.Clone(resources.Requests)
		}
	}
}
