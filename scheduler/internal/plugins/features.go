package plugins

import (
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/component-helpers/nodedeclaredfeatures"
	declarable "k8s.io/component-helpers/nodedeclaredfeatures/features"

	"github.com/minicp-dev/minicp/internal/features"
	"github.com/minicp-dev/minicp/scheduler/framework"
	"github.com/minicp-dev/minicp/scheduler/internal/queue"
)

// NodeDeclaredFeatures keeps a pod off the nodes whose kubelet does not declare the features that the pod's spec needs.
type NodeDeclaredFeatures struct{}

// Name implements framework.Plugin.
func (NodeDeclaredFeatures) Name() string { return "NodeDeclaredFeatures" }

type featuresFilter struct {
	required []string
	unmet    *framework.Status
}

// PreFilter implements framework.FilterPlugin.
func (NodeDeclaredFeatures) PreFilter(pod *framework.PodInfo, _ framework.Snapshot) (framework.Filter, *framework.Status) {
	if !features.Enabled(features.NodeDeclaredFeatures) {
		return nil, nil
	}
	var required []string
	info := &nodedeclaredfeatures.PodInfo{Spec: &pod.Pod.Spec}
	for _, feature := range declarable.AllFeatures {
		if feature.InferForScheduling(info) {
			required = append(required, feature.Name())
		}
	}
	if required == nil {
		return nil, nil
	}
	return &featuresFilter{required, framework.Unresolvable("node(s) didn't match Pod's required features")}, nil
}

func (f *featuresFilter) missing(node *corev1.Node) []string {
	return slices.DeleteFunc(slices.Clone(f.required), func(name string) bool { return slices.Contains(node.Status.DeclaredFeatures, name) })
}

func (f *featuresFilter) Filter(node *framework.NodeInfo) *framework.Status {
	if len(f.missing(node.Node)) > 0 {
		return f.unmet
	}
	return nil
}

func (f *featuresFilter) Describe(node *framework.NodeInfo) (string, []*framework.PodInfo) {
	return "the node does not declare " + strings.Join(f.missing(node.Node), ", "), nil
}

func (f *featuresFilter) CouldHelp(change framework.Change) bool {
	node, ok := change.New.(*corev1.Node)
	return ok && len(f.missing(node)) == 0
}

func (*featuresFilter) EventsToRegister() queue.EventKind { return queue.NodeChanged }
