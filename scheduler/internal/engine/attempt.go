package engine

import (
	"math/rand/v2"
	"slices"

	"github.com/minicp-dev/minicp/scheduler/framework"
	"github.com/minicp-dev/minicp/scheduler/internal/cache"
)

// Engine decides for the pods of one profile.
type Engine struct {
	*Profile
	cache  *cache.Cache
	random *rand.Rand
	next   int // where the next search starts, so that all nodes get their turn

	shapes map[string]*shape
	uses   uint64

	// Memory that one decision after another reuses.
	key            []byte
	feasible       []*framework.NodeInfo
	scores, totals []int64
	withNominated  framework.NodeInfo
}

// New returns an engine whose tie-breaks follow from seed.
func New(profile *Profile, cluster *cache.Cache, seed uint64) *Engine {
	return &Engine{Profile: profile, cache: cluster, random: rand.New(rand.NewPCG(seed, 0)), shapes: map[string]*shape{}}
}

// Check is one plugin's filter, ready for one pod.
type Check struct {
	Plugin string
	framework.Filter
	// Refusal, if set, rejects every node.
	Refusal *framework.Status
	Local   bool

	only     []string
	narrowed bool
}

func prepare(plugin framework.FilterPlugin, pod *framework.PodInfo, cluster framework.Snapshot) Check {
	check := Check{Plugin: plugin.Name()}
	check.Filter, check.Refusal = plugin.PreFilter(pod, cluster)
	if narrower, ok := check.Filter.(Narrower); ok {
		check.only, check.narrowed = narrower.OnlyNodes()
	}
	return check
}

func (c *Check) judge(node *framework.NodeInfo) *framework.Status {
	if c.Refusal != nil {
		return c.Refusal
	}
	return c.Filter.Filter(node)
}

// Attempt is one try to place a pod. It is valid until the cache changes.
type Attempt struct {
	*cache.Cache
	engine *Engine
	pod    *framework.PodInfo
	shape  *shape

	// Checks are the filters that have something to say about this pod.
	Checks []Check
	// reusable is how many of the first Checks are local.
	reusable int
	// objected has a mark for each of the Checks that has rejected a node.
	objected []bool
	// byExtender holds the extenders' rejections by node name.
	byExtender map[string]Rejection
	// outside rejects the nodes that a Narrower left out.
	outside Rejection
	only    []*framework.NodeInfo
}

// Begin prepares the filters for a pod.
func (e *Engine) Begin(pod *framework.PodInfo) *Attempt {
	a := &Attempt{Cache: e.cache, engine: e, pod: pod, shape: e.shapeOf(pod), Checks: make([]Check, 0, 6)}
	for i, plugin := range e.Filters {
		check := a.shape.filters[i]
		if !check.Local {
			check = prepare(plugin, pod, e.cache)
		}
		if check.Filter == nil && check.Refusal == nil {
			continue
		}
		if check.narrowed && a.outside.Status == nil {
			a.narrow(check)
		}
		a.Checks = append(a.Checks, check)
	}
	// Only local plugins that precede all others in the profile are sure to have
	// the same places among the Checks of every pod of this shape.
	for _, check := range a.shape.filters {
		if !check.Local {
			break
		}
		if check.Filter != nil || check.Refusal != nil {
			a.reusable++
		}
	}
	a.objected = make([]bool, len(a.Checks))
	return a
}

func (a *Attempt) narrow(check Check) {
	a.outside = Rejection{check.Plugin, framework.Unresolvable("node(s) didn't satisfy plugin(s) [" + check.Plugin + "]")}
	for _, name := range check.only {
		if node := a.Node(name); node != nil {
			a.only = append(a.only, node)
		}
	}
}

// Pod is the pod to place.
func (a *Attempt) Pod() *framework.PodInfo { return a.pod }

// Refusal returns the first objection that holds for all nodes at once.
func (a *Attempt) Refusal() Rejection {
	for i, check := range a.Checks {
		if check.Refusal != nil {
			a.objected[i] = true
			return Rejection{check.Plugin, check.Refusal}
		}
	}
	return Rejection{}
}

// Rejection returns the first objection to one of the cache's nodes.
func (a *Attempt) Rejection(node *framework.NodeInfo) *framework.Status {
	if refusal := a.Refusal(); refusal.Status != nil {
		return refusal.Status
	}
	if a.outside.Status != nil && !slices.Contains(a.only, node) {
		return a.outside.Status
	}
	if status := a.Filter(node); status != nil || a.byExtender == nil {
		return status
	}
	return a.byExtender[node.Node.Name].Status
}

// Filter returns the first objection to a node. The node must do both with and
// without the pods nominated to it, as those may come or not.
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
	if node.Generation != 0 && node.Index < len(a.shape.verdicts) {
		known := &a.shape.verdicts[node.Index]
		if known.generation != node.Generation {
			known.generation = node.Generation
			known.check, known.status = a.run(node, 0, a.reusable)
		}
		if known.status != nil {
			a.objected[known.check] = true
			return known.status
		}
		if from = a.reusable; from == len(a.Checks) {
			return nil
		}
	}
	check, status := a.run(node, from, len(a.Checks))
	if status != nil {
		a.objected[check] = true
	}
	return status
}

func (a *Attempt) run(node *framework.NodeInfo, from, to int) (int32, *framework.Status) {
	for i := from; i < to; i++ {
		if status := a.Checks[i].judge(node); status != nil {
			return int32(i), status
		}
	}
	return 0, nil
}

// Objection is a filter's rejection of a node, with the node as the filter saw it.
type Objection struct {
	Check
	Status *framework.Status
	Node   *framework.NodeInfo
}

// Objections runs every filter, where Filter stops at the first that objects.
func (a *Attempt) Objections(node *framework.NodeInfo) (all []Objection) {
	views := []*framework.NodeInfo{node}
	if len(node.Nominated) > 0 {
		if crowded := new(framework.NodeInfo); a.addNominated(crowded, node) {
			views = []*framework.NodeInfo{crowded, node}
		}
	}
	for _, check := range a.Checks {
		for _, view := range views {
			if status := check.judge(view); status != nil {
				all = append(all, Objection{check, status, view})
				break
			}
		}
	}
	return all
}
