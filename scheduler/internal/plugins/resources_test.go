package plugins

import (
	"testing"

	corev1 "k8s.io/api/core/v1"
	configv1 "k8s.io/kube-scheduler/config/v1"
	"sigs.k8s.io/yaml"

	"github.com/minicp-dev/minicp/scheduler/framework"
	"github.com/minicp-dev/minicp/scheduler/internal/cache"
)

func parse[T any](t *testing.T, text string) *T {
	t.Helper()
	value := new(T)
	if err := yaml.UnmarshalStrict([]byte(text), value); err != nil {
		t.Fatal(err)
	}
	return value
}

func podOf(t *testing.T, spec string) *framework.PodInfo {
	return framework.NewPodInfo(parse[corev1.Pod](t, "spec: {"+spec+"}"))
}

// halfFull has 4 CPUs, of which 2 are taken, and all of its 8Gi free.
func halfFull(t *testing.T) *framework.NodeInfo {
	node := &framework.NodeInfo{Generation: 1}
	node.SetNode(parse[corev1.Node](t, "status: {allocatable: {cpu: 4, memory: 8Gi, pods: 10, example.com/gpu: 1}}"))
	node.AddPod(podOf(t, "containers: [{resources: {requests: {cpu: 2, memory: 0}}}]"))
	return node
}

func TestWhatAPodRequests(t *testing.T) {
	const one = "{resources: {requests: {cpu: 1}}}"
	for spec, want := range map[string]string{
		"containers: [" + one + "," + one + "]":                                                                 "",
		"containers: [" + one + "], initContainers: [{resources: {requests: {cpu: 3}}}]":                        "wants 3 CPU, 2 free of 4",
		"containers: [" + one + "], initContainers: [{resources: {requests: {cpu: 2}}}]":                        "",
		"containers: [" + one + "], initContainers: [{restartPolicy: Always, resources: {requests: {cpu: 2}}}]": "wants 3 CPU, 2 free of 4",
		"containers: [" + one + "], overhead: {cpu: 1500m}":                                                     "wants 2500m CPU, 2 free of 4",
		"containers: [" + one + "], resources: {requests: {cpu: 3}}":                                            "wants 3 CPU, 2 free of 4",
		"containers: [{resources: {requests: {example.com/gpu: 2, hugepages-2Mi: 4Mi}}}]":                       "wants 2 example.com/gpu, 1 free of 1; wants 4Mi hugepages-2Mi, the node has none",
		"containers: [{resources: {requests: {other.io/ignored: 1}}}]":                                          "",
	} {
		node := halfFull(t)
		filter, _ := NodeResourcesFit{IgnoredGroups: []string{"other.io"}}.PreFilter(podOf(t, spec), nil)
		if got, _ := filter.(framework.Describer).Describe(node); got != want || (filter.Filter(node) == nil) != (want == "") {
			t.Errorf("%s:\n got %q\nwant %q", spec, got, want)
		}
	}
}

func TestARequestBeyondInt64DoesNotWrapRound(t *testing.T) {
	filter, _ := NodeResourcesFit{}.PreFilter(podOf(t, "containers: [{resources: {requests: {cpu: '1e17', memory: '1e30'}}}]"), nil)
	if status := filter.Filter(halfFull(t)); status == nil || len(status.Reasons) != 2 || !status.Unresolvable {
		t.Errorf("got %+v", status)
	}
}

func TestResourceScores(t *testing.T) {
	// With this pod, the node's CPU is 75% requested and its memory 25%.
	pod, node := podOf(t, "containers: [{resources: {requests: {cpu: 1, memory: 2Gi}}}]"), halfFull(t)
	heavyCPU := []configv1.ResourceSpec{{Name: "cpu", Weight: 3}, {Name: "memory", Weight: 1}, {Name: "example.com/gpu", Weight: 9}}
	peak := []configv1.UtilizationShapePoint{{Utilization: 0, Score: 0}, {Utilization: 50, Score: 10}, {Utilization: 100, Score: 8}}
	for want, strategy := range map[int64]Strategy{
		50: {},
		37: {Type: configv1.LeastAllocated, Resources: heavyCPU},
		62: {Type: configv1.MostAllocated, Resources: heavyCPU},
		80: {Type: configv1.RequestedToCapacityRatio, Resources: heavyCPU, Shape: peak},
	} {
		if got := (NodeResourcesFit{Strategy: strategy}).RawScore(pod)(node); got != want {
			t.Errorf("%+v scores %d, want %d", strategy, got, want)
		}
	}
	for requests, want := range map[string]int64{"cpu: 1, memory: 2Gi": 75, "memory: 4Gi": 87, "cpu: 2": 62} {
		if got := (BalancedAllocation{}).RawScore(podOf(t, "containers: [{resources: {requests: {"+requests+"}}}]"))(node); got != want {
			t.Errorf("the balance with %s is %d, want %d", requests, got, want)
		}
	}
}

func TestImageLocality(t *testing.T) {
	cluster := cache.New()
	cluster.SetNode(parse[corev1.Node](t, "{metadata: {name: a}, status: {images: [{names: ['app:latest'], sizeBytes: 1048576000}]}}"))
	cluster.SetNode(parse[corev1.Node](t, "metadata: {name: b}"))
	scores := make([]int64, 2)
	ImageLocality{cluster}.Score(podOf(t, "containers: [{image: app}]"), cluster, cluster.Nodes(), scores)
	if scores[0] != 48 || scores[1] != 0 {
		t.Errorf("got %v, want [48 0]", scores)
	}
}
