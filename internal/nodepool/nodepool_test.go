package nodepool

import (
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
)

func TestOfAndLike(t *testing.T) {
	for _, test := range []struct{ name, labels, want string }{
		{"ip-10-0-1-2", "eks.amazonaws.com/nodegroup=main,eks.amazonaws.com/nodegroup-image=ami", "main"},
		{"gke-a-1f", "cloud.google.com/gke-nodepool=default-pool,node.kubernetes.io/instance-type=e2", "default-pool"},
		{"node-0", "minicp.dev/pool=node,pool=db", "db"},
		{"kind-control-plane", "node-role.kubernetes.io/control-plane=", "control-plane"},
		{"ip-10-0-1-2", "node.kubernetes.io/instance-type=m5.large", "m5.large"},
		{"kind-worker2", "", "kind-worker"},
	} {
		set, _ := labels.ConvertSelectorToLabelsMap(test.labels)
		node := &corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: test.name, Labels: set}, Spec: corev1.NodeSpec{
			Unschedulable: true, Taints: []corev1.Taint{{Key: corev1.TaintNodeUnschedulable}, {Key: "dedicated"}},
		}}
		like := Like(node, "other")
		if Of(node) != test.want || Of(like) != test.want || like.Spec.Unschedulable || len(like.Spec.Taints) != 1 || like.Labels[corev1.LabelHostname] != "other" {
			t.Errorf("%s: got the pool %s and the copy %v, want %s", test.name, Of(node), like, test.want)
		}
	}
}
