package twin

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/client-go/kubernetes"

	"github.com/minicp-dev/minicp/controlplane/readiness"
	"github.com/minicp-dev/minicp/internal/imported"
	"github.com/minicp-dev/minicp/internal/podstate"
)

// ownerIsAbsent reports whether a pod's controller does not run here: the source lacks it, or it is an operator.
func ownerIsAbsent(pod *corev1.Pod) bool {
	owner := metav1.GetControllerOfNoCopy(pod)
	return owner != nil && owner.Kind != "Node" && imported.OwnerMissing(pod, owner.UID)
}

// replaceLostPods does what the absent owners would. A ReplicaSet or a Job replaces a pod at once, and any other once it has gone.
func (s *simulation) replaceLostPods(ctx context.Context) error {
	for replaced := true; replaced; {
		s.mu.Lock()
		lost := s.lost
		s.lost = nil
		s.mu.Unlock()
		var waiting, replacements []*corev1.Pod
		for _, pod := range lost {
			replacement := asNew(pod)
			replacement.OwnerReferences, replacement.Annotations[imported.MissingOwnersAnnotation] = pod.OwnerReferences, pod.Annotations[imported.MissingOwnersAnnotation]
			switch kind := metav1.GetControllerOfNoCopy(pod).Kind; {
			case kind == "DaemonSet" && s.node(pod.Spec.NodeName) == nil:
			case (kind == "ReplicaSet" || kind == "Job") && pod.GenerateName != "":
				replacement.Name, replacement.GenerateName = "", pod.GenerateName
				replacements = append(replacements, replacement)
			case s.pod(pod.Namespace, pod.Name) == nil:
				replacements = append(replacements, replacement)
			default:
				waiting = append(waiting, pod)
			}
		}
		s.mu.Lock()
		s.lost = append(s.lost, waiting...)
		s.mu.Unlock()
		if replaced = len(replacements) > 0; replaced {
			if err := s.createPods(ctx, replacements); err != nil {
				return err
			}
		}
	}
	return nil
}

// createPods ignores rejections, as a controller would. The summary then shows that the pod is missing.
func (s *simulation) createPods(ctx context.Context, pods []*corev1.Pod) error {
	return s.write(ctx, func(kubernetes.Interface) error {
		for _, pod := range pods {
			_, _ = s.env.API.Create(ctx, pod)
		}
		return nil
	})
}

// asNew returns a pod as it would be sent to be created, without what a server and its components have added.
func asNew(saved *corev1.Pod) *corev1.Pod {
	pod := &corev1.Pod{
		ObjectMeta: metav1.ObjectMeta{Namespace: saved.Namespace, Name: saved.Name, Labels: maps.Clone(saved.Labels), Annotations: labels.Merge(saved.Annotations, nil)},
		Spec:       *saved.Spec.DeepCopy(),
	}
	for _, key := range []string{imported.FrozenAnnotation, imported.MissingOwnersAnnotation, corev1.MirrorPodAnnotationKey} {
		delete(pod.Annotations, key)
	}
	spec := &pod.Spec
	spec.NodeName, spec.EphemeralContainers, spec.Priority, spec.PreemptionPolicy, spec.Overhead = "", nil, nil, nil, nil
	// The server has merged these keys into the selectors, and rejects a pod that has them in both places.
	unmerged := func(keys []string, selector *metav1.LabelSelector) []string {
		return slices.DeleteFunc(keys, func(key string) bool {
			return selector != nil && slices.ContainsFunc(selector.MatchExpressions, func(r metav1.LabelSelectorRequirement) bool { return r.Key == key })
		})
	}
	for i := range spec.TopologySpreadConstraints {
		constraint := &spec.TopologySpreadConstraints[i]
		constraint.MatchLabelKeys = unmerged(constraint.MatchLabelKeys, constraint.LabelSelector)
	}
	affinity := cmp.Or(spec.Affinity, &corev1.Affinity{})
	for _, rules := range []*corev1.PodAffinity{affinity.PodAffinity, (*corev1.PodAffinity)(affinity.PodAntiAffinity)} {
		if rules == nil {
			continue
		}
		var terms []*corev1.PodAffinityTerm
		for i := range rules.RequiredDuringSchedulingIgnoredDuringExecution {
			terms = append(terms, &rules.RequiredDuringSchedulingIgnoredDuringExecution[i])
		}
		for i := range rules.PreferredDuringSchedulingIgnoredDuringExecution {
			terms = append(terms, &rules.PreferredDuringSchedulingIgnoredDuringExecution[i].PodAffinityTerm)
		}
		for _, term := range terms {
			term.MatchLabelKeys, term.MismatchLabelKeys = unmerged(term.MatchLabelKeys, term.LabelSelector), unmerged(term.MismatchLabelKeys, term.LabelSelector)
		}
	}
	return pod
}

// podOfAbsent returns the pod that best shows the state of a workload which is known only as its pods' owner, or nil.
func (s *simulation) podOfAbsent(ctx context.Context, ref readiness.Ref) *corev1.Pod {
	if resolved, _, err := s.readiness.Resolve(ctx, ref); err == nil {
		ref = resolved
	}
	kind, _, _ := strings.Cut(ref.Kind, ".")
	var own []*corev1.Pod
	for _, pod := range s.pods(cmp.Or(ref.Namespace, metav1.NamespaceDefault)) {
		owner := s.workloadOf(pod)
		if owner.Name == ref.Name && (strings.EqualFold(owner.Kind, kind) || strings.EqualFold(owner.Kind+"s", kind)) &&
			owner.Kind != "Pod" && s.workload(owner) == nil && podstate.Active(pod) {
			own = append(own, pod)
		}
	}
	if own == nil {
		return nil
	}
	pending := slices.IndexFunc(own, func(pod *corev1.Pod) bool { return pod.Spec.NodeName == "" })
	if pending >= 0 {
		return own[pending]
	}
	return own[max(slices.IndexFunc(own, func(pod *corev1.Pod) bool { return !podstate.Ready(pod) }), 0)]
}

// explainAbsent explains a workload that a dump lacks by one of its pods. It returns nil if there is none.
func (t *Twin) explainAbsent(ctx context.Context, ref readiness.Ref) (*Explanation, error) {
	view, err := t.asFound(ctx)
	if err != nil {
		return nil, err
	}
	pod := view.podOfAbsent(ctx, ref)
	if pod == nil {
		return nil, nil
	}
	e, err := t.Explain(ctx, podRef(pod))
	if err == nil {
		e.Notes = append(e.Notes, fmt.Sprintf("The dump lacks %s, so this is about one of its pods.", view.workloadOf(pod)))
	}
	return e, err
}
