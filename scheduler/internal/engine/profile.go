// Package engine runs a profile's plugins for one pod over the cache. It decides,
// and changes nothing.
package engine

import (
	"context"

	corev1 "k8s.io/api/core/v1"

	"github.com/minicp-dev/minicp/scheduler/framework"
	"github.com/minicp-dev/minicp/scheduler/internal/queue"
)

// Profile is the plugins behind one scheduler name, in their order.
type Profile struct {
	Name        string
	Gates       []framework.PreEnqueuePlugin
	Filters     []framework.FilterPlugin
	PostFilters []framework.PostFilterPlugin
	Scorers     []Scorer
	PreBinders  []framework.PreBindPlugin
	Extenders   []Extender
	// Preempts is set if DefaultPreemption is the one PostFilter, and no extender overrules it.
	Preempts bool
	// PercentageOfNodes is how many feasible nodes end the search. 0 adapts to the cluster's size.
	PercentageOfNodes int
}

// Scorer is a ScorePlugin or a LocalScorer, with its weight.
type Scorer struct {
	framework.Plugin
	Weight int64
}

// Local marks a filter plugin whose verdict follows from the pod's shape and the
// one node alone. The verdict is reused for pods of that shape until the node changes.
type Local interface {
	framework.FilterPlugin
	Local()
}

// LocalScorer is a score plugin whose raw scores are reused like a Local's verdicts.
type LocalScorer interface {
	framework.Plugin
	// RawScore returns nil if the plugin has no opinion on this pod.
	RawScore(pod *framework.PodInfo) func(*framework.NodeInfo) int64
}

// Normalizer is a LocalScorer whose raw scores are brought into range together.
type Normalizer interface {
	Normalize(scores []int64)
}

// Narrower is a Filter that can name the only nodes worth a look.
type Narrower interface {
	OnlyNodes() (names []string, narrowed bool)
}

// Shared is a Waker whose pods may wait together.
type Shared interface {
	// AppendLikeness adds to a key all that the filter sees of a pod besides its shape.
	AppendLikeness(key []byte) []byte
}

// Selective is a Waker that need not hear of every sort of change.
type Selective interface {
	Topics() queue.Topic
}

// Extender is a scheduler extender.
type Extender interface {
	Name() string
	Interested(pod *corev1.Pod) bool
	// Filter returns the rejections by node name.
	Filter(ctx context.Context, pod *corev1.Pod, nodes []*framework.NodeInfo) (map[string]*framework.Status, error)
	// Prioritize returns weighted scores by node name.
	Prioritize(ctx context.Context, pod *corev1.Pod, nodes []*framework.NodeInfo) map[string]int64
	// Bind tells whether binding is this extender's job, and does it if so.
	Bind(ctx context.Context, pod *corev1.Pod, node string) (bool, error)
}

// Gate returns the first objection to queueing a pod.
func (p *Profile) Gate(pod *corev1.Pod) Rejection {
	for _, gate := range p.Gates {
		if status := gate.PreEnqueue(pod); status != nil {
			return Rejection{gate.Name(), status}
		}
	}
	return Rejection{}
}

// Rejection is a plugin's objection. The zero value is none.
type Rejection struct {
	Plugin string
	Status *framework.Status
}

// enough is how many feasible nodes are worth finding among so many.
func (p *Profile) enough(nodes int) int {
	const floor = 100
	percentage := p.PercentageOfNodes
	if percentage == 0 {
		percentage = max(5, 50-nodes/125)
	}
	return min(nodes, max(floor, nodes*percentage/100))
}
