package bench

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strconv"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// lists times three narrow lists among r.Size pods, a quarter as many times each, and checks every answer.
func lists(ctx context.Context, r *run) error {
	if err := r.watch(ctx, "pods", &corev1.Pod{}); err != nil {
		return err
	}
	if err := r.untilReady(ctx, r.Size, r.createPods(ctx, "pod-", r.Size, template(smallCPU))); err != nil {
		return err
	}
	onNode := map[string]int{}
	if err := r.checkPods(ctx, r.Size, func(pod *corev1.Pod) error { onNode[pod.Spec.NodeName]++; return nil }); err != nil {
		return err
	}
	nodes, count := slices.Sorted(maps.Keys(onNode)), 3*max(r.Size/4, 1)
	return r.measure(ctx, count, func() error {
		return r.inParallel(ctx, count, func(ctx context.Context, i int) error {
			namespace, options, want := metav1.NamespaceAll, metav1.ListOptions{}, 0
			switch node := nodes[i/3%len(nodes)]; i % 3 {
			case 0:
				namespace, options.Limit, want = r.namespace, 1, 1
			case 1:
				namespace = r.namespace + "-empty"
			case 2:
				options.FieldSelector, want = "spec.nodeName="+node, onNode[node]
			}
			name := strconv.Itoa(i)
			r.tracker.mark(name, created)
			list, err := r.client.CoreV1().Pods(namespace).List(ctx, options)
			if err != nil {
				return err
			}
			r.tracker.mark(name, answered)
			if own := slices.DeleteFunc(list.Items, func(pod corev1.Pod) bool { return pod.Namespace != r.namespace }); len(own) != want {
				return fmt.Errorf("wrong answer: a list of namespace %q with limit %d and selector %q has %d pods instead of %d",
					namespace, options.Limit, options.FieldSelector, len(own), want)
			}
			return nil
		})
	})
}
