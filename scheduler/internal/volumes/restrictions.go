package volumes

import (
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"github.com/minicp-dev/minicp/internal/podstate"
	"github.com/minicp-dev/minicp/scheduler/framework"
	"github.com/minicp-dev/minicp/scheduler/internal/queue"
)

// Restrictions is the VolumeRestrictions plugin: it keeps pods from sharing a
// ReadWriteOncePod claim, or a disk that one of them writes to.
type Restrictions struct{ *Storage }

// Name implements framework.Plugin.
func (Restrictions) Name() string { return "VolumeRestrictions" }

type restrictionsFilter struct {
	pod       *corev1.Pod
	disks     []*corev1.Volume
	exclusive []*corev1.PersistentVolumeClaim
	// holders are the assigned pods that use one of the exclusive claims.
	holders          []*framework.PodInfo
	diskTaken, inUse *framework.Status
}

// PreFilter implements framework.FilterPlugin.
func (r Restrictions) PreFilter(info *framework.PodInfo, _ framework.Snapshot) (framework.Filter, *framework.Status) {
	f := restrictionsFilter{pod: info.Pod}
	for i := range f.pod.Spec.Volumes {
		if v := &f.pod.Spec.Volumes[i]; v.GCEPersistentDisk != nil || v.AWSElasticBlockStore != nil || v.ISCSI != nil || v.RBD != nil {
			f.disks = append(f.disks, v)
		}
	}
	claims, _ := r.claimsOf(f.pod)
	for _, claim := range claims {
		if !slices.Contains(claim.Spec.AccessModes, corev1.ReadWriteOncePod) {
			continue
		}
		f.exclusive = append(f.exclusive, claim)
		for _, user := range r.cache.ClaimUsers(claim.Namespace, claim.Name) {
			if podstate.UsesClaim(user.Pod, claim) && !slices.Contains(f.holders, user) {
				f.holders = append(f.holders, user)
			}
		}
	}
	if f.disks == nil && f.exclusive == nil {
		return nil, nil
	}
	f.diskTaken = framework.Unschedulable("node(s) had no available disk")
	f.inUse = framework.Unschedulable("node(s) unavailable due to PersistentVolumeClaim with ReadWriteOncePod access mode already in-use by another pod")
	return new(f), nil
}

func (f *restrictionsFilter) holdsClaim(other *corev1.Pod) bool {
	return slices.ContainsFunc(f.exclusive, func(claim *corev1.PersistentVolumeClaim) bool { return podstate.UsesClaim(other, claim) })
}

func (f *restrictionsFilter) holdsDisk(other *corev1.Pod) bool {
	for i := range other.Spec.Volumes {
		if slices.ContainsFunc(f.disks, func(disk *corev1.Volume) bool { return disksConflict(disk, &other.Spec.Volumes[i]) }) {
			return true
		}
	}
	return false
}

func disksConflict(a, b *corev1.Volume) bool {
	switch {
	case a.GCEPersistentDisk != nil && b.GCEPersistentDisk != nil:
		x, y := a.GCEPersistentDisk, b.GCEPersistentDisk
		return x.PDName == y.PDName && (!x.ReadOnly || !y.ReadOnly)
	case a.AWSElasticBlockStore != nil && b.AWSElasticBlockStore != nil:
		return a.AWSElasticBlockStore.VolumeID == b.AWSElasticBlockStore.VolumeID
	case a.ISCSI != nil && b.ISCSI != nil:
		return a.ISCSI.IQN == b.ISCSI.IQN && (!a.ISCSI.ReadOnly || !b.ISCSI.ReadOnly)
	case a.RBD != nil && b.RBD != nil:
		x, y := a.RBD, b.RBD
		return x.RBDPool == y.RBDPool && x.RBDImage == y.RBDImage && (!x.ReadOnly || !y.ReadOnly) &&
			slices.ContainsFunc(x.CephMonitors, func(monitor string) bool { return slices.Contains(y.CephMonitors, monitor) })
	}
	return false
}

func (f *restrictionsFilter) conflictingPods(node *framework.NodeInfo) (forDisks, forClaims []*framework.PodInfo) {
	for i := 0; f.disks != nil && i < len(node.Pods); i++ {
		if f.holdsDisk(node.Pods[i].Pod) {
			forDisks = append(forDisks, node.Pods[i])
		}
	}
	for _, holder := range f.holders {
		if !slices.Contains(node.Removed, holder) {
			forClaims = append(forClaims, holder)
		}
	}
	for _, other := range node.Added {
		if f.holdsClaim(other.Pod) {
			forClaims = append(forClaims, other)
		}
	}
	return forDisks, forClaims
}

func (f *restrictionsFilter) Filter(node *framework.NodeInfo) *framework.Status {
	switch forDisks, forClaims := f.conflictingPods(node); {
	case forDisks != nil:
		return f.diskTaken
	case forClaims != nil:
		return f.inUse
	}
	return nil
}

func (f *restrictionsFilter) Describe(node *framework.NodeInfo) (string, []*framework.PodInfo) {
	var facts []string
	forDisks, forClaims := f.conflictingPods(node)
	if forDisks != nil {
		facts = append(facts, "a pod on the node has the same disk")
	}
	for _, claim := range f.exclusive {
		if slices.ContainsFunc(forClaims, func(other *framework.PodInfo) bool { return podstate.UsesClaim(other.Pod, claim) }) {
			facts = append(facts, "claim "+claim.Name+" is ReadWriteOncePod and in use")
		}
	}
	return strings.Join(facts, "; "), slices.Concat(forDisks, forClaims)
}

func (f *restrictionsFilter) CouldHelp(change framework.Change) bool {
	if gone := removedPod(change); gone != nil {
		return f.holdsDisk(gone) || f.holdsClaim(gone)
	}
	return f.disks != nil && nodeAddedOrRelabeled(change) || touchesClaims(change, f.pod)
}

func (*restrictionsFilter) EventsToRegister() queue.EventKind {
	return queue.AnyEvent &^ queue.PodAdded
}
