package clustertest

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	resourcev1 "k8s.io/api/resource/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	dracel "k8s.io/dynamic-resource-allocation/cel"
	"k8s.io/dynamic-resource-allocation/structured"

	"github.com/minicp-dev/minicp/internal/devicestate"
	"github.com/minicp-dev/minicp/internal/podrefs"
	"github.com/minicp-dev/minicp/scheduler"
	"github.com/minicp-dev/minicp/scheduler/internal/scenario"
)

// TestDevicesUnderChurn checks the kept verdicts and the queueing hints against a fresh allocator: once the cluster has
// settled, no device has two owners, and no pending pod could be allocated.
func TestDevicesUnderChurn(t *testing.T) {
	t.Parallel()
	for seed := range uint64(4) {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
			c, g := start(t, scheduler.Config{}, "resourceclaim", "garbagecollector"), scenario.New(seed)
			ctx, api := t.Context(), c.Client().ResourceV1()
			c.populateDevices(g)
			_ = api.DeviceTaintRules().Delete(ctx, scenario.TaintRule().Name, metav1.DeleteOptions{})
			for i := range 5 {
				template := &resourcev1.ResourceClaimTemplate{ObjectMeta: metav1.ObjectMeta{Name: fmt.Sprint("t", i)}}
				template.Spec.Spec = g.Claim().Spec
				must(api.ResourceClaimTemplates("default").Create(ctx, template, metav1.CreateOptions{}))
			}
			var withdrawn []resourcev1.ResourceSlice
			for round := range 20 {
				for i := range 3 {
					spec := fmt.Sprintf("tolerations: [{operator: Exists}], resourceClaims: [{name: c, resourceClaimTemplateName: t%d}]", g.IntN(5))
					must(c.core.Pods("default").Create(ctx, newPod(fmt.Sprint("p-", round, "-", i), "0", spec), metav1.CreateOptions{}))
				}
				for _, i := range g.Perm(3 * (round + 1))[:2] {
					_ = c.core.Pods("default").Delete(ctx, fmt.Sprint("p-", i/3, "-", i%3), metav1.DeleteOptions{})
				}
				if published := must(api.ResourceSlices().List(ctx, metav1.ListOptions{})).Items; g.OneIn(4) && len(published) > 0 {
					withdrawn = append(withdrawn, scenario.Pick(g, published...))
					check(api.ResourceSlices().Delete(ctx, withdrawn[len(withdrawn)-1].Name, metav1.DeleteOptions{}))
				} else if g.OneIn(3) && len(withdrawn) > 0 {
					withdrawn[0].ResourceVersion = ""
					must(api.ResourceSlices().Create(ctx, &withdrawn[0], metav1.CreateOptions{}))
					withdrawn = withdrawn[1:]
				}
				c.Settle()
				c.checkNothingFits()
			}
		})
	}
}

type classList []*resourcev1.DeviceClass

func (l classList) List() ([]*resourcev1.DeviceClass, error) { return l, nil }

func (l classList) Get(name string) (*resourcev1.DeviceClass, error) {
	if at := slices.IndexFunc(l, func(class *resourcev1.DeviceClass) bool { return class.Name == name }); at >= 0 {
		return l[at], nil
	}
	return nil, errors.New("no such class")
}

func (c *cluster) checkNothingFits() {
	ctx, api := c.t.Context(), c.Client().ResourceV1()
	state := structured.AllocatedState{AllocatedDevices: sets.New[structured.DeviceID](), AggregatedCapacity: structured.NewConsumedCapacityCollection()}
	for _, claim := range must(api.ResourceClaims("").List(ctx, metav1.ListOptions{})).Items {
		for _, result := range devicestate.Results(claim.Status.Allocation) {
			id := structured.MakeDeviceID(result.Driver, result.Pool, result.Device)
			equal(c.t, id.String()+" has another owner", state.AllocatedDevices.Has(id), false)
			equal(c.t, claim.Name+"'s consumers", len(claim.Status.ReservedFor), 1)
			if result.ShareID == nil {
				state.AllocatedDevices.Insert(id)
				continue
			}
			state.AggregatedCapacity.Insert(structured.NewDeviceConsumedCapacity(id, result.ConsumedCapacity))
			equal(c.t, id.String()+" is overdrawn", state.AggregatedCapacity[id]["bandwidth"].Value() > 10, false)
		}
	}
	var published []*resourcev1.ResourceSlice
	for _, slice := range must(api.ResourceSlices().List(ctx, metav1.ListOptions{})).Items {
		published = append(published, &slice)
	}
	all := structured.Features{ConsumableCapacity: true, DeviceTaints: true, PartitionableDevices: true, PrioritizedList: true}
	allocator := must(structured.NewAllocator(ctx, all, state, classList(scenario.DeviceClasses()), published, dracel.NewCache(20, devicestate.CELFeatures())))
	nodes, pods := must(c.core.Nodes().List(ctx, metav1.ListOptions{})).Items, c.allPods()
	for _, pod := range pods {
		// A pod whose cycle failed waits for its backoff.
		if pod.Spec.NodeName != "" || !strings.Contains(message(&pod), "nodes are available") {
			continue
		}
		claim := c.deviceClaim(podrefs.ResourceClaims(&pod)[0])
		for _, node := range nodes {
			full := node.Status.Allocatable.Pods().Value() <= int64(len(slices.DeleteFunc(slices.Clone(pods), func(other corev1.Pod) bool { return other.Spec.NodeName != node.Name })))
			if allocations, _ := allocator.Allocate(ctx, &node, []*resourcev1.ResourceClaim{claim}); allocations != nil && !full {
				c.t.Fatalf("%s fits on %s, but is pending with %q", pod.Name, node.Name, message(&pod))
			}
		}
	}
}
