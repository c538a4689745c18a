package kubeletsim

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	typedcorev1 "k8s.io/client-go/kubernetes/typed/core/v1"

	"github.com/minicp-dev/minicp/internal/nodedevices"
	"github.com/minicp-dev/minicp/internal/nodepool"
	"github.com/minicp-dev/minicp/internal/podresources"
	"github.com/minicp-dev/minicp/internal/quantity"
	"github.com/minicp-dev/minicp/internal/reconcile"
)

// MaxPoolSize is the most nodes that one pool may have.
const MaxPoolSize = 20_000

// PoolLabel is the node label that holds the name of the node's pool.
const PoolLabel = nodepool.Label

// NodePool is a group of identical nodes, named NAME-0, NAME-1 and so on.
type NodePool struct {
	// Name defaults to "node".
	Name  string `json:"name,omitempty"`
	Count int    `json:"count"`
	// Capacity is merged over the default of 32 CPU, 256Gi of memory, 1Ti of ephemeral storage and 110 pods.
	Capacity corev1.ResourceList `json:"capacity,omitempty"`
	// Allocatable is how much of the capacity pods may request. The default is all of it.
	Allocatable corev1.ResourceList `json:"allocatable,omitempty"`
	Labels      map[string]string   `json:"labels,omitempty"`
	Taints      []corev1.Taint      `json:"taints,omitempty"`
	// Zones are assigned to the nodes round-robin. The default is zone-0, zone-1 and zone-2.
	Zones []string `json:"zones,omitempty"`
	// Devices are published for each node, for dynamic resource allocation.
	Devices []nodedevices.Group `json:"devices,omitempty"`
}

func defaultCapacity() corev1.ResourceList {
	return corev1.ResourceList{
		corev1.ResourceCPU: resource.MustParse("32"), corev1.ResourceMemory: resource.MustParse("256Gi"),
		corev1.ResourcePods: resource.MustParse("110"), corev1.ResourceEphemeralStorage: resource.MustParse("1Ti"),
	}
}

// Node returns the pool's i-th node, as it is before its kubelet has reported.
func (p NodePool) Node(i int) *corev1.Node {
	name, zone := fmt.Sprintf("%s-%d", cmp.Or(p.Name, "node"), i), fmt.Sprintf("zone-%d", i%3)
	if len(p.Zones) > 0 {
		zone = p.Zones[i%len(p.Zones)]
	}
	node := &corev1.Node{
		ObjectMeta: metav1.ObjectMeta{Name: name, Labels: map[string]string{
			corev1.LabelHostname: name, corev1.LabelOSStable: "linux", corev1.LabelArchStable: "amd64", corev1.LabelTopologyZone: zone,
			PoolLabel: cmp.Or(p.Name, "node"),
		}},
		Spec:   corev1.NodeSpec{Taints: slices.Clone(p.Taints)},
		Status: corev1.NodeStatus{Capacity: defaultCapacity()},
	}
	maps.Copy(node.Labels, p.Labels)
	nodedevices.Annotate(node, p.Devices)
	for name, amount := range p.Allocatable {
		if amount.Cmp(node.Status.Capacity[name]) > 0 {
			node.Status.Capacity[name] = amount
		}
	}
	maps.Copy(node.Status.Capacity, p.Capacity)
	node.Status.Allocatable = withDefaults(p.Allocatable, node.Status.Capacity)
	return node
}

// Validate rejects amounts that are too large to encode or compare, an allocatable that contradicts the capacity, and
// devices that could not be published.
func (p NodePool) Validate() error {
	if err := nodedevices.Validate(p.Devices); err != nil {
		return fmt.Errorf("node pool %q, %w", cmp.Or(p.Name, "node"), err)
	}
	for name, amount := range p.Capacity {
		if err := quantity.Check(amount); err != nil {
			return fmt.Errorf("node pool %q, capacity of %s: %w", cmp.Or(p.Name, "node"), name, err)
		}
	}
	for name, amount := range p.Allocatable {
		capacity, given := p.Capacity[name]
		err := quantity.Check(amount)
		switch {
		case err != nil || !given:
		case amount.Cmp(capacity) > 0:
			err = fmt.Errorf("it is more than the capacity of %s", &capacity)
		case podresources.IsExtended(name) && !amount.Equal(capacity):
			err = errors.New("all of an extended resource's capacity is allocatable, so give only one of the two")
		}
		if err != nil {
			return fmt.Errorf("node pool %q, allocatable of %s: %w", cmp.Or(p.Name, "node"), name, err)
		}
	}
	return nil
}

// Register creates the pools' missing nodes, already Ready.
func (f *Fleet) Register(ctx context.Context, pools ...NodePool) error {
	var plan reconcile.Plan
	for _, pool := range pools {
		if err := pool.Validate(); err != nil {
			return err
		}
		if err := nodedevices.CheckFeatures(pool.Devices); err != nil {
			return fmt.Errorf("node pool %q, %w", cmp.Or(pool.Name, "node"), err)
		}
		for i := range pool.Count {
			node := pool.Node(i)
			if existing := f.nodes.Get("", node.Name); existing != nil {
				if f.config.Name != "" && existing.Annotations[fleetAnnotation] != f.config.Name {
					return fmt.Errorf("node %q exists and is not this fleet's: give the fleet another name", node.Name)
				}
				continue
			}
			if f.config.Name != "" {
				metav1.SetMetaDataAnnotation(&node.ObjectMeta, fleetAnnotation, f.config.Name)
			}
			node = cmp.Or(f.withAttachAnnotation(node), node)
			node.Status = f.nodeStatus(node)
			reportConditions(f.env.Clock.Now(), &node.Status)
			plan.Add(reconcile.Create(node))
		}
	}
	return reconcile.Execute(ctx, f.env, plan)
}

// Add creates pool.Count more nodes under the first free names, and returns the names that it created. The cluster's
// own fleet then adopts them.
func Add(ctx context.Context, nodes typedcorev1.NodeInterface, pool NodePool) (names []string, err error) {
	if err := pool.Validate(); err != nil {
		return nil, err
	}
	existing, err := nodes.List(ctx, metav1.ListOptions{})
	if err != nil {
		return nil, err
	}
	taken := sets.New[string]()
	for _, node := range existing.Items {
		taken.Insert(node.Name)
	}
	for i := 0; len(names) < pool.Count; i++ {
		node := pool.Node(i)
		if taken.Has(node.Name) {
			continue
		}
		if _, err := nodes.Create(ctx, node, metav1.CreateOptions{}); err == nil {
			names = append(names, node.Name)
		} else if !apierrors.IsAlreadyExists(err) {
			return names, err
		}
	}
	return names, nil
}
