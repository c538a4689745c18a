package kubeletsim

import (
	"cmp"
	"context"
	"slices"
	"strconv"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	typedcorev1 "k8s.io/client-go/kubernetes/typed/core/v1"
	"k8s.io/client-go/util/retry"
)

// UpdatePool applies the edit from old to pool to the pool's nodes, and returns how many changed. Labels, taints,
// resources and devices that the edit does not touch stay as they are, also if somebody changed them on a node.
func UpdatePool(ctx context.Context, nodes typedcorev1.NodeInterface, old, pool NodePool) (changed int, _ error) {
	existing, err := nodes.List(ctx, metav1.ListOptions{})
	if err != nil {
		return 0, err
	}
	for _, listed := range existing.Items {
		suffix, ok := strings.CutPrefix(listed.Name, cmp.Or(pool.Name, "node")+"-")
		i, err := strconv.ParseUint(suffix, 10, 31)
		if !ok || err != nil || !Simulated(&listed) {
			continue
		}
		before, after := old.Node(int(i)), pool.Node(int(i))
		delete(before.Labels, PoolLabel)
		if equality.Semantic.DeepEqual(edited(&listed, before, after), &listed) {
			continue
		}
		if err := updateNode(ctx, nodes, listed.Name, before, after); err != nil {
			return changed, err
		}
		changed++
	}
	return changed, nil
}

func updateNode(ctx context.Context, nodes typedcorev1.NodeInterface, name string, before, after *corev1.Node) error {
	return retry.RetryOnConflict(retry.DefaultRetry, func() error {
		node, err := nodes.Get(ctx, name, metav1.GetOptions{})
		if err != nil {
			return err
		}
		if node, err = nodes.Update(ctx, edited(node, before, after), metav1.UpdateOptions{}); err != nil {
			return err
		}
		_, err = nodes.UpdateStatus(ctx, edited(node, before, after), metav1.UpdateOptions{})
		return err
	})
}

// edited returns a copy of node with the differences between before and after applied.
func edited(node, before, after *corev1.Node) *corev1.Node {
	node = node.DeepCopy()
	node.Labels = applyEdit(node.Labels, before.Labels, after.Labels)
	node.Annotations = applyEdit(node.Annotations, before.Annotations, after.Annotations)
	node.Status.Capacity = applyEdit(node.Status.Capacity, before.Status.Capacity, after.Status.Capacity)
	node.Status.Allocatable = applyEdit(node.Status.Allocatable, before.Status.Allocatable, after.Status.Allocatable)
	has := func(taints []corev1.Taint, taint corev1.Taint) bool {
		return slices.ContainsFunc(taints, func(t corev1.Taint) bool { return t.MatchTaint(&taint) && t.Value == taint.Value })
	}
	node.Spec.Taints = slices.DeleteFunc(node.Spec.Taints, func(t corev1.Taint) bool { return has(before.Spec.Taints, t) && !has(after.Spec.Taints, t) })
	for _, taint := range after.Spec.Taints {
		if !has(before.Spec.Taints, taint) && !has(node.Spec.Taints, taint) {
			node.Spec.Taints = append(slices.DeleteFunc(node.Spec.Taints, func(t corev1.Taint) bool { return t.MatchTaint(&taint) }), taint)
		}
	}
	return node
}

func applyEdit[M ~map[K]V, K comparable, V any](live, before, after M) M {
	result := M{}
	for key, value := range live {
		_, was := before[key]
		if _, is := after[key]; is || !was {
			result[key] = value
		}
	}
	for key, value := range after {
		if old, was := before[key]; !was || !equality.Semantic.DeepEqual(old, value) {
			result[key] = value
		}
	}
	return result
}
