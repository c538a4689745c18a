package clustertest

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	resourcev1 "k8s.io/api/resource/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/minicp-dev/minicp/controlplane"
	"github.com/minicp-dev/minicp/internal/devicestate"
	"github.com/minicp-dev/minicp/internal/podrefs"
	"github.com/minicp-dev/minicp/scheduler"
	"github.com/minicp-dev/minicp/scheduler/explain"
)

func startWithDevices(t *testing.T, config scheduler.Config) *cluster {
	c := start(t, config, "resourceclaim", "garbagecollector")
	c.node("a", "z1")
	c.node("b", "z2")
	c.apply("DeviceClass", "gpu", `{extendedResourceName: example.com/gpu, selectors: [{cel: {expression: "device.driver == 'gpu.io'"}}]}`)
	c.apply("ResourceClaimTemplate", "one", "{spec: "+wants("")+"}")
	return c
}

func (c *cluster) apply(kind, name, spec string) {
	c.t.Helper()
	c.ApplyYAML(fmt.Sprintf("{apiVersion: resource.k8s.io/v1, kind: %s, metadata: {name: %s}, spec: %s}", kind, name, spec))
	c.Settle()
}

func (c *cluster) publish(node, devices string) {
	c.apply("ResourceSlice", node, fmt.Sprintf("{driver: gpu.io, nodeName: %s, pool: {name: %[1]s, resourceSliceCount: 1}, devices: [%s]}", node, devices))
}

func wants(fields string) string {
	return "{devices: {requests: [{name: gpu, exactly: {deviceClassName: gpu, " + fields + "}}]}}"
}

const fromTemplate = "resourceClaims: [{name: gpu, resourceClaimTemplateName: one}]"

func claiming(name string) string {
	return "resourceClaims: [{name: gpu, resourceClaimName: " + name + "}]"
}

func (c *cluster) deviceClaim(name string) *resourcev1.ResourceClaim {
	return must(c.Client().ResourceV1().ResourceClaims("default").Get(c.t.Context(), name, metav1.GetOptions{}))
}

// allocated lists the devices of all claims, each with the number of its consumers.
func (c *cluster) allocated() string {
	var all []string
	for _, claim := range must(c.Client().ResourceV1().ResourceClaims("").List(c.t.Context(), metav1.ListOptions{})).Items {
		for _, result := range devicestate.Results(claim.Status.Allocation) {
			all = append(all, fmt.Sprintf("%s/%s*%d", result.Pool, result.Device, len(claim.Status.ReservedFor)))
		}
	}
	slices.Sort(all)
	return strings.Join(all, " ")
}

func TestWhatFreesOrAddsADeviceWakesThePod(t *testing.T) {
	t.Parallel()
	c := startWithDevices(t, scheduler.Config{})
	c.pod("first", "1", fromTemplate)
	c.wantPending("first", "0/2 nodes are available: 2 cannot allocate all claims. preemption: 0/2 nodes are available: 2 Preemption is not helpful for scheduling.")
	c.publish("b", "{name: d}")
	c.wantOn("first", "b")

	c.pod("second", "1", fromTemplate)
	c.apply("DeviceTaintRule", "worn", "{deviceSelector: {pool: a}, taint: {key: worn, effect: NoSchedule}}")
	c.publish("a", "{name: d}")
	c.pod("third", "1", fromTemplate)
	c.remove("first")
	c.wantOn("second", "b")
	c.wantPending("third", "cannot allocate all claims")
	check(c.Client().ResourceV1().DeviceTaintRules().Delete(t.Context(), "worn", metav1.DeleteOptions{}))
	c.Settle()
	c.wantOn("third", "a")
	equal(t, "devices", c.allocated(), "a/d*1 b/d*1")
}

func TestAPodWaitsForItsClaimAndClass(t *testing.T) {
	t.Parallel()
	c := startWithDevices(t, scheduler.Config{})
	c.publish("a", "{name: d}")
	c.pod("p", "1", claiming("late"))
	equal(t, "message", message(c.get("p")), "")
	equal(t, "summary", c.Explain("default", "p").Summary, `is not tried: resourceclaim.resource.k8s.io "late" not found`)
	c.apply("ResourceClaim", "late", "{devices: {requests: [{name: r, exactly: {deviceClassName: any}}]}}")
	c.wantPending("p", "0/2 nodes are available: request r: device class any does not exist.")
	c.apply("DeviceClass", "any", "{}")
	c.wantOn("p", "a")
}

func TestManyPodsShareAClaim(t *testing.T) {
	t.Parallel()
	c := startWithDevices(t, scheduler.Config{})
	c.publish("a", "{name: d}")
	c.publish("b", "{name: d}")
	for i := range 50 {
		c.pod(fmt.Sprint("p-", i), "10m", claiming("shared"))
	}
	c.apply("ResourceClaim", "shared", wants(""))
	node := c.get("p-0").Spec.NodeName
	equal(t, "devices", c.allocated(), node+"/d*50")
	for i := range 50 {
		c.wantOn(fmt.Sprint("p-", i), node)
		equal(t, "failures", len(c.events("default", fmt.Sprint("p-", i), "FailedScheduling")), 0)
		c.remove(fmt.Sprint("p-", i))
	}
	equal(t, "devices", c.allocated(), "")
	equal(t, "finalizers", len(c.deviceClaim("shared").Finalizers), 0)
}

func TestCapacityIsSharedAndGivenBack(t *testing.T) {
	t.Parallel()
	c := startWithDevices(t, scheduler.Config{})
	c.publish("a", "{name: d, allowMultipleAllocations: true, capacity: {memory: {value: 10Gi}}}")
	c.apply("ResourceClaimTemplate", "part", "{spec: "+wants("capacity: {requests: {memory: 4Gi}}")+"}")
	for _, name := range []string{"u", "v", "z"} {
		c.pod(name, "1", "resourceClaims: [{name: gpu, resourceClaimTemplateName: part}]")
	}
	failure := c.Explain("default", "z").On("a").Failures[0]
	equal(t, "detail", failure.Detail, "request gpu of claim template part wants 1 device of class gpu, 0 available of 1 (d: too little capacity left for memory=4Gi)")
	equal(t, "holders", names(failure.Pods), "u,v")
	c.remove("u")
	c.wantOn("z", "a")
}

func TestTheEarlierAlternativeWins(t *testing.T) {
	t.Parallel()
	c := startWithDevices(t, scheduler.Config{})
	c.publish("a", "{name: d}, {name: e}")
	c.publish("b", "{name: d}")
	c.pod("load", "100m", "nodeName: a")
	c.apply("ResourceClaim", "list", "{devices: {requests: [{name: r, firstAvailable: [{name: two, deviceClassName: gpu, count: 2}, {name: one, deviceClassName: gpu}]}]}}")
	c.pod("p", "1", claiming("list"))
	equal(t, "devices", c.allocated(), "a/d*1 a/e*1")
}

func TestExtendedResourcesComeFromDevices(t *testing.T) {
	t.Parallel()
	c := startWithDevices(t, scheduler.Config{})
	c.publish("a", "{name: d}, {name: e}, {name: f}")
	pod := newPod("p", "1", "initContainers: [{name: init, image: app, resources: {limits: {other.io/gpu: 3}}}]")
	pod.Spec.Containers[0].Resources.Limits = corev1.ResourceList{"other.io/gpu": resource.MustParse("1")}
	c.create(pod)
	c.wantPending("p", "2 Insufficient other.io/gpu")
	c.apply("DeviceClass", "other", "{extendedResourceName: other.io/gpu}")
	c.wantOn("p", "a")
	equal(t, "mappings", fmt.Sprint(c.get("p").Status.ExtendedResourceClaimStatus.RequestMappings),
		"[{main other.io/gpu container-1-request-1} {init other.io/gpu container-1-request-1} {init other.io/gpu container-0-request-0}]")
	equal(t, "devices", c.allocated(), "a/d*1 a/e*1 a/f*1")
	c.remove("p")
	equal(t, "claims", len(must(c.Client().ResourceV1().ResourceClaims("").List(t.Context(), metav1.ListOptions{})).Items), 0)
}

func TestAFailedBindGivesItsDevicesBack(t *testing.T) {
	t.Parallel()
	c := startWithDevices(t, scheduler.Config{})
	c.publish("a", "{name: d}")
	c.Inject(controlplane.Fault{Verb: "create", Resource: "pods/binding", Status: 500, Times: 1})
	pod := newPod("p", "1")
	pod.Spec.Containers[0].Resources.Limits = corev1.ResourceList{"example.com/gpu": resource.MustParse("1")}
	c.create(pod)
	c.wantPending("p", "DefaultBinder")
	equal(t, "devices", c.allocated(), "")
	c.Advance(2 * time.Second)
	c.wantOn("p", "a")
	equal(t, "devices", c.allocated(), "a/d*1")
}

func TestBindingConditions(t *testing.T) {
	t.Parallel()
	c := startWithDevices(t, configured("profiles: [{pluginConfig: [{name: DynamicResources, args: {bindingTimeout: 1m}}]}]"))
	c.publish("a", "{name: d, bindingConditions: [Attached], bindingFailureConditions: [Lost]}")
	c.apply("ResourceClaim", "c", wants(""))
	report := func(condition string) {
		claim := c.deviceClaim("c")
		claim.Status.Devices = []resourcev1.AllocatedDeviceStatus{{Driver: "gpu.io", Pool: "a", Device: "d", Conditions: []metav1.Condition{
			{Type: condition, Status: metav1.ConditionTrue, Reason: "Test", LastTransitionTime: metav1.Now()},
		}}}
		must(c.Client().ResourceV1().ResourceClaims("default").UpdateStatus(t.Context(), claim, metav1.UpdateOptions{}))
		c.Settle()
	}
	c.pod("p", "1", claiming("c"))
	equal(t, "summary", c.Explain("default", "p").Summary, "goes to a once its devices meet their binding conditions")
	report("Lost")
	c.wantPending("p", `device binding failed: claim=c, reason=Test, message=""`)
	c.Advance(2 * time.Second)
	equal(t, "statuses after the new allocation", len(c.deviceClaim("c").Status.Devices), 0)
	c.Advance(time.Minute)
	c.wantPending("p", "device binding timeout")
	c.Advance(15 * time.Second)
	report("Attached")
	c.wantOn("p", "a")
}

func TestASelectorsErrorFailsTheCycle(t *testing.T) {
	t.Parallel()
	c := startWithDevices(t, scheduler.Config{})
	c.publish("a", "{name: d}")
	c.apply("ResourceClaim", "c", wants(`selectors: [{cel: {expression: "device.attributes['gpu.io'].big"}}]`))
	c.pod("p", "1", claiming("c"))
	c.wantPending("p", `running "DynamicResources" filter plugin: claim default/c: selector #0 on device gpu.io/a/d: CEL runtime error: no such key: big`)
	equal(t, "explanation", c.Explain("default", "p").Message, message(c.get("p")))
}

func TestTooFewDevicesAreNotSearched(t *testing.T) {
	t.Parallel()
	c := startWithDevices(t, configured("profiles: [{pluginConfig: [{name: DynamicResources, args: {filterTimeout: 50ms}}]}]"))
	var devices []string
	for i := range 31 {
		devices = append(devices, fmt.Sprintf("{name: d%d}", i))
	}
	c.publish("a", strings.Join(devices, ", "))
	c.apply("ResourceClaim", "exact", wants("count: 32"))
	c.pod("exact", "1", claiming("exact"))
	c.wantPending("exact", "2 cannot allocate all claims")
	c.apply("ResourceClaim", "sum", "{devices: {requests: [{name: x, exactly: {deviceClassName: gpu, count: 16}}, {name: z, exactly: {deviceClassName: gpu, count: 16}}]}}")
	c.pod("sum", "1", claiming("sum"))
	c.wantPending("sum", "node a: timed out trying to allocate devices")
}

func TestExplainDevices(t *testing.T) {
	t.Parallel()
	c := startWithDevices(t, scheduler.Config{})
	device := func(name, model string, numa int, more string) string {
		return fmt.Sprintf("{name: %s, attributes: {model: {string: %s}, numa: {int: %d}}, %s}", name, model, numa, more)
	}
	c.publish("a", strings.Join([]string{
		device("d0", "big", 0, ""), device("d1", "big", 0, ""), device("d2", "big", 1, ""), device("d3", "small", 2, ""),
		device("d4", "big", 1, "taints: [{key: worn, effect: NoSchedule}]"),
	}, ", "))
	c.pod("holder", "1", fromTemplate)
	const big = `selectors: [{cel: {expression: "device.attributes['gpu.io'].model == 'big'"}}]`
	for name, want := range map[string]struct{ spec, detail string }{
		"three": {wants("count: 3, " + big), "request gpu of claim three wants 3 devices of class gpu, 2 available of 5 " +
			"(d0: in use; d3: the selector `device.attributes['gpu.io'].model == 'big'` does not match; d4: the taint worn:NoSchedule is not tolerated)"},
		"pair": {
			"{devices: {requests: [{name: gpu, exactly: {deviceClassName: gpu, count: 2}}], constraints: [{matchAttribute: gpu.io/model}, {matchAttribute: gpu.io/numa}]}}",
			"the constraint matchAttribute: gpu.io/numa of claim pair cannot be met by the available devices (d1: 0; d2: 1; d3: 2)",
		},
	} {
		c.apply("ResourceClaim", name, want.spec)
		explanation := c.ExplainNew(newPod("p", "1", claiming(name)))
		failure := explanation.On("a").Failures[0]
		equal(t, "detail", failure.Detail, want.detail)
		equal(t, "holders", names(failure.Pods), "holder")
		equal(t, "the claim in the way", failure.Devices[0].RuledOut[0].HeldBy[0], "default/"+podrefs.ResourceClaims(c.get("holder"))[0])
		equal(t, "suggestion", fmt.Sprint(explanation.Suggestions[0].Changes), "[delete pod default/holder]")
		equal(t, "the other node", strings.HasSuffix(explanation.On("b").Failures[0].Detail, "the node has no devices"), true)
	}
	equal(t, "a pod whose claim would come from a template", c.ExplainNew(newPod("p", "1", fromTemplate)).State, explain.Schedulable)
	equal(t, "devices", c.allocated(), "a/d0*1")
}

func TestPartitionsExcludeEachOther(t *testing.T) {
	t.Parallel()
	c := startWithDevices(t, scheduler.Config{})
	const pool = "driver: gpu.io, nodeName: a, pool: {name: a, resourceSliceCount: 2}"
	c.apply("ResourceSlice", "devices", "{"+pool+`, devices: [
  {name: whole, consumesCounters: [{counterSet: card, counters: {memory: {value: 2}}}]}, {name: half, consumesCounters: [{counterSet: card, counters: {memory: {value: 1}}}]}]}`)
	c.pod("first", "1", fromTemplate)
	equal(t, "incomplete", strings.HasSuffix(c.Explain("default", "first").On("a").Failures[0].Detail, "(whole, half: the pool is missing some of its slices)"), true)
	c.apply("ResourceSlice", "counters", "{"+pool+", sharedCounters: [{name: card, counters: {memory: {value: 2}}}]}")
	c.pod("second", "1", fromTemplate)
	equal(t, "devices", c.allocated(), "a/whole*1")
	equal(t, "detail", c.Explain("default", "second").On("a").Failures[0].Detail,
		"request gpu of claim template one wants 1 device of class gpu, 0 available of 2 (whole: in use; half: too little left of the counters shared with other devices)")
}
