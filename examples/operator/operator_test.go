package operator

import (
	"encoding/json"
	"strings"
	"testing"
	"time"

	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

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
	cp, admin := start(t, nameByNumber)
	must(t, admin.Create(t.Context(), database(3, 0)))
	cp.WaitReady("database/orders")
	must(t, admin.Delete(t.Context(), database(3, 0)))
	cp.AwaitGone("pod/orders-2")
}

func TestWebhookRejectsAnEvenCount(t *testing.T) {
	cp, admin := start(t, nameByNumber)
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
}

func TestStatusFollowsFailingProbes(t *testing.T) {
	cp, admin := start(t, nameByNumber)
	must(t, admin.Create(t.Context(), database(1, 0)))
	cp.WaitReady("database/orders")

	heal := cp.Behave(cptest.Behavior{Image: "example.com/db", ReadinessProbe: "fail"})
	cp.Advance(time.Minute)
	awaitReady(cp, metav1.ConditionFalse)
	heal()
	cp.Advance(time.Minute)
	awaitReady(cp, metav1.ConditionTrue)
}

func TestMemberWaitsForTheZoneOfItsVolume(t *testing.T) {
	cp, admin := start(t, nameByNumber)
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
}

func TestOperatorGetsOverConflictsBrokenWatchesAndARestart(t *testing.T) {
	cp, admin := start(t, nameByNumber)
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
}

// backupsAfterALostReply asks for one backup. The Job is created, but the operator never hears so.
func backupsAfterALostReply(t *testing.T, nameBackup func(*Database, *batchv1.Job)) int {
	cp, admin := start(t, nameBackup)
	cp.Inject(controlplane.Fault{User: operatorUser, Verb: "create", Resource: "jobs", Times: 1, LoseReply: true})
	must(t, admin.Create(t.Context(), database(1, 1)))
	cptest.Await(cp, "database/orders", func(db *Database) bool { return db.Status.Backup == 1 })
	var jobs batchv1.JobList
	must(t, admin.List(t.Context(), &jobs))
	return len(jobs.Items)
}

func TestLostReplyStartsNoSecondBackup(t *testing.T) {
	if jobs := backupsAfterALostReply(t, nameByNumber); jobs != 1 {
		t.Errorf("there are %d backups, want 1", jobs)
	}
}

// This is the bug that the test above guards against. With a generated name, the
// retry cannot know that the first attempt worked.
func TestGeneratedNamesWouldBackUpTwice(t *testing.T) {
	generated := func(db *Database, job *batchv1.Job) { job.GenerateName = db.Name + "-backup-" }
	if jobs := backupsAfterALostReply(t, generated); jobs < 2 {
		t.Errorf("there are %d backups, want the bug to show", jobs)
	}
}
