package statefulset

import (
	"fmt"
	"maps"
	"math"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"

	"github.com/minicp-dev/minicp/controllers/internal/history"
	"github.com/minicp-dev/minicp/controllers/internal/workload"
	"github.com/minicp-dev/minicp/internal/features"
	"github.com/minicp-dev/minicp/internal/plantest"
	"github.com/minicp-dev/minicp/internal/reconcile"
)

const (
	parallel  = "spec: {podManagementPolicy: Parallel}"
	withClaim = "spec: {volumeClaimTemplates: [{metadata: {name: data}}]}"
)

// world stands in for the caches, and counts their reads.
type world struct {
	set    *appsv1.StatefulSet
	pods   map[string]*corev1.Pod
	claims map[string]*corev1.PersistentVolumeClaim
	reads  int
}

// newWorld has revisions v1 and v2. A pod is of v2, unless the word "old" describes it.
func newWorld(pods string, changes ...string) *world {
	w := &world{pods: map[string]*corev1.Pod{}, claims: map[string]*corev1.PersistentVolumeClaim{}}
	w.set = plantest.Object[appsv1.StatefulSet](append([]string{`
metadata: {name: db}
spec: {replicas: 3, selector: {matchLabels: {app: web}}, updateStrategy: {type: RollingUpdate}}
status: {currentRevision: v1}`}, changes...)...)
	w.put(pods)
	return w
}

func (w *world) put(pods string) {
	for _, pod := range plantest.Pods(w.set, kind, strings.ReplaceAll(pods, " old", " controller-revision-hash=v1")) {
		pod.Labels[appsv1.StatefulSetPodNameLabel] = pod.Name
		if pod.Labels[appsv1.StatefulSetRevisionLabel] == "" {
			pod.Labels[appsv1.StatefulSetRevisionLabel] = "v2"
		}
		w.pods[pod.Name] = pod
	}
}

func (w *world) ordinalIndex() *ordinalIndex {
	v1 := plantest.Object[appsv1.ControllerRevision]("{metadata: {name: v1}, data: {spec: {template: {}}}}")
	v2 := plantest.Object[appsv1.ControllerRevision]("metadata: {name: v2}")
	return newOrdinalIndex(plantest.Noon(), w.set, history.History{Revisions: []*appsv1.ControllerRevision{v1, v2}, Latest: v2}, slices.Collect(maps.Values(w.pods)), lookup{
		pod:   func(name string) *corev1.Pod { w.reads++; return w.pods[name] },
		claim: func(name string) *corev1.PersistentVolumeClaim { w.reads++; return w.claims[name] },
	})
}

// actions is the plan for a set whose status is up to date.
func (w *world) actions() reconcile.Plan {
	for _, write := range w.ordinalIndex().updateStatus() {
		w.set = write.Object.(*appsv1.StatefulSet)
	}
	return w.ordinalIndex().plan()
}

func TestPlan(t *testing.T) {
	rolling := func(limits string) string { return "spec: {updateStrategy: {rollingUpdate: {" + limits + "}}}" }
	for _, c := range []struct {
		name, pods, want string
		changes          []string
	}{
		{"ordered creates one pod", "", "create Pod db-0", nil},
		{"ordered waits for it", "db-0 unready", "", nil},
		{"ordered waits out minReadySeconds", "db-0 fresh", "wake 12:00:05", []string{"spec: {minReadySeconds: 10}"}},
		{"ordered fills a gap first", "db-0, db-2 unready, db-3", "create Pod db-1", nil},
		{"ordered removes the highest", "db-0, db-1, db-2, db-3, db-10", "delete Pod db-10", nil},
		{"ordered waits until it has gone", "db-0, db-1, db-2, db-3, db-4 terminating", "", nil},
		{"ordered removes nothing above an unready pod", "db-0 unready, db-1, db-2, db-3", "", nil},
		{"ordered updates from the top", "db-0 old, db-1 old, db-2", "delete Pod db-1", nil},
		{"ordered is held by a broken pod", "db-0 old unready", "", nil},
		{"replaces a failed pod", "db-0 failed", "delete Pod db-0; event Warning RecreatingFailedPod: StatefulSet /db is recreating failed Pod db-0", nil},
		{"parallel does all at once", "db-1 unready, db-3, db-4 unready", "delete Pod db-4; delete Pod db-3; create Pod db-0; create Pod db-2", []string{parallel}},
		{"parallel replaces pods that never were ready", "db-0 old pending, db-1 old pending, db-2 old pending", "delete Pod db-2; delete Pod db-1; delete Pod db-0", []string{parallel}},
		{"maxUnavailable", "db-0 old, db-1 old, db-2 old", "delete Pod db-2; delete Pod db-1", []string{parallel, rolling("maxUnavailable: 2")}},
		{"maxUnavailable counts absent and terminating pods", "db-0 old, db-1 old terminating", "create Pod db-2", []string{parallel, rolling("maxUnavailable: 2")}},
		{"partition", "db-0 old unready, db-1 old, db-2", "", []string{parallel, rolling("partition: 2")}},
		{"OnDelete", "db-0 old unready, db-1 old, db-2 old", "", []string{parallel, "spec: {updateStrategy: {type: OnDelete}}"}},
		{"start ordinal", "db-0, db-1, db-2", "delete Pod db-0; create Pod db-3", []string{parallel, "spec: {ordinals: {start: 1}}"}},
		{"releases a pod that no longer matches", "db-0 app=other", "update Pod db-0", nil},
		{"creates the claim before its pod", "", "create PersistentVolumeClaim data-db-0, create Pod db-0", []string{withClaim}},
		{"creates a Pending pod's lost claim", "db-0, db-1 unscheduled", "create PersistentVolumeClaim data-db-1", []string{withClaim}},
	} {
		t.Run(c.name, func(t *testing.T) { plantest.Expect(t, newWorld(c.pods, c.changes...).actions(), c.want) })
	}
}

func TestTerminatingClaimBlocksOnlyItsOwnOrdinal(t *testing.T) {
	w := newWorld("", parallel, withClaim, "spec: {replicas: 2}")
	w.claims["data-db-0"] = plantest.Object[corev1.PersistentVolumeClaim](`metadata: {name: data-db-0, deletionTimestamp: "2026-06-01T12:00:00Z"}`)
	plantest.Expect(t, w.actions(), "create PersistentVolumeClaim data-db-1, create Pod db-1")
	w.put("db-1")
	plantest.Expect(t, w.actions(), "event Warning FailedCreate: Create Pod db-0 in StatefulSet db failed error: pvc data-db-0 is being deleted")
	t.Cleanup(features.Use(features.Defaults(34)))
	plantest.Expect(t, w.actions(), "event Warning FailedCreate: create Pod db-0 in StatefulSet db failed error: pvc data-db-0 is being deleted")
}

func TestPodOwnsItsClaimBeforeAScaleDownDeletesIt(t *testing.T) {
	w := newWorld("db-0", withClaim, "spec: {replicas: 0, persistentVolumeClaimRetentionPolicy: {whenScaled: Delete}}")
	w.claims["data-db-0"] = plantest.Object[corev1.PersistentVolumeClaim]("metadata: {name: data-db-0}")
	p := w.actions()
	plantest.Expect(t, p, "update PersistentVolumeClaim data-db-0")
	w.claims["data-db-0"] = plantest.Written[*corev1.PersistentVolumeClaim](p)[0]
	plantest.Expect(t, w.actions(), "delete Pod db-0")
}

func TestClaimOfAPreviousOwnerIsNotReused(t *testing.T) {
	for _, owner := range []string{"{kind: Pod, name: db-0, uid: earlier}", "{kind: StatefulSet, name: db, uid: earlier}"} {
		w := newWorld("", withClaim)
		w.claims["data-db-0"] = plantest.Object[corev1.PersistentVolumeClaim]("metadata: {name: data-db-0, ownerReferences: [" + owner + "]}")
		plantest.Equal(t, w.actions().HasWrites(), false)
	}
}

func TestHugeSetIsPlannedInBursts(t *testing.T) {
	x := newWorld("", parallel, "spec: {replicas: 2000000000}").ordinalIndex()
	// Past the pod limit, one create that fails stands for them all.
	plantest.Equal(t, len(plantest.Written[*corev1.Pod](x.plan())), 1)
	x.podLimit = math.MaxInt32
	plantest.Equal(t, len(plantest.Written[*corev1.Pod](x.plan())), workload.Burst)
}

// An index that is updated by events must give the same plan as one built from scratch.
func TestUpdatedIndexMatchesAFreshOne(t *testing.T) {
	states := []string{"", "old", "unready", "old unready", "fresh", "terminating", "failed", "pending", "app=other"}
	for seed := range uint64(20) {
		random := rand.New(rand.NewPCG(seed, 0))
		w := newWorld("", withClaim, []string{"", parallel}[seed%2], "spec: {replicas: 4, minReadySeconds: 10, ordinals: {start: 1}}")
		x := w.ordinalIndex()
		for step := range 60 {
			ordinal := random.IntN(7)
			name := fmt.Sprint("db-", ordinal)
			switch random.IntN(6) {
			case 0:
				delete(w.pods, name)
			case 1:
				w.claims["data-"+name] = &corev1.PersistentVolumeClaim{}
			default:
				w.put(name + " " + states[random.IntN(len(states))])
			}
			x.refresh(plantest.Noon(), w.set, []int{ordinal})
			got, want := x.plan(), w.ordinalIndex().plan()
			// An updated index may requeue for a pod that has since changed.
			got.RequeueTime = want.RequeueTime
			if got.String() != want.String() {
				t.Fatalf("seed %d, step %d:\n%s\nwant:\n%s", seed, step, got, want)
			}
			plantest.Equal(t, plantest.Written[*appsv1.StatefulSet](got), plantest.Written[*appsv1.StatefulSet](want))
		}
	}
}

// withEventSource returns a running set of that size, and a function that handles one pod event in it.
func withEventSource(size int) (w *world, event func()) {
	w = newWorld("", parallel, withClaim, fmt.Sprintf("spec: {replicas: %d}", size))
	for ordinal := range size {
		w.put(fmt.Sprint("db-", ordinal))
	}
	x, states := w.ordinalIndex(), []string{"db-5 unready", "db-5"}
	return w, func() {
		for _, state := range states {
			w.put(state)
			x.refresh(plantest.Noon(), w.set, []int{5})
			x.plan()
		}
	}
}

func TestWorkPerEventDoesNotGrowWithTheSet(t *testing.T) {
	reads := func(size int) int {
		w, event := withEventSource(size)
		w.reads = 0
		event()
		return w.reads
	}
	plantest.Equal(t, reads(10_000), reads(10))
}

func BenchmarkEvent(b *testing.B) {
	for _, size := range []int{10, 10_000} {
		b.Run(fmt.Sprint("replicas=", size), func(b *testing.B) {
			_, event := withEventSource(size)
			for b.Loop() {
				event()
			}
		})
	}
}
