// Package framework is what a scheduler plugin implements and sees.
//
// A plugin is a value with a name and one or more of the interfaces
// [PreEnqueuePlugin], [FilterPlugin], [PostFilterPlugin], [ScorePlugin] and
// [PreBindPlugin]. All but PreBind are called from one goroutine, between changes
// to the cluster, so they need no locks and should not block. They must change
// nothing that they are handed, and should have no side effects: explaining a pod
// calls them too.
package framework

import (
	"context"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// MaxScore is the best score that a plugin can give a node. The worst is 0.
const MaxScore = 100

// Plugin is named in a KubeSchedulerConfiguration and in explanations.
type Plugin interface {
	Name() string
}

// Snapshot is the cluster as the scheduler sees it, including assumed pods. It is valid for one scheduling cycle.
type Snapshot interface {
	Nodes() []*NodeInfo
	// Node returns nil for an unknown name.
	Node(name string) *NodeInfo
}

// Status says why a pod cannot go somewhere. A nil Status means that it can.
// Statuses are never changed, so one may be returned many times.
type Status struct {
	// Reasons are counted over all nodes for the pod's condition, as in
	// "3 node(s) were unschedulable". They should not name other pods.
	Reasons []string
	// Unresolvable says that removing pods from the node would not help.
	Unresolvable bool
}

// Unschedulable returns a rejection that preemption might overcome.
func Unschedulable(reasons ...string) *Status { return &Status{Reasons: reasons} }

// Unresolvable returns a rejection that preemption cannot overcome.
func Unresolvable(reasons ...string) *Status { return &Status{Reasons: reasons, Unresolvable: true} }

// PreEnqueuePlugin keeps a pod out of the queue. It is asked again whenever the pod changes.
type PreEnqueuePlugin interface {
	Plugin
	PreEnqueue(pod *corev1.Pod) *Status
}

// FilterPlugin rules nodes out.
type FilterPlugin interface {
	Plugin
	// PreFilter does the work that is the same for every node. A nil Filter
	// accepts all nodes, and a Status rejects them all.
	PreFilter(pod *PodInfo, cluster Snapshot) (Filter, *Status)
}

// Filter evaluates nodes for one pod. It may also be a [Describer] and a [Waker].
type Filter interface {
	// Filter evaluates the given node, which may be a hypothetical copy made by [NodeInfo.Imagine].
	Filter(node *NodeInfo) *Status
}

// FilterFunc adapts a function to a Filter.
type FilterFunc func(node *NodeInfo) *Status

// Filter calls f.
func (f FilterFunc) Filter(node *NodeInfo) *Status { return f(node) }

// Describer adds details to a rejection. Only explanations call it.
type Describer interface {
	// Describe is called for a node that the filter rejects. It returns a description and the pods responsible. Nodes
	// with the same description are grouped.
	Describe(node *NodeInfo) (detail string, responsible []*PodInfo)
}

// Waker is a filter's queueing hint: it reports whether a change could make a pod that the filter rejected
// schedulable. Without it, the pod is retried whenever a node or an assigned pod changes.
type Waker interface {
	CouldHelp(change Change) bool
}

// Change is a change to a node, an assigned pod, a namespace, a storage object or a device object.
// Old is nil for a new object, and New for one that was deleted, or for a ResourceClaim whose devices were freed.
type Change struct {
	Old, New metav1.Object
}

// Latest returns New, or Old if the object was deleted.
func (c Change) Latest() metav1.Object {
	if c.New != nil {
		return c.New
	}
	return c.Old
}

// ScorePlugin ranks the nodes that passed every filter.
type ScorePlugin interface {
	Plugin
	// Score sets scores[i], which starts at 0, to at most MaxScore for nodes[i].
	Score(pod *PodInfo, cluster Snapshot, nodes []*NodeInfo, scores []int64)
}

// PostFilterPlugin runs for a pod that fits on no node, typically to preempt other pods.
type PostFilterPlugin interface {
	Plugin
	PostFilter(ctx context.Context, attempt Attempt) (Remedy, error)
}

// Attempt is a scheduling cycle that found no feasible node.
type Attempt interface {
	Snapshot
	Pod() *PodInfo
	// Rejection returns the status of the first filter that rejected one of the snapshot's nodes.
	Rejection(node *NodeInfo) *Status
	// Filter runs all filters again, usually on a hypothetical node.
	Filter(node *NodeInfo) *Status
}

// Remedy is what a PostFilterPlugin proposes. The scheduler carries it out.
type Remedy struct {
	// Node, if set, is nominated for the pod, and Victims are evicted from it.
	Node    string
	Victims []*PodInfo
	// KeepNomination leaves an earlier nomination in place although Node is empty.
	KeepNomination bool
	// Message is added to the pod's condition and event.
	Message string
	// Rationale says, for explanations, why Node was chosen over others.
	Rationale string
}

// PreBindPlugin prepares a node for a pod. Calls for different pods overlap, and
// may block. After an error the pod is scheduled again.
type PreBindPlugin interface {
	Plugin
	PreBind(ctx context.Context, pod *corev1.Pod, node string) error
}
