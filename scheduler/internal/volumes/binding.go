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
	configv1 "k8s.io/kube-scheduler/config/v1"
	"k8s.io/utils/ptr"

	"github.com/minicp-dev/minicp/internal/claimstate"
	"github.com/minicp-dev/minicp/internal/kube"
	"github.com/minicp-dev/minicp/internal/saturate"
	"github.com/minicp-dev/minicp/scheduler/framework"
	"github.com/minicp-dev/minicp/scheduler/internal/plugins"
	"github.com/minicp-dev/minicp/scheduler/internal/queue"
)

const (
	reasonAffinity      = "node(s) didn't match PersistentVolume's node affinity"
	reasonNoVolume      = "node(s) didn't find available persistent volumes to bind"
	reasonNoSpace       = "node(s) did not have enough free storage"
	reasonVolumeMissing = "node(s) unavailable due to one or more pvc(s) bound to non-existent pv(s)"
)

// Binding is the VolumeBinding plugin. A node must match the node affinity of the pod's bound volumes, and each
// WaitForFirstConsumer claim must find a volume there or be provisionable there.
type Binding struct {
	*Storage
	// Shape maps the utilization of a node's storage to a score. Nil prefers the lowest utilization.
	Shape []configv1.UtilizationShapePoint
}

// Name implements framework.Plugin.
func (Binding) Name() string { return "VolumeBinding" }

type bindingFilter struct {
	pod             *corev1.Pod
	preFilterDetail string // for explanations
	bound           []boundClaim
	unbound         []*unboundClaim
}

type boundClaim struct {
	claim        *corev1.PersistentVolumeClaim
	volume       *corev1.PersistentVolume // nil if it was deleted
	nodeAffinity nodeAffinity
}

type unboundClaim struct {
	*corev1.PersistentVolumeClaim
	class *storagev1.StorageClass
	// selected is the claim's selected-node, if provisioning has started.
	selected   string
	candidates candidates
	// tracked is set if the driver publishes CSIStorageCapacities. capacities has those that are large enough.
	tracked    bool
	capacities []storageCapacity
}

// storageCapacity is a parsed CSIStorageCapacity.
type storageCapacity struct {
	topology labels.Selector
	bytes    int64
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
			f.bound = append(f.bound, boundClaim{claim, volume, nodeAffinityOf(volume)})
		case claim.Spec.VolumeName == "" && claimstate.DelaysBinding(class):
			f.unbound = append(f.unbound, s.unboundClaim(claim, class))
		default:
			immediate = append(immediate, whyUnbound(claim, class))
		}
	}
	if len(immediate) > 0 {
		f.preFilterDetail = strings.Join(immediate, "; ")
		return f, framework.Unresolvable("pod has unbound immediate PersistentVolumeClaims")
	}
	// Match small claims first, so that they do not take the volumes that large ones need.
	slices.SortStableFunc(f.unbound, func(a, b *unboundClaim) int {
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

func (s *Storage) unboundClaim(claim *corev1.PersistentVolumeClaim, class *storagev1.StorageClass) *unboundClaim {
	w := &unboundClaim{PersistentVolumeClaim: claim, class: class, selected: claim.Annotations[volumehelper.AnnSelectedNode]}
	if assumed := s.assumed[claim.UID]; assumed != nil {
		w.selected = cmp.Or(assumed.node, w.selected)
	}
	if w.selected == "" {
		w.candidates = s.candidatesFor(claim, class.Name)
	}
	size := claim.Spec.Resources.Requests.Storage()
	if driver := s.drivers.Get("", class.Provisioner); driver != nil && ptr.Deref(driver.Spec.StorageCapacity, false) && !size.IsZero() {
		w.tracked = true
		for _, capacity := range s.capacities.List() {
			if limit := cmp.Or(capacity.MaximumVolumeSize, capacity.Capacity); capacity.StorageClassName == class.Name && limit != nil && size.Cmp(*limit) <= 0 {
				w.capacities = append(w.capacities, storageCapacity{kube.Selector(capacity.NodeTopology), saturate.Value(*cmp.Or(capacity.Capacity, limit))})
			}
		}
	}
	return w
}

// A conflict is why one claim rules out a node. Its detail is formatted only for explanations.
type conflict struct {
	reason string
	detail func() string
}

// findVolumes returns a volume for each unbound claim, or nil for a claim that must be provisioned.
func (f *bindingFilter) findVolumes(node *corev1.Node) (chosen []*corev1.PersistentVolume, conflicts []conflict) {
	for _, b := range f.bound {
		switch {
		case b.volume == nil:
			conflicts = append(conflicts, conflict{reasonVolumeMissing, func() string {
				return fmt.Sprintf("volume %s of claim %s does not exist", b.claim.Spec.VolumeName, b.claim.Name)
			}})
		case !b.nodeAffinity.has(node):
			conflicts = append(conflicts, conflict{reasonAffinity, func() string {
				return fmt.Sprintf("volume %s of claim %s wants %s", b.volume.Name, b.claim.Name, plugins.UnmetTerms(b.volume.Spec.NodeAffinity.Required, node))
			}})
		}
	}
	for _, w := range f.unbound {
		volume := w.candidates.pick(node, chosen)
		if chosen = append(chosen, volume); volume != nil {
			continue
		}
		if reason, why := w.whyNotProvisionable(node); reason != "" {
			conflicts = append(conflicts, conflict{reason, func() string {
				return fmt.Sprintf("no volume on the node matches claim %s (%s, class %s), and %s",
					w.Name, w.Spec.Resources.Requests.Storage(), w.class.Name, why)
			}})
		}
	}
	return chosen, conflicts
}

func (w *unboundClaim) whyNotProvisionable(node *corev1.Node) (reason, why string) {
	switch {
	case w.selected != "" && w.selected != node.Name:
		return reasonNoVolume, "one is being provisioned for node " + w.selected
	case w.candidates.preBound:
		return reasonNoVolume, "a volume on another node is reserved for it"
	case w.class.Provisioner == "" || w.class.Provisioner == volumehelper.NotSupportedProvisioner:
		return reasonNoVolume, "the class has no provisioner"
	case !claimstate.AllowsNode(w.class, node):
		return reasonNoVolume, "the class's allowedTopologies leave the node out"
	case w.tracked && w.capacityOn(node) == nil:
		return reasonNoSpace, "no CSIStorageCapacity for the node is large enough"
	}
	return "", ""
}

// capacityOn returns the largest capacity that a node can use, or nil.
func (w *unboundClaim) capacityOn(node *corev1.Node) (largest *storageCapacity) {
	for i := range w.capacities {
		if c := &w.capacities[i]; c.topology.Matches(labels.Set(node.Labels)) && (largest == nil || c.bytes > largest.bytes) {
			largest = c
		}
	}
	return largest
}

func (f *bindingFilter) Filter(node *framework.NodeInfo) *framework.Status {
	_, conflicts := f.findVolumes(node.Node)
	if len(conflicts) == 0 {
		return nil
	}
	status := framework.Unresolvable()
	for _, o := range conflicts {
		if !slices.Contains(status.Reasons, o.reason) {
			status.Reasons = append(status.Reasons, o.reason)
		}
	}
	return status
}

func (f *bindingFilter) DescribePreFilter() string { return f.preFilterDetail }

func (f *bindingFilter) Describe(node *framework.NodeInfo) (string, []*framework.PodInfo) {
	_, conflicts := f.findVolumes(node.Node)
	facts := make([]string, len(conflicts))
	for i, o := range conflicts {
		facts[i] = o.detail()
	}
	return strings.Join(facts, "; "), nil
}

func (f *bindingFilter) CouldHelp(change framework.Change) bool {
	switch object := change.Latest().(type) {
	case *corev1.Pod:
		return false
	case *corev1.Node:
		return nodeAddedOrRelabeled(change) && len(f.bound)+len(f.unbound) > 0
	case *storagev1.StorageClass:
		return true
	case *storagev1.CSIDriver, *storagev1.CSIStorageCapacity:
		return slices.ContainsFunc(f.unbound, func(w *unboundClaim) bool { return w.tracked })
	case *corev1.PersistentVolume:
		offered := change.New != nil && object.Spec.ClaimRef == nil
		if offered && slices.ContainsFunc(f.unbound, func(w *unboundClaim) bool { return w.class.Name == volumehelper.GetPersistentVolumeClass(object) }) ||
			slices.ContainsFunc(f.bound, func(b boundClaim) bool { return b.claim.Spec.VolumeName == object.Name }) {
			return true
		}
	}
	return touchesClaims(change, f.pod)
}

func (*bindingFilter) EventsToRegister() queue.EventKind {
	return queue.NodeChanged | queue.ObjectChanged
}
