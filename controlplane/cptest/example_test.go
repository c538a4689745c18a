package cptest_test

import (
	"context"
	"fmt"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/minicp-dev/minicp/controlplane"
	"github.com/minicp-dev/minicp/controlplane/cptest"
)

func Example() {
	inTest(func(t testing.TB) {
		cp := cptest.Start(t, controlplane.Config{Nodes: 3})
		cp.Apply("testdata/web.yaml")
		cp.WaitReady("deployment/web")
		printPodsByNode(t, cp)

		cp.Node("node-0").Stop()
		cp.Advance(10 * time.Minute)
		cp.WaitReady("deployment/web")
		printPodsByNode(t, cp)
	})
	// Output:
	// node-0 has 1, other nodes 2
	// node-0 has 0, other nodes 3
}

// printPodsByNode leaves out terminating pods, which stay on a dead node until it is removed.
func printPodsByNode(t testing.TB, cp *cptest.Cluster) {
	pods, err := cp.Client().CoreV1().Pods("default").List(context.Background(), metav1.ListOptions{})
	if err != nil {
		t.Fatal(err)
	}
	onNode0 := map[bool]int{}
	for _, pod := range pods.Items {
		if pod.DeletionTimestamp == nil {
			onNode0[pod.Spec.NodeName == "node-0"]++
		}
	}
	fmt.Printf("node-0 has %d, other nodes %d\n", onNode0[true], onNode0[false])
}

func ExampleCluster_Behave() {
	inTest(func(t testing.TB) {
		cp := cptest.Start(t, controlplane.Config{})
		cp.Behave(cptest.Behavior{Image: "db", ExitCode: "oom"})
		cp.ApplyYAML(`{apiVersion: v1, kind: Pod, metadata: {name: db}, spec: {containers: [{name: db, image: "db:1"}]}}`)
		cp.Advance(4 * time.Minute)

		pod := cptest.Await(cp, "pod/db", func(*corev1.Pod) bool { return true })
		status := pod.Status.ContainerStatuses[0]
		fmt.Println(status.State.Waiting.Reason, "after", status.LastTerminationState.Terminated.Reason)
	})
	// Output: CrashLoopBackOff after OOMKilled
}

func ExampleCluster_Inject() {
	inTest(func(t testing.TB) {
		cp := cptest.Start(t, controlplane.Config{})
		fault := cp.Inject(controlplane.Fault{Verb: "create", Resource: "pods/binding", Times: 2, Status: 500})
		cp.Apply("testdata/web.yaml")
		cp.WaitReady("deployment/web")
		fmt.Println("the scheduler got over", fault.Fired(), "failures")
	})
	// Output: the scheduler got over 2 failures
}
