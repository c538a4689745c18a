package endpoints

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	"k8s.io/utils/ptr"

	"github.com/minicp-dev/minicp/internal/plantest"
	"github.com/minicp-dev/minicp/internal/podstate"
)

func web(more ...string) *corev1.Service {
	return plantest.Object[corev1.Service](append([]string{"{metadata: {name: web}, spec: {selector: {app: web}, ports: [{targetPort: 80}]}}"}, more...)...)
}

func backends(descriptions ...string) (pods []*corev1.Pod) {
	for i, description := range descriptions {
		pod := plantest.Pod(fmt.Sprintf("p%03d %s", i, description))
		pod.Status.PodIP = fmt.Sprintf("10.0.%d.%d", i/250, i%250)
		pods = append(pods, pod)
	}
	return pods
}

var noZone = topology{node: func(string) *corev1.Node { return &corev1.Node{} }}

func TestConditions(t *testing.T) {
	pods := backends("", "unready", "terminating", "succeeded")
	for change, want := range map[string]string{
		"":                                       "[true true false] [false false false] [false true true] 1+1",
		"spec: {publishNotReadyAddresses: true}": "[true true false] [true false false] [true true true] 3+0",
	} {
		var got strings.Builder
		for _, e := range plantest.Written[*discoveryv1.EndpointSlice](planSlices(web(change), pods, nil, noZone))[0].Endpoints {
			fmt.Fprint(&got, []bool{*e.Conditions.Ready, *e.Conditions.Serving, *e.Conditions.Terminating}, " ")
		}
		all, _ := subsets(web(change), pods)
		fmt.Fprint(&got, len(all[0].Addresses), "+", len(all[0].NotReadyAddresses))
		plantest.Equal(t, got.String(), want)
	}
}

func TestOnePodsChangeIsOneWrite(t *testing.T) {
	pods := backends(make([]string, 250)...)
	have := plantest.Written[*discoveryv1.EndpointSlice](planSlices(web(), pods, nil, noZone))
	for i, slice := range have {
		slice.Name = fmt.Sprint("s", i)
	}
	plantest.Equal(t, len(have), 3)
	plantest.Expect(t, planSlices(web(), pods, have, noZone), "")
	plantest.Expect(t, planSlices(web(), pods[1:], have, noZone), "update EndpointSlice s0")
	plantest.Expect(t, planSlices(web(), backends(make([]string, 251)...), have, noZone), "update EndpointSlice s2")
	plantest.Expect(t, planSlices(web(), nil, have, noZone), "update EndpointSlice s0; delete EndpointSlice s1; delete EndpointSlice s2")
	plantest.Expect(t, planSlices(web("metadata: {uid: again}"), nil, have[:1], noZone), "create EndpointSlice web-*; delete EndpointSlice s0")
}

func TestEndpointsKeepReadyAddressesWhenTruncated(t *testing.T) {
	all, truncated := subsets(web(), backends(append([]string{"unready"}, make([]string, maxAddresses)...)...))
	plantest.Equal(t, fmt.Sprint(len(all[0].Addresses), len(all[0].NotReadyAddresses), truncated), "1000 0 true")
}

func TestTopologyModeBalancesHintsAcrossZones(t *testing.T) {
	nodes := map[string]*corev1.Node{}
	for _, name := range []string{"a", "b", "c"} {
		nodes[name] = plantest.Object[corev1.Node](`{metadata: {labels: {topology.kubernetes.io/zone: ` + name + `}},
  status: {allocatable: {cpu: 4}, conditions: [{type: Ready, status: "True"}]}}`)
	}
	cluster := topology{func(name string) *corev1.Node { return nodes[name] }, func() []*corev1.Node { return slices.Collect(maps.Values(nodes)) }}
	for placement, want := range map[string]string{
		"@a @a @a @a @b @c": "bcaabc", "@a @b @c": "abc", "@a @b @c @c": "----", "@a @b": "--", "@a @b @c @gone": "abc",
	} {
		p := planSlices(web("metadata: {annotations: {service.kubernetes.io/topology-mode: Auto}}"), backends(strings.Fields(placement)...), nil, cluster)
		got := ""
		for _, endpoint := range plantest.Written[*discoveryv1.EndpointSlice](p)[0].Endpoints {
			got += ptr.Deref(endpoint.Hints, discoveryv1.EndpointHints{ForZones: []discoveryv1.ForZone{{Name: "-"}}}).ForZones[0].Name
		}
		plantest.Equal(t, got, want)
	}
}

func TestTriggerTimeIsThatOfTheChange(t *testing.T) {
	service, pods := web(`metadata: {creationTimestamp: "2026-01-01T00:00:00Z"}`), backends("")
	created := plantest.Written[*corev1.Endpoints](planEndpoints(service, nil, nil))[0]
	plantest.Equal(t, created.Annotations[corev1.EndpointsLastChangeTriggerTime], "2026-01-01T00:00:00Z")
	joined := plantest.Written[*corev1.Endpoints](planEndpoints(service, pods, created))[0]
	plantest.Equal(t, joined.Annotations[corev1.EndpointsLastChangeTriggerTime], podstate.AvailableAt(pods[0], 0).UTC().Format(time.RFC3339))
	plantest.Expect(t, planEndpoints(service, pods, joined), "")
	plantest.Equal(t, len(plantest.Written[*corev1.Endpoints](planEndpoints(service, nil, joined))[0].Annotations), 0)
}
