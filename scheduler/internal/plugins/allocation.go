package plugins

import (
	"math"
	"slices"

	corev1 "k8s.io/api/core/v1"
	configv1 "k8s.io/kube-scheduler/config/v1"

	"github.com/minicp-dev/minicp/scheduler/framework"
)

// Strategy is how NodeResourcesFit scores. The zero value prefers the emptiest
// node by CPU and memory.
type Strategy struct {
	Type      configv1.ScoringStrategyType
	Resources []configv1.ResourceSpec
	// Shape maps utilization to a score of 0 to 10, for RequestedToCapacityRatio.
	Shape []configv1.UtilizationShapePoint
}

// scoredResources leaves out the extended resources that the pod does not ask for.
func scoredResources(resources []configv1.ResourceSpec, pod *framework.PodInfo) []configv1.ResourceSpec {
	if len(resources) == 0 {
		return []configv1.ResourceSpec{{Name: "cpu", Weight: 1}, {Name: "memory", Weight: 1}}
	}
	return slices.DeleteFunc(slices.Clone(resources), func(spec configv1.ResourceSpec) bool {
		name := corev1.ResourceName(spec.Name)
		native := name == corev1.ResourceCPU || name == corev1.ResourceMemory || name == corev1.ResourceEphemeralStorage
		return !native && pod.Requests.Get(name) == 0
	})
}

// RawScore is the weighted mean of each resource's score.
func (p NodeResourcesFit) RawScore(pod *framework.PodInfo) func(*framework.NodeInfo) int64 {
	resources := scoredResources(p.Strategy.Resources, pod)
	ratio := p.Strategy.Type == configv1.RequestedToCapacityRatio
	return func(node *framework.NodeInfo) int64 {
		var sum, weights int64
		for _, spec := range resources {
			name := corev1.ResourceName(spec.Name)
			has, used := node.Allocatable.Get(name), scoredUse(name, pod, node)
			if has == 0 && p.Devices != nil {
				has, used = p.Devices.Usage(name, node.Node)
				used += pod.Requests.Get(name)
			}
			if has == 0 {
				continue
			}
			score := p.Strategy.score(min(used, has), has)
			if score > 0 || !ratio {
				sum += score * spec.Weight
				weights += spec.Weight
			}
		}
		switch {
		case weights == 0:
			return 0
		case ratio:
			return (2*sum + weights) / (2 * weights)
		}
		return sum / weights
	}
}

func scoredUse(name corev1.ResourceName, pod *framework.PodInfo, node *framework.NodeInfo) int64 {
	switch name {
	case corev1.ResourceCPU:
		return node.ScoredMilliCPU + pod.ScoredMilliCPU
	case corev1.ResourceMemory:
		return node.ScoredMemory + pod.ScoredMemory
	}
	return node.Requested.Get(name) + pod.Requests.Get(name)
}

func (s *Strategy) score(used, has int64) int64 {
	switch s.Type {
	case configv1.MostAllocated:
		return used * framework.MaxScore / has
	case configv1.RequestedToCapacityRatio:
		return Interpolate(s.Shape, used*100/has)
	}
	return (has - used) * framework.MaxScore / has
}

// Interpolate returns the score, from 0 to MaxScore, that a shape gives a utilization.
func Interpolate(shape []configv1.UtilizationShapePoint, percent int64) int64 {
	const scale = framework.MaxScore / 10
	var x0, y0 int64
	for i, point := range shape {
		x, y := int64(point.Utilization), int64(point.Score)*scale
		switch {
		case percent > x:
			x0, y0 = x, y
		case i == 0:
			return y
		default:
			return y0 + (y-y0)*(percent-x0)/(x-x0)
		}
	}
	return y0
}

// BalancedAllocation prefers the node whose resources the pod would even out most.
type BalancedAllocation struct {
	Resources []configv1.ResourceSpec
}

// Name implements framework.Plugin.
func (BalancedAllocation) Name() string { return "NodeResourcesBalancedAllocation" }

// RawScore is 75 for a pod that leaves the balance as it is, and from 50 to 100 in all.
func (p BalancedAllocation) RawScore(pod *framework.PodInfo) func(*framework.NodeInfo) int64 {
	var wants []framework.Amount
	for _, spec := range scoredResources(p.Resources, pod) {
		name := corev1.ResourceName(spec.Name)
		wants = append(wants, framework.Amount{Name: name, Value: pod.Requests.Get(name)})
	}
	if !slices.ContainsFunc(wants, func(want framework.Amount) bool { return want.Value > 0 }) {
		return nil
	}
	return func(node *framework.NodeInfo) int64 {
		before, after := make([]float64, 0, 4), make([]float64, 0, 4)
		for _, want := range wants {
			if has := float64(node.Allocatable.Get(want.Name)); has > 0 {
				used := node.Requested.Get(want.Name)
				before = append(before, min(1, float64(used)/has))
				after = append(after, min(1, float64(used+want.Value)/has))
			}
		}
		const half = framework.MaxScore / 2
		return half + (half+balance(after)-balance(before))/2
	}
}

// balance falls from 100 with the standard deviation of the shares in use.
func balance(shares []float64) int64 {
	var deviation float64
	if n := float64(len(shares)); n == 2 {
		deviation = math.Abs(shares[0]-shares[1]) / 2
	} else if n > 2 {
		var mean, squares float64
		for _, share := range shares {
			mean += share / n
		}
		for _, share := range shares {
			squares += (share - mean) * (share - mean)
		}
		deviation = math.Sqrt(squares / n)
	}
	return int64((1 - deviation) * framework.MaxScore)
}
