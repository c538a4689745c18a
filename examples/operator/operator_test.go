package operator

import (
	"encoding/json"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/minicp-dev/minicp/controlplane"
	"github.com/minicp-dev/minicp/controlplane/cptest"
)

func database(replicas, backup int32) *Database {
	return &Database{ObjectMeta: metav1.ObjectMeta{Namespace: "default", Name: "orders"}, Spec: DatabaseSpec{Replicas: replicas, Backup: backup}}
}

func awaitReady(cp *cptest.Cluster, want metav1.ConditionStatus) {
	cptest.Await(cp, "database/orders", func(db *Database) bool {
		return meta.IsStatusConditionPresentAndEqual(db.Status.Conditions, "Ready", want)
	})
}

func TestDatabaseComesUpAndIsCollected(t *testing.T) {
	withOperator(t, func(t *testing.T, cp *cptest.Cluster, admin client.Client) {
		must(t, admin.Create(t.Context(), database(3, 0)))
		cp.WaitReady("database/orders")
		must(t, admin.Delete(t.Context(), database(3, 0)))
		cp.AwaitGone("pod/orders-2")
	})
}

func keyVersion(cp *cptest.Cluster) int64 {
	return cptest.Await(cp, "database/orders", func(*Database) bool { return true }).Status.KeyVersion
}

func TestKeyRotatesHourly(t *testing.T) {
	withOperator(t, func(t *testing.T, cp *cptest.Cluster, admin client.Client) {
		must(t, admin.Create(t.Context(), database(3, 0)))
		cp.Settle()
		mark := cp.Mark()
		cp.Advance(59 * time.Minute)
		cp.AssertNoWrites(cptest.Filter{User: operatorUser, Since: mark})

		cp.Advance(2*time.Hour + 2*time.Minute)
		if version := keyVersion(cp); version != 3 {
			t.Errorf("the key has version %d, want 3", version)
		}
		cp.AssertAtMostWrites(3, cptest.Filter{User: operatorUser, Since: mark})
		cp.AssertNoFights(cptest.Filter{})
	})
}

func TestSecondReplicaWaitsForTheLease(t *testing.T) {
	t.Parallel()
	template.Bubble(t, func(t *testing.T, cp *cptest.Cluster) {
		cp.ApplyYAML(`{apiVersion: coordination.k8s.io/v1, kind: Lease, metadata: {namespace: operator, name: leader},
			spec: {holderIdentity: crashed, leaseDurationSeconds: 15}}`)
		options := managerOptions()
		options.LeaderElection, options.LeaderElectionNamespace, options.LeaderElectionID = true, "operator", "leader"
		startOperator(t, cp, options)
		must(t, adminOf(t, cp).Create(t.Context(), database(1, 0)))
		cp.Settle()
		cp.AssertNoWrites(cptest.Filter{User: operatorUser})
		time.Sleep(30 * time.Second)
		awaitReady(cp, metav1.ConditionTrue)
	})
}

// A plain cluster uses sockets and wall time, as envtest does.
func TestOutsideABubble(t *testing.T) {
	t.Parallel()
	cp := template.Start(t)
	startOperator(t, cp, managerOptions())
	must(t, adminOf(t, cp).Create(t.Context(), database(1, 0)))
	cp.WaitReady("database/orders")
	for _, rule := range cp.RulesNeeded(operatorUser) {
		if rule.Resources[0] == "jobs" {
			t.Errorf("the operator used %v without a backup", rule)
		}
	}
}

func TestWebhookRejectsAnEvenCount(t *testing.T) {
	withOperator(t, func(t *testing.T, cp *cptest.Cluster, admin client.Client) {
		if err := admin.Create(t.Context(), database(2, 0)); err == nil || !strings.Contains(err.Error(), "odd number") {
			t.Errorf("got %v", err)
		}
		// The name is still free, so nothing was stored, and an odd count gets its pods.
		must(t, admin.Create(t.Context(), database(3, 0)))
		cp.WaitReady("database/orders")
		var pods corev1.PodList
		if must(t, admin.List(t.Context(), &pods)); len(pods.Items) != 3 {
			t.Errorf("there are %d pods, want 3", len(pods.Items))
		}
	})
}

func TestStatusFollowsFailingProbes(t *testing.T) {
	withOperator(t, func(t *testing.T, cp *cptest.Cluster, admin client.Client) {
		must(t, admin.Create(t.Context(), database(1, 0)))
		cp.WaitReady("database/orders")

		heal := cp.Behave(cptest.Behavior{Image: "example.com/db", ReadinessProbe: "fail"})
		cp.Advance(time.Minute)
		awaitReady(cp, metav1.ConditionFalse)
		heal()
		cp.Advance(time.Minute)
		awaitReady(cp, metav1.ConditionTrue)
	})
}

func TestMemberWaitsForTheZoneOfItsVolume(t *testing.T) {
	withOperator(t, func(t *testing.T, cp *cptest.Cluster, admin client.Client) {
		must(t, admin.Create(t.Context(), database(1, 0)))
		cp.WaitReady("database/orders")
		node := cp.Node(cptest.Await(cp, "pod/orders-0", func(*corev1.Pod) bool { return true }).Spec.NodeName)

		node.Restart()
		cp.WaitReady("pod/orders-0")
		node.Stop()
		cp.Advance(2 * time.Minute)
		awaitReady(cp, metav1.ConditionFalse)
		node.Start()
		awaitReady(cp, metav1.ConditionTrue)

		node.Remove()
		cp.Advance(10 * time.Minute)
		explanation, err := json.Marshal(cp.Explain("default", "orders-0"))
		if must(t, err); !strings.Contains(string(explanation), "VolumeBinding") {
			t.Errorf("the pod is not held by its volume: %s", explanation)
		}
	})
}

func TestOperatorGetsOverConflictsBrokenWatchesAndARestart(t *testing.T) {
	withOperator(t, func(t *testing.T, cp *cptest.Cluster, admin client.Client) {
		conflicts := cp.Inject(controlplane.Fault{User: operatorUser, Resource: "databases/status", Times: 2, Status: 409})
		cp.Inject(controlplane.Fault{User: operatorUser, Resource: "statefulsets", Times: 1, ExpireWatch: true})
		must(t, admin.Create(t.Context(), database(1, 0)))
		cp.WaitReady("database/orders")
		if conflicts.Fired() != 2 {
			t.Errorf("the operator met %d conflicts", conflicts.Fired())
		}
		cp.Restart()
		cp.ApplyYAML(`{apiVersion: example.com/v1, kind: Database, metadata: {name: orders}, spec: {replicas: 3}}`)
		cptest.Await(cp, "pod/orders-2", func(pod *corev1.Pod) bool { return pod.Status.Phase == corev1.PodRunning })
	})
}
