package engine

import (
	"context"
	"fmt"
	"slices"

	"github.com/minicp-dev/minicp/scheduler/framework"
)

// Score returns each node's weighted total, in a slice that the next call reuses. If observe is set, it is called
// with each plugin's scores.
func (a *Attempt) Score(ctx context.Context, nodes []*framework.NodeInfo, observe func(plugin string, weight int64, scores []int64)) ([]int64, error) {
	e := a.engine
	e.totals = slices.Grow(e.totals[:0], len(nodes))[:len(nodes)]
	e.scores = slices.Grow(e.scores[:0], len(nodes))[:len(nodes)]
	totals, scores := e.totals, e.scores
	clear(totals)
	reuse := a.refreshScores(nodes)
	for i, scorer := range e.Scorers {
		if !a.scoreWith(i, nodes, scores, reuse) {
			continue
		}
		weight := scorer.Weight
		for j, score := range scores {
			if uint64(score) > framework.MaxScore {
				return nil, fmt.Errorf("plugin %q returns an invalid score %d, it should be in the range of [0, %d]", scorer.Name(), score, framework.MaxScore)
			}
			totals[j] += weight * score
		}
		if observe != nil {
			observe(scorer.Name(), weight, scores)
		}
	}
	for _, extender := range e.Extenders {
		if !extender.Interested(a.pod.Pod) {
			continue
		}
		byName := extender.Prioritize(ctx, a.pod.Pod, nodes)
		for j, node := range nodes {
			scores[j] = byName[node.Node.Name]
			totals[j] += scores[j]
		}
		if observe != nil && byName != nil {
			observe(extender.Name(), 1, scores)
		}
	}
	return totals, nil
}

// ScoreSkipper is a ScorePlugin that can tell cheaply that it does not apply to a pod.
type ScoreSkipper interface {
	SkipsScore(pod *framework.PodInfo) bool
}

func (a *Attempt) scoreWith(i int, nodes []*framework.NodeInfo, scores []int64, reuse bool) bool {
	plugin := a.engine.Scorers[i].Plugin
	if general, ok := plugin.(framework.ScorePlugin); ok {
		if skipper, ok := plugin.(ScoreSkipper); ok && skipper.SkipsScore(a.pod) {
			return false
		}
		clear(scores)
		general.Score(a.pod, a.Cache, nodes, scores)
		return true
	}
	switch score := a.class.scorers[i]; {
	case score == nil:
		return false
	case reuse:
		raw := a.class.raw[i]
		for j, node := range nodes {
			scores[j] = raw[node.Index]
		}
	default:
		for j, node := range nodes {
			scores[j] = score(node)
		}
	}
	if normalizer, ok := plugin.(Normalizer); ok {
		normalizer.Normalize(scores)
	}
	return true
}

// refreshScores updates the class's cached raw scores. It returns false if the class has no cache yet.
func (a *Attempt) refreshScores(nodes []*framework.NodeInfo) bool {
	s := a.class
	if len(s.scored) < a.IndexLimit() {
		return false
	}
	for _, node := range nodes {
		if s.scored[node.Index] == node.Generation {
			continue
		}
		s.scored[node.Index] = node.Generation
		for i, score := range s.scorers {
			if score != nil {
				s.raw[i][node.Index] = score(node)
			}
		}
	}
	return true
}

// selectHost picks one of the highest totals at random.
func (e *Engine) selectHost(totals []int64) int {
	top, ties := totals[0], 0
	for _, total := range totals {
		if total > top {
			top, ties = total, 0
		}
		if total == top {
			ties++
		}
	}
	skip := e.random.IntN(ties)
	for i, total := range totals {
		if total == top {
			if skip == 0 {
				return i
			}
			skip--
		}
	}
	return 0
}
