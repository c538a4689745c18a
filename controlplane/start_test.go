package controlplane

import (
	"context"
	"errors"
	"fmt"
	"net"
	"os"
	"path/filepath"
	"strconv"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"golang.org/x/sync/errgroup"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/dynamic"

	"github.com/minicp-dev/minicp/internal/podstate"
)

var widgetResource = schema.GroupVersionResource{Group: "example.com", Version: "v1", Resource: "widgets"}

func TestZeroConfigRunsADeployment(t *testing.T) {
	t.Parallel()
	c := start(t, Config{})
	c.given(web)
	perNode, addresses := map[string]int{}, sets.New[string]()
	for _, pod := range c.pods() {
		if podstate.Ready(&pod) {
			perNode[pod.Spec.NodeName]++
			addresses.Insert(pod.Status.PodIP)
		}
	}
	if diff := cmp.Diff(map[string]int{"node-0": 2, "node-1": 2, "node-2": 2}, perNode); diff != "" || addresses.Len() != 6 {
		t.Errorf("Ready pods have addresses %v, and by node (-want +got):\n%s", addresses, diff)
	}
	if version := got(c.Discovery().ServerVersion()).GitVersion; version != "v1.37.2+minicp" {
		t.Errorf("the version is %s", version)
	}
}

func TestTwentyClustersAtOnce(t *testing.T) {
	t.Parallel()
	var clusters errgroup.Group
	for range 20 {
		clusters.Go(func() (err error) {
			ctx := t.Context()
			cluster, err := Start(ctx, Config{})
			if err != nil {
				return err
			}
			defer func() { err = errors.Join(err, cluster.Close()) }()
			err = cluster.ApplyYAML(ctx, widgets+`---
{apiVersion: v1, kind: Namespace, metadata: {name: own}}
---
{apiVersion: example.com/v1, kind: Widget, metadata: {namespace: own, name: w}}`)
			if err != nil {
				return err
			}
			client := got(dynamic.NewForConfig(cluster.RESTConfig()))
			if list, err := client.Resource(widgetResource).List(ctx, metav1.ListOptions{}); err != nil || len(list.Items) != 1 {
				return fmt.Errorf("listed %v: %w", list, err)
			}
			if open, err := client.Resource(widgetResource).Watch(ctx, metav1.ListOptions{}); err != nil {
				return err
			} else {
				// It stays open while the cluster closes.
				t.Cleanup(open.Stop)
			}
			return client.Resource(apiextensionsv1.SchemeGroupVersion.WithResource("customresourcedefinitions")).
				Delete(ctx, "widgets.example.com", metav1.DeleteOptions{})
		})
	}
	must(t, clusters.Wait())
}

func TestCloseEndsOpenWatchesAndLeavesNothing(t *testing.T) {
	t.Parallel()
	c := start(t, Config{})
	var watches []watch.Interface
	for range 50 {
		watches = append(watches, got(c.CoreV1().Pods("").Watch(c.ctx, metav1.ListOptions{})))
	}
	must(t, c.Close())
	for _, w := range watches {
		for event := range w.ResultChan() {
			if event.Type != watch.Error {
				t.Errorf("a watch on no pods got %s", event.Type)
			}
		}
	}
	if _, err := os.Stat(c.dir.Path()); !os.IsNotExist(err) {
		t.Errorf("the temporary data dir is still there: %v", err)
	}
	wantError(t, c.Settle(c.ctx), "closed")
}

func TestStartedAgainTheClusterIsAsItWas(t *testing.T) {
	t.Parallel()
	config := Config{DataDir: filepath.Join(t.TempDir(), "data"), Nodes: 2}
	c := start(t, config)
	c.given(web + "---" + widgets + "---\n{apiVersion: example.com/v1, kind: Widget, metadata: {name: w}}")
	must(t, c.Advance(c.ctx, time.Hour))
	pods, before := c.pods(), c.Now()
	must(t, c.Close())

	c = start(t, Config{DataDir: config.DataDir})
	got(c.dynamic.Resource(widgetResource).Namespace("default").Get(c.ctx, "w", metav1.GetOptions{}))
	must(t, c.Settle(c.ctx))
	if diff := cmp.Diff(pods, c.pods()); diff != "" {
		t.Errorf("the pods changed (-before +after):\n%s", diff)
	}
	if nodes := got(c.CoreV1().Nodes().List(c.ctx, metav1.ListOptions{})).Items; len(nodes) != 2 || c.Now().Before(before) {
		t.Errorf("there are %d nodes at %s, want 2 after %s", len(nodes), c.Now(), before)
	}
}

func TestRefusedStartsSayWhyAndChangeNothing(t *testing.T) {
	t.Parallel()
	root := t.TempDir()
	folder := func(name, file, text string) string {
		must(t, os.Mkdir(filepath.Join(root, name), 0o700))
		must(t, os.WriteFile(filepath.Join(root, name, file), []byte(text), 0o600))
		return filepath.Join(root, name)
	}
	taken := got(new(net.ListenConfig).Listen(t.Context(), "tcp", "127.0.0.1:0"))
	defer taken.Close()
	held, fresh := t.TempDir(), filepath.Join(root, "fresh")
	start(t, Config{DataDir: held})
	cases := map[string]Config{
		"choose another port":                            {DataDir: fresh, Port: taken.Addr().(*net.TCPAddr).Port},
		"there is no port 70000":                         {DataDir: fresh, Port: 70000},
		"cannot make -2 nodes":                           {DataDir: fresh, Nodes: -2},
		`unknown controller "deploymnet"`:                {DataDir: fresh, Controllers: []string{"-deploymnet"}},
		`unknown admission plugin "Quota"`:               {DataDir: fresh, DisableAdmissionPlugins: []string{"Quota"}},
		"write NAMESPACE/SERVICE=HOST:PORT":              {DataDir: fresh, Routes: map[string]string{"hook": "127.0.0.1:1"}},
		`two node pools are named "node"`:                {DataDir: fresh, Nodes: 1, NodePools: []NodePool{{Count: 1}}},
		"in use by process " + strconv.Itoa(os.Getpid()): {DataDir: held},
		"has format 2":                                   {DataDir: folder("newer", "minicp-format", "2\n")},
		`holds other files, such as "thesis.tex"`:        {DataDir: folder("home", "thesis.tex", "")},
		"choose a directory that you can write to":       {DataDir: filepath.Join(folder("plain", "file", ""), "file", "data")},
	}
	files := func() []string { return got(filepath.Glob(root + "/*/*")) }
	before := files()
	for want, config := range cases {
		_, err := Start(t.Context(), config)
		wantError(t, err, want)
	}
	if diff := cmp.Diff(before, files()); diff != "" {
		t.Errorf("the files changed:\n%s", diff)
	}
}

// TestFailedStartReleasesAll gives up at ever later moments, and each time takes the same folder again.
func TestFailedStartReleasesAll(t *testing.T) {
	t.Parallel()
	config := Config{DataDir: t.TempDir()}
	for timeout := time.Millisecond; ; timeout += timeout / 2 {
		ctx, cancel := context.WithTimeout(t.Context(), timeout)
		cluster, err := Start(ctx, config)
		late := ctx.Err() != nil
		cancel()
		if err == nil {
			must(t, cluster.Close())
			break
		} else if !late {
			t.Fatal(err)
		}
	}
	c := start(t, config)
	if c.given(web); len(c.pods()) != 6 || len(got(c.CoreV1().Nodes().List(c.ctx, metav1.ListOptions{})).Items) != 3 {
		t.Error("the cluster is not whole")
	}
}
