package cptest_test

import (
	"context"
	"runtime"
	"strings"
	"testing"
	"time"

	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes"

	"github.com/minicp-dev/minicp/controlplane"
	"github.com/minicp-dev/minicp/controlplane/cptest"
)

const needsSecret = `{apiVersion: v1, kind: Pod, metadata: {name: p}, spec: {containers: [{name: a, image: a, envFrom: [{secretRef: {name: password}}]}]}}`

func TestFailedWaitsShowTheObjectItsEventsAndTheCause(t *testing.T) {
	t.Parallel()
	cp := cptest.Start(t, controlplane.Config{})
	cp.ApplyYAML(needsSecret)
	cp.Settle()
	brief := cp.Within(time.Millisecond)
	for name, c := range map[string]struct {
		wait func(testing.TB)
		want []string
	}{
		"WaitReady": {func(t testing.TB) { cp.For(t).WaitReady("pod/p") }, []string{"password", "events:", "Warning", "pod/p:\n  apiVersion: v1"}},
		"Await": {
			func(t testing.TB) { cptest.Await(brief.For(t), "po/p", func(*corev1.Pod) bool { return false }) },
			[]string{"po/p did not meet the condition within 1ms", "diagnosis:", "events:", "phase: Pending"},
		},
		"a misspelt name": {
			func(t testing.TB) { cptest.Await(brief.For(t), "pod/q", func(*corev1.Pod) bool { return true }) },
			[]string{`pods "q" not found`, "others of its kind:\n  p"},
		},
		"a misspelt kind": {func(t testing.TB) { cp.For(t).AwaitGone("pot/p") }, []string{"serves no such kind"}},
	} {
		failure := failureOf(c.wait)
		t.Logf("%s: %s", name, failure)
		for _, want := range c.want {
			if !strings.Contains(failure, want) {
				t.Errorf("%s does not say %q", name, want)
			}
		}
	}
}

func TestAPIOnlyActsOnNothing(t *testing.T) {
	t.Parallel()
	cp := cptest.Start(t, controlplane.Config{APIOnly: true})
	cp.Apply("testdata")
	cp.ApplyYAML(needsSecret)
	cp.Settle()
	pods, err := cp.Client().CoreV1().Pods("").List(t.Context(), metav1.ListOptions{})
	if err != nil || len(pods.Items) != 1 || pods.Items[0].Status.Conditions != nil {
		t.Errorf("got %v, %v; want the one pod, untouched", pods, err)
	}
}

func TestAdvanceReachesACronJobsNextNight(t *testing.T) {
	t.Parallel()
	cp := cptest.Start(t, controlplane.Config{})
	cp.ApplyYAML(`{apiVersion: batch/v1, kind: CronJob, metadata: {name: nightly}, spec: {schedule: "0 3 * * *", timeZone: UTC,
  jobTemplate: {spec: {template: {spec: {restartPolicy: Never, containers: [{name: a, image: a}]}}}}}}`)
	cp.Advance(24*time.Hour + time.Minute)
	ran := cptest.Await(cp, "cronjob/nightly", func(c *batchv1.CronJob) bool { return c.Status.LastSuccessfulTime != nil }).Status.LastSuccessfulTime
	if at := ran.UTC(); at.Hour() != 3 || at.Minute() != 0 {
		t.Errorf("the job finished at %s", at)
	}
	cp.WaitReady("node/node-0")
}

func TestRestartKeepsDataClockAndClients(t *testing.T) {
	t.Parallel()
	cp := cptest.Start(t, controlplane.Config{})
	cp.Apply("testdata/web.yaml")
	cp.Advance(time.Hour)
	cp.Node("node-2").Remove()
	host, before := cp.RESTConfig().Host, cp.Now()
	cp.Restart()
	cp.Advance(2 * time.Minute)
	cp.WaitReady("deployment/web")
	cp.AwaitGone("node/node-2")
	if cp.RESTConfig().Host != host || cp.Now().Before(before) {
		t.Errorf("now at %s and %s, before at %s and %s", cp.RESTConfig().Host, cp.Now(), host, before)
	}
}

func TestUsersHaveOnlyWhatRBACGives(t *testing.T) {
	t.Parallel()
	cp := cptest.Start(t, controlplane.Config{APIOnly: true})
	cp.ApplyYAML(`{apiVersion: rbac.authorization.k8s.io/v1, kind: RoleBinding, metadata: {name: view}, roleRef: {kind: ClusterRole, name: view},
  subjects: [{kind: Group, name: team}, {kind: ServiceAccount, name: operator, namespace: default}]}`)
	for _, client := range []kubernetes.Interface{
		kubernetes.NewForConfigOrDie(cp.User("alice", "team")), kubernetes.NewForConfigOrDie(cp.ServiceAccount("default", "operator")),
	} {
		_, pods := client.CoreV1().Pods("default").List(t.Context(), metav1.ListOptions{})
		_, secrets := client.CoreV1().Secrets("default").List(t.Context(), metav1.ListOptions{})
		if pods != nil || !apierrors.IsForbidden(secrets) {
			t.Errorf("listing pods: %v; listing secrets: %v", pods, secrets)
		}
	}
}

func TestMemoryStaysFlatOverManyClusters(t *testing.T) {
	if testing.Short() {
		t.Skip("it starts a hundred clusters")
	}
	watchOnce := func(t testing.TB) {
		changes, err := cptest.Start(t, controlplane.Config{}).Client().CoreV1().Pods("").Watch(context.Background(), metav1.ListOptions{})
		if err != nil {
			t.Fatal(err)
		}
		changes.Stop()
	}
	cycle := func(count int) uint64 {
		for range count {
			if failure := failureOf(watchOnce); failure != "" {
				t.Fatal(failure)
			}
		}
		var stats runtime.MemStats
		// The first collection only queues what has finalizers or is pooled.
		runtime.GC()
		runtime.GC()
		runtime.ReadMemStats(&stats)
		return stats.HeapAlloc >> 20
	}
	// One cluster is several MiB, so a leak of even a tenth of each would show.
	if early, late := cycle(10), cycle(90); late > early+30 {
		t.Errorf("the heap grew from %d to %d MiB", early, late)
	}
}

func BenchmarkStartAndStop(b *testing.B) {
	for b.Loop() {
		if failure := failureOf(func(t testing.TB) { cptest.Start(t, controlplane.Config{}) }); failure != "" {
			b.Fatal(failure)
		}
	}
}
