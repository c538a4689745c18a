// Package cache is the scheduler's picture of the cluster: nodes, the pods that are
// bound or being bound to them, and counts that follow every change. One
// goroutine owns it.
package cache

import (
	"cmp"
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	"k8s.io/apimachinery/pkg/types"

	"github.com/minicp-dev/minicp/internal/kube"
	"github.com/minicp-dev/minicp/scheduler/framework"
)

// Cache is a framework.Snapshot that is kept up to date in place.
type Cache struct {
	// nodes also has an entry, with a nil Node, for an unknown node that pods name.
	nodes map[string]*framework.NodeInfo
	zones map[string][]*framework.NodeInfo // each sorted by name
	order []*framework.NodeInfo            // nil when stale
	slots int
	free  []int

	pods      map[types.UID]placement
	nominated map[types.UID]placement
	repellers int
	images    map[string]int

	generation uint64
	counts
}

type placement struct {
	pod  *framework.PodInfo
	node string
}

// New returns an empty cache.
func New() *Cache {
	return &Cache{
		nodes: map[string]*framework.NodeInfo{}, zones: map[string][]*framework.NodeInfo{},
		pods: map[types.UID]placement{}, nominated: map[types.UID]placement{}, images: map[string]int{},
		counts: newCounts(),
	}
}

// Slots is above every node's Index.
func (c *Cache) Slots() int { return c.slots }

// Node returns nil for an unknown name.
func (c *Cache) Node(name string) *framework.NodeInfo {
	if info := c.nodes[name]; info != nil && info.Node != nil {
		return info
	}
	return nil
}

// Nodes takes nodes from each zone in turn, so that any stretch of the list is a fair sample.
func (c *Cache) Nodes() []*framework.NodeInfo {
	if c.order != nil {
		return c.order
	}
	c.order = make([]*framework.NodeInfo, 0, len(c.nodes))
	zones := slices.Sorted(maps.Keys(c.zones))
	for round := 0; len(zones) > 0; round++ {
		zones = slices.DeleteFunc(zones, func(zone string) bool { return round >= len(c.zones[zone]) })
		for _, zone := range zones {
			c.order = append(c.order, c.zones[zone][round])
		}
	}
	return c.order
}

// HasImages tells whether any node reports an image.
func (c *Cache) HasImages() bool { return len(c.images) > 0 }

// NodesWithImage counts the nodes that report an image.
func (c *Cache) NodesWithImage(name string) int { return c.images[name] }

// SetNode adds or updates a node.
func (c *Cache) SetNode(node *corev1.Node) {
	info := c.entry(node.Name)
	old := info.Node
	if old != nil && !NodeChanged(old, node) {
		c.countImages(old, -1)
		c.countImages(node, 1)
		info.Node = node
		return
	}
	if old != nil {
		c.unlist(info)
	}
	info.SetNode(node)
	zone := zoneOf(node)
	at, _ := slices.BinarySearchFunc(c.zones[zone], node.Name, byName)
	c.zones[zone] = slices.Insert(c.zones[zone], at, info)
	c.order = nil
	c.countImages(node, 1)
	c.touch(info)
	if old == nil || !maps.Equal(old.Labels, node.Labels) || !SameTaints(old, node) {
		c.layout++
	}
}

// NodeChanged tells whether an update is more to the scheduler than a heartbeat.
func NodeChanged(old, node *corev1.Node) bool {
	return old.Spec.Unschedulable != node.Spec.Unschedulable ||
		!maps.Equal(old.Labels, node.Labels) || !maps.Equal(old.Annotations, node.Annotations) ||
		!maps.EqualFunc(old.Status.Allocatable, node.Status.Allocatable, resource.Quantity.Equal) || !SameTaints(old, node)
}

// SameTaints ignores when the taints were added.
func SameTaints(old, node *corev1.Node) bool {
	return slices.EqualFunc(old.Spec.Taints, node.Spec.Taints, func(a, b corev1.Taint) bool {
		return a.Key == b.Key && a.Value == b.Value && a.Effect == b.Effect
	})
}

// RemoveNode forgets a node. Its pods count again if a node of that name returns.
func (c *Cache) RemoveNode(name string) {
	info := c.Node(name)
	if info == nil {
		return
	}
	c.unlist(info)
	info.Node = nil
	c.layout++
	c.release(name, info)
}

func (c *Cache) unlist(info *framework.NodeInfo) {
	zone := zoneOf(info.Node)
	at, _ := slices.BinarySearchFunc(c.zones[zone], info.Node.Name, byName)
	if c.zones[zone] = slices.Delete(c.zones[zone], at, at+1); len(c.zones[zone]) == 0 {
		delete(c.zones, zone)
	}
	c.order = nil
	c.countImages(info.Node, -1)
}

func (c *Cache) countImages(node *corev1.Node, delta int) {
	for _, image := range node.Status.Images {
		for _, name := range image.Names {
			if c.images[name] += delta; c.images[name] == 0 {
				delete(c.images, name)
			}
		}
	}
}

func zoneOf(node *corev1.Node) string {
	return node.Labels[corev1.LabelTopologyRegion] + "/" + node.Labels[corev1.LabelTopologyZone]
}

func byName(info *framework.NodeInfo, name string) int { return cmp.Compare(info.Node.Name, name) }

func (c *Cache) entry(name string) *framework.NodeInfo {
	info := c.nodes[name]
	if info == nil {
		info = &framework.NodeInfo{Index: c.slots}
		if last := len(c.free) - 1; last >= 0 {
			info.Index, c.free = c.free[last], c.free[:last]
		} else {
			c.slots++
		}
		c.nodes[name] = info
		c.touch(info)
	}
	return info
}

func (c *Cache) release(name string, info *framework.NodeInfo) {
	if info.Node == nil && len(info.Pods) == 0 && len(info.Nominated) == 0 {
		delete(c.nodes, name)
		c.free = append(c.free, info.Index)
	}
}

func (c *Cache) touch(info *framework.NodeInfo) {
	c.generation++
	info.Generation = c.generation
}

// Pod returns a placed pod and its node's name, or nil.
func (c *Cache) Pod(uid types.UID) (*framework.PodInfo, string) {
	placed := c.pods[uid]
	return placed.pod, placed.node
}

// AddPod places a pod that is not yet placed, and ends its nomination.
func (c *Cache) AddPod(pod *framework.PodInfo, node string) {
	c.Nominate(pod, "")
	info := c.entry(node)
	c.pods[pod.Pod.UID] = placement{pod, node}
	info.AddPod(pod)
	c.touch(info)
	c.join(pod, info)
	c.trim()
}

// RemovePod forgets a placed pod.
func (c *Cache) RemovePod(uid types.UID) {
	placed, ok := c.pods[uid]
	if !ok {
		return
	}
	delete(c.pods, uid)
	info := c.nodes[placed.node]
	c.leave(placed.pod, info)
	info.RemovePod(placed.pod)
	c.touch(info)
	c.release(placed.node, info)
	c.trim()
}

// Nomination returns the node on which room is held for a pod, if any.
func (c *Cache) Nomination(uid types.UID) string { return c.nominated[uid].node }

// NomineesRepel tells whether any nominated pod has anti-affinity to other pods.
func (c *Cache) NomineesRepel() bool { return c.repellers > 0 }

func repels(pod *framework.PodInfo) int {
	return int(flag(pod.Pod.Spec.Affinity != nil && pod.Pod.Spec.Affinity.PodAntiAffinity != nil))
}

// Nominate holds room for a pod on a node, or on none if the name is empty.
func (c *Cache) Nominate(pod *framework.PodInfo, node string) {
	uid := pod.Pod.UID
	if old, ok := c.nominated[uid]; ok {
		info := c.nodes[old.node]
		info.Nominated = slices.DeleteFunc(info.Nominated, func(other *framework.PodInfo) bool { return other == old.pod })
		delete(c.nominated, uid)
		c.repellers -= repels(old.pod)
		c.release(old.node, info)
	}
	if node != "" {
		info := c.entry(node)
		info.Nominated = append(info.Nominated, pod)
		c.nominated[uid] = placement{pod, node}
		c.repellers += repels(pod)
	}
}

// ChangeOf turns an informer's pair, with its typed nils, into a Change.
func ChangeOf[T kube.Pointer](old, current T) (change framework.Change) {
	var none T
	if old != none {
		change.Old = old
	}
	if current != none {
		change.New = current
	}
	return change
}
