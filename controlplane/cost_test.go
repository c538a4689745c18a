package controlplane

import (
	"fmt"
	"runtime"
	"strconv"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/minicp-dev/minicp/internal/mutation"
)

// It counts the whole process's allocations, so it cannot be parallel.
func TestAPodCostsFewWritesAndAllocations(t *testing.T) {
	const pods, maxWrites, maxAllocations = 300, 9, 5000
	mutation.Detect(false)
	defer mutation.Detect(true)
	c := start(t, Config{Nodes: 10})
	must(t, c.Settle(c.ctx))
	count := func() (writes, allocations int) {
		var memory runtime.MemStats
		runtime.ReadMemStats(&memory)
		list := got(c.CoreV1().Pods("default").List(c.ctx, metav1.ListOptions{Limit: 1}))
		return got(strconv.Atoi(list.ResourceVersion)), int(memory.Mallocs)
	}

	writesBefore, allocationsBefore := count()
	c.given(fmt.Sprintf(`
apiVersion: apps/v1
kind: Deployment
metadata: {name: web}
spec:
  replicas: %d
  selector: {matchLabels: {app: web}}
  template:
    metadata: {labels: {app: web}}
    spec: {containers: [{name: web, image: nginx}]}
`, pods))
	writes, allocations := count()
	writes, allocations = (writes-writesBefore)/pods, (allocations-allocationsBefore)/pods

	if ready := got(c.AppsV1().Deployments("default").Get(c.ctx, "web", metav1.GetOptions{})).Status.ReadyReplicas; ready != pods {
		t.Fatalf("%d of %d pods are Ready", ready, pods)
	}
	t.Logf("a pod costs %d writes, its events included, and %d allocations", writes, allocations)
	if writes > maxWrites || allocations > maxAllocations {
		t.Errorf("want at most %d writes and %d allocations", maxWrites, maxAllocations)
	}
}
