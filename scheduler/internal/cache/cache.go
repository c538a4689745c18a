// Package cache is the scheduler cache: nodes, their assigned and assumed pods, and pod counts by topology domain
// that are updated incrementally. One goroutine owns it.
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
	nodes      map[string]*framework.NodeInfo
	zones      map[string][]*framework.NodeInfo // each sorted by name
	order      []*framework.NodeInfo            // nil when stale
	indexLimit int
	free       []int

	pods                      map[types.UID]placement
	nominated                 map[types.UID]placement
	nominatedWithAntiAffinity int
	images                    map[string]*Image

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
		pods: map[types.UID]placement{}, nominated: map[types.UID]placement{}, images: map[string]*Image{},
		counts: newCounts(),
	}
}

// IndexLimit is greater than every node's Index.
func (c *Cache) IndexLimit() int { return c.indexLimit }

// Node returns nil for an unknown name.
func (c *Cache) Node(name string) *framework.NodeInfo {
	if info := c.nodes[name]; info != nil && info.Node != nil {
		return info
	}
	return nil
}

// Nodes interleaves the zones, so that any range of the list is a fair sample.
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

// HasImages reports whether any node reports an image.
func (c *Cache) HasImages() bool { return len(c.images) > 0 }

// Image returns where an image is, or nil if no node reports it.
func (c *Cache) Image(name string) *Image { return c.images[name] }

// SetNode adds or updates a node.
func (c *Cache) SetNode(node *corev1.Node) {
	info := c.entry(node.Name)
	old := info.Node
	if old != nil && !NodeChanged(old, node) {
		c.removeImages(info.Index, old)
		c.addImages(info.Index, node)
		info.Node = node
		return
	}
	if old != nil {
		c.removeFromZone(info)
	}
	info.SetNode(node)
	zone := zoneOf(node)
	at, _ := slices.BinarySearchFunc(c.zones[zone], node.Name, byName)
	c.zones[zone] = slices.Insert(c.zones[zone], at, info)
	c.order = nil
	c.addImages(info.Index, node)
	c.bumpGeneration(info)
	if old == nil || !maps.Equal(old.Labels, node.Labels) || !SameTaints(old, node) {
		c.topologyVersion++
	}
}

// NodeChanged reports whether an update can affect the built-in plugins, unlike a heartbeat.
func NodeChanged(old, node *corev1.Node) bool {
	return old.Spec.Unschedulable != node.Spec.Unschedulable || !slices.Equal(old.Status.DeclaredFeatures, node.Status.DeclaredFeatures) ||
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
	c.removeFromZone(info)
	info.Node = nil
	c.topologyVersion++
	c.release(name, info)
}

func (c *Cache) removeFromZone(info *framework.NodeInfo) {
	zone := zoneOf(info.Node)
	at, _ := slices.BinarySearchFunc(c.zones[zone], info.Node.Name, byName)
	if c.zones[zone] = slices.Delete(c.zones[zone], at, at+1); len(c.zones[zone]) == 0 {
		delete(c.zones, zone)
	}
	c.order = nil
	c.removeImages(info.Index, info.Node)
}

func zoneOf(node *corev1.Node) string {
	return node.Labels[corev1.LabelTopologyRegion] + "/" + node.Labels[corev1.LabelTopologyZone]
}

func byName(info *framework.NodeInfo, name string) int { return cmp.Compare(info.Node.Name, name) }

func (c *Cache) entry(name string) *framework.NodeInfo {
	info := c.nodes[name]
	if info == nil {
		info = &framework.NodeInfo{Index: c.indexLimit}
		if last := len(c.free) - 1; last >= 0 {
			info.Index, c.free = c.free[last], c.free[:last]
		} else {
			c.indexLimit++
		}
		c.nodes[name] = info
		c.bumpGeneration(info)
	}
	return info
}

func (c *Cache) release(name string, info *framework.NodeInfo) {
	if info.Node == nil && len(info.Pods) == 0 && len(info.Nominated) == 0 {
		delete(c.nodes, name)
		c.free = append(c.free, info.Index)
	}
}

// Touch changes a node's generation, after a change outside the cache that plugins' results for it depend on.
func (c *Cache) Touch(name string) {
	if info := c.nodes[name]; info != nil {
		c.bumpGeneration(info)
	}
}

// TouchAll is Touch for every node.
func (c *Cache) TouchAll() {
	for _, info := range c.nodes {
		c.bumpGeneration(info)
	}
}

func (c *Cache) bumpGeneration(info *framework.NodeInfo) {
	c.generation++
	info.Generation = c.generation
}

// Pod returns an assigned pod and its node's name, or nil.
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
	c.bumpGeneration(info)
	c.addToGroup(pod, info)
	c.trim()
}

// RemovePod forgets an assigned pod.
func (c *Cache) RemovePod(uid types.UID) {
	placed, ok := c.pods[uid]
	if !ok {
		return
	}
	delete(c.pods, uid)
	info := c.nodes[placed.node]
	c.removeFromGroup(placed.pod, info)
	info.RemovePod(placed.pod)
	c.bumpGeneration(info)
	c.release(placed.node, info)
	c.trim()
}

// Nomination returns a pod's nominated node, or "".
func (c *Cache) Nomination(uid types.UID) string { return c.nominated[uid].node }

// NominatedHaveAntiAffinity reports whether any nominated pod has anti-affinity to other pods.
func (c *Cache) NominatedHaveAntiAffinity() bool { return c.nominatedWithAntiAffinity > 0 }

func countAntiAffinity(pod *framework.PodInfo) int {
	return int(flag(pod.Pod.Spec.Affinity != nil && pod.Pod.Spec.Affinity.PodAntiAffinity != nil))
}

// Nominate sets a pod's nominated node. An empty name clears it.
func (c *Cache) Nominate(pod *framework.PodInfo, node string) {
	uid := pod.Pod.UID
	if old, ok := c.nominated[uid]; ok {
		info := c.nodes[old.node]
		info.Nominated = slices.DeleteFunc(info.Nominated, func(other *framework.PodInfo) bool { return other == old.pod })
		delete(c.nominated, uid)
		c.nominatedWithAntiAffinity -= countAntiAffinity(old.pod)
		c.release(old.node, info)
	}
	if node != "" {
		info := c.entry(node)
		info.Nominated = append(info.Nominated, pod)
		c.nominated[uid] = placement{pod, node}
		c.nominatedWithAntiAffinity += countAntiAffinity(pod)
	}
}

// ChangeOf turns an informer's old and new objects into a Change, with typed nils as nil.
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
