package twin

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/client-go/kubernetes"

	"github.com/minicp-dev/minicp/internal/imported"
	"github.com/minicp-dev/minicp/internal/nodepool"
	"github.com/minicp-dev/minicp/internal/podresources"
	"github.com/minicp-dev/minicp/internal/podstate"
	"github.com/minicp-dev/minicp/internal/prose"
	"github.com/minicp-dev/minicp/scheduler/explain"
)

// NodeGroup is some new nodes of one pool and zone.
type NodeGroup struct {
	Pool  string `json:"pool"`
	Zone  string `json:"zone,omitempty"`
	Count int    `json:"count"`
	// Like is the node that they are copies of.
	Like string `json:"like,omitempty"`
	// Capacity has the resources of which they have more than that node.
	Capacity corev1.ResourceList `json:"capacity,omitempty"`
}

func (g NodeGroup) String() string {
	text := prose.Count(g.Count, "node") + " to pool " + g.Pool
	if g.Zone != "" {
		text += " in " + g.Zone
	}
	for _, name := range slices.Sorted(maps.Keys(g.Capacity)) {
		text += ", with " + amount(name, g.Capacity[name])
	}
	return text
}

// maxNewNodes bounds the nodes that one question adds.
const maxNewNodes = 2000

// addNode adds one node of a group, cordoned so that only its DaemonSets' pods come. It returns the node's name.
func (s *simulation) addNode(ctx context.Context, group NodeGroup) (string, error) {
	model := s.node(group.Like)
	name := nodepool.FreeName(group.Pool+"-new", func(name string) bool { return s.node(name) != nil || s.removedNodes[name] })
	var daemons []*corev1.Pod
	for _, pod := range s.podsOn(model.Name) {
		if belongsToNode(pod) && ownerIsAbsent(pod) {
			daemon := asNew(pod)
			daemon.Name, daemon.GenerateName, daemon.OwnerReferences = "", cmp.Or(pod.GenerateName, pod.Name+"-"), pod.OwnerReferences
			daemon.Annotations[imported.MissingOwnersAnnotation] = pod.Annotations[imported.MissingOwnersAnnotation]
			daemon.Spec.NodeName, daemon.Spec.Affinity = name, nil
			daemons = append(daemons, daemon)
		}
	}
	err := s.write(ctx, func(client kubernetes.Interface) error {
		return nodepool.AddLike(ctx, client, model, name, func(node *corev1.Node) {
			nodepool.Adjust(node, group.Zone, group.Capacity)
			node.Spec.Unschedulable = true
		})
	})
	return name, cmp.Or(err, s.createPods(ctx, daemons))
}

func (s *simulation) setCordon(ctx context.Context, cordoned bool, names ...string) error {
	return s.write(ctx, func(kubernetes.Interface) error {
		for _, name := range names {
			node := *s.node(name)
			node.Spec.Unschedulable = cordoned
			if _, err := s.env.API.Update(ctx, &node, ""); err != nil {
				return err
			}
		}
		return nil
	})
}

// count adds one node to the group of its kind.
func count(groups []NodeGroup, group NodeGroup) []NodeGroup {
	if i := slices.IndexFunc(groups, func(g NodeGroup) bool { return g.Like == group.Like && g.Zone == group.Zone }); i >= 0 {
		groups[i].Count++
		return groups
	}
	group.Count = 1
	return append(groups, group)
}

// models returns the kinds of node that might take the pod if they were new, those of the smallest zone first. If
// larger is set, they may have more of a resource than any node has today.
func (j judgement) models(larger bool) (models []NodeGroup) {
	if j.explanation.State != explain.Unschedulable || len(j.explanation.Failures) > 0 || belongsToNode(j.pod) {
		return nil
	}
	type kind struct{ pool, zone, size string }
	sizes, seen, zones := map[kind]int{}, sets.New[kind](), j.s.volumeZones(j.pod)
	for _, n := range j.candidates {
		sizes[kind{n.Pool, n.Zone, ""}]++
		model := NodeGroup{Pool: n.Pool, Zone: n.Zone, Like: n.Node}
		if n.fails(Volume) && len(zones) == 1 {
			model.Zone = zones[0]
		}
		if larger {
			model.Capacity = j.enlarged(n)
		}
		k := kind{model.Pool, model.Zone, fmt.Sprint(n.node.Status.Capacity.Cpu(), n.node.Labels[corev1.LabelInstanceTypeStable], n.node.Labels[corev1.LabelArchStable])}
		if !n.fails(Selector) && !n.fails(Taint) && (!n.fails(Volume) || model.Zone != n.Zone) && (!n.fails(TooLarge) || larger) && !seen.Has(k) {
			models, seen = append(models, model), seen.Insert(k)
		}
	}
	slices.SortStableFunc(models, func(a, b NodeGroup) int {
		return cmp.Compare(sizes[kind{a.Pool, a.Zone, ""}], sizes[kind{b.Pool, b.Zone, ""}])
	})
	return models
}

// enlarged returns the resources that a node would need for the pod and its own daemons, in whole cores and gibibytes.
func (j judgement) enlarged(n judgedNode) corev1.ResourceList {
	capacity := corev1.ResourceList{}
	for _, shortage := range slices.DeleteFunc(slices.Clone(n.failures[TooLarge].Shortages), func(s explain.Shortage) bool { return !exceedsNode(s) }) {
		needed := shortage.Wants.DeepCopy()
		for _, pod := range j.s.podsOn(n.Node) {
			if belongsToNode(pod) {
				needed.Add(podresources.Requests(pod)[shortage.Resource])
			}
		}
		const gibibyte = 1 << 30
		if capacity[shortage.Resource] = *resource.NewQuantity(needed.Value(), resource.DecimalSI); shortage.Resource != corev1.ResourceCPU && !podresources.IsExtended(shortage.Resource) {
			capacity[shortage.Resource] = *resource.NewQuantity((needed.Value()+gibibyte-1)/gibibyte*gibibyte, resource.BinarySI)
		}
	}
	return capacity
}

// signature is the same for Pending pods that fail for the same cause.
func signature(pod *corev1.Pod) string {
	owner := metav1.GetControllerOfNoCopy(pod)
	if owner == nil || len(podstate.ClaimNames(pod)) > 0 && owner.Kind != "ReplicaSet" {
		return string(pod.UID)
	} else if condition := podstate.Condition(&pod.Status, corev1.PodScheduled); condition != nil && belongsToNode(pod) {
		return string(owner.UID) + condition.Message
	} else if owner.Kind == "ReplicaSet" || owner.Kind == "Job" || owner.Kind == "DaemonSet" {
		return string(owner.UID)
	}
	// Another owner's pods may differ from each other.
	return fmt.Sprint(owner.UID, podresources.Requests(pod), pod.Spec.NodeSelector, pod.Labels[appsv1.StatefulSetRevisionLabel])
}

// grow adds nodes, as an autoscaler would, until the Pending pods that are wanted have nodes, or no new node takes them.
// It starts with the pods that have the least choice, since the others can use the room that those leave.
func (s *simulation) grow(ctx context.Context, larger bool, wanted func(*corev1.Pod) bool) (added []NodeGroup, _ error) {
	models := map[string][]NodeGroup{}
	for total, rested := 0, true; total < maxNewNodes; {
		var next *corev1.Pod
		var key string
		for _, obj := range s.pendingPods() {
			if !wanted(obj) {
				continue
			}
			own := signature(obj)
			if _, known := models[own]; !known {
				explanation, err := s.cluster.Explain(ctx, obj.Namespace, obj.Name)
				if err != nil {
					return nil, err
				}
				models[own] = s.judge(obj, explanation).models(larger)
			}
			if n := len(models[own]); n > 0 && (next == nil || n < len(models[key])) {
				next, key = obj, own
			}
		}
		if next == nil && rested {
			break
		} else if rested = next == nil; rested {
			// A StatefulSet may go on to its next pod.
			if err := s.stabilize(ctx); err != nil {
				return nil, err
			}
			continue
		}
		at, err := s.addFor(ctx, next, models[key])
		if err != nil {
			return nil, err
		} else if at < 0 {
			models[key] = nil
			continue
		}
		added, total = count(added, models[key][at]), total+1
		// The next node goes to another zone, if the pod allows.
		models[key] = slices.Concat(models[key][at+1:], models[key][:at+1])
	}
	slices.SortStableFunc(added, func(a, b NodeGroup) int { return cmp.Or(cmp.Compare(a.Pool, b.Pool), cmp.Compare(a.Zone, b.Zone)) })
	return added, nil
}

// addFor adds a node of the first model that takes a pod, and returns that model's index or -1.
func (s *simulation) addFor(ctx context.Context, pod *corev1.Pod, models []NodeGroup) (int, error) {
	for i, model := range models {
		name, err := s.addNode(ctx, model)
		if err != nil {
			return 0, err
		}
		failures, err := s.scheduler.FailuresOn(ctx, pod, name)
		if err != nil {
			return 0, err
		}
		// The models have no taint that matters, so these two are only about the cordon.
		if !slices.ContainsFunc(failures, func(f explain.Failure) bool { return f.Plugin != "NodeUnschedulable" && f.Plugin != "TaintToleration" }) {
			if err := s.setCordon(ctx, false, name); err != nil {
				return 0, err
			}
			if slices.ContainsFunc(s.podsOn(name), func(pod *corev1.Pod) bool { return !belongsToNode(pod) }) {
				return i, nil
			}
		}
		s.removedNodes[name] = true
		if err := s.write(ctx, func(kubernetes.Interface) error { return s.env.API.Delete(ctx, s.node(name), metav1.DeleteOptions{}) }); err != nil {
			return 0, err
		}
	}
	return -1, nil
}

// WithNodes returns a twin of the cluster as it would be with more nodes. Each group needs a Pool and a Count. Without a
// Zone, each node goes to the pool's smallest. Close that twin too.
func (t *Twin) WithNodes(ctx context.Context, groups ...NodeGroup) (*Twin, error) {
	added := &Result{}
	derived, err := t.derive(ctx, mode{}, func(s *simulation) (err error) {
		var names []string
		for _, group := range groups {
			if group.Count < 1 || len(names)+group.Count > maxNewNodes {
				return fmt.Errorf("cannot add %d nodes: ask for 1 to %d in all", group.Count, maxNewNodes)
			}
			for range group.Count {
				model, err := s.modelIn(group)
				if err != nil {
					return err
				}
				name, err := s.addNode(ctx, model)
				if err != nil {
					return err
				}
				names, added.AddedNodes = append(names, name), count(added.AddedNodes, model)
			}
		}
		if err := cmp.Or(s.setCordon(ctx, false, names...), s.stabilize(ctx)); err != nil {
			return err
		}
		added.Impact, err = s.impact(ctx, false)
		return err
	})
	derived.added = added
	return derived, err
}

// modelIn fills in the zone of a group's next node, and the node that it is to be like.
func (s *simulation) modelIn(group NodeGroup) (NodeGroup, error) {
	pools, zones, sizes := sets.New[string](), sets.New[string](), map[string]int{}
	var members []*corev1.Node
	for _, node := range s.nodes() {
		zones.Insert(nodepool.Zone(node))
		if pools.Insert(nodepool.Of(node)); nodepool.Of(node) == group.Pool {
			members = append(members, node)
			sizes[nodepool.Zone(node)]++
		}
	}
	if members == nil {
		return group, fmt.Errorf("the cluster has no pool %q: choose from %s", group.Pool, prose.Some(sets.List(pools), 20))
	} else if group.Zone != "" && !zones.Has(group.Zone) {
		return group, fmt.Errorf("the cluster has no zone %q: choose from %s", group.Zone, prose.Some(sets.List(zones.Delete("")), 20))
	}
	group.Zone = cmp.Or(group.Zone, slices.MinFunc(slices.Sorted(maps.Keys(sizes)), func(a, b string) int { return cmp.Compare(sizes[a], sizes[b]) }))
	// Prefer a node of that zone, and one that has no taint of its own.
	distance := func(node *corev1.Node) int {
		taints := len(slices.DeleteFunc(slices.Clone(node.Spec.Taints), nodepool.Transient))
		if nodepool.Zone(node) != group.Zone {
			return 2*taints + 1
		}
		return 2 * taints
	}
	group.Like = slices.MinFunc(members, func(a, b *corev1.Node) int {
		return cmp.Or(cmp.Compare(distance(a), distance(b)), a.CreationTimestamp.Compare(b.CreationTimestamp.Time))
	}).Name
	return group, nil
}
