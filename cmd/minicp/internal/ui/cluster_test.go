package ui

import (
	"context"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"slices"
	"strings"
	"sync"
	"testing"

	"k8s.io/client-go/rest"

	"github.com/minicp-dev/minicp/controlplane"
	"github.com/minicp-dev/minicp/controlplane/cptest"
)

// mirrorOf follows a cluster until the test ends.
func mirrorOf(t *testing.T, config *rest.Config) *mirror {
	t.Helper()
	c := newCluster(Source{Config: func() (*rest.Config, error) { return config, nil }})
	ctx, stop := context.WithCancel(t.Context())
	var following sync.WaitGroup
	following.Go(func() { c.follow(ctx) })
	t.Cleanup(func() {
		stop()
		following.Wait()
	})
	m, err := c.current(ctx)
	if err != nil {
		t.Fatal(err)
	}
	return m
}

// The cluster is an older Kubernetes: it has neither minicp's API nor that of devices.
func TestAnotherClusterHasAMapAndNoTimeline(t *testing.T) {
	t.Parallel()
	config := cptest.Start(t, controlplane.Config{Nodes: 2}).RESTConfig()
	target, err := url.Parse(config.Host)
	if err != nil {
		t.Fatal(err)
	}
	proxy := httputil.NewSingleHostReverseProxy(target)
	if proxy.Transport, err = rest.TransportFor(config); err != nil {
		t.Fatal(err)
	}
	other := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if strings.Contains(r.URL.Path, "minicp.dev") || strings.Contains(r.URL.Path, "resource.k8s.io") {
			http.NotFound(w, r)
			return
		}
		proxy.ServeHTTP(w, r)
	}))
	t.Cleanup(other.Close)
	m := mirrorOf(t, &rest.Config{Host: other.URL})
	if timeline, err := m.timeline(t.Context(), nil); err != nil || len(timeline.Lanes) > 0 || !strings.HasPrefix(timeline.Missing, "This cluster is not minicp") {
		t.Errorf("the timeline is %+v, with the error %v", timeline, err)
	}
	if view, err := m.nodeMap(t.Context(), nil); err != nil || view.TotalNodes != 2 {
		t.Errorf("the map is %+v, with the error %v", view, err)
	}
}

func TestTheMapCountsPublishedDevices(t *testing.T) {
	t.Parallel()
	cp := cptest.Start(t, controlplane.Config{Nodes: 1})
	cp.ApplyYAML(`
{apiVersion: resource.k8s.io/v1, kind: DeviceClass, metadata: {name: gpu}, spec: {}}
---
apiVersion: resource.k8s.io/v1
kind: ResourceSlice
metadata: {name: current}
spec: {driver: gpu.example.com, nodeName: node-0, pool: {name: p, generation: 2, resourceSliceCount: 1}, devices: [{name: a}, {name: b}, {name: c}]}
---
apiVersion: resource.k8s.io/v1
kind: ResourceSlice
metadata: {name: outdated}
spec: {driver: gpu.example.com, nodeName: node-0, pool: {name: p, generation: 1, resourceSliceCount: 1}, devices: [{name: d}]}
---
{apiVersion: resource.k8s.io/v1, kind: ResourceClaim, metadata: {name: two}, spec: {devices: {requests: [{name: r, exactly: {deviceClassName: gpu, count: 2}}]}}}
---
{apiVersion: v1, kind: Pod, metadata: {name: p}, spec: {resourceClaims: [{name: gpus, resourceClaimName: two}], containers: [{name: c, image: app}]}}`)
	cp.WaitReady("pod/p")
	const name, want = "gpu.example.com devices", "2 of 3"
	m := mirrorOf(t, cp.RESTConfig())
	view, err := m.nodeMap(t.Context(), url.Values{"resource": {name}})
	if err != nil || view.Groups[0].Use.Text != want || view.Groups[0].Nodes[0].Use.Text != want {
		t.Errorf("the map is %+v, with the error %v", view, err)
	}
	if view, _ := m.nodeMap(t.Context(), nil); !slices.Contains(view.Resources, name) {
		t.Errorf("the resources to choose from are %q", view.Resources)
	}
	details, err := m.details(t.Context(), url.Values{"node": {"node-0"}})
	if !slices.ContainsFunc(details.Facts, func(f Fact) bool { return f.Name == name && f.Values[0] == want }) {
		t.Errorf("the node's facts are %v, with the error %v", details.Facts, err)
	}
}
