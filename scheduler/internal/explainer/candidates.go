package explainer

import (
	"fmt"
	"maps"
	"math"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/component-helpers/scheduling/corev1/nodeaffinity"

	"github.com/minicp-dev/minicp/internal/nodepool"
	"github.com/minicp-dev/minicp/internal/suggest"
	"github.com/minicp-dev/minicp/scheduler/explain"
	"github.com/minicp-dev/minicp/scheduler/framework"
	"github.com/minicp-dev/minicp/scheduler/internal/engine"
	"github.com/minicp-dev/minicp/scheduler/internal/plugins"
	"github.com/minicp-dev/minicp/scheduler/internal/volumes"
)

// excludeNodes marks the nodes that the pod is not meant for. Each test narrows the nodes down, unless it would leave none.
//
// For example, of 30 nodes a database's selector leaves the 6 of its pool, whose taint it tolerates. Its volume leaves
// the 2 in one zone. Only those two have to be explained, and only they get suggestions.
func (x explainer) excludeNodes(attempt *engine.Attempt) {
	nodes, results := attempt.Nodes(), x.explanation.Nodes
	narrow := func(why explain.Exclusion, distance func(i int) int) {
		distances, least := make([]int, len(nodes)), math.MaxInt
		for i := range nodes {
			if results[i].Excluded == "" {
				distances[i] = distance(i)
				least = min(least, distances[i])
			}
		}
		for i := range nodes {
			if results[i].Excluded == "" && distances[i] > least && !results[i].Fits {
				results[i].Excluded = why
			}
		}
	}
	fails := func(i int, names ...string) bool {
		return slices.ContainsFunc(results[i].Failures, func(f explain.Failure) bool { return slices.Contains(names, f.Plugin) })
	}
	count := func(failed bool) int {
		if failed {
			return 1
		}
		return 0
	}

	corrected := x.pod.Pod.DeepCopy()
	for _, c := range x.typos {
		c.EditPod(&corrected.Spec)
	}
	required := nodeaffinity.GetRequiredNodeAffinity(corrected)
	narrow(explain.BySelector, func(i int) int {
		if !fails(i, plugins.NodeAffinity{}.Name()) {
			return 0
		}
		matches, _ := required.Match(nodes[i].Node)
		return 1 + count(!matches) + len(unmetSelectors(corrected, nodes[i].Node))
	})
	narrow(explain.ByResource, func(i int) int {
		lacks := func(a framework.Amount) bool { return a.Value > 0 && nodes[i].Allocatable.Get(a.Name) == 0 }
		if slices.ContainsFunc(x.pod.Requests.Other, func(a framework.Amount) bool { return lacks(a) && isShort(results[i].Failures, a.Name) }) {
			return noDevices
		}
		return deviceDistance(results[i].Failures)
	})
	// A taint sets a node apart only if the rest of its pool has one too.
	open := sets.New[string]()
	for i, node := range nodes {
		if results[i].Excluded == "" && !slices.ContainsFunc(plugins.Untolerated(node.Node, corrected), lasting) {
			open.Insert(nodepool.Of(node.Node))
		}
	}
	narrow(explain.ByTaint, func(i int) int { return count(!open.Has(nodepool.Of(nodes[i].Node))) })
	narrow(explain.ByVolume, func(i int) int { return count(fails(i, volumes.Binding{}.Name(), volumes.Zone{}.Name())) })
}

// isShort is false for an extended resource that the node may get from devices.
func isShort(failures []explain.Failure, name corev1.ResourceName) bool {
	return slices.ContainsFunc(failures, func(f explain.Failure) bool {
		return slices.ContainsFunc(f.Shortages, func(s explain.Shortage) bool { return s.Resource == name })
	})
}

// How far a node is from having the devices for the requests that it fails.
const (
	matchingDevices = iota
	otherDevices
	noDevices
)

func deviceDistance(failures []explain.Failure) int {
	for _, failure := range failures {
		if failure.Devices == nil {
			continue
		}
		distance := noDevices
		for _, r := range failure.Devices {
			if r.Available != nil || slices.ContainsFunc(r.RuledOut, func(out explain.RuledOut) bool { return !out.Mismatch }) {
				return matchingDevices
			} else if r.RuledOut != nil {
				distance = otherDevices
			}
		}
		return distance
	}
	return matchingDevices
}

func lasting(taint corev1.Taint) bool { return !nodepool.Transient(taint) }

// findTypos returns a correction for each label that the pod requires, that no node has, and that one nearly has.
func findTypos(pod *corev1.Pod, nodes []*framework.NodeInfo) (changes []change) {
	var wanted [][2]string
	for _, key := range slices.Sorted(maps.Keys(pod.Spec.NodeSelector)) {
		wanted = append(wanted, [2]string{key, pod.Spec.NodeSelector[key]})
	}
	if required := requiredAffinity(pod); required != nil {
		for _, term := range required.NodeSelectorTerms {
			for _, r := range term.MatchExpressions {
				if r.Operator == corev1.NodeSelectorOpIn && len(r.Values) > 0 {
					wanted = append(wanted, [2]string{r.Key, r.Values[0]})
				}
			}
		}
	}
	affinity := nodeaffinity.GetRequiredNodeAffinity(pod)
	if len(wanted) == 0 || slices.ContainsFunc(nodes, func(node *framework.NodeInfo) bool {
		matches, _ := affinity.Match(node.Node)
		return matches
	}) {
		return nil
	}
	for _, label := range wanted {
		key, value := label[0], label[1]
		values, keys := sets.New[string](), sets.New[string]()
		for _, node := range nodes {
			for k, v := range node.Node.Labels {
				if k == key {
					values.Insert(v)
				} else if v == value {
					keys.Insert(k)
				}
			}
		}
		if meant := suggest.Correction(value, sets.List(values)); meant != "" && meant != value {
			changes = append(changes, change{explain.Action{Type: explain.CorrectValue, Key: key, Old: value, Value: meant},
				fmt.Sprintf("change %s=%s to %[1]s=%[3]s", key, value, meant), costTypo})
		} else if meant := suggest.Correction(key, sets.List(keys)); meant != "" && len(values) == 0 {
			changes = append(changes, change{explain.Action{Type: explain.CorrectKey, Old: key, Key: meant, Value: value},
				fmt.Sprintf("change the label %s to %s", key, meant), costTypo})
		}
	}
	return changes
}

func requiredAffinity(pod *corev1.Pod) *corev1.NodeSelector {
	if a := pod.Spec.Affinity; a != nil && a.NodeAffinity != nil {
		return a.NodeAffinity.RequiredDuringSchedulingIgnoredDuringExecution
	}
	return nil
}
