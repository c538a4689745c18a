package volumes

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	"k8s.io/apimachinery/pkg/labels"
	volumehelper "k8s.io/component-helpers/storage/volume"
	"k8s.io/utils/ptr"

	"github.com/minicp-dev/minicp/internal/kube"
	"github.com/minicp-dev/minicp/scheduler/framework"
	"github.com/minicp-dev/minicp/scheduler/internal/plugins"
	"github.com/minicp-dev/minicp/scheduler/internal/queue"
)

const (
	reasonAffinity = "node(s) didn't match PersistentVolume's node affinity"
	reasonNoVolume = "node(s) didn't find available persistent volumes to bind"
	reasonNoSpace  = "node(s) did not have enough free storage"
	reasonVanished = "node(s) unavailable due to one or more pvc(s) bound to non-existent pv(s)"
)

// Binding is the VolumeBinding plugin: a node must reach the pod's bound volumes,
// and be able to get one for each claim that waits for its first consumer.
type Binding struct{ *Storage }

// Name implements framework.Plugin.
func (Binding) Name() string { return "VolumeBinding" }

type bindingFilter struct {
	pod     *corev1.Pod
	refused string // what an explanation adds to the refusal
	bound   []boundClaim
	waiting []*waitingClaim
}

type boundClaim struct {
	claim  *corev1.PersistentVolumeClaim
	volume *corev1.PersistentVolume // nil if it has gone
	reach  reach
}

type waitingClaim struct {
	*corev1.PersistentVolumeClaim
	class *storagev1.StorageClass
	// selected is the node for which provisioning has been asked already.
	selected string
	shelf    shelf
	// capacities are those that are large enough, if the driver publishes any.
	tracked    bool
	capacities []labels.Selector
}

// PreFilter implements framework.FilterPlugin.
func (b Binding) PreFilter(pod *framework.PodInfo, _ framework.Snapshot) (framework.Filter, *framework.Status) {
	if f, status := b.prepare(pod.Pod); f != nil {
		return f, status
	}
	return nil, nil
}

func (s *Storage) prepare(pod *corev1.Pod) (*bindingFilter, *framework.Status) {
	claims, problem := s.claimsOf(pod)
	if len(claims) == 0 && problem == nil {
		return nil, nil
	}
	f := &bindingFilter{pod: pod}
	if problem != nil {
		return f, framework.Unresolvable(problem.Error())
	}
	var immediate []string
	for _, claim := range claims {
		switch class := s.classOf(claim); {
		case claim.Status.Phase == corev1.ClaimLost:
			return f, framework.Unresolvable(fmt.Sprintf("persistentvolumeclaim %q bound to non-existent persistentvolume %q", claim.Name, claim.Spec.VolumeName))
		case claim.DeletionTimestamp != nil:
			return f, framework.Unresolvable(fmt.Sprintf("persistentvolumeclaim %q is being deleted", claim.Name))
		case fullyBound(claim):
			volume := s.volumes.Get("", claim.Spec.VolumeName)
			f.bound = append(f.bound, boundClaim{claim, volume, reachOf(volume)})
		case claim.Spec.VolumeName == "" && class != nil && ptr.Deref(class.VolumeBindingMode, "") == storagev1.VolumeBindingWaitForFirstConsumer:
			f.waiting = append(f.waiting, s.waitingClaim(claim, class))
		default:
			immediate = append(immediate, whyUnbound(claim, class))
		}
	}
	if len(immediate) > 0 {
		f.refused = strings.Join(immediate, "; ")
		return f, framework.Unresolvable("pod has unbound immediate PersistentVolumeClaims")
	}
	// Small claims choose first, each the smallest volume that will do.
	slices.SortStableFunc(f.waiting, func(a, b *waitingClaim) int {
		return a.Spec.Resources.Requests.Storage().Cmp(*b.Spec.Resources.Requests.Storage())
	})
	return f, nil
}

func whyUnbound(claim *corev1.PersistentVolumeClaim, class *storagev1.StorageClass) string {
	switch name := volumehelper.GetPersistentVolumeClaimClass(claim); {
	case claim.Spec.VolumeName != "":
		return fmt.Sprintf("claim %s is not yet bound to volume %s", claim.Name, claim.Spec.VolumeName)
	case name == "":
		return fmt.Sprintf("claim %s is not bound and has no storage class", claim.Name)
	case class == nil:
		return fmt.Sprintf("claim %s is not bound, and its storage class %s does not exist", claim.Name, name)
	default:
		return fmt.Sprintf("claim %s is not bound, and its storage class %s binds without regard to pods", claim.Name, name)
	}
}

func (s *Storage) waitingClaim(claim *corev1.PersistentVolumeClaim, class *storagev1.StorageClass) *waitingClaim {
	w := &waitingClaim{PersistentVolumeClaim: claim, class: class, selected: claim.Annotations[volumehelper.AnnSelectedNode]}
	if promised := s.promises[claim.UID]; promised != nil {
		w.selected = cmp.Or(promised.node, w.selected)
	}
	if w.selected == "" {
		w.shelf = s.shelfFor(claim, class.Name)
	}
	size := claim.Spec.Resources.Requests.Storage()
	if driver := s.drivers.Get("", class.Provisioner); driver != nil && ptr.Deref(driver.Spec.StorageCapacity, false) && !size.IsZero() {
		w.tracked = true
		for _, capacity := range s.capacities.List() {
			if limit := cmp.Or(capacity.MaximumVolumeSize, capacity.Capacity); capacity.StorageClassName == class.Name && limit != nil && size.Cmp(*limit) <= 0 {
				w.capacities = append(w.capacities, kube.Selector(capacity.NodeTopology))
			}
		}
	}
	return w
}

// An obstacle is why one claim rules a node out. Its words are made only when asked for.
type obstacle struct {
	reason string
	words  func() string
}

// plan returns a volume for each waiting claim, or nil where one is to be provisioned.
func (f *bindingFilter) plan(node *corev1.Node) (chosen []*corev1.PersistentVolume, obstacles []obstacle) {
	for _, b := range f.bound {
		switch {
		case b.volume == nil:
			obstacles = append(obstacles, obstacle{reasonVanished, func() string {
				return fmt.Sprintf("volume %s of claim %s does not exist", b.claim.Spec.VolumeName, b.claim.Name)
			}})
		case !b.reach.has(node):
			obstacles = append(obstacles, obstacle{reasonAffinity, func() string {
				return fmt.Sprintf("volume %s of claim %s wants %s", b.volume.Name, b.claim.Name, plugins.UnmetTerms(b.volume.Spec.NodeAffinity.Required, node))
			}})
		}
	}
	for _, w := range f.waiting {
		volume := w.shelf.pick(node, chosen)
		if chosen = append(chosen, volume); volume != nil {
			continue
		}
		if reason, why := w.unprovisionable(node); reason != "" {
			obstacles = append(obstacles, obstacle{reason, func() string {
				return fmt.Sprintf("no volume within the node's reach suits claim %s (%s, class %s), and %s",
					w.Name, w.Spec.Resources.Requests.Storage(), w.class.Name, why)
			}})
		}
	}
	return chosen, obstacles
}

func (w *waitingClaim) unprovisionable(node *corev1.Node) (reason, why string) {
	switch {
	case w.selected != "" && w.selected != node.Name:
		return reasonNoVolume, "one is being provisioned for node " + w.selected
	case w.shelf.spokenFor:
		return reasonNoVolume, "a volume elsewhere is set aside for it"
	case w.class.Provisioner == "" || w.class.Provisioner == volumehelper.NotSupportedProvisioner:
		return reasonNoVolume, "the class has no provisioner"
	case !allows(w.class.AllowedTopologies, node):
		return reasonNoVolume, "the class's allowedTopologies leave the node out"
	case w.tracked && !slices.ContainsFunc(w.capacities, func(topology labels.Selector) bool { return topology.Matches(labels.Set(node.Labels)) }):
		return reasonNoSpace, "no CSIStorageCapacity for the node is large enough"
	}
	return "", ""
}

func allows(terms []corev1.TopologySelectorTerm, node *corev1.Node) bool {
	unmet := func(r corev1.TopologySelectorLabelRequirement) bool {
		value, ok := node.Labels[r.Key]
		return !ok || !slices.Contains(r.Values, value)
	}
	return len(terms) == 0 || slices.ContainsFunc(terms, func(term corev1.TopologySelectorTerm) bool {
		return len(term.MatchLabelExpressions) > 0 && !slices.ContainsFunc(term.MatchLabelExpressions, unmet)
	})
}

func (f *bindingFilter) Filter(node *framework.NodeInfo) *framework.Status {
	_, obstacles := f.plan(node.Node)
	if len(obstacles) == 0 {
		return nil
	}
	status := framework.Unresolvable()
	for _, o := range obstacles {
		if !slices.Contains(status.Reasons, o.reason) {
			status.Reasons = append(status.Reasons, o.reason)
		}
	}
	return status
}

func (f *bindingFilter) DescribeRefusal() string { return f.refused }

func (f *bindingFilter) Describe(node *framework.NodeInfo) (string, []*framework.PodInfo) {
	_, obstacles := f.plan(node.Node)
	facts := make([]string, len(obstacles))
	for i, o := range obstacles {
		facts[i] = o.words()
	}
	return strings.Join(facts, "; "), nil
}

func (f *bindingFilter) CouldHelp(change framework.Change) bool {
	switch object := change.Latest().(type) {
	case *corev1.Pod:
		return false
	case *corev1.Node:
		return offersNode(change) && len(f.bound)+len(f.waiting) > 0
	case *storagev1.StorageClass:
		return true
	case *storagev1.CSIDriver, *storagev1.CSIStorageCapacity:
		return slices.ContainsFunc(f.waiting, func(w *waitingClaim) bool { return w.tracked })
	case *corev1.PersistentVolume:
		offered := change.New != nil && object.Spec.ClaimRef == nil && object.Status.Phase == corev1.VolumeAvailable
		if offered && slices.ContainsFunc(f.waiting, func(w *waitingClaim) bool { return w.class.Name == volumehelper.GetPersistentVolumeClass(object) }) ||
			slices.ContainsFunc(f.bound, func(b boundClaim) bool { return b.claim.Spec.VolumeName == object.Name }) {
			return true
		}
	}
	return touchesClaims(change, f.pod)
}

func (*bindingFilter) Topics() queue.Topic { return queue.NodeChanged | queue.ObjectChanged }
