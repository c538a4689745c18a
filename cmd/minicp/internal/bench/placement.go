package bench

import (
	"cmp"
	"context"
	"crypto/sha256"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/minicp-dev/minicp/internal/podresources"
	"github.com/minicp-dev/minicp/internal/podstate"
	"github.com/minicp-dev/minicp/kubeletsim"
)

// Placement is where the pods were when a run ended.
type Placement struct {
	// NodesUsed have a pod that is not a DaemonSet's, or had one of the run that has finished.
	NodesUsed int    `json:"nodesUsed"`
	Pools     []Pool `json:"pools"`
	// Pending counts the run's pods that have not started, by cause.
	Pending []PendingPods `json:"pending"`
	// PodsByNode counts the run's pods.
	PodsByNode map[string]int `json:"podsByNode"`
	// Digest is the same for two runs whose pods have the same names and nodes.
	Digest string `json:"digest"`
}

// Pool is the use of a group of nodes.
type Pool struct {
	Name      string        `json:"name"`
	Nodes     int           `json:"nodes"`
	NodesUsed int           `json:"nodesUsed"`
	Resources []ResourceUse `json:"resources"`
}

// ResourceUse is the use of one resource in a pool. Amounts are in cores, bytes or pieces.
type ResourceUse struct {
	Name        corev1.ResourceName `json:"name"`
	Allocatable float64             `json:"allocatable"`
	Requested   float64             `json:"requested"`
	// Share is Requested over Allocatable.
	Share float64 `json:"share"`
	// Stranded is free, but on nodes in use that have no room for any pod of the run that requests this resource.
	Stranded float64 `json:"stranded"`
}

// PendingPods are pods that wait for the same reason.
type PendingPods struct {
	Cause   string `json:"cause"`
	Pods    int    `json:"pods"`
	Example string `json:"example"`
}

func (p *Placement) pendingPods() (count int) {
	for _, group := range p.Pending {
		count += group.Pods
	}
	return count
}

// amounts are in the units of podresources.Amount.
type amounts map[corev1.ResourceName]int64

func amountsOf(list corev1.ResourceList) amounts {
	all := amounts{}
	for name, quantity := range list {
		if !quantity.IsZero() {
			all[name] = podresources.Amount(name, quantity)
		}
	}
	return all
}

type nodeUse struct {
	pool                   string
	allocatable, requested amounts
	used                   bool
}

func (n *nodeUse) fits(request amounts) bool {
	for name, amount := range request {
		if n.requested[name]+amount > n.allocatable[name] {
			return false
		}
	}
	return true
}

// totals adds up nodes and pods without keeping them.
type totals struct {
	nodes map[string]*nodeUse
	// podRequests are the distinct requests of the run's pods.
	podRequests map[string]amounts
	pending     map[string]PendingPods
	podsByNode  map[string]int
	bindings    []string
}

func poolOf(node *corev1.Node) string {
	for _, label := range []string{
		kubeletsim.PoolLabel, "karpenter.sh/nodepool", "cloud.google.com/gke-nodepool", "eks.amazonaws.com/nodegroup", "kubernetes.azure.com/agentpool",
		corev1.LabelInstanceTypeStable,
	} {
		if pool := node.Labels[label]; pool != "" {
			return pool
		}
	}
	return "(none)"
}

func newTotals(nodes []corev1.Node) *totals {
	c := &totals{nodes: map[string]*nodeUse{}, podRequests: map[string]amounts{}, pending: map[string]PendingPods{}, podsByNode: map[string]int{}}
	for i, node := range nodes {
		c.nodes[node.Name] = &nodeUse{pool: poolOf(&nodes[i]), allocatable: amountsOf(node.Status.Allocatable), requested: amounts{}}
	}
	return c
}

func (c *totals) add(pod *corev1.Pod, ofRun bool) {
	requests, owner := amountsOf(podresources.Requests(pod)), metav1.GetControllerOfNoCopy(pod)
	requests[corev1.ResourcePods] = 1
	daemon := owner != nil && owner.Kind == "DaemonSet"
	if node := c.nodes[pod.Spec.NodeName]; node != nil {
		node.used = node.used || !daemon && (ofRun || !podstate.Finished(pod))
		if !podstate.Finished(pod) {
			for name, amount := range requests {
				node.requested[name] += amount
			}
		}
	}
	if !ofRun || pod.DeletionTimestamp != nil {
		return
	}
	c.bindings = append(c.bindings, pod.Name+" "+pod.Spec.NodeName)
	if pod.Spec.NodeName != "" {
		c.podsByNode[pod.Spec.NodeName]++
	}
	if !daemon {
		c.podRequests[fmt.Sprint(requests)] = requests
	}
	if pod.Status.Phase == corev1.PodPending {
		cause := pendingCause(pod)
		c.pending[cause] = PendingPods{cause, c.pending[cause].Pods + 1, cmp.Or(c.pending[cause].Example, pod.Name)}
	}
}

// nodeCounts matches the numbers in "3 Insufficient cpu, 1 node(s) were unschedulable".
var nodeCounts = regexp.MustCompile(`(^|, )\d+ `)

func pendingCause(pod *corev1.Pod) string {
	c := podstate.Condition(&pod.Status, corev1.PodScheduled)
	switch {
	case pod.Spec.NodeName != "":
		for _, status := range slices.Concat(pod.Status.InitContainerStatuses, pod.Status.ContainerStatuses) {
			if waiting := status.State.Waiting; waiting != nil {
				return "on a node: " + waiting.Reason
			}
		}
		return "on a node: not started"
	case c == nil:
		return "not attempted by " + pod.Spec.SchedulerName
	}
	_, reasons, found := strings.Cut(c.Message, " nodes are available: ")
	if !found {
		return cmp.Or(c.Message, c.Reason)
	}
	reasons, _, _ = strings.Cut(reasons, ". ")
	causes := strings.Split(nodeCounts.ReplaceAllString(strings.TrimSuffix(reasons, "."), "\n"), "\n")
	slices.Sort(causes)
	return strings.TrimPrefix(strings.Join(causes, ", "), ", ")
}

func (c *totals) placement() *Placement {
	slices.Sort(c.bindings)
	digest := sha256.Sum256([]byte(strings.Join(c.bindings, "\n")))
	p := &Placement{PodsByNode: c.podsByNode, Digest: fmt.Sprintf("%x", digest[:4]), Pending: slices.AppendSeq([]PendingPods{}, maps.Values(c.pending))}
	slices.SortFunc(p.Pending, func(a, b PendingPods) int { return cmp.Or(b.Pods-a.Pods, cmp.Compare(a.Cause, b.Cause)) })
	byPool := map[string][]*nodeUse{}
	for _, node := range c.nodes {
		byPool[node.pool] = append(byPool[node.pool], node)
	}
	for _, name := range slices.Sorted(maps.Keys(byPool)) {
		pool := c.pool(name, byPool[name])
		p.Pools, p.NodesUsed = append(p.Pools, pool), p.NodesUsed+pool.NodesUsed
	}
	return p
}

func (c *totals) pool(name string, nodes []*nodeUse) Pool {
	pool, allocatable, requested, stranded := Pool{Name: name, Nodes: len(nodes)}, amounts{}, amounts{}, amounts{}
	for _, node := range nodes {
		if node.used {
			pool.NodesUsed++
		}
		for resource, amount := range node.allocatable {
			allocatable[resource] += amount
			requested[resource] += node.requested[resource]
			if node.used && c.isStranded(node, resource) {
				stranded[resource] += max(amount-node.requested[resource], 0)
			}
		}
	}
	for _, resource := range slices.Sorted(maps.Keys(allocatable)) {
		unit := 1.0
		if resource == corev1.ResourceCPU {
			unit = 1000
		}
		pool.Resources = append(pool.Resources, ResourceUse{
			Name: resource, Allocatable: float64(allocatable[resource]) / unit, Requested: float64(requested[resource]) / unit,
			Share: float64(requested[resource]) / float64(allocatable[resource]), Stranded: float64(stranded[resource]) / unit,
		})
	}
	return pool
}

func (c *totals) isStranded(node *nodeUse, resource corev1.ResourceName) (wanted bool) {
	for _, request := range c.podRequests {
		if request[resource] > 0 && node.fits(request) {
			return false
		}
		wanted = wanted || request[resource] > 0
	}
	return wanted
}

// placement lists the cluster's nodes and all its pods, since those of others take up room too.
func (r *run) placement(ctx context.Context) (*Placement, error) {
	nodes, err := r.client.CoreV1().Nodes().List(ctx, metav1.ListOptions{})
	if err != nil {
		return nil, err
	}
	c := newTotals(nodes.Items)
	if err := r.eachPod(ctx, metav1.NamespaceAll, func(pod *corev1.Pod) { c.add(pod, r.owns(pod)) }); err != nil || len(c.bindings) == 0 {
		return nil, err
	}
	return c.placement(), nil
}

// eachPod lists pods page by page.
func (r *run) eachPod(ctx context.Context, namespace string, visit func(*corev1.Pod)) error {
	for options := (metav1.ListOptions{Limit: 5000}); ; {
		page, err := r.client.CoreV1().Pods(namespace).List(ctx, options)
		if err != nil {
			return err
		}
		for i := range page.Items {
			visit(&page.Items[i])
		}
		options.Continue = page.Continue
		if options.Continue == "" {
			return nil
		}
	}
}
