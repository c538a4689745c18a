package engine

import (
	"fmt"
	"math/rand/v2"
	"slices"

	"github.com/minicp-dev/minicp/scheduler/framework"
	"github.com/minicp-dev/minicp/scheduler/internal/cache"
)

// Engine runs the scheduling cycles of one profile.
type Engine struct {
	*Profile
	cache  *cache.Cache
	random *rand.Rand
	next   int // where the next search starts, so that all nodes get their turn

	classes map[string]*equivalenceClass
	uses    uint64

	// Buffers that are reused between scheduling cycles.
	key            []byte
	feasible       []*framework.NodeInfo
	scores, totals []int64
	withNominated  framework.NodeInfo
}

// New returns an engine whose tie-breaks follow from seed.
func New(profile *Profile, cluster *cache.Cache, seed uint64) *Engine {
	return &Engine{Profile: profile, cache: cluster, random: rand.New(rand.NewPCG(seed, 0)), classes: map[string]*equivalenceClass{}}
}

// PreparedFilter is the result of one plugin's PreFilter for one pod.
type PreparedFilter struct {
	Plugin string
	framework.Filter
	// PreFilterStatus, if set, rejects every node.
	PreFilterStatus *framework.Status
	NodeLocal       bool

	nodeSubset []string
	restricted bool
}

func prepare(plugin framework.FilterPlugin, pod *framework.PodInfo, cluster framework.Snapshot) PreparedFilter {
	prepared := PreparedFilter{Plugin: plugin.Name()}
	prepared.Filter, prepared.PreFilterStatus = plugin.PreFilter(pod, cluster)
	if result, ok := prepared.Filter.(PreFilterResult); ok {
		prepared.nodeSubset, prepared.restricted = result.NodeNames()
	}
	return prepared
}

func (c *PreparedFilter) evaluate(node *framework.NodeInfo) *framework.Status {
	if c.PreFilterStatus != nil {
		return c.PreFilterStatus
	}
	return c.Filter.Filter(node)
}

// Attempt is one pod's scheduling cycle. It is valid until the cache changes.
type Attempt struct {
	*cache.Cache
	engine *Engine
	pod    *framework.PodInfo
	class  *equivalenceClass

	// Filters are the filters that did not skip this pod.
	Filters []PreparedFilter
	// reusable is how many leading Filters are node-local, and so have cached results.
	reusable int
	// rejectedBy marks each of the Filters that has rejected a node.
	rejectedBy []bool
	// byExtender holds the extenders' rejections by node name.
	byExtender map[string]Rejection
	// outsideSubset rejects the nodes that a PreFilterResult left out. nodeSubset has the others.
	outsideSubset Rejection
	nodeSubset    []*framework.NodeInfo
}

// Begin prepares the filters for a pod.
func (e *Engine) Begin(pod *framework.PodInfo) *Attempt {
	a := &Attempt{Cache: e.cache, engine: e, pod: pod, class: e.classOf(pod), Filters: make([]PreparedFilter, 0, 6)}
	for i, plugin := range e.Filters {
		prepared := a.class.filters[i]
		if !prepared.NodeLocal {
			prepared = prepare(plugin, pod, e.cache)
		}
		if prepared.Filter == nil && prepared.PreFilterStatus == nil {
			continue
		}
		if prepared.restricted && a.outsideSubset.Status == nil {
			a.restrictNodes(prepared)
		}
		a.Filters = append(a.Filters, prepared)
	}
	// Cache only the node-local plugins that come before all others. A later plugin's index in Filters can differ
	// between pods of one class.
	for _, prepared := range a.class.filters {
		if !prepared.NodeLocal {
			break
		}
		if prepared.Filter != nil || prepared.PreFilterStatus != nil {
			a.reusable++
		}
	}
	a.rejectedBy = make([]bool, len(a.Filters))
	return a
}

func (a *Attempt) restrictNodes(prepared PreparedFilter) {
	a.outsideSubset = Rejection{prepared.Plugin, framework.Unresolvable("node(s) didn't satisfy plugin(s) [" + prepared.Plugin + "]")}
	for _, name := range prepared.nodeSubset {
		if node := a.Node(name); node != nil {
			a.nodeSubset = append(a.nodeSubset, node)
		}
	}
}

// Pod is the pod to place.
func (a *Attempt) Pod() *framework.PodInfo { return a.pod }

// PreFilterRejection returns the first PreFilter status that rejects all nodes.
func (a *Attempt) PreFilterRejection() Rejection {
	for i, prepared := range a.Filters {
		if prepared.PreFilterStatus != nil {
			a.rejectedBy[i] = true
			return Rejection{prepared.Plugin, prepared.PreFilterStatus}
		}
	}
	return Rejection{}
}

// RunsBefore reports whether one filter plugin comes before another in the profile.
func (a *Attempt) RunsBefore(first, second string) bool {
	index := func(name string) int {
		return slices.IndexFunc(a.engine.Filters, func(plugin framework.FilterPlugin) bool { return plugin.Name() == name })
	}
	return index(first) < index(second)
}

// FilterError returns the plugin and the error of the first filter that has failed so far.
func (a *Attempt) FilterError() (plugin string, _ error) {
	for _, prepared := range a.Filters[a.reusable:] {
		if fallible, ok := prepared.Filter.(Fallible); ok && fallible.Err() != nil {
			return prepared.Plugin, fmt.Errorf("running %q filter plugin: %w", prepared.Plugin, fallible.Err())
		}
	}
	return "", nil
}

// Rejection returns the first status that rejects one of the cache's nodes.
func (a *Attempt) Rejection(node *framework.NodeInfo) *framework.Status {
	if rejection := a.PreFilterRejection(); rejection.Status != nil {
		return rejection.Status
	}
	if a.outsideSubset.Status != nil && !slices.Contains(a.nodeSubset, node) {
		return a.outsideSubset.Status
	}
	if status := a.Filter(node); status != nil || a.byExtender == nil {
		return status
	}
	return a.byExtender[node.Node.Name].Status
}

// Filter returns the first status that rejects a node. The node must pass both with and without its nominated
// pods, because they may or may not end up there.
func (a *Attempt) Filter(node *framework.NodeInfo) *framework.Status {
	if len(node.Nominated) > 0 && a.addNominated(&a.engine.withNominated, node) {
		if status := a.filter(&a.engine.withNominated); status != nil {
			return status
		}
	}
	return a.filter(node)
}

func (a *Attempt) addNominated(into, node *framework.NodeInfo) (added bool) {
	for _, other := range node.Nominated {
		if other.Priority >= a.pod.Priority && other.Pod.UID != a.pod.Pod.UID {
			if !added {
				into.Imagine(node)
				added = true
			}
			into.AddPod(other)
		}
	}
	return added
}

func (a *Attempt) filter(node *framework.NodeInfo) *framework.Status {
	from := 0
	if node.Generation != 0 && node.Index < len(a.class.filterResults) {
		known := &a.class.filterResults[node.Index]
		if known.generation != node.Generation {
			known.generation = node.Generation
			known.filter, known.status = a.run(node, 0, a.reusable)
		}
		if known.status != nil {
			a.rejectedBy[known.filter] = true
			return known.status
		}
		if from = a.reusable; from == len(a.Filters) {
			return nil
		}
	}
	prepared, status := a.run(node, from, len(a.Filters))
	if status != nil {
		a.rejectedBy[prepared] = true
	}
	return status
}

func (a *Attempt) run(node *framework.NodeInfo, from, to int) (int32, *framework.Status) {
	for i := from; i < to; i++ {
		if status := a.Filters[i].evaluate(node); status != nil {
			return int32(i), status
		}
	}
	return 0, nil
}

// FilterFailure is a filter's rejection of a node, with the node as the filter saw it.
type FilterFailure struct {
	PreparedFilter
	Status *framework.Status
	Node   *framework.NodeInfo
}

// FilterFailures runs every filter, whereas Filter stops at the first failure.
func (a *Attempt) FilterFailures(node *framework.NodeInfo) (all []FilterFailure) {
	variants := []*framework.NodeInfo{node}
	if len(node.Nominated) > 0 {
		if withNominated := new(framework.NodeInfo); a.addNominated(withNominated, node) {
			variants = []*framework.NodeInfo{withNominated, node}
		}
	}
	for _, prepared := range a.Filters {
		for _, variant := range variants {
			if status := prepared.evaluate(variant); status != nil {
				all = append(all, FilterFailure{prepared, status, variant})
				break
			}
		}
	}
	return all
}
