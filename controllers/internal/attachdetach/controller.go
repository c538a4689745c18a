// Package attachdetach is the attach-detach controller for CSI volumes, and a simulated external attacher.
//
// A pod's volume takes these steps, each planned from the API's state:
//
//  1. The volume's sync creates a VolumeAttachment, unless the volume can be on only one node and is on another.
//  2. The attacher sets the attachment's status.attached.
//  3. The node's sync adds the volume to the node's volumesAttached, and the kubelet starts the pod.
//  4. When no pod on the node needs the volume and the kubelet has removed it from volumesInUse, the node's sync
//     removes it from volumesAttached and deletes the attachment.
//
// Syncing by volume keeps two nodes from getting the same volume. Syncing by node batches the node's status writes.
package attachdetach

import (
	"slices"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/minicp-dev/minicp/internal/claimstate"
	"github.com/minicp-dev/minicp/internal/component"
	"github.com/minicp-dev/minicp/internal/informer"
	"github.com/minicp-dev/minicp/internal/kube"
	"github.com/minicp-dev/minicp/internal/podstate"
	"github.com/minicp-dev/minicp/internal/reconcile"
)

type controller struct {
	nodes   informer.Cache[*corev1.Node]
	claims  informer.Cache[*corev1.PersistentVolumeClaim]
	volumes informer.Cache[*corev1.PersistentVolume]
	drivers informer.Cache[*storagev1.CSIDriver]

	podsOnNode          func(node string) []*corev1.Pod
	podsOfClaim         func(claim string) []*corev1.Pod
	claimsOfVolume      func(volume string) []*corev1.PersistentVolumeClaim
	volumesNamed        func(uniqueName string) []*corev1.PersistentVolume
	attachmentsOnNode   func(node string) []*storagev1.VolumeAttachment
	attachmentsOfVolume func(volume string) []*storagev1.VolumeAttachment

	volumeQueue *reconcile.Runner[corev1.UniqueVolumeName]
	nodeQueue   *reconcile.Runner[string]

	mu sync.Mutex
	// warned and detachRequested carry state from one sync of a volume, or of a node, to the next.
	warned          map[corev1.UniqueVolumeName]warnings
	detachRequested map[string]map[string]time.Time
}

// New returns the attach-detach controller.
func New(env component.Env) component.Runnable {
	core, storage := env.Informers.Core().V1(), env.Informers.Storage().V1()
	pods, attachments := informer.CacheOf[*corev1.Pod](core.Pods()), informer.CacheOf[*storagev1.VolumeAttachment](storage.VolumeAttachments())
	c := &controller{
		nodes:       informer.CacheOf[*corev1.Node](core.Nodes()),
		claims:      informer.CacheOf[*corev1.PersistentVolumeClaim](core.PersistentVolumeClaims()),
		volumes:     informer.CacheOf[*corev1.PersistentVolume](core.PersistentVolumes()),
		drivers:     informer.CacheOf[*storagev1.CSIDriver](storage.CSIDrivers()),
		podsOnNode:  pods.Index("claimstate.NodeKey", claimstate.NodeKey),
		podsOfClaim: pods.Index("claimstate.Keys", claimstate.Keys),
		warned:      map[corev1.UniqueVolumeName]warnings{}, detachRequested: map[string]map[string]time.Time{},
	}
	c.claimsOfVolume = c.claims.Index("claimstate.VolumeNameKey", claimstate.VolumeNameKey)
	c.volumesNamed = c.volumes.Index("attachdetach.uniqueName", func(volume *corev1.PersistentVolume) []string {
		return []string{string(claimstate.UniqueName(volume))}
	})
	c.attachmentsOnNode = attachments.Index("attachdetach.node", func(attachment *storagev1.VolumeAttachment) []string {
		if !claimstate.ControllerCreated(attachment) {
			return nil
		}
		return []string{attachment.Spec.NodeName}
	})
	c.attachmentsOfVolume = attachments.Index("attachdetach.volume", func(attachment *storagev1.VolumeAttachment) []string {
		if !claimstate.ControllerCreated(attachment) {
			return nil
		}
		return []string{*attachment.Spec.Source.PersistentVolumeName}
	})
	c.volumeQueue = reconcile.NewRunner(env, reconcile.Options{}, c.syncVolume)
	c.nodeQueue = reconcile.NewRunner(env, reconcile.Options{}, c.syncNode)
	c.volumeQueue.RetryWhenAdmissionChanges()

	pods.OnChange(c.podChanged)
	c.nodes.OnChange(c.nodeChanged)
	c.claims.OnChange(func(old, claim *corev1.PersistentVolumeClaim) {
		if old == nil || claim == nil || old.Status.Phase != claim.Status.Phase {
			c.enqueueVolume(c.volumes.Get("", informer.Latest(old, claim).Spec.VolumeName))
		}
	})
	c.volumes.OnChange(func(old, volume *corev1.PersistentVolume) { c.enqueueVolume(informer.Latest(old, volume)) })
	c.drivers.OnChange(func(_, _ *storagev1.CSIDriver) {
		for _, volume := range c.volumes.List() {
			c.enqueueVolume(volume)
		}
	})
	attachments.OnChange(func(old, current *storagev1.VolumeAttachment) {
		if attachment := informer.Latest(old, current); claimstate.ControllerCreated(attachment) {
			c.nodeQueue.Add(attachment.Spec.NodeName)
			c.enqueueVolume(c.volumes.Get("", *attachment.Spec.Source.PersistentVolumeName))
		}
	})
	return component.Group{c.volumeQueue, c.nodeQueue}
}

// enqueueVolume queues a CSI volume, which may be nil, and the nodes that it is attached to.
func (c *controller) enqueueVolume(volume *corev1.PersistentVolume) {
	name := claimstate.UniqueName(volume)
	if name == "" {
		return
	}
	c.volumeQueue.Add(name)
	for _, attachment := range c.attachmentsOfVolume(volume.Name) {
		c.nodeQueue.Add(attachment.Spec.NodeName)
	}
}

func (c *controller) enqueueVolumesOf(pod *corev1.Pod) {
	for _, name := range podstate.ClaimNames(pod) {
		if claim := c.claims.Get(pod.Namespace, name); claim != nil {
			c.enqueueVolume(c.volumes.Get("", claim.Spec.VolumeName))
		}
	}
}

func (c *controller) podChanged(old, current *corev1.Pod) {
	pod := informer.Latest(old, current)
	if pod.Spec.NodeName == "" || !claimstate.UsesClaims(pod) || needsVolumes(old) == needsVolumes(current) {
		return
	}
	c.enqueueVolumesOf(pod)
	if len(c.attachmentsOnNode(pod.Spec.NodeName)) > 0 {
		c.nodeQueue.Add(pod.Spec.NodeName)
	}
}

func (c *controller) nodeChanged(old, current *corev1.Node) {
	node := informer.Latest(old, current)
	if len(node.Status.VolumesAttached) > 0 || len(c.attachmentsOnNode(node.Name)) > 0 {
		c.nodeQueue.Add(node.Name)
	}
	if managed(old) != managed(current) {
		for _, pod := range c.podsOnNode(node.Name) {
			c.enqueueVolumesOf(pod)
		}
	}
}

// managed reports whether a node, which may be nil, leaves attaching to this controller.
func managed(node *corev1.Node) bool {
	return node != nil && metav1.HasAnnotation(node.ObjectMeta, claimstate.ControllerManagedAttach)
}

// needsVolumes reports whether a pod, which may be nil, is on a node and has not terminated.
func needsVolumes(pod *corev1.Pod) bool {
	if pod == nil || pod.Spec.NodeName == "" || podstate.Finished(pod) {
		return false
	}
	running := func(status corev1.ContainerStatus) bool { return status.State.Running != nil }
	return pod.DeletionTimestamp == nil ||
		slices.ContainsFunc(pod.Status.ContainerStatuses, running) || slices.ContainsFunc(pod.Status.InitContainerStatuses, running)
}

// A use is one pod's need for an attachable volume.
type use struct {
	pod    *corev1.Pod
	volume *corev1.PersistentVolume
}

func (u use) attachmentName() string {
	return claimstate.AttachmentName(claimstate.UniqueName(u.volume), u.pod.Spec.NodeName)
}

func (c *controller) usesOf(pod *corev1.Pod) (uses []use) {
	if !needsVolumes(pod) || !managed(c.nodes.Get("", pod.Spec.NodeName)) {
		return nil
	}
	for i := range pod.Spec.Volumes {
		claim, _ := podstate.Claim(pod, &pod.Spec.Volumes[i], c.claims.Get)
		if claim == nil || claim.Status.Phase != corev1.ClaimBound {
			continue
		}
		volume := c.volumes.Get("", claim.Spec.VolumeName)
		if u := (use{pod, volume}); claimstate.Attachable(volume, c.drivers.Get) && !slices.Contains(uses, u) {
			uses = append(uses, u)
		}
	}
	return uses
}

func (c *controller) syncVolume(now time.Time, name corev1.UniqueVolumeName) reconcile.Plan {
	var state volumeState
	for _, volume := range c.volumesNamed(string(name)) {
		state.attachments = append(state.attachments, c.attachmentsOfVolume(volume.Name)...)
		for _, claim := range c.claimsOfVolume(volume.Name) {
			for _, pod := range c.podsOfClaim(kube.KeyOf(claim).String()) {
				state.uses = append(state.uses, slices.DeleteFunc(c.usesOf(pod), func(u use) bool { return u.volume.Name != volume.Name })...)
			}
		}
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	state.warned = c.warned[name]
	plan, warned := state.plan(now)
	c.warned[name] = warned
	if len(warned) == 0 {
		delete(c.warned, name)
	}
	return plan
}

func (c *controller) syncNode(now time.Time, name string) reconcile.Plan {
	// Read the node before its pods. A pod that started because of this version of the node is then among them.
	state := nodeState{name: name, node: c.nodes.Get("", name), attachments: c.attachmentsOnNode(name)}
	if state.node != nil && !managed(state.node) {
		return reconcile.Plan{}
	}
	for _, pod := range c.podsOnNode(name) {
		state.uses = append(state.uses, c.usesOf(pod)...)
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	state.detachRequested = c.detachRequested[name]
	plan, requested := state.plan(now)
	c.detachRequested[name] = requested
	if len(requested) == 0 {
		delete(c.detachRequested, name)
	}
	return plan
}
