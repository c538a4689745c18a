// Package engine runs one pod's scheduling cycle: filters, scores and PostFilter plugins. It changes nothing in
// the cache or the API.
package engine

import (
	"context"

	corev1 "k8s.io/api/core/v1"
	resourcev1 "k8s.io/api/resource/v1"

	"github.com/minicp-dev/minicp/scheduler/framework"
	"github.com/minicp-dev/minicp/scheduler/internal/queue"
)

// Profile is the plugins behind one scheduler name, in their order.
type Profile struct {
	Name              string
	PreEnqueuePlugins []framework.PreEnqueuePlugin
	Filters           []framework.FilterPlugin
	PostFilters       []framework.PostFilterPlugin
	Scorers           []Scorer
	PreBinders        []framework.PreBindPlugin
	Extenders         []Extender
	// Deallocator, if set, runs before the PostFilters.
	Deallocator Deallocator
	// DefaultPreemptionOnly is set if DefaultPreemption is the only PostFilter plugin, and there are no extenders.
	DefaultPreemptionOnly bool
	// FilterErr and ScoreErr, if set, fail every pod that reaches that phase.
	FilterErr, ScoreErr error
	// PercentageOfNodes is how many feasible nodes end the search. 0 adapts to the cluster's size.
	PercentageOfNodes int
}

// Scorer is a ScorePlugin or a NodeLocalScorer, with its weight.
type Scorer struct {
	framework.Plugin
	Weight int64
}

// NodeLocal marks a filter plugin whose result depends only on the pod's equivalence class and on the one node.
// The result is cached until the node changes.
type NodeLocal interface {
	framework.FilterPlugin
	NodeLocal()
}

// NodeLocalScorer is a score plugin whose raw scores are cached like a NodeLocal filter's results.
type NodeLocalScorer interface {
	framework.Plugin
	// RawScore returns nil to skip scoring for this pod.
	RawScore(pod *framework.PodInfo) func(*framework.NodeInfo) int64
}

// Normalizer is a NodeLocalScorer that scales its raw scores to the range of 0 to MaxScore.
type Normalizer interface {
	Normalize(scores []int64)
}

// PreFilterResult is a Filter that can restrict the search to some nodes.
type PreFilterResult interface {
	NodeNames() (names []string, restricted bool)
}

// Fallible is a Filter that can fail. It then rejects the node, and the scheduling cycle ends with the error.
type Fallible interface {
	Err() error
}

// Deallocator is the PostFilter of DynamicResources. Unlike a framework.PostFilterPlugin, it evicts and nominates nobody.
type Deallocator interface {
	framework.Plugin
	Deallocation(attempt *Attempt) Deallocation
}

// Deallocation is what a Deallocator proposes.
type Deallocation struct {
	Claim *resourcev1.ResourceClaim // may be nil
	// Message is added to the pod's condition and event.
	Message string
	// Final skips the PostFilters.
	Final bool
}

// Groupable is a Waker whose rejected pods may share an unschedulable group.
type Groupable interface {
	// AppendGroupKey appends everything about the pod that the filter reads, apart from its equivalence class.
	AppendGroupKey(key []byte) []byte
}

// EnqueueExtension is a Waker that needs only some kinds of event.
type EnqueueExtension interface {
	EventsToRegister() queue.EventKind
}

// Extender is a scheduler extender.
type Extender interface {
	Name() string
	Interested(pod *corev1.Pod) bool
	// Filter returns the rejections by node name.
	Filter(ctx context.Context, pod *corev1.Pod, nodes []*framework.NodeInfo) (map[string]*framework.Status, error)
	// Prioritize returns weighted scores by node name.
	Prioritize(ctx context.Context, pod *corev1.Pod, nodes []*framework.NodeInfo) map[string]int64
	// Bind reports whether binding is this extender's job, and does it if so.
	Bind(ctx context.Context, pod *corev1.Pod, node string) (bool, error)
}

// PreEnqueue returns the first rejection by a PreEnqueue plugin.
func (p *Profile) PreEnqueue(pod *corev1.Pod) Rejection {
	for _, plugin := range p.PreEnqueuePlugins {
		if status := plugin.PreEnqueue(pod); status != nil {
			return Rejection{plugin.Name(), status}
		}
	}
	return Rejection{}
}

// Rejection is a plugin's failure status. The zero value means success.
type Rejection struct {
	Plugin string
	Status *framework.Status
}

// numFeasibleNodesToFind is how many feasible nodes end the search in a cluster of that size.
func (p *Profile) numFeasibleNodesToFind(nodes int) int {
	const floor = 100
	percentage := p.PercentageOfNodes
	if percentage == 0 {
		percentage = max(5, 50-nodes/125)
	}
	return min(nodes, max(floor, nodes*percentage/100))
}
