package volumes

import (
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	"k8s.io/utils/ptr"

	"github.com/minicp-dev/minicp/internal/features"
	"github.com/minicp-dev/minicp/internal/podstate"
	"github.com/minicp-dev/minicp/scheduler/framework"
	"github.com/minicp-dev/minicp/scheduler/internal/plugins"
	"github.com/minicp-dev/minicp/scheduler/internal/queue"
)

// Limits is the NodeVolumeLimits plugin: it keeps a node's CSI volumes within what
// its CSINode allows.
type Limits struct{ *Storage }

// Name implements framework.Plugin.
func (Limits) Name() string { return "NodeVolumeLimits" }

// An attachable is a CSI volume. One that is not provisioned yet is identified by its claim.
type attachable struct{ driver, handle string }

func (s *Storage) attachablesOf(pod *corev1.Pod) (all []attachable) {
	claims, _ := s.claimsOf(pod)
	for _, claim := range claims {
		if volume := s.volumes.Get("", claim.Spec.VolumeName); volume != nil {
			if csi := volume.Spec.CSI; csi != nil {
				all = append(all, attachable{csi.Driver, csi.VolumeHandle})
			}
		} else if class := s.classOf(claim); class != nil {
			all = append(all, attachable{class.Provisioner, "claim " + claim.Namespace + "/" + claim.Name})
		}
	}
	return all
}

type limitsFilter struct {
	*Storage
	pod   *corev1.Pod
	wants map[string][]string // handles by driver
	// needed are the drivers that forbid nodes on which they are not installed.
	needed []string
	full   *framework.Status
}

// PreFilter implements framework.FilterPlugin.
func (l Limits) PreFilter(pod *framework.PodInfo, _ framework.Snapshot) (framework.Filter, *framework.Status) {
	wants := l.attachablesOf(pod.Pod)
	if len(wants) == 0 {
		return nil, nil
	}
	f := &limitsFilter{Storage: l.Storage, pod: pod.Pod, wants: map[string][]string{}, full: framework.Unschedulable("node(s) exceed max volume count")}
	for _, want := range wants {
		f.wants[want.driver] = append(f.wants[want.driver], want.handle)
		if driver := l.drivers.Get("", want.driver); driver != nil && ptr.Deref(driver.Spec.PreventPodSchedulingIfMissing, false) &&
			features.Enabled(features.VolumeLimitScaling) {
			f.needed = append(f.needed, want.driver)
		}
	}
	return f, nil
}

type excess struct {
	driver             string
	missing            bool
	wants, has, allows int
}

func (f *limitsFilter) excess(node *framework.NodeInfo) (excess, bool) {
	var installed []storagev1.CSINodeDriver
	if csiNode := f.csiNodes.Get("", node.Node.Name); csiNode != nil {
		installed = csiNode.Spec.Drivers
	}
	for _, name := range f.needed {
		if !slices.ContainsFunc(installed, func(driver storagev1.CSINodeDriver) bool { return driver.Name == name }) {
			return excess{driver: name, missing: true}, true
		}
	}
	for _, driver := range installed {
		if f.wants[driver.Name] == nil || driver.Allocatable == nil || driver.Allocatable.Count == nil {
			continue
		}
		attached := f.attached(node, driver.Name)
		has := len(attached)
		for _, handle := range f.wants[driver.Name] {
			attached[handle] = true
		}
		if allows := int(*driver.Allocatable.Count); len(attached) > max(has, allows) {
			return excess{driver: driver.Name, wants: len(attached) - has, has: has, allows: allows}, true
		}
	}
	return excess{}, false
}

// attached returns the volumes of the node's pods, and those that still have a VolumeAttachment but no pod.
func (f *limitsFilter) attached(node *framework.NodeInfo, driver string) map[string]bool {
	handles := map[string]bool{}
	for _, attachment := range f.attachmentsOn(node.Node.Name) {
		volume := f.volumes.Get("", ptr.Deref(attachment.Spec.Source.PersistentVolumeName, ""))
		if attachment.Spec.Attacher == driver && volume != nil && volume.Spec.CSI != nil {
			handles[volume.Spec.CSI.VolumeHandle] = true
		}
	}
	for _, pod := range node.Pods {
		for _, a := range f.attachablesOf(pod.Pod) {
			if a.driver == driver {
				handles[a.handle] = true
			}
		}
	}
	return handles
}

func (f *limitsFilter) Filter(node *framework.NodeInfo) *framework.Status {
	switch e, exceeds := f.excess(node); {
	case !exceeds:
		return nil
	case e.missing:
		return framework.Unresolvable(e.driver + " CSI driver is not installed on the node")
	}
	return f.full
}

func (f *limitsFilter) Describe(node *framework.NodeInfo) (string, []*framework.PodInfo) {
	e, _ := f.excess(node)
	if e.missing {
		return "the node's CSINode does not list " + e.driver, nil
	}
	users := plugins.SelectSorted(node.Pods, func(pod *framework.PodInfo) bool {
		return slices.ContainsFunc(f.attachablesOf(pod.Pod), func(a attachable) bool { return a.driver == e.driver })
	})
	return fmt.Sprintf("wants %d more of driver %s's volumes, the node has %d of at most %d", e.wants, e.driver, e.has, e.allows), users
}

func (f *limitsFilter) CouldHelp(change framework.Change) bool {
	switch change.Latest().(type) {
	case *storagev1.CSINode, *storagev1.CSIDriver:
		return true
	case *storagev1.VolumeAttachment:
		return change.New == nil
	case *corev1.Node:
		return change.Old == nil
	}
	if gone := removedPod(change); gone != nil {
		return len(podstate.ClaimNames(gone)) > 0
	}
	return touchesClaims(change, f.pod)
}

func (*limitsFilter) EventsToRegister() queue.EventKind { return queue.AnyEvent &^ queue.PodAdded }
