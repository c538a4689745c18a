package explain

import (
	"cmp"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// ActionType is a kind of change.
type ActionType string

// The changes to the cluster.
const (
	// Uncordon makes Node schedulable.
	Uncordon ActionType = "Uncordon"
	// Untaint removes Taint from Node.
	Untaint ActionType = "Untaint"
	// RepairNode ends the condition for which Node has Taint.
	RepairNode ActionType = "RepairNode"
	// LabelNode gives Node the label Key=Value.
	LabelNode ActionType = "LabelNode"
	// DeletePod deletes Pod, which has no controller.
	DeletePod ActionType = "DeletePod"
)

// The changes to the pod.
const (
	// CorrectValue replaces the misspelled value Old of the node label Key by Value.
	CorrectValue ActionType = "CorrectValue"
	// CorrectKey replaces the misspelled node label Old by Key.
	CorrectKey ActionType = "CorrectKey"
	// CorrectUnit changes the request Old for the resource Key to Value, which is the same number in a smaller unit.
	CorrectUnit ActionType = "CorrectUnit"
	// LowerRequest lowers the total request Old for the resource Key to Value.
	LowerRequest ActionType = "LowerRequest"
	// Tolerate adds a toleration of Taint.
	Tolerate ActionType = "Tolerate"
	// RemoveSelector removes Key from the nodeSelector.
	RemoveSelector ActionType = "RemoveSelector"
	// PreferNodeAffinity makes the required node affinity preferred.
	PreferNodeAffinity ActionType = "PreferNodeAffinity"
	// PreferAffinity and PreferAntiAffinity do so for the pod affinity terms whose topology key is Key.
	PreferAffinity     ActionType = "PreferAffinity"
	PreferAntiAffinity ActionType = "PreferAntiAffinity"
	// PreferSpread makes the spread over Key ScheduleAnyway.
	PreferSpread ActionType = "PreferSpread"
	// RemoveHostPort gives up the host port Number.
	RemoveHostPort ActionType = "RemoveHostPort"
	// RemoveGates removes the scheduling gates.
	RemoveGates ActionType = "RemoveGates"
	// Preempt lets the pod preempt others, with the priority Number or more.
	Preempt ActionType = "Preempt"
)

// Action is one change of a suggestion, for a program to make. Its type says which fields are set.
type Action struct {
	Type   ActionType    `json:"type"`
	Node   string        `json:"node,omitempty"`
	Pod    *PodRef       `json:"pod,omitempty"`
	Taint  *corev1.Taint `json:"taint,omitempty"`
	Key    string        `json:"key,omitempty"`
	Old    string        `json:"old,omitempty"`
	Value  string        `json:"value,omitempty"`
	Number int32         `json:"number,omitempty"`
}

// ChangesPod reports whether the action is one for EditPod.
func (a Action) ChangesPod() bool { return a.Node == "" && a.Pod == nil }

// EditNode makes a change to its node.
func (a Action) EditNode(node *corev1.Node) {
	taint := a.Taint
	switch a.Type {
	case LabelNode:
		metav1.SetMetaDataLabel(&node.ObjectMeta, a.Key, a.Value)
		return
	case Uncordon:
		node.Spec.Unschedulable, taint = false, &corev1.Taint{Key: corev1.TaintNodeUnschedulable}
	}
	node.Spec.Taints = slices.DeleteFunc(node.Spec.Taints, func(t corev1.Taint) bool { return taint != nil && t.Key == taint.Key })
}

// EditPod makes a change to the spec of the pod, or to the template that it was made from.
func (a Action) EditPod(spec *corev1.PodSpec) {
	affinity := cmp.Or(spec.Affinity, &corev1.Affinity{})
	switch a.Type {
	case CorrectValue, CorrectKey:
		a.correctLabel(spec)
	case CorrectUnit, LowerRequest:
		a.lowerRequest(spec)
	case Tolerate:
		spec.Tolerations = append(spec.Tolerations, corev1.Toleration{Key: a.Taint.Key, Value: a.Taint.Value, Effect: a.Taint.Effect})
	case RemoveSelector:
		delete(spec.NodeSelector, a.Key)
	case PreferNodeAffinity:
		if own := affinity.NodeAffinity; own != nil && own.RequiredDuringSchedulingIgnoredDuringExecution != nil {
			for _, term := range own.RequiredDuringSchedulingIgnoredDuringExecution.NodeSelectorTerms {
				own.PreferredDuringSchedulingIgnoredDuringExecution = append(own.PreferredDuringSchedulingIgnoredDuringExecution,
					corev1.PreferredSchedulingTerm{Weight: 100, Preference: term})
			}
			own.RequiredDuringSchedulingIgnoredDuringExecution = nil
		}
	case PreferAffinity:
		a.prefer(affinity.PodAffinity)
	case PreferAntiAffinity:
		a.prefer((*corev1.PodAffinity)(affinity.PodAntiAffinity))
	case PreferSpread:
		for i := range spec.TopologySpreadConstraints {
			if constraint := &spec.TopologySpreadConstraints[i]; constraint.TopologyKey == a.Key {
				constraint.WhenUnsatisfiable, constraint.MinDomains = corev1.ScheduleAnyway, nil
			}
		}
	case RemoveHostPort:
		for _, c := range slices.Concat(spec.InitContainers, spec.Containers) {
			for i := range c.Ports {
				if c.Ports[i].HostPort == a.Number {
					c.Ports[i].HostPort = 0
				}
			}
		}
	case RemoveGates:
		spec.SchedulingGates = nil
	case Preempt:
		spec.Priority, spec.PreemptionPolicy = &a.Number, nil
	}
}

func (a Action) correctLabel(spec *corev1.PodSpec) {
	if value, has := spec.NodeSelector[a.Old]; has && a.Type == CorrectKey {
		delete(spec.NodeSelector, a.Old)
		spec.NodeSelector[a.Key] = value
	} else if value, has := spec.NodeSelector[a.Key]; has && a.Type == CorrectValue && value == a.Old {
		spec.NodeSelector[a.Key] = a.Value
	}
	if spec.Affinity == nil || spec.Affinity.NodeAffinity == nil || spec.Affinity.NodeAffinity.RequiredDuringSchedulingIgnoredDuringExecution == nil {
		return
	}
	for _, term := range spec.Affinity.NodeAffinity.RequiredDuringSchedulingIgnoredDuringExecution.NodeSelectorTerms {
		for i := range term.MatchExpressions {
			r := &term.MatchExpressions[i]
			if at := slices.Index(r.Values, a.Old); a.Type == CorrectValue && r.Key == a.Key && at >= 0 {
				r.Values[at] = a.Value
			} else if a.Type == CorrectKey && r.Key == a.Old {
				r.Key = a.Key
			}
		}
	}
}

// lowerRequest changes the container that requests the most. Its limit follows if it equals the request, or has the same wrong unit.
func (a Action) lowerRequest(spec *corev1.PodSpec) {
	name := corev1.ResourceName(a.Key)
	old, oldErr := resource.ParseQuantity(a.Old)
	value, err := resource.ParseQuantity(a.Value)
	all := []*corev1.ResourceRequirements{cmp.Or(spec.Resources, &corev1.ResourceRequirements{})}
	for _, containers := range [][]corev1.Container{spec.Containers, spec.InitContainers} {
		for i := range containers {
			all = append(all, &containers[i].Resources)
		}
	}
	// A template may give only a limit, which is then the request too.
	request := func(r *corev1.ResourceRequirements) resource.Quantity {
		if amount, set := r.Requests[name]; set {
			return amount
		}
		return r.Limits[name]
	}
	largest := slices.MaxFunc(all, func(x, y *corev1.ResourceRequirements) int { return new(request(x)).Cmp(request(y)) })
	lowered := request(largest).DeepCopy()
	lowered.Sub(old)
	if lowered.Add(value); err != nil || oldErr != nil || lowered.Sign() <= 0 {
		return
	}
	if limit, set := largest.Limits[name]; set && limit.Equal(request(largest)) {
		largest.Limits[name] = lowered
	} else if set && a.Type == CorrectUnit {
		largest.Limits[name] = InSmallerUnit(name, limit)
	}
	if _, set := largest.Requests[name]; set {
		largest.Requests[name] = lowered
	}
}

// InSmallerUnit returns 500m for a CPU amount of 500, and 512Mi for a memory amount of 512Gi.
func InSmallerUnit(name corev1.ResourceName, amount resource.Quantity) resource.Quantity {
	if name == corev1.ResourceCPU {
		return *resource.NewMilliQuantity(amount.Value(), resource.DecimalSI)
	} else if amount.Format == resource.BinarySI {
		return *resource.NewQuantity(amount.Value()/1024, resource.BinarySI)
	}
	return *resource.NewQuantity(amount.Value()/1000, amount.Format)
}

func (a Action) prefer(affinity *corev1.PodAffinity) {
	if affinity == nil {
		return
	}
	var required []corev1.PodAffinityTerm
	for _, term := range affinity.RequiredDuringSchedulingIgnoredDuringExecution {
		if term.TopologyKey == a.Key {
			affinity.PreferredDuringSchedulingIgnoredDuringExecution = append(affinity.PreferredDuringSchedulingIgnoredDuringExecution,
				corev1.WeightedPodAffinityTerm{Weight: 100, PodAffinityTerm: term})
		} else {
			required = append(required, term)
		}
	}
	affinity.RequiredDuringSchedulingIgnoredDuringExecution = required
}
