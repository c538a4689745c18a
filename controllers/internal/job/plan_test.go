package job

import (
	"strings"
	"testing"
	"time"

	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/minicp-dev/minicp/internal/features"
	"github.com/minicp-dev/minicp/internal/plantest"
	"github.com/minicp-dev/minicp/internal/podlimit"
	"github.com/minicp-dev/minicp/internal/reconcile"
)

func newJob(more ...string) *batchv1.Job {
	return plantest.Object[batchv1.Job](append([]string{`
metadata: {name: work}
spec: {completions: 3, parallelism: 2, backoffLimit: 1, selector: {matchLabels: {app: web}}}`}, more...)...)
}

// planFor gives the pods the finalizer, unless they are labelled done=yes. "#N" is an index.
func planFor(job *batchv1.Job, list string) reconcile.Plan {
	pods := plantest.Pods(job, kind, strings.ReplaceAll(list, "#", batchv1.JobCompletionIndexAnnotation+":"))
	for _, pod := range pods {
		if pod.Labels["done"] == "" {
			pod.Finalizers = []string{batchv1.JobTrackingFinalizer}
		}
	}
	p, _ := plan(plantest.Noon(), job, pods, backoffRecord{}, podlimit.Default)
	return p
}

func written(p reconcile.Plan) *batchv1.Job { return plantest.Written[*batchv1.Job](p)[0] }

func TestPlan(t *testing.T) {
	const (
		status   = "update Job work status"
		indexed  = "spec: {completionMode: Indexed}"
		perIndex = "spec: {completionMode: Indexed, backoffLimitPerIndex: 1, backoffLimit: 99}"
	)
	for _, c := range []struct{ name, change, pods, want string }{
		{"starts up to parallelism", "", "", status + "; then; create Pod work-*; create Pod work-*"},
		{"starts no more than is left to do", "status: {succeeded: 2}", "a", status},
		{"records, releases, replaces", "", "a succeeded, b", status + "; then; update Pod a; then; create Pod work-*"},
		{"backs off after a failure", "", "a failed, b", status + "; then; update Pod a; wake 12:00:10"},
		{"counts a deleted pod as failed", "", "a terminating, b", status + "; then; update Pod a; wake 12:00:10"},
		{"can wait for it to end", "spec: {podReplacementPolicy: Failed}", "a terminating, b", status},
		{"stops the rest on failure", "status: {failed: 1}", "a failed, b", status + "; then; update Pod a; update Pod b; then; delete Pod b"},
		{"untracks what it takes away", "spec: {parallelism: 1}", "a, b pending", status + "; then; update Pod b, delete Pod b"},
		{"lets a work queue drain", "{spec: {completions: null}, status: {succeeded: 1}}", "a", status},
		{"wakes at its deadline", "spec: {activeDeadlineSeconds: 90}", "a, b", status + "; wake 12:01:30"},
		{"skips finished indexes", `{spec: {completionMode: Indexed}, status: {completedIndexes: "0"}}`, "a #2", status + "; then; create Pod work-1-*"},
		{"removes a doubled index", indexed, "a #0, b #0 pending", status + "; then; update Pod b, delete Pod b"},
		{"keeps an index's failed pod until it is replaced", perIndex, "a #0 failed", status + "; then; create Pod work-1-*; wake 12:00:10"},
		{"then lets it go", perIndex, "a #0 failed, b #0, c #1", status + "; then; update Pod a"},
	} {
		t.Run(c.name, func(t *testing.T) { plantest.Expect(t, planFor(newJob(c.change), c.pods), c.want) })
	}
}

func TestVerdicts(t *testing.T) {
	const (
		indexed = "spec: {completionMode: Indexed, backoffLimit: 99, "
		retried = " " + batchv1.JobIndexFailureCountAnnotation + ":1"
		onReady = "onPodConditions: [{type: Ready, status: 'False'}]"
	)
	for _, c := range []struct{ change, pods, want string }{
		{"", "a failed", ""},
		{"", "a failed, b failed", "BackoffLimitExceeded"},
		{"spec: {podFailurePolicy: {rules: [{action: Ignore, " + onReady + "}]}}", "a failed, b failed", ""},
		{"spec: {podFailurePolicy: {rules: [{action: FailJob, " + onReady + "}]}}", "a failed", "PodFailurePolicy"},
		{`{spec: {activeDeadlineSeconds: 60}, status: {startTime: "2026-06-01T11:59:00Z"}}`, "a", "DeadlineExceeded"},
		{`{spec: {activeDeadlineSeconds: 60, suspend: true}, status: {startTime: "2026-06-01T11:59:00Z"}}`, "", ""},
		{"status: {succeeded: 2}", "a succeeded", "CompletionsReached"},
		{indexed + "backoffLimitPerIndex: 1}", "a #0 succeeded, b #1 succeeded, c #2 failed" + retried, "FailedIndexes"},
		{indexed + "backoffLimitPerIndex: 1, maxFailedIndexes: 0}", "c #2 failed" + retried, "MaxFailedIndexesExceeded"},
		{indexed + `successPolicy: {rules: [{succeededIndexes: "1-2", succeededCount: 1}]}}`, "a #0 succeeded", ""},
		{indexed + `successPolicy: {rules: [{succeededIndexes: "1-2", succeededCount: 1}]}}`, "a #2 succeeded", "SuccessPolicy"},
	} {
		var got string
		if terminalCondition := trueCondition(written(planFor(newJob(c.change), c.pods)).Status.Conditions, batchv1.JobFailureTarget, batchv1.JobSuccessCriteriaMet); terminalCondition != nil {
			got = terminalCondition.Reason
		}
		if got != c.want {
			t.Errorf("%s with %s: %q, want %q", c.change, c.pods, got, c.want)
		}
	}
}

func TestPodIsCountedOnceThoughWritesAreLost(t *testing.T) {
	job := written(planFor(newJob("spec: {completions: 1}"), "a succeeded"))
	plantest.Equal(t, job.Status.UncountedTerminatedPods.Succeeded, []types.UID{"a"})
	// The finalizer did not come off.
	plantest.Expect(t, planFor(job, "a succeeded"), "update Pod a")
	// It did, and the pod was deleted at once.
	job = written(planFor(job, ""))
	plantest.Equal(t, job.Status.Succeeded, 1)
	plantest.Equal(t, Outcome(job).Type, batchv1.JobComplete)
}

func TestJobThatFinishesWhileSuspendedHasAStartTime(t *testing.T) {
	job := written(planFor(newJob("{spec: {suspend: true}, status: {succeeded: 3}}"), ""))
	plantest.Equal(t, job.Status.StartTime, job.Status.CompletionTime)
	plantest.Equal(t, Outcome(job).Type, batchv1.JobComplete)
}

func TestBackoffEndsWithASuccess(t *testing.T) {
	pods := func(list string) []*corev1.Pod { return plantest.Pods(nil, kind, list) }
	two := backoffRecord{}.with(nil, pods("a failed, b failed"))
	three := two.with(nil, pods("b failed, c failed"))
	plantest.Equal(t, three.with(pods("d succeeded"), nil).resumeAt(), time.Time{})
	// The earlier records are unchanged.
	plantest.Equal(t, two.resumeAt(), plantest.Noon().Add(20*time.Second))
	plantest.Equal(t, three.resumeAt(), plantest.Noon().Add(40*time.Second))
}

func TestExpiry(t *testing.T) {
	const done = `status: {conditions: [{type: Failed, status: "True", lastTransitionTime: "2026-06-01T11:59:00Z"}]}`
	plantest.Expect(t, planTTL(plantest.Noon(), newJob("spec: {ttlSecondsAfterFinished: 0}")), "")
	plantest.Expect(t, planTTL(plantest.Noon(), newJob(done, "spec: {ttlSecondsAfterFinished: 90}")), "wake 12:00:30")
	plantest.Expect(t, planTTL(plantest.Noon(), newJob(done, "spec: {ttlSecondsAfterFinished: 60}")), "delete Job work")
}

func TestSuspendingClearsTheStartTimeFrom136(t *testing.T) {
	for minor, keeps := range map[features.Minor]bool{35: true, 36: false} {
		t.Cleanup(features.Use(features.Defaults(minor)))
		job := written(planFor(newJob(`{spec: {suspend: true}, status: {startTime: "2026-06-01T11:59:00Z"}}`), ""))
		plantest.Equal(t, job.Status.StartTime != nil, keeps)
	}
}
