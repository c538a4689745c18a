package cronjob

import (
	"fmt"
	"testing"
	"time"

	batchv1 "k8s.io/api/batch/v1"

	"github.com/minicp-dev/minicp/internal/plantest"
)

func hourly(more ...string) *batchv1.CronJob {
	return plantest.Object[batchv1.CronJob](append([]string{`
metadata: {name: tick, creationTimestamp: "2026-06-01T10:00:00Z"}
spec: {schedule: "30 * * * *"}`}, more...)...)
}

// started is the transcript of starting the Job that was due that long before noon.
func started(ago time.Duration) string {
	return "create Job " + jobName(hourly(), plantest.Noon().Add(-ago)) + "; then; update CronJob tick status"
}

func TestSchedule(t *testing.T) {
	for _, c := range []struct{ name, change, want string }{
		{"starts only the latest", "", started(30*time.Minute) + "; wake 12:30:00"},
		{"starts it once", `status: {lastScheduleTime: "2026-06-01T11:30:00Z"}`, "wake 12:30:00"},
		{"suspended", "spec: {suspend: true}", ""},
		{"in a time zone", `spec: {schedule: "0 17 * * *", timeZone: Asia/Kolkata}`, started(30*time.Minute) + "; wake 11:30:00"},
		{"too late", "spec: {startingDeadlineSeconds: 60}", "event Warning MissSchedule: Missed scheduled time to start a job: Mon, 01 Jun 2026 11:30:00 +0000; wake 12:30:00"},
		{"on a day that never comes", `spec: {schedule: "0 0 30 2 *"}`, ""},
		{"only a zone", `spec: {schedule: "TZ=UTC"}`, `event Warning UnparseableSchedule: unparseable schedule: "TZ=UTC" : it holds only a time zone`},
		{
			"after decades", `{metadata: {creationTimestamp: "1990-01-01T00:00:00Z"}, spec: {schedule: "*/7 * * * *"}}`,
			"event Warning TooManyMissedTimes: too many missed start times. Set or decrease .spec.startingDeadlineSeconds or check clock skew; then; " +
				started(0) + "; wake 12:07:00",
		},
	} {
		t.Run(c.name, func(t *testing.T) { plantest.Expect(t, plan(plantest.Noon(), hourly(c.change), nil), c.want) })
	}
}

func TestConcurrency(t *testing.T) {
	for policy, want := range map[string]string{
		"Allow":   started(30 * time.Minute),
		"Replace": "delete Job running; then; " + started(30*time.Minute),
		"Forbid":  "event Normal JobAlreadyActive: Not starting job because prior execution is running and concurrency policy is Forbid",
	} {
		cj := hourly("{spec: {concurrencyPolicy: " + policy + "}, status: {active: [{uid: running}]}}")
		plantest.Expect(t, plan(plantest.Noon(), cj, []*batchv1.Job{plantest.Object[batchv1.Job]("metadata: {name: running}")}), want+"; wake 12:30:00")
	}
}

func TestLostStatusDoesNotStartAJobTwice(t *testing.T) {
	jobs := plantest.Written[*batchv1.Job](plan(plantest.Noon(), hourly(), nil))
	p := plan(plantest.Noon(), hourly(), jobs)
	plantest.Expect(t, p, "update CronJob tick status")
	cj := plantest.Written[*batchv1.CronJob](p)[0]
	plantest.Equal(t, len(cj.Status.Active), 1)
	plantest.Expect(t, plan(plantest.Noon(), cj, jobs), "wake 12:30:00")
}

func TestHistory(t *testing.T) {
	var jobs []*batchv1.Job
	for i, outcome := range []string{"Complete", "Failed", "Complete", "Failed", "Complete"} {
		jobs = append(jobs, plantest.Object[batchv1.Job](fmt.Sprintf(`{metadata: {name: j%d}, status: {conditions: [{type: %s, status: "True"}]}}`, i, outcome)))
	}
	cj := hourly("spec: {suspend: true, successfulJobsHistoryLimit: 1, failedJobsHistoryLimit: 1}")
	plantest.Expect(t, plan(plantest.Noon(), cj, jobs), "delete Job j0; delete Job j2; delete Job j1")
}

func TestASecondStartInOneMinuteIsSkipped(t *testing.T) {
	cj := hourly(`{spec: {schedule: "@every 10s"}, status: {lastScheduleTime: "2026-06-01T12:00:00Z", active: [{uid: first}]}}`)
	first := plantest.Object[batchv1.Job]("metadata: {uid: first, name: " + jobName(cj, plantest.Noon()) + "}")
	plantest.Expect(t, plan(plantest.Noon().Add(10*time.Second), cj, []*batchv1.Job{first}), "wake 12:00:20")
}

func TestAJobThatAUserCreatedIsUnexpected(t *testing.T) {
	manual := plantest.Object[batchv1.Job]("metadata: {name: manual}")
	plantest.Expect(t, plan(plantest.Noon(), hourly("spec: {suspend: true}"), []*batchv1.Job{manual}),
		"event Warning UnexpectedJob: Saw a job that the controller did not create or forgot: manual")
}
