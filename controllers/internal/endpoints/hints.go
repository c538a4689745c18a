package endpoints

import (
	"cmp"
	"fmt"
	"maps"
	"math"
	"slices"

	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"

	"github.com/minicp-dev/minicp/internal/nodestate"
	"github.com/minicp-dev/minicp/internal/recorder"
	"github.com/minicp-dev/minicp/internal/saturate"
)

// maxOverload is how much more than its fair share of traffic a hinted endpoint may get.
const maxOverload = 0.2

// topology reads the nodes.
type topology struct {
	node  func(name string) *corev1.Node
	nodes func() []*corev1.Node
}

// wantsAutoHints reports whether the Service asks for topology aware routing by annotation.
func wantsAutoHints(service *corev1.Service) bool {
	mode := cmp.Or(service.Annotations[corev1.DeprecatedAnnotationTopologyAwareHints], service.Annotations[corev1.AnnotationTopologyMode])
	return mode == "Auto" || mode == "auto"
}

// nodeShare is the traffic that a node is expected to send.
type nodeShare struct {
	counts   bool
	zone     string
	milliCPU int64
}

func share(node *corev1.Node) nodeShare {
	_, controlPlane := node.Labels["node-role.kubernetes.io/control-plane"]
	return nodeShare{nodestate.Ready(node) && !controlPlane, node.Labels[corev1.LabelTopologyZone], saturate.MilliValue(*node.Status.Allocatable.Cpu())}
}

// hintZones sets the zone hint of each ready endpoint. It returns an event if hints are newly enabled, or cannot be
// used.
func hintZones(service *corev1.Service, family corev1.IPFamily, want groups, have []*discoveryv1.EndpointSlice, nodes []*corev1.Node) []recorder.Event {
	var ready []*discoveryv1.Endpoint
	for _, g := range want {
		for i := range g.endpoints {
			if *g.endpoints[i].Conditions.Ready {
				ready = append(ready, &g.endpoints[i])
			}
		}
	}
	desired, problem := desiredByZone(ready, nodes)
	if problem != "" {
		return []recorder.Event{recorder.Warning(service, "TopologyAwareHintsDisabled", "%s, addressType: %s", problem, family)}
	}
	distribute(ready, desired)
	if slices.ContainsFunc(have, func(slice *discoveryv1.EndpointSlice) bool {
		return slices.ContainsFunc(slice.Endpoints, func(e discoveryv1.Endpoint) bool { return e.Hints != nil })
	}) {
		return nil
	}
	return []recorder.Event{recorder.Normal(service, "TopologyAwareHintsEnabled", "Topology Aware Hints has been enabled, addressType: %s", family)}
}

// desiredByZone returns how many endpoints each zone should get, in proportion to its CPUs, or why hints would be
// unsafe.
func desiredByZone(ready []*discoveryv1.Endpoint, nodes []*corev1.Node) (desired map[string]float64, problem string) {
	desired, total := map[string]float64{}, 0.0
	for _, node := range nodes {
		if s := share(node); s.counts && (s.zone == "" || s.milliCPU == 0) {
			return nil, "Insufficient Node information: allocatable CPU or zone not specified on one or more nodes"
		} else if s.counts {
			desired[s.zone] += float64(s.milliCPU)
			total += float64(s.milliCPU)
		}
	}
	needed := 0
	for zone := range desired {
		desired[zone] *= float64(len(ready)) / total
		needed += int(math.Ceil(desired[zone] / (1 + maxOverload)))
	}
	counts := fmt.Sprintf(" (%d endpoints, %d zones)", len(ready), len(desired))
	switch {
	case len(desired) < 2:
		return nil, "Nodes only ready in one zone"
	case len(ready) < len(desired):
		return nil, "Insufficient number of endpoints" + counts
	case needed > len(ready):
		return nil, "Unable to allocate minimum required endpoints to each zone without exceeding overload threshold" + counts
	case slices.ContainsFunc(ready, func(e *discoveryv1.Endpoint) bool { return e.Zone == nil }):
		return nil, "One or more endpoints do not have a zone specified"
	}
	return desired, ""
}

// distribute hints each endpoint to its own zone, and then moves hints one at a time from the zone with the largest
// surplus to the one with the largest deficit.
//
// For example, with 4, 1 and 1 endpoints in three equal zones, each zone should get 2. So one endpoint of the first
// zone is hinted to each of the others.
func distribute(ready []*discoveryv1.Endpoint, desired map[string]float64) {
	balance := map[string]float64{}
	for zone, n := range desired {
		balance[zone] = -n
	}
	for _, endpoint := range ready {
		balance[*endpoint.Zone]++
		endpoint.Hints = &discoveryv1.EndpointHints{ForZones: []discoveryv1.ForZone{{Name: *endpoint.Zone}}}
	}
	zones := slices.Sorted(maps.Keys(balance))
	byBalance := func(a, b string) int { return cmp.Compare(balance[a], balance[b]) }
	for {
		from, to := slices.MaxFunc(zones, byBalance), slices.MinFunc(zones, byBalance)
		if surplus, deficit := balance[from], -balance[to]; min(surplus, deficit) < 0.5 || max(surplus, deficit) < 1 {
			return
		}
		moved := ready[slices.IndexFunc(ready, func(e *discoveryv1.Endpoint) bool { return e.Hints.ForZones[0].Name == from })]
		moved.Hints.ForZones[0].Name = to
		balance[from]--
		balance[to]++
	}
}
