package clustertest

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync/atomic"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/minicp-dev/minicp/controlplane"
	"github.com/minicp-dev/minicp/controlplane/cptest"
	"github.com/minicp-dev/minicp/scheduler"
	"github.com/minicp-dev/minicp/scheduler/explain"
	"github.com/minicp-dev/minicp/scheduler/framework"
)

func TestReplicasSpreadByDefault(t *testing.T) {
	t.Parallel()
	cp := cptest.Start(t, controlplane.Config{Nodes: 6})
	cp.ApplyYAML(`
apiVersion: apps/v1
kind: Deployment
metadata: {name: web}
spec:
  replicas: 12
  selector: {matchLabels: {app: web}}
  template: {metadata: {labels: {app: web}}, spec: {containers: [{name: main, image: app}]}}`)
	cp.Settle()
	counts := map[string]int{}
	for _, pod := range must(cp.Client().CoreV1().Pods("default").List(t.Context(), metav1.ListOptions{})).Items {
		counts[pod.Spec.NodeName]++
	}
	equal(t, "pods by node", fmt.Sprint(counts), "map[node-0:2 node-1:2 node-2:2 node-3:2 node-4:2 node-5:2]")
}

func TestPodsThatAreNotTried(t *testing.T) {
	t.Parallel()
	c := start(t, scheduler.Config{})
	c.pod("early", "1")
	c.wantPending("early", "no nodes available to schedule pods")
	c.node("a", "z1")
	c.wantOn("early", "a")
	equal(t, "the event", c.events("default", "early", "Scheduled")[0].Message, "Successfully assigned default/early to a")

	c.pod("foreign", "1", "schedulerName: other")
	equal(t, "another scheduler's conditions", len(c.get("foreign").Status.Conditions), 0)
	equal(t, "its state", c.Explain("default", "foreign").State, explain.Ignored)

	c.pod("gated", "1", "schedulingGates: [{name: example.com/wait}]")
	c.wantOn("gated", "")
	explanation := c.Explain("default", "gated")
	equal(t, "the gated pod's state", explanation.State, explain.Gated)
	equal(t, "the suggestion", fmt.Sprint(explanation.Suggestions[0].Changes), "[remove the pod's scheduling gates]")
	gated := c.get("gated")
	gated.Spec.SchedulingGates = nil
	must(c.core.Pods("default").Update(t.Context(), gated, metav1.UpdateOptions{}))
	c.Settle()
	c.wantOn("gated", "a")
}

// counter counts the attempts for all pods.
type counter struct{ atomic.Int32 }

func (*counter) Name() string { return "Counter" }

func (c *counter) PreFilter(*framework.PodInfo, framework.Snapshot) (framework.Filter, *framework.Status) {
	c.Add(1)
	return nil, nil
}

func TestWaitingPodsAreTriedOnlyWhenItCouldHelp(t *testing.T) {
	t.Parallel()
	tries := &counter{}
	c := start(t, scheduler.Config{Plugins: []framework.Plugin{tries}})
	c.node("a", "z1")
	c.pod("full", "3", "nodeName: a", "priorityClassName: p30")
	for i := range 20 {
		c.pod(fmt.Sprint("waiting-", i), "3", "priorityClassName: p10")
		c.pod(fmt.Sprint("huge-", i), "64", "priorityClassName: p20")
	}
	equal(t, "tries at first", tries.Swap(0), 40)

	c.Advance(5 * time.Minute)
	equal(t, "tries for the periodic flush, one for each group", tries.Swap(0), 2)

	c.editNode("a", func(node *corev1.Node) { node.Labels["colour"] = "red" })
	c.pod("small", "1", "nodeName: a")
	c.remove("small")
	equal(t, "tries after useless changes", tries.Swap(0), 0)

	c.remove("full")
	c.wantOn("waiting-0", "a")
	equal(t, "tries for one freed slot", tries.Swap(0), 2)
}

func TestAPodWaitsForItsPodAffinity(t *testing.T) {
	t.Parallel()
	c := start(t, scheduler.Config{})
	c.node("a", "z1")
	c.node("b", "z2")
	c.pod("web", "1", `affinity: {podAffinity: {requiredDuringSchedulingIgnoredDuringExecution:
  [{topologyKey: topology.kubernetes.io/zone, labelSelector: {matchLabels: {app: db}}, namespaceSelector: {matchLabels: {shared: "yes"}}}]}}`)
	c.pod("db", "1", "nodeName: b")
	c.wantPending("web", "2 node(s) didn't match pod affinity rules")
	namespace := must(c.core.Namespaces().Get(t.Context(), "default", metav1.GetOptions{}))
	metav1.SetMetaDataLabel(&namespace.ObjectMeta, "shared", "yes")
	must(c.core.Namespaces().Update(t.Context(), namespace, metav1.UpdateOptions{}))
	c.Settle()
	c.wantOn("web", "b")
}

func TestProfilesAndSeeds(t *testing.T) {
	t.Parallel()
	c := start(t, configured(`
profiles:
- schedulerName: default-scheduler
- schedulerName: packer
  plugins: {filter: {disabled: [{name: NodeUnschedulable}]}, score: {disabled: [{name: "*"}], enabled: [{name: NodeResourcesFit, weight: 7}]}}
  pluginConfig: [{name: NodeResourcesFit, args: {scoringStrategy: {type: MostAllocated}}}]`))
	c.node("a", "z1")
	c.node("b", "z1")
	c.pod("first", "2", "nodeName: a")
	c.pod("spread", "500m")
	c.wantOn("spread", "b")
	c.editNode("a", func(node *corev1.Node) { node.Spec.Unschedulable = true })
	c.pod("packed", "1", "schedulerName: packer")
	c.wantOn("packed", "a")
	equal(t, "the scores", fmt.Sprint(c.Explain("default", "packed").On("a").Scores), "[{NodeResourcesFit 39 7}]")
	equal(t, "the event's source", c.events("default", "packed", "Scheduled")[0].ReportingController, "packer")

	placements := func(seed uint64) (nodes string) {
		c := start(t, scheduler.Config{Seed: seed})
		for i := range 8 {
			c.node(fmt.Sprint("n", i), "z1")
		}
		for i := range 8 {
			pod := c.pod(fmt.Sprint("p", i), "1")
			c.Explain("default", pod.Name)
			nodes += c.get(pod.Name).Spec.NodeName
		}
		return nodes
	}
	if first := placements(1); first != placements(1) || first == placements(2) {
		t.Errorf("placements do not follow from the seed: %s", first)
	}
}

// flakyPlugin keeps pods off node a, likes node c, and fails the first bind.
type flakyPlugin struct{ binds atomic.Int32 }

func (*flakyPlugin) Name() string { return "Flaky" }

func (*flakyPlugin) PreFilter(*framework.PodInfo, framework.Snapshot) (framework.Filter, *framework.Status) {
	return framework.FilterFunc(func(node *framework.NodeInfo) *framework.Status {
		if node.Node.Name == "a" {
			return framework.Unresolvable("node(s) were out of favour")
		}
		return nil
	}), nil
}

func (*flakyPlugin) Score(_ *framework.PodInfo, _ framework.Snapshot, nodes []*framework.NodeInfo, scores []int64) {
	if at := slices.IndexFunc(nodes, func(node *framework.NodeInfo) bool { return node.Node.Name == "c" }); at >= 0 {
		scores[at] = framework.MaxScore
	}
}

func (m *flakyPlugin) PreBind(context.Context, *corev1.Pod, string) error {
	if m.binds.Add(1) == 1 {
		return errors.New("not now")
	}
	return nil
}

func TestAPluginOfOnesOwnAndAFailedBind(t *testing.T) {
	t.Parallel()
	config := configured(`{podInitialBackoffSeconds: 3600, podMaxBackoffSeconds: 3600}`)
	config.Plugins = []framework.Plugin{&flakyPlugin{}}
	c := start(t, config)
	c.node("a", "z1")
	c.pod("web", "4")
	c.wantPending("web", "1 node(s) were out of favour")
	c.node("c", "z1")
	c.wantPending("web", `running PreBind plugin "Flaky": not now`)
	equal(t, "after the failed bind, a new pod's state", c.ExplainNew(newPod("other", "4")).State, explain.Schedulable)
	c.node("b", "z1")
	c.Advance(time.Hour)
	c.wantOn("web", "c")
}

func TestRepeatedFailuresFormAnEventSeries(t *testing.T) {
	t.Parallel()
	c := start(t, scheduler.Config{})
	c.pod("web", "1")
	for range 3 {
		c.Advance(5 * time.Minute)
	}
	// The first attempt writes the pod's condition, so the later ones are about another version of the pod.
	events := c.events("default", "web", "FailedScheduling")
	equal(t, "the number of events", len(events), 2)
	equal(t, "the first has only an eventTime", !events[0].EventTime.IsZero() && events[0].LastTimestamp.IsZero() && events[0].Series == nil, true)
	equal(t, "the second's count", events[1].Series.Count, 3)
}

func TestAFilterWithoutItsPreFilter(t *testing.T) {
	t.Parallel()
	c := start(t, configured(`
profiles:
- {schedulerName: broken, plugins: {preFilter: {disabled: [{name: NodePorts}]}}}
- {schedulerName: harmless, plugins: {preFilter: {disabled: [{name: NodeAffinity}]}}}`))
	c.node("a", "z1")
	c.pod("one", "1", "schedulerName: broken")
	c.wantPending("one", `running "NodePorts" filter plugin`)
	c.pod("two", "1", "schedulerName: harmless")
	c.wantOn("two", "a")
}

func TestAPodWaitsForADeclaredFeature(t *testing.T) {
	t.Parallel()
	c := start(t, scheduler.Config{})
	c.node("a", "z1")
	c.pod("web", "1", `initContainers: [{name: init, image: app, restartPolicy: Never,
  restartPolicyRules: [{action: RestartAllContainers, exitCodes: {operator: In, values: [42]}}]}]`)
	c.wantPending("web", "1 node(s) didn't match Pod's required features")
	must(c.core.Nodes().Patch(t.Context(), "a", types.MergePatchType,
		[]byte(`{"status": {"declaredFeatures": ["RestartAllContainersOnContainerExits"]}}`), metav1.PatchOptions{}, "status"))
	c.Settle()
	c.wantOn("web", "a")
}
