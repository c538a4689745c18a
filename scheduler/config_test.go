package scheduler

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/minicp-dev/minicp/scheduler/framework"
	"github.com/minicp-dev/minicp/scheduler/internal/plugins"
)

const header = "apiVersion: kubescheduler.config.k8s.io/v1\nkind: KubeSchedulerConfiguration\n"

func validate(t *testing.T, text string) error {
	path := filepath.Join(t.TempDir(), "config.yaml")
	if err := os.WriteFile(path, []byte(text), 0o600); err != nil {
		t.Fatal(err)
	}
	configuration, err := ReadConfiguration(path)
	if err != nil {
		return err
	}
	return Config{Configuration: configuration}.Validate()
}

func TestAnOrdinaryConfigurationIsAccepted(t *testing.T) {
	if err := validate(t, header+`
leaderElection: {leaderElect: true}
clientConnection: {kubeconfig: /etc/kubernetes/scheduler.conf}
percentageOfNodesToScore: 100
profiles:
- schedulerName: default-scheduler
  plugins:
    multiPoint: {disabled: [{name: DynamicResources}, {name: SomethingOfAnotherVersion}], enabled: [{name: TaintToleration, weight: 9}]}
  pluginConfig:
  - name: NodeResourcesFit
    args:
      apiVersion: kubescheduler.config.k8s.io/v1
      kind: NodeResourcesFitArgs
      scoringStrategy:
        type: RequestedToCapacityRatio
        resources: [{name: cpu}, {name: example.com/gpu, weight: 5}]
        requestedToCapacityRatio: {shape: [{utilization: 0, score: 0}, {utilization: 100, score: 10}]}
  - name: PodTopologySpread
    args: {defaultingType: List, defaultConstraints: [{maxSkew: 1, topologyKey: rack, whenUnsatisfiable: DoNotSchedule}]}
- schedulerName: no-scoring
  plugins: {preScore: {disabled: [{name: "*"}]}, score: {disabled: [{name: "*"}]}}
`); err != nil {
		t.Error(err)
	}
}

// kube-scheduler 1.37.2 starts with each of these.
func TestWhatKubeSchedulerAcceptsIsAccepted(t *testing.T) {
	written, err := os.ReadFile("testdata/write-config-to.yaml")
	if err != nil {
		t.Fatal(err)
	}
	for _, text := range []string{
		string(written),
		header + "profiles: [{pluginConfig: [{name: Other, args: {a: 1}}, {name: NodePorts}]}]",
		header + "profiles: [{plugins: {multiPoint: {disabled: [{name: NodeResourcesFit}]}}, pluginConfig: [{name: NodeResourcesFit, args: {scoringStrategy: {type: Any}}}]}]",
		header + "profiles: [{plugins: {multiPoint: {enabled: [{name: GangScheduling}, {name: TopologyPlacementGenerator}, {name: PodGroupPodsCount}]}}}]",
		header + "profiles: [{plugins: {preEnqueue: {enabled: [{name: DefaultPreemption}]}, score: {enabled: [{name: DynamicResources}, {name: VolumeBinding}]}}}]",
		header + "profiles: [{plugins: {placementScore: {enabled: [{name: NodeResourcesFit}]}, podGroupPostFilter: {enabled: [{name: DefaultPreemption}]}}}]",
		header + "profiles: [{plugins: {preFilter: {disabled: [{name: NodePorts}]}}}]",
		header + "extenders: [{urlPrefix: nowhere, filterVerb: filter}]",
	} {
		if err := validate(t, text); err != nil {
			t.Errorf("%s\ngave %v", text, err)
		}
	}
}

func TestInvalidConfigurationIsRejectedByName(t *testing.T) {
	for text, want := range map[string]string{
		"kind: Pod":            "must have apiVersion kubescheduler.config.k8s.io/v1",
		"{":                    "yaml: line 1",
		header + "profile: []": `unknown field "profile"`,
		header + "profiles: [{plugins: {multiPoint: {enabled: [{name: Coscheduling}]}}}]":                            `no plugin "Coscheduling"`,
		header + "profiles: [{plugins: {score: {enabled: [{name: NodePorts}]}}}]":                                    "plugins.score: NodePorts does not implement",
		header + "profiles: [{plugins: {multiPoint: {disabled: [{name: '*'}]}}}]":                                    "PrioritySort cannot be disabled",
		header + "profiles: [{schedulerName: a}, {schedulerName: a}]":                                                "profiles[1] needs a schedulerName",
		header + "profiles: [{pluginConfig: [{name: NodeResourcesFit, args: {strategy: x}}]}]":                       `unknown field "strategy"`,
		header + "profiles: [{pluginConfig: [{name: NodeResourcesFit, args: {scoringStrategy: {type: Any}}}]}]":      `unknown scoringStrategy.type "Any"`,
		header + "profiles: [{pluginConfig: [{name: VolumeBinding, args: {shape: [{utilization: 0, score: 11}]}}]}]": "a shape's score is 11",
		header + "extenders: [{managedResources: [{name: cpu}]}]":                                                    `"cpu" is not an extended resource`,
		header + "parallelism: 0":                "parallelism must be above 0",
		header + "percentageOfNodesToScore: 101": "percentageOfNodesToScore is 101",
		header + "podInitialBackoffSeconds: 20":  "podMaxBackoffSeconds",
	} {
		if err := validate(t, text); err == nil || !strings.Contains(err.Error(), want) || strings.Contains(err.Error(), "\n") {
			t.Errorf("%s\ngave %v, want one line with %s", text, err, want)
		}
	}
}

type noopPlugin string

func (name noopPlugin) Name() string { return string(name) }

func TestUnusablePluginsAreRejected(t *testing.T) {
	for want, plugin := range map[string]framework.Plugin{
		"named NodePorts already": plugins.NodePorts{}, "Idle implements none": noopPlugin("Idle"), "is nil": nil,
	} {
		if err := (Config{Plugins: []framework.Plugin{plugin}}).Validate(); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %s", err, want)
		}
	}
}
