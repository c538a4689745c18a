package engine

import (
	"encoding/binary"
	"maps"
	"slices"

	"github.com/minicp-dev/minicp/internal/podresources"
	"github.com/minicp-dev/minicp/scheduler/framework"
	"github.com/minicp-dev/minicp/scheduler/internal/cache"
)

// maxClasses limits the size of the equivalence cache.
const maxClasses = 256

// An equivalenceClass is the pods that look the same to node-local plugins: they have the same requests,
// tolerations, node selector, node affinity and host ports. It caches those plugins' results for each node,
// together with the node's generation.
//
// For example, three replicas are scheduled on nodes a, b and c:
//
//	web-0  creates the class, and evaluates a, b and c. It goes to a.
//	web-1  allocates the cache, and fills it for a, b and c. It goes to b, whose generation changes.
//	web-2  reuses the results for a and c, and evaluates only b.
//
// Plugins that look at other nodes, such as PodTopologySpread, run for every pod.
type equivalenceClass struct {
	key     string
	used    uint64
	filters []PreparedFilter // parallel to the profile's filters; set for the node-local ones
	scorers []func(*framework.NodeInfo) int64

	// These are indexed by node. They are allocated for the class's second pod, because many classes have only one.
	filterResults []filterResult
	scored        []uint64 // the node's generation
	raw           [][]int64
}

type filterResult struct {
	generation uint64
	status     *framework.Status
	filter     int32
}

func (e *Engine) classOf(pod *framework.PodInfo) *equivalenceClass {
	e.key = appendSignature(e.key[:0], pod)
	e.uses++
	s := e.classes[string(e.key)]
	if s != nil {
		s.used = e.uses
		s.grow(e.cache.IndexLimit())
		return s
	}
	if len(e.classes) >= maxClasses {
		maps.DeleteFunc(e.classes, func(_ string, s *equivalenceClass) bool { return e.uses-s.used > maxClasses/2 })
	}
	s = &equivalenceClass{key: string(e.key), used: e.uses, filters: make([]PreparedFilter, len(e.Filters))}
	for i, plugin := range e.Filters {
		if _, local := plugin.(NodeLocal); local {
			s.filters[i] = prepare(plugin, pod, e.cache)
			s.filters[i].NodeLocal = true
		}
	}
	s.scorers = make([]func(*framework.NodeInfo) int64, len(e.Scorers))
	for i, scorer := range e.Scorers {
		if local, ok := scorer.Plugin.(NodeLocalScorer); ok {
			s.scorers[i] = local.RawScore(pod)
		}
	}
	e.classes[s.key] = s
	return s
}

// ForgetResults empties the equivalence cache, after a change to what a node-local plugin's PreFilter reads.
func (e *Engine) ForgetResults() { clear(e.classes) }

func (s *equivalenceClass) grow(slots int) {
	missing := slots - len(s.filterResults)
	if missing == 0 || slices.ContainsFunc(s.filters, func(filter PreparedFilter) bool { return filter.restricted }) {
		return
	}
	s.filterResults = append(s.filterResults, make([]filterResult, missing)...)
	s.scored = append(s.scored, make([]uint64, missing)...)
	if s.raw == nil {
		s.raw = make([][]int64, len(s.scorers))
	}
	for i, scorer := range s.scorers {
		if scorer != nil {
			s.raw[i] = append(s.raw[i], make([]int64, missing)...)
		}
	}
}

func appendSignature(key []byte, info *framework.PodInfo) []byte {
	spec, requests := &info.Pod.Spec, &info.Requests
	for _, n := range [...]int64{
		requests.MilliCPU, requests.Memory, requests.EphemeralStorage, info.ScoredMilliCPU, info.ScoredMemory,
		int64(len(requests.Other)), int64(len(spec.Tolerations)),
	} {
		key = binary.AppendVarint(key, n)
	}
	for _, amount := range requests.Other {
		key = binary.AppendVarint(cache.AppendString(key, string(amount.Name)), amount.Value)
	}
	for i := range spec.Tolerations {
		key = cache.AppendMessage(key, &spec.Tolerations[i])
	}
	key = cache.AppendLabels(cache.AppendString(key, spec.NodeName), spec.NodeSelector)
	if spec.Affinity != nil && spec.Affinity.NodeAffinity != nil {
		key = cache.AppendMessage(append(key, 'a'), spec.Affinity.NodeAffinity)
	}
	for port := range podresources.HostPorts(info.Pod) {
		key = cache.AppendMessage(append(key, 'p'), port)
	}
	return append(key, '.')
}
