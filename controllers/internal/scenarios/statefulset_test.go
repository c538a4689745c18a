package scenarios

import (
	"fmt"
	"net/http"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	admissionv1 "k8s.io/api/admission/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/minicp-dev/minicp/controlplane"
	"github.com/minicp-dev/minicp/controlplane/cptest"
)

func parallelSet(replicas int, more string) string {
	return fmt.Sprintf(`
apiVersion: apps/v1
kind: StatefulSet
metadata: {name: db}
spec:
  replicas: %d
  podManagementPolicy: Parallel
  selector: {matchLabels: {app: db}}
  template:
    metadata: {labels: {app: db}}
    spec: {containers: [{name: app, image: app}]}
  %s`, replicas, more)
}

func listPods(t *testing.T, cp *cptest.Cluster) []corev1.Pod {
	t.Helper()
	pods, err := cp.Client().CoreV1().Pods("default").List(t.Context(), metav1.ListOptions{})
	must(t, err)
	return pods.Items
}

// slowLink adds latency to requests, and measures the longest chain of them in
// which each began after the one before had ended. That is the number of round
// trips that the work took, however fast the machine is.
type slowLink struct {
	mu              sync.Mutex
	requests, depth int
}

// pass holds a request for 50 ms, and on while others keep arriving, so that a
// batch that a busy machine spreads out still counts as one round trip.
func (l *slowLink) pass(*admissionv1.AdmissionRequest) *metav1.Status {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.requests++
	depth := l.depth + 1
	for seen := 0; seen != l.requests; {
		seen = l.requests
		l.mu.Unlock()
		<-time.After(50 * time.Millisecond)
		l.mu.Lock()
	}
	l.depth = max(l.depth, depth)
	return nil
}

func TestParallelSetOverlapsItsRequests(t *testing.T) {
	t.Parallel()
	cp := cptest.Start(t, controlplane.Config{Nodes: 5})
	var link slowLink
	intercept(t, cp.Client(), []string{"pods"}, link.pass)

	for _, replicas := range []int{500, 0} {
		cp.ApplyYAML(parallelSet(replicas, ""))
		cp.Settle()
		set, err := cp.Client().AppsV1().StatefulSets("default").Get(t.Context(), "db", metav1.GetOptions{})
		must(t, err)
		if pods := len(listPods(t, cp)); pods != replicas || int(set.Status.ReadyReplicas) != replicas {
			t.Fatalf("scaled to %d, there are %d pods and %d are ready", replicas, pods, set.Status.ReadyReplicas)
		}
	}
	link.mu.Lock()
	defer link.mu.Unlock()
	t.Logf("%d requests in %d round trips", link.requests, link.depth)
	if link.requests != 1000 || link.depth > 250 {
		t.Errorf("%d requests took %d round trips, want 1000 in far fewer", link.requests, link.depth)
	}
}

func TestRefusedBatchStopsTheNextAndIsRetried(t *testing.T) {
	t.Parallel()
	cp := cptest.Start(t, controlplane.Config{})
	var requests atomic.Int32
	var open atomic.Bool
	intercept(t, cp.Client(), []string{"pods"}, func(*admissionv1.AdmissionRequest) *metav1.Status {
		if requests.Add(1) <= 3 || open.Load() {
			return nil
		}
		return &metav1.Status{Code: http.StatusForbidden, Message: "closed for today"}
	})

	cp.ApplyYAML(parallelSet(200, ""))
	cp.Settle()
	if pods := len(listPods(t, cp)); pods != 3 || requests.Load() > 40 {
		t.Errorf("%d pods after %d requests, want 3 after a few", pods, requests.Load())
	}
	events, err := cp.Client().CoreV1().Events("default").List(t.Context(), metav1.ListOptions{FieldSelector: "reason=FailedCreate"})
	must(t, err)
	if len(events.Items) == 0 {
		t.Error("the refusal was not reported")
	}

	open.Store(true)
	cp.Advance(3 * time.Minute)
	if pods := len(listPods(t, cp)); pods != 200 {
		t.Errorf("%d pods after the retry, want 200", pods)
	}
}

func TestLostClaimIsMadeAgainInEitherOrder(t *testing.T) {
	t.Parallel()
	cp := cptest.Start(t, controlplane.Config{Controllers: []string{"statefulset", "serviceaccount"}})
	cp.ApplyYAML(parallelSet(1, `volumeClaimTemplates: [{metadata: {name: data}, spec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi}}}}]`))
	cp.Settle()
	ctx, pods, claims := t.Context(), cp.Client().CoreV1().Pods("default"), cp.Client().CoreV1().PersistentVolumeClaims("default")
	deletePod := func() { must(t, pods.Delete(ctx, "db-0", metav1.DeleteOptions{})) }
	deleteClaim := func() { must(t, claims.Delete(ctx, "data-db-0", metav1.DeleteOptions{})) }
	finalizers := func(list string) func() {
		return func() {
			_, err := claims.Patch(ctx, "data-db-0", types.MergePatchType, []byte(`{"metadata":{"finalizers":`+list+`}}`), metav1.PatchOptions{})
			must(t, err)
		}
	}
	hold, release := finalizers(`["example.com/hold"]`), finalizers("null")
	orders := [][]func(){
		{hold, deleteClaim, deletePod, release},
		{hold, deleteClaim, deletePod, cp.Settle, release},
		{hold, deletePod, deleteClaim, release},
		{hold, deletePod, cp.Settle, deleteClaim, release},
		{hold, deleteClaim, release, deletePod},
	}

	seen := map[types.UID]bool{}
	for round := range 100 {
		for _, step := range orders[round%len(orders)] {
			step()
		}
		cp.Settle()
		claim, err := claims.Get(ctx, "data-db-0", metav1.GetOptions{})
		must(t, err)
		if seen[claim.UID] || claim.DeletionTimestamp != nil || len(listPods(t, cp)) != 1 {
			t.Fatalf("round %d left no new claim with its pod", round)
		}
		seen[claim.UID] = true
	}
}
