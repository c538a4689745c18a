package engine

import (
	"encoding/binary"
	"maps"
	"slices"

	"github.com/minicp-dev/minicp/internal/podresources"
	"github.com/minicp-dev/minicp/scheduler/framework"
	"github.com/minicp-dev/minicp/scheduler/internal/cache"
)

// maxShapes bounds the memory spent on results that may never be used again.
const maxShapes = 256

// A shape is all that local plugins can see of a pod, with their results for it.
type shape struct {
	key     string
	used    uint64
	filters []Check // parallel to the profile's, set for the local ones
	scorers []func(*framework.NodeInfo) int64

	// By node index. They are made for a shape's second pod: many have just one.
	verdicts []verdict
	scored   []uint64 // the node's generation
	raw      [][]int64
}

type verdict struct {
	generation uint64
	status     *framework.Status
	check      int32
}

func (e *Engine) shapeOf(pod *framework.PodInfo) *shape {
	e.key = appendShape(e.key[:0], pod)
	e.uses++
	s := e.shapes[string(e.key)]
	if s != nil {
		s.used = e.uses
		s.grow(e.cache.Slots())
		return s
	}
	if len(e.shapes) >= maxShapes {
		maps.DeleteFunc(e.shapes, func(_ string, s *shape) bool { return e.uses-s.used > maxShapes/2 })
	}
	s = &shape{key: string(e.key), used: e.uses, filters: make([]Check, len(e.Filters))}
	for i, plugin := range e.Filters {
		if _, local := plugin.(Local); local {
			s.filters[i] = prepare(plugin, pod, e.cache)
			s.filters[i].Local = true
		}
	}
	s.scorers = make([]func(*framework.NodeInfo) int64, len(e.Scorers))
	for i, scorer := range e.Scorers {
		if local, ok := scorer.Plugin.(LocalScorer); ok {
			s.scorers[i] = local.RawScore(pod)
		}
	}
	e.shapes[s.key] = s
	return s
}

func (s *shape) grow(slots int) {
	missing := slots - len(s.verdicts)
	if missing == 0 || slices.ContainsFunc(s.filters, func(check Check) bool { return check.narrowed }) {
		return
	}
	s.verdicts = append(s.verdicts, make([]verdict, missing)...)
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

func appendShape(key []byte, info *framework.PodInfo) []byte {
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
