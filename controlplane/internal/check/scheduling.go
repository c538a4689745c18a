package check

import (
	"strconv"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/minicp-dev/minicp/internal/features"
)

// NodeSelector checks a selector of nodes, which may be nil.
func (f *Field) NodeSelector(selector *corev1.NodeSelector) {
	if selector == nil {
		return
	}
	terms := f.At("nodeSelectorTerms")
	terms.RequireIf(len(selector.NodeSelectorTerms) == 0, "must have at least one node selector term")
	for f, term := range Each(terms, selector.NodeSelectorTerms) {
		f.NodeSelectorTerm(term)
		for f, requirement := range Each(f.At("matchExpressions"), term.MatchExpressions) {
			for f, value := range Each(f.At("values"), requirement.Values) {
				f.Is(*value, LabelValue)
			}
		}
	}
}

// NodeSelectorTerm checks a term's keys and operators. It does not check values, which may be anything in a preferred term.
func (f *Field) NodeSelectorTerm(term *corev1.NodeSelectorTerm) {
	for f, requirement := range Each(f.At("matchExpressions"), term.MatchExpressions) {
		values, count := f.At("values"), len(requirement.Values)
		switch requirement.Operator {
		case corev1.NodeSelectorOpIn, corev1.NodeSelectorOpNotIn:
			values.RequireIf(count == 0, "must be specified when `operator` is 'In' or 'NotIn'")
		case corev1.NodeSelectorOpExists, corev1.NodeSelectorOpDoesNotExist:
			values.ForbidIf(count > 0, "may not be specified when `operator` is 'Exists' or 'DoesNotExist'")
		case corev1.NodeSelectorOpGt, corev1.NodeSelectorOpLt:
			values.RequireIf(count != 1, "must be specified single value when `operator` is 'Lt' or 'Gt'")
		default:
			f.At("operator").Invalid(requirement.Operator, "not a valid selector operator")
		}
		f.At("key").Is(requirement.Key, LabelKey)
	}
	for f, requirement := range Each(f.At("matchFields"), term.MatchFields) {
		if op := requirement.Operator; op == corev1.NodeSelectorOpIn || op == corev1.NodeSelectorOpNotIn {
			f.At("values").RequireIf(len(requirement.Values) != 1, "a node field selector takes exactly one value")
		} else {
			f.At("operator").Invalid(op, "not a valid selector operator")
		}
		if requirement.Key != metav1.ObjectNameField {
			f.At("key").Invalid(requirement.Key, "not a valid field selector key")
			continue
		}
		for f, value := range Each(f.At("values"), requirement.Values) {
			f.Is(*value, DNSSubdomain)
		}
	}
}

// TaintEffect checks the effect of a taint or toleration.
func (f *Field) TaintEffect(effect corev1.TaintEffect) {
	RequireOneOf(f, effect, corev1.TaintEffectNoSchedule, corev1.TaintEffectPreferNoSchedule, corev1.TaintEffectNoExecute)
}

// Tolerations checks a list of tolerations.
func (f *Field) Tolerations(tolerations []corev1.Toleration) {
	for f, t := range Each(f, tolerations) {
		operator := f.At("operator")
		f.At("key").EmptyOr(t.Key, LabelKey)
		if t.Key == "" && t.Operator != corev1.TolerationOpExists {
			operator.Invalid(t.Operator, "operator must be Exists when `key` is empty, which means \"match all values and all keys\"")
		}
		if t.TolerationSeconds != nil && t.Effect != corev1.TaintEffectNoExecute {
			f.At("effect").Invalid(t.Effect, "effect must be 'NoExecute' when `tolerationSeconds` is set")
		}
		switch t.Operator {
		case corev1.TolerationOpEqual, "":
			operator.Is(t.Value, LabelValue)
		case corev1.TolerationOpExists:
			if t.Value != "" {
				operator.Invalid(t.Value, "value must be empty when `operator` is 'Exists'")
			}
		case corev1.TolerationOpGt, corev1.TolerationOpLt:
			if features.Enabled(features.TaintTolerationComparisonOperators) {
				f.At("value").Is(t.Value, decimalInteger)
				break
			}
			fallthrough
		default:
			OneOf(operator, t.Operator, corev1.TolerationOpEqual, corev1.TolerationOpExists)
		}
		if t.Effect != "" {
			f.At("effect").TaintEffect(t.Effect)
		}
	}
}

func decimalInteger(text string) []string {
	if n, err := strconv.ParseInt(text, 10, 64); err != nil || strconv.FormatInt(n, 10) != text {
		return []string{"must be a 64-bit decimal integer without leading zeros"}
	}
	return nil
}
