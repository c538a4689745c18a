package twin

import (
	"cmp"
	"fmt"
	"maps"
	"path"
	"regexp"
	"slices"
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/minicp-dev/minicp/internal/imported"
	"github.com/minicp-dev/minicp/internal/kube"
	"github.com/minicp-dev/minicp/internal/podresources"
	"github.com/minicp-dev/minicp/internal/podstate"
	"github.com/minicp-dev/minicp/internal/prose"
	"github.com/minicp-dev/minicp/internal/suggest"
	"github.com/minicp-dev/minicp/scheduler/explain"
)

var claimNotFound = regexp.MustCompile(`^persistentvolumeclaim "(.+)" not found`)

// answer says in one sentence why a pod has no node. It speaks of the pod as "it".
func (j judgement) answer() (Cause, string) {
	e := j.explanation
	switch {
	case e.State == explain.Preempting:
		return Preempting, "it " + e.Summary
	case e.State == explain.Ignored:
		return OtherScheduler, "it " + e.Summary
	case e.State == explain.Gated:
		var gates []string
		for _, gate := range j.pod.Spec.SchedulingGates {
			gates = append(gates, gate.Name)
		}
		if gates != nil {
			return Gated, fmt.Sprintf("it waits for the scheduling %s %s", prose.Agree(len(gates), "gate", "gates"), prose.List(gates))
		}
		if sentence := j.missingDeviceClaim(); sentence != "" {
			return MissingClaim, sentence
		}
		return Gated, "it is held back: " + strings.Join(e.Failures[0].Reasons, ", ")
	case e.State != explain.Unschedulable:
		return "", "it " + e.Summary
	case len(j.candidates) == 0:
		return NoNodes, "the cluster has no nodes"
	case j.missingClaim() != "":
		name := j.missingClaim()
		return MissingClaim, fmt.Sprintf("its claim %s does not exist%s", name, didYouMean(j.meantClaim()))
	case len(e.Failures) > 0:
		return causeOf(e.Failures[0]), cmp.Or(e.Failures[0].Detail, strings.Join(e.Failures[0].Reasons, ", "))
	}
	for _, common := range []struct {
		cause    Cause
		sentence func() string
	}{{Selector, j.noMatch}, {TooLarge, j.tooLarge}, {Taint, j.tainted}, {Volume, j.volumeOutOfReach}, {HostPort, j.portTaken}, {AntiAffinity, j.onePerDomain}} {
		if len(failing(j.candidates, common.cause)) == len(j.candidates) {
			if sentence := common.sentence(); sentence != "" {
				return common.cause, sentence
			}
		}
	}
	return j.breakDown()
}

func failing(nodes []judgedNode, cause Cause) []judgedNode {
	return those(nodes, func(n judgedNode) bool { return n.fails(cause) })
}

func didYouMean(meant string) string {
	if meant == "" {
		return ""
	}
	return "; did you mean " + meant + "?"
}

func (j judgement) missingClaim() string {
	for _, failure := range j.explanation.Failures {
		if match := claimNotFound.FindStringSubmatch(strings.Join(failure.Reasons, "")); match != nil {
			return match[1]
		}
	}
	return ""
}

// meantClaim returns the claim whose name the missing one misspells, or "".
func (j judgement) meantClaim() string {
	var names []string
	for _, claim := range j.s.claims(j.pod.Namespace) {
		names = append(names, claim.Name)
	}
	return suggest.Correction(j.missingClaim(), names)
}

func (j judgement) mistake(types ...explain.ActionType) (explain.Action, bool) {
	if i := slices.IndexFunc(j.explanation.Mistakes, func(a explain.Action) bool { return slices.Contains(types, a.Type) }); i >= 0 {
		return j.explanation.Mistakes[i], true
	}
	return explain.Action{}, false
}

func (j judgement) noMatch() string {
	if typo, found := j.mistake(explain.CorrectValue); found {
		return fmt.Sprintf("no node has the label %s=%s%s", typo.Key, typo.Old, didYouMean(typo.Value))
	} else if typo, found := j.mistake(explain.CorrectKey); found {
		return fmt.Sprintf("no node has the label %s%s", typo.Old, didYouMean(typo.Key))
	}
	for _, key := range slices.Sorted(maps.Keys(j.pod.Spec.NodeSelector)) {
		values := sets.New[string]()
		for _, n := range j.all {
			if value, has := n.node.Labels[key]; has {
				values.Insert(value)
			}
		}
		if wanted := j.pod.Spec.NodeSelector[key]; len(values) == 0 {
			return fmt.Sprintf("no node has the label %s=%s", key, wanted)
		} else if !values.Has(wanted) {
			return fmt.Sprintf("no node has the label %s=%s, only %s", key, wanted, prose.Some(sets.List(values), 5))
		}
	}
	return fmt.Sprintf("no node has all the labels that it requires: on %s, %s", j.candidates[0].Node, j.candidates[0].failures[Selector].Detail)
}

// excess returns the resource of which no candidate has enough, with the most that one has.
func (j judgement) excess() (most explain.Shortage, found bool) {
	for _, shortage := range j.candidates[0].failures[TooLarge].Shortages {
		most = shortage
		for _, n := range j.candidates {
			if has := n.node.Status.Allocatable[shortage.Resource]; has.Cmp(most.Allocatable) > 0 {
				most.Allocatable = has
			}
		}
		if exceedsNode(most) {
			return most, true
		}
	}
	return most, false
}

func (j judgement) tooLarge() string {
	most, found := j.excess()
	if !found {
		return ""
	}
	wants := amount(most.Resource, most.Wants)
	if typo, found := j.mistake(explain.CorrectUnit); found && typo.Key == string(most.Resource) {
		return fmt.Sprintf("%s is more than any node has%s", wants, didYouMean(typo.Value))
	}
	node := "node"
	if slices.ContainsFunc(j.all, func(n judgedNode) bool { return most.Wants.Cmp(n.node.Status.Allocatable[most.Resource]) <= 0 }) {
		if node = kindOfNode(j.candidates); node == "node" {
			node = "node that it may use"
		}
	}
	if most.Allocatable.IsZero() {
		return fmt.Sprintf("no %s has any %s%s", node, most.Resource, didYouMean(j.meantResource(most.Resource)))
	}
	return fmt.Sprintf("no %s has %s: the most is %s", node, wants, figure(most.Resource, most.Allocatable))
}

// meantResource returns the nodes' resource that a name misspells, or "".
func (j judgement) meantResource(name corev1.ResourceName) string {
	names := sets.New[string]()
	for _, n := range j.all {
		for offered := range n.node.Status.Allocatable {
			names.Insert(string(offered))
		}
	}
	if names.Has(string(name)) {
		return ""
	}
	return suggest.Correction(string(name), sets.List(names))
}

// figure spells a quantity. Bytes get their shortest form or, as nodes report odd amounts, are rounded down to Mi.
func figure(name corev1.ResourceName, quantity resource.Quantity) string {
	if name != corev1.ResourceMemory && name != corev1.ResourceEphemeralStorage {
		return quantity.String()
	}
	const mebibyte, longest = 1 << 20, len("9999Mi")
	bytes := quantity.Value()
	binary, decimal := resource.NewQuantity(bytes, resource.BinarySI).String(), resource.NewQuantity(bytes, resource.DecimalSI).String()
	switch {
	case len(binary) <= longest || bytes < mebibyte:
		return binary
	case len(decimal) < longest:
		return decimal
	}
	return resource.NewQuantity(bytes-bytes%mebibyte, resource.BinarySI).String()
}

// amount returns "5 CPU", "8Gi of memory" or "8 GPUs".
func amount(name corev1.ResourceName, quantity resource.Quantity) string {
	switch {
	case name == corev1.ResourceCPU:
		return quantity.String() + " CPU"
	case strings.HasSuffix(string(name), "/gpu"):
		return prose.Count(int(quantity.Value()), "GPU")
	case podresources.IsExtended(name):
		return fmt.Sprint(&quantity, " ", name)
	}
	return fmt.Sprint(figure(name, quantity), " of ", name)
}

// kindOfNode returns "db node" if the nodes share a pool, and otherwise "node".
func kindOfNode(nodes []judgedNode) string {
	if pool := nodes[0].Pool; pool != "node" && !slices.ContainsFunc(nodes, func(n judgedNode) bool { return n.Pool != pool }) {
		return pool + " node"
	}
	return "node"
}

// name names up to three nodes, and counts more. among is how many nodes the sentence is about.
func name(nodes []judgedNode, among int) string {
	switch {
	case len(nodes) == among && among > 2:
		return "all " + prose.Count(among, kindOfNode(nodes))
	case len(nodes) > 3:
		return prose.Count(len(nodes), kindOfNode(nodes))
	}
	var names []string
	for _, n := range nodes {
		names = append(names, n.Node)
	}
	return prose.List(names)
}

func (j judgement) tainted() string {
	taints := sets.New[string]()
	for _, n := range j.candidates {
		taints.Insert(strings.TrimPrefix(n.failures[Taint].Detail, "has the taint "))
	}
	return fmt.Sprintf("it does not tolerate the %s %s of %s", prose.Agree(len(taints), "taint", "taints"), prose.Some(sets.List(taints), 3), name(j.candidates, len(j.candidates)))
}

func (j judgement) volumeOutOfReach() string {
	detail := j.candidates[0].failures[Volume].Detail
	switch zones := j.s.volumeZones(j.pod); {
	case strings.Contains(detail, imported.UnknownTopology):
		return "its volume is out of reach of the nodes that have room; the source lacks the volume, so where it is cannot be told"
	case len(zones) == 1 && !slices.ContainsFunc(j.candidates, func(n judgedNode) bool { return n.Zone == zones[0] }):
		return fmt.Sprintf("its volume is in zone %s, which has no %s", zones[0], kindOfNode(j.candidates))
	case len(zones) > 1 && len(podstate.ClaimNames(j.pod)) > 1:
		return "its volumes are in different zones: " + prose.List(zones)
	}
	return fmt.Sprintf("no %s can have its volumes: %s", kindOfNode(j.candidates), detail)
}

// holders names the workloads whose pods cause the nodes' failures of one kind.
func (j judgement) holders(nodes []judgedNode, cause Cause) string {
	names := sets.New[string]()
	for _, n := range nodes {
		for _, ref := range n.failures[cause].Pods {
			if pod := j.s.pod(ref.Namespace, ref.Name); pod != nil {
				names.Insert(j.s.workloadOf(pod).String())
			}
		}
	}
	return cmp.Or(prose.Some(sets.List(names), 2), "another pod")
}

func (j judgement) portTaken() string {
	return fmt.Sprintf("%s on %s, by %s", j.candidates[0].failures[HostPort].Detail, name(j.candidates, len(j.candidates)), j.holders(j.candidates, HostPort))
}

// ownTerm returns the required anti-affinity by which the pod avoids its own kind, or nil.
func (j judgement) ownTerm() *corev1.PodAffinityTerm {
	if affinity := j.pod.Spec.Affinity; affinity != nil && affinity.PodAntiAffinity != nil {
		for _, term := range affinity.PodAntiAffinity.RequiredDuringSchedulingIgnoredDuringExecution {
			if kube.Selector(term.LabelSelector).Matches(labels.Set(j.pod.Labels)) {
				return &term
			}
		}
	}
	return nil
}

func (j judgement) onePerDomain() string {
	term := j.ownTerm()
	if term == nil || len(failing(j.candidates, NodeNotReady)) > 0 {
		return ""
	}
	domains, hashes, replicas, selector := sets.New[string](), sets.New[string](), 0, kube.Selector(term.LabelSelector)
	for _, n := range j.candidates {
		domains.Insert(n.node.Labels[term.TopologyKey])
	}
	for _, pod := range j.s.pods(j.pod.Namespace) {
		if podstate.Active(pod) && selector.Matches(labels.Set(pod.Labels)) && pod.UID != j.pod.UID {
			replicas++
			hashes.Insert(pod.Labels[appsv1.DefaultDeploymentUniqueLabelKey])
		}
	}
	if replicas++; replicas <= len(domains) || slices.ContainsFunc(j.all, func(n judgedNode) bool { return n.Excluded == explain.ByVolume }) {
		return ""
	}
	during, domain := "", domainNoun(term.TopologyKey)
	if len(hashes.Insert(j.pod.Labels[appsv1.DefaultDeploymentUniqueLabelKey])) > 1 {
		during = " during its rollout"
	}
	available := prose.Count(len(domains), domain)
	if term.TopologyKey == corev1.LabelHostname {
		available = prose.Count(len(domains), kindOfNode(j.candidates))
	}
	return fmt.Sprintf("there are %d replicas%s, one for each %s, and only %s", replicas, during, domain, available)
}

func domainNoun(topologyKey string) string {
	return strings.TrimSuffix(path.Base(topologyKey), "name")
}
