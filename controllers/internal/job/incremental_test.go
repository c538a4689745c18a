package job

import (
	"cmp"
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/minicp-dev/minicp/controllers/internal/controllerref"
	"github.com/minicp-dev/minicp/controllers/internal/workload"
	"github.com/minicp-dev/minicp/internal/kube"
	"github.com/minicp-dev/minicp/internal/plantest"
	"github.com/minicp-dev/minicp/internal/podlimit"
)

func newTestController(jobs plantest.Store[*batchv1.Job], pods plantest.Store[*corev1.Pod]) *controller {
	return &controller{
		jobs: jobs.Cache, podLimit: podlimit.Default,
		tracker: workload.NewTracker[*podIndex](kind, jobs.Cache, pods.Cache, selector, workload.AnyPod, func(kube.Key) {}),
	}
}

func TestIncrementalPlanMatchesThePlainOne(t *testing.T) {
	for seed := range uint64(60) {
		random, now := rand.New(rand.NewPCG(seed, 0)), plantest.Noon()
		job := newJob("spec: {completions: 9, parallelism: 4, backoffLimit: 3}", plantest.Pick(random, "",
			"spec: {completionMode: Indexed}", "spec: {completionMode: Indexed, backoffLimitPerIndex: 1}", "spec: {podReplacementPolicy: Failed}"))
		pods := plantest.NewStore[*corev1.Pod]()
		c := newTestController(plantest.NewStore(job), pods)
		var record backoffRecord
		for step := range 200 {
			now = now.Add(time.Duration(random.IntN(9)) * time.Second)
			plantest.ChangePod(random, now, pods, kind, []metav1.Object{job}, func(pod *corev1.Pod) {
				pod.Finalizers = plantest.Pick(random, nil, []string{batchv1.JobTrackingFinalizer})
			}, fmt.Sprintf("%s:%d", batchv1.JobCompletionIndexAnnotation, random.IntN(10)))
			if random.IntN(2) == 0 {
				continue
			}
			all := slices.SortedFunc(slices.Values(pods.List()), func(a, b *corev1.Pod) int { return cmp.Compare(a.Name, b.Name) })
			owned, claims := controllerref.Claim(job, kind, controllerref.Matching[*corev1.Pod](selector(job)), all)
			want := planClaims(job, claims)
			if len(claims) == 0 {
				want, record = plan(now, job, owned, record, podlimit.Default)
			}
			p := c.plan(now, kube.KeyOf(job))
			plantest.Same(t, p, want, "seed %d, step %d", seed, step)
			if random.IntN(2) == 0 {
				plantest.ApplyClaims(p, pods)
			}
		}
	}
}

func TestAStepIgnoresCountedPods(t *testing.T) {
	job, pods := newJob("{spec: {completions: 2000}, status: {succeeded: 1000}}"), plantest.NewStore[*corev1.Pod]()
	for i := range 1000 {
		pods.Put(plantest.Pods(job, kind, fmt.Sprintf("p%d succeeded", i))[0])
	}
	c := newTestController(plantest.NewStore(job), pods)
	c.plan(plantest.Noon(), kube.KeyOf(job))
	pods.Put(plantest.Pods(job, kind, "new")[0])
	plantest.Equal(t, pods.Reads(func() { c.plan(plantest.Noon(), kube.KeyOf(job)) }), 1)
	plantest.Equal(t, len(c.tracker.Track(job).Index.unsettled), 1)
}
