package bench

import (
	"context"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/wait"

	"github.com/minicp-dev/minicp/internal/nodestate"
	"github.com/minicp-dev/minicp/kubeletsim"
)

const (
	// runLabel marks the objects that a run creates outside its namespace.
	runLabel    = "minicp.dev/bench"
	cleanUpTime = 10 * time.Minute
)

func (r *run) meta(name string) metav1.ObjectMeta {
	return metav1.ObjectMeta{Name: name, Labels: map[string]string{runLabel: r.namespace}}
}

func (r *run) own() metav1.ListOptions {
	return metav1.ListOptions{LabelSelector: runLabel + "=" + r.namespace}
}

// removeLater adds the run's objects of one cluster-scoped resource to the cleanup.
func (r *run) removeLater(deleteCollection func(context.Context, metav1.DeleteOptions, metav1.ListOptions) error) {
	r.undo = append(r.undo, func(ctx context.Context) error { return deleteCollection(ctx, metav1.DeleteOptions{}, r.own()) })
}

// until polls. It is only for the untimed parts of a run.
func until(ctx context.Context, limit time.Duration, done wait.ConditionWithContextFunc) error {
	return wait.PollUntilContextTimeout(ctx, 50*time.Millisecond, limit, true, done)
}

// prepare creates the run's namespace, and any nodes that it needs.
func (r *run) prepare(ctx context.Context, nodesIfNone int) error {
	core := r.client.CoreV1()
	if err := r.addNodes(ctx, nodesIfNone); err != nil || r.namespace == metav1.NamespaceDefault {
		return err
	}
	r.undo = append(r.undo, r.removeNamespace)
	// Do not cancel this request, or the namespace could appear after the cleanup.
	if _, err := core.Namespaces().Create(context.WithoutCancel(ctx), &corev1.Namespace{ObjectMeta: r.meta(r.namespace)}, metav1.CreateOptions{}); err != nil {
		r.undo = r.undo[:len(r.undo)-1]
		return err
	}
	err := until(ctx, r.Patience, func(ctx context.Context) (bool, error) {
		_, err := core.ServiceAccounts(r.namespace).Get(ctx, "default", metav1.GetOptions{})
		return err == nil, nil
	})
	if err != nil {
		return fmt.Errorf("waiting for the default service account: %w", err)
	}
	return nil
}

// usableNodes counts the nodes that take any pod, and puts the number of all in the result.
func (r *run) usableNodes(ctx context.Context) (usable int, err error) {
	nodes, err := r.client.CoreV1().Nodes().List(ctx, metav1.ListOptions{})
	if err != nil {
		return 0, err
	}
	r.result.Nodes = len(nodes.Items)
	for _, node := range nodes.Items {
		if len(node.Spec.Taints) == 0 && nodestate.Ready(&node) {
			usable++
		}
	}
	return usable, nil
}

// addNodes adds none to a cluster that has some, unless Options.Nodes asks for more. It sets that to the number of usable nodes.
func (r *run) addNodes(ctx context.Context, nodesIfNone int) error {
	have, err := r.usableNodes(ctx)
	if r.result.Nodes == 0 {
		r.Nodes = nodesIfNone
	}
	if err != nil || have >= r.Nodes || r.target.Own {
		r.Nodes = have
		return err
	}
	r.Progress(fmt.Sprintf("adding %d nodes", r.Nodes-have))
	r.removeLater(r.client.CoreV1().Nodes().DeleteCollection)
	pool := kubeletsim.NodePool{Name: r.namespace, Labels: r.meta("").Labels}
	err = r.inParallel(ctx, r.Nodes-have, func(ctx context.Context, i int) error {
		node := pool.Node(i)
		node.Status.Allocatable = node.Status.Capacity
		_, err := r.client.CoreV1().Nodes().Create(ctx, node, metav1.CreateOptions{})
		return err
	})
	for last := -1; err == nil && have < r.Nodes; last = have {
		err = wait.PollUntilContextTimeout(ctx, 500*time.Millisecond, r.Patience, true, func(ctx context.Context) (_ bool, err error) {
			have, err = r.usableNodes(ctx)
			return have > last, err
		})
		if wait.Interrupted(err) && ctx.Err() == nil {
			return fmt.Errorf("the cluster has %d usable nodes, and no simulator made the added ones Ready: give --nodes %d", have, have)
		}
	}
	return err
}

func (r *run) removeNamespace(ctx context.Context) error {
	namespaces := r.client.CoreV1().Namespaces()
	if err := namespaces.Delete(ctx, r.namespace, metav1.DeleteOptions{}); err != nil {
		return err
	}
	return until(ctx, cleanUpTime, func(ctx context.Context) (bool, error) {
		_, err := namespaces.Get(ctx, r.namespace, metav1.GetOptions{})
		return apierrors.IsNotFound(err), nil
	})
}

func (r *run) cleanUp(ctx context.Context) (err error) {
	if r.target.Throwaway || len(r.undo) == 0 {
		return nil
	}
	r.Progress("removing namespace " + r.namespace)
	ctx, cancel := context.WithTimeout(ctx, cleanUpTime)
	defer cancel()
	for _, undo := range slices.Backward(r.undo) {
		err = errors.Join(err, undo(ctx))
	}
	if err != nil {
		return fmt.Errorf("could not remove all that is labelled %s: %w", r.own().LabelSelector, err)
	}
	return nil
}

// droppedEvents reads minicp's count of dropped events. It returns false on other clusters.
func (r *run) droppedEvents(ctx context.Context) (int64, bool) {
	text, err := r.client.CoreV1().RESTClient().Get().AbsPath("/metrics/minicp").SetHeader("Accept", "text/plain").DoRaw(ctx)
	match := regexp.MustCompile(`(?m)^minicp_events_dropped_total (\S+)$`).FindSubmatch(text)
	if err != nil || match == nil {
		return 0, false
	}
	count, err := strconv.ParseFloat(string(match[1]), 64)
	return int64(count), err == nil
}
