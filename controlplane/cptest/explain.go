package cptest

import (
	"context"

	corev1 "k8s.io/api/core/v1"

	"github.com/minicp-dev/minicp/scheduler/explain"
)

// Explain says why a pod is where it is, or why it has no node.
func (c *Cluster) Explain(namespace, name string) (account *explain.Pod) {
	c.t.Helper()
	c.must("explaining pod "+namespace+"/"+name, func(ctx context.Context) (err error) {
		account, err = c.cluster.Explain(ctx, namespace, name)
		return err
	})
	return account
}

// ExplainNew says what would become of a pod, after admission, and changes nothing.
func (c *Cluster) ExplainNew(pod *corev1.Pod) (account *explain.Pod) {
	c.t.Helper()
	c.must("explaining a new pod", func(ctx context.Context) (err error) {
		account, err = c.cluster.ExplainNew(ctx, pod)
		return err
	})
	return account
}
