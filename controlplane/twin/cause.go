package twin

import (
	"cmp"
	"maps"
	"regexp"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"github.com/minicp-dev/minicp/controlplane/readiness"
	"github.com/minicp-dev/minicp/internal/nodepool"
	"github.com/minicp-dev/minicp/internal/podstate"
	"github.com/minicp-dev/minicp/scheduler/explain"
)

// Cause is a machine-readable reason. Besides these, it may be any readiness.Cause, or the name of a scheduler plugin.
type Cause string

// The causes for which a node does not take a pod, and for which a pod is Pending.
const (
	Selector     Cause = "Selector"
	Volume       Cause = "Volume"
	Cordoned     Cause = Cause(readiness.Cordoned)
	NodeNotReady Cause = Cause(readiness.NodeNotReady)
	Taint        Cause = "Taint"
	// TooLarge pods would not fit even on an empty node.
	TooLarge     Cause = "TooLarge"
	HostPort     Cause = "HostPort"
	AntiAffinity Cause = "AntiAffinity"
	Affinity     Cause = "Affinity"
	Spread       Cause = "Spread"
	// Full nodes have too little of a resource left.
	Full Cause = "Full"
)

// The causes that concern a whole pod.
const (
	MissingClaim Cause = Cause(readiness.MissingClaim)
	NoNodes      Cause = "NoNodes"
	Gated        Cause = "Gated"
	// Preempting pods get a node once their victims have gone.
	Preempting Cause = "Preempting"
	// OtherScheduler pods are left to a scheduler that has placed no pod.
	OtherScheduler Cause = "OtherScheduler"
	// NoController pods are not replaced when they are evicted.
	NoController Cause = "NoController"
)

// NodeCause says why one node does not take a pod.
type NodeCause struct {
	Node string `json:"node"`
	Pool string `json:"pool"`
	Zone string `json:"zone,omitempty"`
	// Excluded is set if the pod is not meant for the node.
	Excluded explain.Exclusion `json:"excluded,omitempty"`
	// Cause is the most fundamental of the node's failures, and Detail has its figures. Both are empty if the pod fits.
	Cause  Cause  `json:"cause,omitempty"`
	Detail string `json:"detail,omitempty"`
	// Victims are the pods that preemption would evict from the node, if that would make the pod fit.
	Victims []explain.PodRef `json:"victims,omitempty"`
}

// precedence orders the causes, from what no passing of time changes to what any deletion may.
var precedence = []Cause{Selector, Volume, Cordoned, NodeNotReady, Taint, TooLarge, HostPort, AntiAffinity, Affinity, Spread, "", Full}

// judgedNode is a node with the causes of all its failures.
type judgedNode struct {
	NodeCause
	node     *corev1.Node
	failures map[Cause]explain.Failure
}

func (n judgedNode) fails(cause Cause) bool {
	_, fails := n.failures[cause]
	return fails
}

// judgement is an explanation with the objects that it is about.
type judgement struct {
	s           *simulation
	pod         *corev1.Pod
	explanation *explain.Pod
	// candidates are the nodes that the pod is meant for.
	all, candidates []judgedNode
}

func (s *simulation) judge(pod *corev1.Pod, explanation *explain.Pod) judgement {
	j := judgement{s: s, pod: pod, explanation: explanation}
	for _, result := range explanation.Nodes {
		if node := s.node(result.Name); node != nil {
			j.all = append(j.all, judgeNode(pod, node, result, explanation.Failures))
		}
	}
	slices.SortFunc(j.all, func(a, b judgedNode) int { return nodepool.ByName(a.Node, b.Node) })
	j.candidates = those(j.all, func(n judgedNode) bool { return n.Excluded == "" })
	return j
}

func (j judgement) nodeCauses() (causes []NodeCause) {
	for _, n := range j.all {
		causes = append(causes, n.NodeCause)
	}
	return causes
}

func those(nodes []judgedNode, keep func(judgedNode) bool) []judgedNode {
	return slices.DeleteFunc(slices.Clone(nodes), func(n judgedNode) bool { return !keep(n) })
}

func judgeNode(pod *corev1.Pod, node *corev1.Node, result explain.Node, onAnyNode []explain.Failure) judgedNode {
	n := judgedNode{NodeCause{Node: node.Name, Pool: nodepool.Of(node), Zone: nodepool.Zone(node), Excluded: result.Excluded}, node, map[Cause]explain.Failure{}}
	if result.Preemption != nil {
		n.Victims = result.Preemption.Victims
	}
	for _, failure := range result.Failures {
		failure.Detail = cmp.Or(failure.Detail, strings.Join(failure.Reasons, ", "))
		if failure.Plugin != "TaintToleration" {
			n.failures[causeOf(failure)] = failure
			continue
		}
		for _, taint := range node.Spec.Taints {
			if taint.Effect != corev1.TaintEffectPreferNoSchedule && !podstate.Tolerates(pod, &taint) && taint.Key != corev1.TaintNodeUnschedulable {
				cause := Taint
				if nodepool.Transient(taint) {
					cause = NodeNotReady
				}
				n.failures[cause] = explain.Failure{Plugin: failure.Plugin, Detail: "has the taint " + taint.ToString()}
			}
		}
	}
	rank := func(cause Cause) int {
		if !slices.Contains(precedence, cause) {
			cause = ""
		}
		return slices.Index(precedence, cause)
	}
	if len(n.failures) > 0 {
		n.Cause = slices.MinFunc(slices.Sorted(maps.Keys(n.failures)), func(a, b Cause) int { return cmp.Compare(rank(a), rank(b)) })
		// A node of another pool is shown under the cause that sets it apart.
		if own := map[explain.Exclusion]Cause{explain.ByTaint: Taint, explain.ByResource: TooLarge}[n.Excluded]; n.fails(own) {
			n.Cause = own
		}
		n.Detail = n.failures[n.Cause].Detail
	} else if len(onAnyNode) > 0 && !result.Fits {
		n.Cause, n.Detail = causeOf(onAnyNode[0]), strings.Join(onAnyNode[0].Reasons, ", ")
	}
	return n
}

func causeOf(failure explain.Failure) Cause {
	switch failure.Plugin {
	case "NodeAffinity", "NodeName":
		return Selector
	case "VolumeBinding", "VolumeZone":
		return Volume
	case "NodeUnschedulable":
		return Cordoned
	case "NodePorts":
		return HostPort
	case "PodTopologySpread":
		return Spread
	case "SchedulingGates":
		return Gated
	case "InterPodAffinity":
		if strings.Contains(strings.Join(failure.Reasons, ""), "anti-affinity") {
			return AntiAffinity
		}
		return Affinity
	case "NodeResourcesFit":
		if slices.ContainsFunc(failure.Shortages, exceedsNode) {
			return TooLarge
		}
		return Full
	}
	return Cause(failure.Plugin)
}

func exceedsNode(s explain.Shortage) bool { return s.Wants.Cmp(s.Allocatable) > 0 }

// startsWithVerb matches the messages of findings that have their object as their subject.
var startsWithVerb = regexp.MustCompile(`^(is|was|has|does|cannot|waits|allows|exists|uses|belongs|provisions) ?\b`)

// answerOf returns the root of a diagnosis as a sentence.
func answerOf(d readiness.Diagnosis) (Cause, string) {
	root := d.Root()
	own := len(d.Findings) == 0 || root.Object == d.Findings[0].Object
	switch isPredicate := startsWithVerb.MatchString(root.Message); {
	case own && isPredicate:
		return Cause(root.Cause), "it " + root.Message
	case own:
		return Cause(root.Cause), root.Message
	case isPredicate:
		return Cause(root.Cause), root.Object.String() + " " + root.Message
	}
	return Cause(root.Cause), root.Object.String() + ": " + root.Message
}
