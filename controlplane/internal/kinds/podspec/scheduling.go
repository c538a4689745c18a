package podspec

import (
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/validation"
	"k8s.io/utils/ptr"

	"github.com/minicp-dev/minicp/controlplane/internal/check"
	"github.com/minicp-dev/minicp/internal/features"
)

const (
	requiredTerms  = "requiredDuringSchedulingIgnoredDuringExecution"
	preferredTerms = "preferredDuringSchedulingIgnoredDuringExecution"
)

func validateScheduling(f *check.Field, spec *corev1.PodSpec) {
	f.At("nodeName").EmptyOr(spec.NodeName, check.DNSSubdomain)
	f.At("nodeSelector").Labels(spec.NodeSelector)
	f.At("tolerations").Tolerations(spec.Tolerations)
	f.At("priorityClassName").EmptyOr(spec.PriorityClassName, check.DNSSubdomain)
	ValidatePreemptionPolicy(f.At("preemptionPolicy"), spec.PreemptionPolicy)
	var gates check.Seen[string]
	for f, gate := range check.Each(f.At("schedulingGates"), spec.SchedulingGates) {
		f.Is(gate.Name, check.LabelKey)
		gates.Unique(f, gate.Name)
	}
	validateSpread(f.At("topologySpreadConstraints"), spec.TopologySpreadConstraints)
	validateResponders(f.At("evictionResponders"), spec)
	if group := spec.SchedulingGroup; group != nil {
		f.At("schedulingGroup.podGroupName").Is(ptr.Deref(group.PodGroupName, ""), check.DNSSubdomain)
	}
	if spec.Affinity == nil {
		return
	}
	if node := spec.Affinity.NodeAffinity; node != nil {
		f := f.At("affinity.nodeAffinity")
		f.At(requiredTerms).NodeSelector(node.RequiredDuringSchedulingIgnoredDuringExecution)
		for f, term := range check.Each(f.At(preferredTerms), node.PreferredDuringSchedulingIgnoredDuringExecution) {
			validateWeight(f, term.Weight)
			f.At("preference").NodeSelectorTerm(&term.Preference)
		}
	}
	validatePodAffinity(f.At("affinity.podAffinity"), spec.Affinity.PodAffinity)
	validatePodAffinity(f.At("affinity.podAntiAffinity"), (*corev1.PodAffinity)(spec.Affinity.PodAntiAffinity))
}

// ValidatePreemptionPolicy checks the field of that name, which priority classes have too.
func ValidatePreemptionPolicy(f *check.Field, policy *corev1.PreemptionPolicy) {
	if policy != nil {
		check.RequireOneOf(f, *policy, corev1.PreemptLowerPriority, corev1.PreemptNever)
	}
}

func validateWeight(term *check.Field, weight int32) {
	term.At("weight").InvalidIf(weight < 1 || weight > 100, weight, "must be in the range 1-100")
}

func validatePodAffinity(f *check.Field, affinity *corev1.PodAffinity) {
	if affinity == nil {
		return
	}
	for f, term := range check.Each(f.At(requiredTerms), affinity.RequiredDuringSchedulingIgnoredDuringExecution) {
		validateAffinityTerm(f, term)
	}
	for f, term := range check.Each(f.At(preferredTerms), affinity.PreferredDuringSchedulingIgnoredDuringExecution) {
		validateWeight(f, term.Weight)
		validateAffinityTerm(f.At("podAffinityTerm"), &term.PodAffinityTerm)
	}
}

func validateAffinityTerm(f *check.Field, term *corev1.PodAffinityTerm) {
	f.At("labelSelector").Selector(term.LabelSelector)
	f.At("namespaceSelector").Selector(term.NamespaceSelector)
	for _, namespace := range term.Namespaces {
		f.At("namespace").Is(namespace, check.DNSLabel)
	}
	validateLabelKeys(f.At("matchLabelKeys"), term.MatchLabelKeys, term.LabelSelector)
	validateLabelKeys(f.At("mismatchLabelKeys"), term.MismatchLabelKeys, term.LabelSelector)
	validateKeysMergedOnce(f, term.MatchLabelKeys, term.LabelSelector)
	for f, key := range check.Each(f.At("matchLabelKeys"), term.MatchLabelKeys) {
		f.InvalidIf(slices.Contains(term.MismatchLabelKeys, *key), *key, "exists in both matchLabelKeys and mismatchLabelKeys")
	}
	f.At("topologyKey").RequireIf(term.TopologyKey == "", "can not be empty")
	f.At("topologyKey").Is(term.TopologyKey, check.LabelKey)
}

func validateLabelKeys(f *check.Field, keys []string, selector *metav1.LabelSelector) {
	if len(keys) > 0 && selector == nil {
		f.Forbidden("must not be specified when labelSelector is not set")
		return
	}
	for f, key := range check.Each(f, keys) {
		f.Is(*key, check.LabelKey)
	}
}

// validateKeysMergedOnce rejects a key of matchLabelKeys that is in the selector more than once.
// One occurrence is allowed, because pod creation merges the key into the selector.
func validateKeysMergedOnce(f *check.Field, keys []string, selector *metav1.LabelSelector) {
	if selector == nil || len(keys) == 0 {
		return
	}
	var named check.Seen[string]
	for _, requirement := range selector.MatchExpressions {
		_, asLabel := selector.MatchLabels[requirement.Key]
		for i, key := range slices.Backward(keys) {
			if key == requirement.Key {
				f.Index(i).InvalidIf(named.Repeated(key) || asLabel, key, "exists in both matchLabelKeys and labelSelector")
				break
			}
		}
	}
}

func validateSpread(list *check.Field, constraints []corev1.TopologySpreadConstraint) {
	for i := range constraints {
		f, c := list.Index(i), &constraints[i]
		f.At("maxSkew").InvalidIf(c.MaxSkew <= 0, c.MaxSkew, "must be greater than zero")
		f.At("topologyKey").RequireIf(c.TopologyKey == "", "can not be empty")
		check.OneOf(f.At("whenUnsatisfiable"), c.WhenUnsatisfiable, corev1.DoNotSchedule, corev1.ScheduleAnyway)
		if slices.ContainsFunc(constraints[i+1:], func(later corev1.TopologySpreadConstraint) bool {
			return later.TopologyKey == c.TopologyKey && later.WhenUnsatisfiable == c.WhenUnsatisfiable
		}) {
			f.At("{topologyKey, whenUnsatisfiable}").Duplicate(fmt.Sprintf("{%s, %s}", c.TopologyKey, c.WhenUnsatisfiable))
		}
		check.NilOrPositive(f.At("minDomains"), c.MinDomains)
		if c.MinDomains != nil && c.WhenUnsatisfiable != corev1.DoNotSchedule {
			f.At("minDomains").Invalid(*c.MinDomains, "can only use minDomains if whenUnsatisfiable=DoNotSchedule, not "+string(c.WhenUnsatisfiable))
		}
		check.NilOrOneOf(f.At("nodeAffinityPolicy"), c.NodeAffinityPolicy, corev1.NodeInclusionPolicyHonor, corev1.NodeInclusionPolicyIgnore)
		check.NilOrOneOf(f.At("nodeTaintsPolicy"), c.NodeTaintsPolicy, corev1.NodeInclusionPolicyHonor, corev1.NodeInclusionPolicyIgnore)
		f.At("labelSelector").Selector(c.LabelSelector)
		validateLabelKeys(f.At("matchLabelKeys"), c.MatchLabelKeys, c.LabelSelector)
		if features.Enabled(features.MatchLabelKeysInPodTopologySpreadSelectorMerge) {
			validateKeysMergedOnce(f, c.MatchLabelKeys, c.LabelSelector)
		} else if c.LabelSelector != nil {
			validateKeysNotSelected(f.At("matchLabelKeys"), c.MatchLabelKeys, c.LabelSelector)
		}
	}
}

func validateKeysNotSelected(f *check.Field, keys []string, selector *metav1.LabelSelector) {
	for f, key := range check.Each(f, keys) {
		_, asLabel := selector.MatchLabels[*key]
		asExpression := slices.ContainsFunc(selector.MatchExpressions, func(r metav1.LabelSelectorRequirement) bool { return r.Key == *key })
		f.InvalidIf(asLabel || asExpression, *key, "exists in both matchLabelKeys and labelSelector")
	}
}

func validateResponders(list *check.Field, spec *corev1.PodSpec) {
	list.MaxItems(len(spec.EvictionResponders), 10)
	list.ForbidIf(len(spec.EvictionResponders) > 0 && spec.SchedulingGroup != nil, "may not be combined with schedulingGroup")
	var names check.Seen[string]
	for f, responder := range check.Each(list, spec.EvictionResponders) {
		names.Unique(f, responder.Name)
		f.Add(validation.IsDomainPrefixedKey(f.At("name").Path(), responder.Name)...)
		domain, _, _ := strings.Cut("."+responder.Name, "/")
		f.At("name").InvalidIf(strings.HasSuffix(domain, ".k8s.io") || strings.HasSuffix(domain, ".kubernetes.io"), responder.Name, "has a reserved domain")
		if f.At("priority").RequireIf(responder.Priority == nil, "") {
			check.Between(f.At("priority"), *responder.Priority, 1000, 100_000)
		}
	}
}
