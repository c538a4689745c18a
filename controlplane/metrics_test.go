package controlplane

import (
	"strings"
	"testing"
)

func TestMonitoringReadsTheMetricsOfItsOwnCluster(t *testing.T) {
	t.Parallel()
	c := start(t, Config{Nodes: 1})
	c.given(`{apiVersion: scheduling.k8s.io/v1, kind: PriorityClass, metadata: {name: high}, value: 100}` + seededWorkload("Deployment", "web", "16", "replicas: 2,", "", ""))
	c.given(seededWorkload("Deployment", "urgent", "16", "replicas: 1,", "", "priorityClassName: high,") + `
---
{apiVersion: v1, kind: Pod, metadata: {name: gated}, spec: {schedulingGates: [{name: a}], containers: [{name: c, image: a}]}}`)
	monitoring := c.as(withCertificate(got(c.keys.Authority.Client("prometheus", "system:monitoring")))).CoreV1().RESTClient()
	for _, path := range []string{"/metrics", "/metrics/minicp"} {
		text := string(got(monitoring.Get().AbsPath(path).SetHeader("Accept", "text/plain").DoRaw(c.ctx)))
		for _, want := range []string{
			`scheduler_schedule_attempts_total{profile="default-scheduler",result="scheduled"} 3` + "\n",
			`scheduler_scheduling_attempt_duration_seconds_count{profile="default-scheduler",result="scheduled"} 3` + "\n",
			`scheduler_pending_pods{queue="unschedulable"} 1` + "\n", `scheduler_pending_pods{queue="gated"} 1` + "\n",
			"scheduler_preemption_victims_sum 1\n", `apiserver_storage_objects{resource="deployments.apps"} 2` + "\n",
			`workqueue_depth{name="deployment"} 0` + "\n", `workqueue_work_duration_seconds_count{name="replicaset"} `,
		} {
			if !strings.Contains(text, want) {
				t.Errorf("%s lacks %s", path, want)
			}
		}
		if strings.Contains(text, `workqueue_adds_total{name="deployment"} 0`) || strings.Contains(text, "scheduler_preemption_attempts_total 0") {
			t.Errorf("%s counts no work of the Deployment controller, or no preemption", path)
		}
	}
}
