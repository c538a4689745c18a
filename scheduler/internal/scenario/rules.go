package scenario

import (
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

func (g *Generator) selector() *metav1.LabelSelector {
	expression := func(key string, op metav1.LabelSelectorOperator, values ...string) *metav1.LabelSelector {
		return &metav1.LabelSelector{MatchExpressions: []metav1.LabelSelectorRequirement{{Key: key, Operator: op, Values: values}}}
	}
	switch g.IntN(16) {
	case 0:
		return nil
	case 1:
		return &metav1.LabelSelector{}
	case 2, 3:
		return expression("app", metav1.LabelSelectorOpIn, "web", "db")
	case 4:
		return expression("app", metav1.LabelSelectorOpNotIn, "web")
	case 5:
		return expression("tier", metav1.LabelSelectorOpExists)
	case 6, 7:
		return &metav1.LabelSelector{MatchLabels: map[string]string{"app": "web", "tier": Pick(g, "front", "back")}}
	}
	return &metav1.LabelSelector{MatchLabels: map[string]string{"app": Pick(g, "web", "db", "job")}}
}

func (g *Generator) spread(key string) corev1.TopologySpreadConstraint {
	c := corev1.TopologySpreadConstraint{
		TopologyKey: key, MaxSkew: Pick[int32](g, 1, 1, 2), LabelSelector: g.selector(),
		WhenUnsatisfiable: Pick(g, corev1.DoNotSchedule, corev1.ScheduleAnyway),
	}
	if c.WhenUnsatisfiable == corev1.DoNotSchedule && g.OneIn(4) {
		c.MinDomains = new(Pick[int32](g, 2, 4))
	}
	if g.OneIn(3) {
		c.NodeAffinityPolicy = new(corev1.NodeInclusionPolicyIgnore)
	}
	if g.OneIn(3) {
		c.NodeTaintsPolicy = new(corev1.NodeInclusionPolicyHonor)
	}
	return c
}

func (g *Generator) podTerm() corev1.PodAffinityTerm {
	term := corev1.PodAffinityTerm{LabelSelector: g.selector(), TopologyKey: Pick(g, corev1.LabelHostname, corev1.LabelHostname, corev1.LabelTopologyZone)}
	switch g.IntN(8) {
	case 0:
		term.Namespaces = []string{"blue", "red"}
	case 1:
		term.NamespaceSelector = &metav1.LabelSelector{}
	case 2:
		term.NamespaceSelector = &metav1.LabelSelector{MatchLabels: map[string]string{"team": Pick(g, "a", "b")}}
	}
	return term
}

func (g *Generator) podTerms(rarity int) (required []corev1.PodAffinityTerm, preferred []corev1.WeightedPodAffinityTerm) {
	for odds := rarity; g.OneIn(odds); odds = 4 {
		required = append(required, g.podTerm())
	}
	for odds := rarity; g.OneIn(odds); odds = 4 {
		preferred = append(preferred, corev1.WeightedPodAffinityTerm{Weight: Pick[int32](g, 1, 30, 100), PodAffinityTerm: g.podTerm()})
	}
	return required, preferred
}

func (g *Generator) nodeTerm() corev1.NodeSelectorTerm {
	if g.OneIn(4) {
		return corev1.NodeSelectorTerm{MatchFields: []corev1.NodeSelectorRequirement{
			{Key: metav1.ObjectNameField, Operator: corev1.NodeSelectorOpIn, Values: []string{Pick(g, "n0", "n1", "n2")}},
		}}
	}
	return corev1.NodeSelectorTerm{MatchExpressions: []corev1.NodeSelectorRequirement{Pick(g,
		corev1.NodeSelectorRequirement{Key: corev1.LabelTopologyZone, Operator: corev1.NodeSelectorOpIn, Values: []string{"z1", "z2"}},
		corev1.NodeSelectorRequirement{Key: corev1.LabelTopologyZone, Operator: corev1.NodeSelectorOpNotIn, Values: []string{"z1"}},
		corev1.NodeSelectorRequirement{Key: "disk", Operator: corev1.NodeSelectorOpExists},
	)}}
}

func (g *Generator) affinity(pod *corev1.Pod, rarity int) {
	var a corev1.Affinity
	if g.OneIn(rarity) {
		a.NodeAffinity = &corev1.NodeAffinity{}
		if g.OneIn(2) {
			a.NodeAffinity.RequiredDuringSchedulingIgnoredDuringExecution = &corev1.NodeSelector{NodeSelectorTerms: []corev1.NodeSelectorTerm{g.nodeTerm()}}
		} else {
			a.NodeAffinity.PreferredDuringSchedulingIgnoredDuringExecution = []corev1.PreferredSchedulingTerm{
				{Weight: 10, Preference: g.nodeTerm()}, {Weight: 35, Preference: g.nodeTerm()},
			}
		}
	}
	if required, preferred := g.podTerms(rarity + 2); required != nil || preferred != nil {
		a.PodAffinity = &corev1.PodAffinity{RequiredDuringSchedulingIgnoredDuringExecution: required, PreferredDuringSchedulingIgnoredDuringExecution: preferred}
	}
	if required, preferred := g.podTerms(rarity); required != nil || preferred != nil {
		a.PodAntiAffinity = &corev1.PodAntiAffinity{RequiredDuringSchedulingIgnoredDuringExecution: required, PreferredDuringSchedulingIgnoredDuringExecution: preferred}
	}
	if a != (corev1.Affinity{}) {
		pod.Spec.Affinity = &a
	}
}
