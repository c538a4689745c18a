package twin

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/utils/ptr"

	"github.com/minicp-dev/minicp/internal/nodestate"
	"github.com/minicp-dev/minicp/internal/prose"
	"github.com/minicp-dev/minicp/scheduler/explain"
)

// breakDown says what stops each group of nodes, after narrowing them to where the volume and the spread allow the pod.
func (j judgement) breakDown() (cause Cause, sentence string) {
	nodes := j.candidates
	if slices.ContainsFunc(j.all, func(n judgedNode) bool { return n.Excluded == explain.ByVolume }) {
		cause, sentence = Volume, "its volume keeps it to "+name(nodes, 0)+", and "
		if zones := j.s.volumeZones(j.pod); len(zones) == 1 {
			sentence = "its volume is in zone " + zones[0] + ", where "
		}
	} else if allowed := those(nodes, func(n judgedNode) bool { return !n.fails(Spread) }); len(allowed) > 0 && len(allowed) < len(nodes) {
		cause, nodes = Spread, allowed
		sentence = "its spread constraint allows only " + j.spreadDomains(allowed)
	}

	groups := map[Cause][]judgedNode{}
	for _, n := range nodes {
		groups[n.Cause] = append(groups[n.Cause], n)
	}
	causes := slices.SortedFunc(maps.Keys(groups), func(a, b Cause) int {
		return cmp.Or(cmp.Compare(slices.Index(precedence, a), slices.Index(precedence, b)), cmp.Compare(a, b))
	})
	var clauses []string
	for _, each := range causes {
		clauses = append(clauses, name(groups[each], len(nodes))+" "+j.predicate(each, groups[each]))
	}
	if len(clauses) > 1 && slices.ContainsFunc(clauses, func(clause string) bool { return strings.Contains(clause, " and ") }) {
		clauses = []string{strings.Join(clauses, "; ")}
	}
	sentence += prose.List(clauses)
	if groups[Full] != nil && ptr.Deref(j.pod.Spec.PreemptionPolicy, "") == corev1.PreemptNever {
		sentence += ", and it may not preempt"
	}
	return cmp.Or(cause, slices.MaxFunc(causes, func(a, b Cause) int { return cmp.Compare(len(groups[a]), len(groups[b])) })), sentence
}

// spreadDomains names where the nodes are, as the start of a clause.
func (j judgement) spreadDomains(nodes []judgedNode) string {
	zones := sets.New[string]()
	for _, n := range nodes {
		zones.Insert(n.Zone)
	}
	if slices.ContainsFunc(failing(j.candidates, Spread), func(n judgedNode) bool { return zones.Has(n.Zone) }) {
		return prose.Count(len(nodes), kindOfNode(nodes)) + ", and "
	}
	return prose.Agree(len(zones), "zone ", "zones ") + prose.Some(sets.List(zones), 3) + ", where "
}

// predicate says what is wrong with nodes that share a cause.
func (j judgement) predicate(cause Cause, nodes []judgedNode) string {
	is, has := prose.Agree(len(nodes), "is", "are"), prose.Agree(len(nodes), "has", "have")
	detail, alike := nodes[0].Detail, !slices.ContainsFunc(nodes, func(n judgedNode) bool { return n.Detail != nodes[0].Detail })
	switch cause {
	case Cordoned:
		return is + " cordoned"
	case NodeNotReady, Taint:
		if cause == NodeNotReady && !slices.ContainsFunc(nodes, func(n judgedNode) bool { return nodestate.Ready(n.node) }) {
			return is + " not Ready"
		} else if alike {
			return has + strings.TrimPrefix(detail, "has")
		}
		return has + " taints that it does not tolerate"
	case TooLarge:
		return is + " too small"
	case "DynamicResources":
		return j.lackOfDevices(nodes)
	case HostPort:
		return has + " its host port taken"
	case AntiAffinity:
		if holders := j.holders(nodes, cause); holders != j.s.workloadOf(j.pod).String() {
			return is + " ruled out by anti-affinity with " + holders
		} else if term := j.ownTerm(); term != nil && term.TopologyKey != corev1.LabelHostname {
			return is + " in a " + domainNoun(term.TopologyKey) + " that has a replica"
		}
		return has + " a replica already"
	case Full:
		return is + " full" + scarcest(nodes)
	}
	if alike {
		return fmt.Sprintf("%s ruled out (%s)", is, detail)
	}
	return fmt.Sprintf("%s ruled out (%s: %s)", is, nodes[0].Node, detail)
}

// scarcest gives the figures of the resource that the most nodes lack.
func scarcest(nodes []judgedNode) string {
	counts, best := map[corev1.ResourceName]int{}, map[corev1.ResourceName]explain.Shortage{}
	for _, n := range nodes {
		for _, s := range n.failures[Full].Shortages {
			if counts[s.Resource]++; counts[s.Resource] == 1 || s.Free.Cmp(best[s.Resource].Free) > 0 {
				best[s.Resource] = s
			}
		}
	}
	if len(counts) == 0 {
		return ""
	}
	s := best[slices.MaxFunc(slices.Sorted(maps.Keys(counts)), func(a, b corev1.ResourceName) int { return cmp.Compare(counts[a], counts[b]) })]
	switch {
	case counts[s.Resource] < len(nodes):
		var names []string
		for _, name := range slices.Sorted(maps.Keys(counts)) {
			names = append(names, fmt.Sprintf("%d of %s", counts[name], name))
		}
		return " (short: " + strings.Join(names, ", ") + ")"
	case s.Resource == corev1.ResourcePods:
		return " (no pod slot is free)"
	case s.Free.IsZero():
		return fmt.Sprintf(" (%s wanted, none free)", amount(s.Resource, s.Wants))
	}
	return fmt.Sprintf(" (%s wanted, %s%s free)", amount(s.Resource, s.Wants), prose.Agree(len(nodes), "", "at most "), figure(s.Resource, s.Free))
}
