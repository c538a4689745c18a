package clustertest

import (
	"encoding/json"
	"net/http"
	"net/http/httptest"
	"slices"
	"sync/atomic"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	extenderv1 "k8s.io/kube-scheduler/extender/v1"
)

func serve[Args, Result any](mux *http.ServeMux, verb string, answer func(Args) Result) {
	mux.HandleFunc("POST /"+verb, func(w http.ResponseWriter, r *http.Request) {
		var args Args
		check(json.NewDecoder(r.Body).Decode(&args))
		check(json.NewEncoder(w).Encode(answer(args)))
	})
}

func TestAnExtenderFiltersScoresPreemptsAndBinds(t *testing.T) {
	t.Parallel()
	mux := http.NewServeMux()
	server := httptest.NewServer(mux)
	t.Cleanup(server.Close)
	c := start(t, configured(`
extenders:
- {urlPrefix: "%s/broken", filterVerb: filter, ignorable: true}
- {urlPrefix: "%[1]s", filterVerb: filter, prioritizeVerb: score, weight: 5, preemptVerb: preempt, bindVerb: bind, nodeCacheCapable: true}`, server.URL))
	var binds atomic.Int32
	serve(mux, "filter", func(args extenderv1.ExtenderArgs) extenderv1.ExtenderFilterResult {
		kept := slices.DeleteFunc(*args.NodeNames, func(name string) bool { return name == "a" })
		return extenderv1.ExtenderFilterResult{NodeNames: &kept, FailedAndUnresolvableNodes: extenderv1.FailedNodesMap{"a": "no licence"}}
	})
	serve(mux, "score", func(extenderv1.ExtenderArgs) extenderv1.HostPriorityList {
		return extenderv1.HostPriorityList{{Host: "c", Score: 10}}
	})
	serve(mux, "preempt", func(args extenderv1.ExtenderPreemptionArgs) extenderv1.ExtenderPreemptionResult {
		delete(args.NodeNameToMetaVictims, "b")
		return extenderv1.ExtenderPreemptionResult{NodeNameToMetaVictims: args.NodeNameToMetaVictims}
	})
	serve(mux, "bind", func(args extenderv1.ExtenderBindingArgs) (result extenderv1.ExtenderBindingResult) {
		binds.Add(1)
		check(c.core.Pods(args.PodNamespace).Bind(t.Context(), &corev1.Binding{
			ObjectMeta: metav1.ObjectMeta{Name: args.PodName}, Target: corev1.ObjectReference{Kind: "Node", Name: args.Node},
		}, metav1.CreateOptions{}))
		return result
	})

	c.node("a", "z1")
	c.pod("rejected", "1")
	c.wantPending("rejected", "0/1 nodes are available: 1 no licence.")
	equal(t, "the rejecting plugin", c.Explain("default", "rejected").On("a").Failures[0].Plugin, server.URL)
	c.remove("rejected")

	c.node("b", "z1")
	c.node("c", "z1")
	c.pod("first", "2", "nodeName: c", "priorityClassName: p10")
	c.pod("second", "2", "priorityClassName: p10")
	c.wantOn("second", "c")

	c.pod("cheap", "4", "nodeName: b")
	c.pod("high", "4", "priorityClassName: p20")
	c.wantOn("high", "c")
	c.wantOn("cheap", "b")
	equal(t, "the extender's binds", binds.Load(), 2)
}

func TestABrokenExtenderIsNamed(t *testing.T) {
	t.Parallel()
	server := httptest.NewServer(http.NotFoundHandler())
	t.Cleanup(server.Close)
	c := start(t, configured(`extenders: [{urlPrefix: "%s", filterVerb: filter, managedResources: [{name: example.com/licence, ignoredByScheduler: true}]}]`, server.URL))
	c.node("a", "z1")
	c.pod("plain", "1")
	c.wantOn("plain", "a")
	c.pod("licensed", "1", "initContainers: [{name: init, image: app, resources: {limits: {example.com/licence: 1}}}]")
	c.wantPending("licensed", "failed filter with extender at URL "+server.URL+"/filter, code 404")
}

func TestTheDefaultBinderStandsInForAnIgnorableExtender(t *testing.T) {
	t.Parallel()
	server := httptest.NewServer(http.NotFoundHandler())
	t.Cleanup(server.Close)
	c := start(t, configured(`extenders: [{urlPrefix: "%s", bindVerb: bind, ignorable: true}]`, server.URL))
	c.node("a", "z1")
	c.pod("web", "1")
	c.wantOn("web", "a")
}

func TestAPodThatAnExtenderRejectedIsRetried(t *testing.T) {
	t.Parallel()
	mux := http.NewServeMux()
	server := httptest.NewServer(mux)
	t.Cleanup(server.Close)
	var open atomic.Bool
	serve(mux, "filter", func(args extenderv1.ExtenderArgs) extenderv1.ExtenderFilterResult {
		if !open.Load() {
			args.Nodes.Items = nil
		}
		return extenderv1.ExtenderFilterResult{Nodes: args.Nodes}
	})
	c := start(t, configured(`extenders: [{urlPrefix: "%s", filterVerb: filter}]`, server.URL))
	c.node("a", "z1")
	editStatus := func(edit func(*corev1.NodeStatus)) func() {
		return func() {
			node := must(c.core.Nodes().Get(t.Context(), "a", metav1.GetOptions{}))
			edit(&node.Status)
			must(c.core.Nodes().UpdateStatus(t.Context(), node, metav1.UpdateOptions{}))
			c.Settle()
		}
	}
	for name, change := range map[string]func(){
		"condition": editStatus(func(status *corev1.NodeStatus) {
			status.Conditions = []corev1.NodeCondition{{Type: "GPUHealthy", Status: corev1.ConditionTrue}}
		}),
		"images": editStatus(func(status *corev1.NodeStatus) { status.Images = []corev1.ContainerImage{{Names: []string{"model"}}} }),
		"spec":   func() { c.editNode("a", func(node *corev1.Node) { node.Spec.ProviderID = "example://a" }) },
		"flush":  func() { c.Advance(5 * time.Minute) },
	} {
		open.Store(false)
		c.pod(name, "0")
		c.wantOn(name, "")
		open.Store(true)
		change()
		c.wantOn(name, "a")
	}
}

func TestAnExtenderWithoutAURLCanOwnAResource(t *testing.T) {
	t.Parallel()
	c := start(t, configured(`extenders: [{managedResources: [{name: example.com/licence, ignoredByScheduler: true}]}]`))
	c.node("a", "z1")
	c.pod("licensed", "1", "initContainers: [{name: init, image: app, resources: {limits: {example.com/licence: 1}}}]")
	c.wantOn("licensed", "a")
}
