package parity

import (
	"fmt"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes"

	"github.com/minicp-dev/minicp/controlplane"
	"github.com/minicp-dev/minicp/controlplane/cptest"
	"github.com/minicp-dev/minicp/controlplane/internal/check"
)

func TestConcurrentEvictionsNeverOverdrawABudget(t *testing.T) {
	t.Parallel()
	const count, allowed = 20, 3
	ctx, client := t.Context(), cptest.Start(t, controlplane.Config{Nodes: controlplane.NoNodes, Controllers: []string{"serviceaccount"}}).Client()
	pods, budgets := client.CoreV1().Pods("default"), client.PolicyV1().PodDisruptionBudgets("default")
	budget := must(budgets.Create(ctx, &policyv1.PodDisruptionBudget{
		ObjectMeta: metav1.ObjectMeta{Name: "all"}, Spec: policyv1.PodDisruptionBudgetSpec{Selector: &metav1.LabelSelector{}},
	}, metav1.CreateOptions{}))(t)
	budget.Status = policyv1.PodDisruptionBudgetStatus{ObservedGeneration: 1, DisruptionsAllowed: allowed}
	must(budgets.UpdateStatus(ctx, budget, metav1.UpdateOptions{}))(t)
	for i := range count {
		pod := must(pods.Create(ctx, &corev1.Pod{
			ObjectMeta: metav1.ObjectMeta{Name: fmt.Sprint("p", i)}, Spec: corev1.PodSpec{Containers: []corev1.Container{{Name: "a", Image: "a"}}},
		}, metav1.CreateOptions{}))(t)
		pod.Status = corev1.PodStatus{Phase: corev1.PodRunning, Conditions: []corev1.PodCondition{{Type: corev1.PodReady, Status: corev1.ConditionTrue}}}
		must(pods.UpdateStatus(ctx, pod, metav1.UpdateOptions{}))(t)
	}
	var wg sync.WaitGroup
	for i := range count {
		wg.Go(func() {
			if err := pods.EvictV1(ctx, &policyv1.Eviction{ObjectMeta: metav1.ObjectMeta{Name: fmt.Sprint("p", i)}}); err != nil && !apierrors.IsTooManyRequests(err) {
				t.Error(err)
			}
		})
	}
	wg.Wait()
	left, status := len(must(pods.List(ctx, metav1.ListOptions{}))(t).Items), must(budgets.Get(ctx, "all", metav1.GetOptions{}))(t).Status
	if left != count-allowed || status.DisruptionsAllowed != 0 || len(status.DisruptedPods) != allowed {
		t.Errorf("%d pods are left, want %d; the budget is %+v", left, count-allowed, status)
	}
}

func TestAllocationsAreExclusiveAndSurviveARestart(t *testing.T) {
	t.Parallel()
	ctx, config := t.Context(), controlplane.Config{Nodes: controlplane.NoNodes, Controllers: []string{"-*"}, DataDir: t.TempDir()}
	create := func(client kubernetes.Interface, name, address string, nodePort int32) error {
		_, err := client.CoreV1().Services("default").Create(ctx, &corev1.Service{ObjectMeta: metav1.ObjectMeta{Name: name}, Spec: corev1.ServiceSpec{
			Type: corev1.ServiceTypeNodePort, ClusterIP: address, Ports: []corev1.ServicePort{{Port: 80, NodePort: nodePort}},
		}}, metav1.CreateOptions{})
		return err
	}
	first := must(controlplane.Start(ctx, config))(t)
	var client kubernetes.Interface = kubernetes.NewForConfigOrDie(first.RESTConfig())
	var wg sync.WaitGroup
	var winners atomic.Int32
	for i := range 10 {
		wg.Go(func() {
			winners.Add(int32(check.Count(create(client, fmt.Sprint("s", i), "10.96.0.10", 30010) == nil)))
		})
	}
	wg.Wait()
	if err := first.Close(); err != nil || winners.Load() != 1 {
		t.Fatalf("%d Services got the same address; closing: %v", winners.Load(), err)
	}

	client = cptest.Start(t, config).Client()
	for _, err := range []error{create(client, "address", "10.96.0.10", 0), create(client, "port", "", 30010)} {
		if !strings.Contains(fmt.Sprint(err), "is already allocated") {
			t.Errorf("after a restart, a taken value gives %v", err)
		}
	}
	holder := must(client.NetworkingV1().IPAddresses().Get(ctx, "10.96.0.10", metav1.GetOptions{}))(t).Spec.ParentRef.Name
	if err := client.CoreV1().Services("default").Delete(ctx, holder, metav1.DeleteOptions{}); err != nil {
		t.Fatal(err)
	}
	if _, err := client.NetworkingV1().IPAddresses().Get(ctx, "10.96.0.10", metav1.GetOptions{}); !apierrors.IsNotFound(err) {
		t.Errorf("the IPAddress outlives its Service: %v", err)
	}
	if err := create(client, "heir", "10.96.0.10", 30010); err != nil {
		t.Errorf("what a deleted Service had is not free: %v", err)
	}
}
