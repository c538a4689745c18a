// Package nodepool tells which pool a node of any cluster belongs to, and makes another node like it.
package nodepool

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	resourcev1 "k8s.io/api/resource/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/client-go/kubernetes"

	"github.com/minicp-dev/minicp/internal/nodedevices"
)

// Label holds the pool of a node that minicp has made.
const Label = "minicp.dev/pool"

// poolKey matches the labels in which clouds, autoscalers and people keep a pool's name, such as
// cloud.google.com/gke-nodepool, eks.amazonaws.com/nodegroup, kubernetes.azure.com/agentpool and karpenter.sh/nodepool.
func poolKey(key string) bool {
	key = strings.TrimSuffix(strings.ToLower(key), "-name")
	return slices.ContainsFunc([]string{"pool", "nodegroup", "node-group", "node_group", "instancegroup"}, func(suffix string) bool {
		return strings.HasSuffix(key, suffix)
	})
}

// Of returns a node's pool: that of a pool label, or else its role, its instance type, or its name without the number.
func Of(node *corev1.Node) string {
	var poolLabel, role string
	for key, value := range node.Labels {
		if name, isRole := strings.CutPrefix(key, "node-role.kubernetes.io/"); isRole && (role == "" || name < role) {
			role = name
		} else if key != Label && value != "" && poolKey(key) && (poolLabel == "" || cmp.Or(len(key)-len(poolLabel), strings.Compare(key, poolLabel)) < 0) {
			poolLabel = key
		}
	}
	if pool := cmp.Or(node.Labels[poolLabel], node.Labels[Label], role, node.Labels[corev1.LabelInstanceTypeStable]); pool != "" {
		return pool
	}
	return cmp.Or(strings.TrimRight(node.Name, "-0123456789"), node.Name)
}

// Zone returns a node's zone, or "".
func Zone(node *corev1.Node) string {
	return cmp.Or(node.Labels[corev1.LabelTopologyZone], node.Labels[corev1.LabelFailureDomainBetaZone])
}

// Transient reports whether a taint tells of a node's condition or its removal, rather than of what the node is for.
func Transient(taint corev1.Taint) bool {
	return strings.HasPrefix(taint.Key, "node.kubernetes.io/") || strings.HasPrefix(taint.Key, "node.cloudprovider.kubernetes.io/") ||
		slices.Contains([]string{
			"ToBeDeletedByClusterAutoscaler", "DeletionCandidateOfClusterAutoscaler", "karpenter.sh/disrupted", "karpenter.sh/disruption",
			"karpenter.sh/unregistered", "node.cilium.io/agent-not-ready",
		}, taint.Key)
}

// Like returns a new node with the labels, the lasting taints and the resources of another.
func Like(model *corev1.Node, name string) *corev1.Node {
	model = model.DeepCopy()
	node := &corev1.Node{
		ObjectMeta: metav1.ObjectMeta{Name: name, Labels: labels.Merge(model.Labels, labels.Set{corev1.LabelHostname: name})},
		Spec:       corev1.NodeSpec{Taints: slices.DeleteFunc(model.Spec.Taints, Transient)},
		Status:     corev1.NodeStatus{Capacity: model.Status.Capacity, Allocatable: model.Status.Allocatable, DeclaredFeatures: model.Status.DeclaredFeatures},
	}
	for key, value := range node.Labels {
		// Storage drivers for local disks name the node in labels of their own.
		if value == model.Name && !poolKey(key) {
			node.Labels[key] = name
		}
	}
	if devices, simulated := model.Annotations[nodedevices.Annotation]; simulated {
		node.Annotations = map[string]string{nodedevices.Annotation: devices}
	}
	if pool := Of(model); Of(node) != pool {
		node.Labels[Label] = pool
	}
	return node
}

// Adjust moves a node from Like to a zone, unless that is empty, and gives it other amounts of some resources.
func Adjust(node *corev1.Node, zone string, resources corev1.ResourceList) {
	if old := Zone(node); zone != "" {
		for key, value := range node.Labels {
			// Storage drivers have zone labels of their own.
			if value == old && old != "" && strings.HasSuffix(key, "zone") {
				node.Labels[key] = zone
			}
		}
		node.Labels[corev1.LabelTopologyZone] = zone
	}
	for _, list := range []*corev1.ResourceList{&node.Status.Capacity, &node.Status.Allocatable} {
		if *list == nil {
			*list = corev1.ResourceList{}
		}
		maps.Copy(*list, resources)
	}
}

// FreeName returns the first name of the form POOL-N that is not taken.
func FreeName(pool string, taken func(name string) bool) string {
	prefix := strings.Trim(notInName.ReplaceAllString(strings.ToLower(pool), "-"), "-")
	prefix = cmp.Or(prefix[:min(len(prefix), 55)], "node")
	for i := 0; ; i++ {
		if name := fmt.Sprint(prefix, "-", i); !taken(name) {
			return name
		}
	}
}

var notInName = regexp.MustCompile(`[^a-z0-9]+`)

// AddLike creates a node like another, with its volume limits and its devices. change, if set, is called before that.
func AddLike(ctx context.Context, client kubernetes.Interface, model *corev1.Node, name string, change func(*corev1.Node)) error {
	node := Like(model, name)
	if change != nil {
		change(node)
	}
	node, err := client.CoreV1().Nodes().Create(ctx, node, metav1.CreateOptions{})
	if err != nil {
		return err
	}
	owners := []metav1.OwnerReference{{APIVersion: "v1", Kind: "Node", Name: name, UID: node.UID}}
	limits, err := client.StorageV1().CSINodes().Get(ctx, model.Name, metav1.GetOptions{})
	if err == nil {
		limits.ObjectMeta = metav1.ObjectMeta{Name: name, OwnerReferences: owners}
		_, err = client.StorageV1().CSINodes().Create(ctx, limits, metav1.CreateOptions{})
	}
	if err != nil && !apierrors.IsNotFound(err) {
		return err
	}
	if metav1.HasAnnotation(node.ObjectMeta, nodedevices.Annotation) {
		// A controller publishes these.
		return nil
	}
	devices, err := client.ResourceV1().ResourceSlices().List(ctx, metav1.ListOptions{FieldSelector: resourcev1.ResourceSliceSelectorNodeName + "=" + model.Name})
	if apierrors.IsNotFound(err) {
		return nil
	} else if err != nil {
		return err
	}
	for i, slice := range devices.Items {
		slice.ObjectMeta, slice.Spec.NodeName = metav1.ObjectMeta{Name: fmt.Sprint(name, "-", slice.Spec.Driver, "-", i), OwnerReferences: owners}, &name
		if pool := &slice.Spec.Pool; strings.Contains(pool.Name, model.Name) {
			pool.Name = strings.Replace(pool.Name, model.Name, name, 1)
		} else {
			pool.Name = name + "/" + pool.Name
		}
		if _, err := client.ResourceV1().ResourceSlices().Create(ctx, &slice, metav1.CreateOptions{}); err != nil {
			return err
		}
	}
	return nil
}

// ByName puts node-9 before node-10.
func ByName(a, b string) int {
	const digits = "0123456789"
	return cmp.Or(cmp.Compare(strings.TrimRight(a, digits), strings.TrimRight(b, digits)), cmp.Compare(len(a), len(b)), cmp.Compare(a, b))
}
