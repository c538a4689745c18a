package daemonset

import (
	"cmp"
	"maps"
	"slices"

	"github.com/google/btree"

	// nodeIndex holds the state of a DaemonSet on each node, and the totals over all nodes. A plan looks only at the nodes
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/minicp-dev/minicp/controllers/internal/history"
	"github.com/minicp-dev/minicp/controllers/internal/workload"
	"github.com/minicp-dev/minicp/internal/informer"
)

// nodeIndex holds the state of a DaemonSet on each node, and the totals over all nodes. A plan looks only at the nodes
// that changed, and at those that had a write or a deadline in the last plan. The index is valid for one version of the
// DaemonSet's spec and revisions.
//
// For example, during an update of 500 nodes, the new pod on node 7 becomes available. The plan syncs node 7, which
// takes one off totals.unavailable, and so may delete the old pod on the first node in updatable.
type nodeIndex struct {
	ds        *appsv1.DaemonSet
	history   history.History
	revisions sets.Set[*appsv1.ControllerRevision]
	place     placement
	nodes     informer.Cache[*corev1.Node]

	states map[string]*nodeState
	// changed names the nodes that the next plan syncs.
	changed sets.Set[string]
	// desired counts the nodes that should run a pod.
	desired int32
	// surges says whether the states were computed with a maxSurge above zero.
	surges bool
	totals tally
	// updatable holds the nodes with an outdated pod that is available, by name.
	updatable  *btree.BTreeG[*nodeState]
	podsByHash map[string]int
}

// nodeState is a node and the DaemonSet's pods on it.
type nodeState struct {
	node                       string
	exists, shouldRun, mayStay bool
	// pods are sorted with the best one to keep first.
	pods []*corev1.Pod
	// tally and updatable are the results of the node's last sync.
	tally     tally
	updatable *corev1.Pod
}

// tally counts nodes.
type tally struct {
	// These are for the status.
	scheduled, misscheduled, ready, available, updated int32
	// These count against maxSurge and maxUnavailable.
	surging, unavailable int32
}

func (t *tally) add(other tally, times int32) {
	t.scheduled += times * other.scheduled
	t.misscheduled += times * other.misscheduled
	t.ready += times * other.ready
	t.available += times * other.available
	t.updated += times * other.updated
	t.surging += times * other.surging
	t.unavailable += times * other.unavailable
}

// newNodeIndex returns an index without pods. h was resolved from revisions.
func newNodeIndex(ds *appsv1.DaemonSet, h history.History, revisions []*appsv1.ControllerRevision, nodes informer.Cache[*corev1.Node]) *nodeIndex {
	x := &nodeIndex{
		ds: ds, history: h, revisions: sets.New(revisions...), place: newPlacement(ds, h.Latest.Labels[hashLabel]), nodes: nodes,
		states: map[string]*nodeState{}, changed: sets.New[string](), podsByHash: map[string]int{},
		updatable: btree.NewG(16, func(a, b *nodeState) bool { return a.node < b.node }),
	}
	for _, node := range nodes.List() {
		x.changed.Insert(node.Name)
	}
	return x
}

func (x *nodeIndex) validFor(ds *appsv1.DaemonSet, revisions []*appsv1.ControllerRevision) bool {
	return ds.Generation == x.ds.Generation && ds.DeletionTimestamp.Equal(x.ds.DeletionTimestamp) &&
		ds.Annotations[appsv1.DeprecatedTemplateGeneration] == x.ds.Annotations[appsv1.DeprecatedTemplateGeneration] &&
		len(revisions) == len(x.revisions) && x.revisions.HasAll(revisions...)
}

// Replace implements workload.PodIndex.
func (x *nodeIndex) Replace(old, current *corev1.Pod) {
	if old != nil {
		state := x.change(nodeOf(old))
		state.pods = slices.DeleteFunc(state.pods, func(pod *corev1.Pod) bool { return pod == old })
		x.podsByHash[old.Labels[hashLabel]]--
	}
	if current != nil {
		state := x.change(nodeOf(current))
		state.pods = append(state.pods, current)
		x.podsByHash[current.Labels[hashLabel]]++
	}
}

// change returns a node's state, and marks it as changed.
func (x *nodeIndex) change(node string) *nodeState {
	x.changed.Insert(node)
	if x.states[node] == nil {
		x.states[node] = &nodeState{node: node}
	}
	return x.states[node]
}

// refresh reads the changed nodes from the cache, and updates desired.
func (x *nodeIndex) refresh() {
	for name := range x.changed {
		state, node := x.change(name), x.nodes.Get("", name)
		if state.shouldRun {
			x.desired--
		}
		state.exists, state.shouldRun, state.mayStay = node != nil, false, false
		if node != nil {
			state.shouldRun, state.mayStay = x.place.nodeShouldRun(node)
		}
		if state.shouldRun {
			x.desired++
		}
		slices.SortFunc(state.pods, func(a, b *corev1.Pod) int {
			return cmp.Or(workload.ByProgress(b, a), a.CreationTimestamp.Compare(b.CreationTimestamp.Time), cmp.Compare(a.Name, b.Name))
		})
	}
}

// takeChanged returns the nodes to sync, sorted by name. That is all of them if surges has changed.
func (x *nodeIndex) takeChanged(surges bool) (states []*nodeState) {
	names := maps.Keys(x.changed)
	if surges != x.surges {
		x.surges, names = surges, maps.Keys(x.states)
	}
	for _, name := range slices.Sorted(names) {
		states = append(states, x.states[name])
	}
	x.changed = sets.New[string]()
	return states
}

// record stores the result of a node's sync.
func (x *nodeIndex) record(state *nodeState, result *nodeSync) {
	x.totals.add(state.tally, -1)
	x.totals.add(result.tally, 1)
	state.tally, state.updatable = result.tally, result.updatable
	if state.updatable != nil {
		x.updatable.ReplaceOrInsert(state)
	} else {
		x.updatable.Delete(state)
	}
	switch {
	case !result.settled():
		x.changed.Insert(state.node)
	case !state.exists && len(state.pods) == 0:
		delete(x.states, state.node)
	}
}

// firstUpdatable returns up to n of the outdated pods that are available, in the order of their nodes.
func (x *nodeIndex) firstUpdatable(n int32) (pods []*corev1.Pod) {
	if n > 0 {
		x.updatable.Ascend(func(state *nodeState) bool {
			pods = append(pods, state.updatable)
			return len(pods) < min(int(n), workload.Burst)
		})
	}
	return pods
}
