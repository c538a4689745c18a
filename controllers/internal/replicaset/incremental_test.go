package replicaset

import (
	"cmp"
	"fmt"
	"math/rand/v2"

	// plainPlan reads, counts and sorts every pod.
	"slices"
	"testing"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/minicp-dev/minicp/controllers/internal/controllerref"
	"github.com/minicp-dev/minicp/controllers/internal/workload"
	"github.com/minicp-dev/minicp/internal/kube"
	"github.com/minicp-dev/minicp/internal/plantest"
	"github.com/minicp-dev/minicp/internal/podstate"
	"github.com/minicp-dev/minicp/internal/reconcile"
)

// plainPlan reads, counts and sorts every pod.
func plainPlan(now time.Time, rs *appsv1.ReplicaSet, family []*appsv1.ReplicaSet, pods []*corev1.Pod) (p reconcile.Plan) {
	s, onNode, terminating := fromReplicaSet(rs), map[string]int{}, int32(0)
	slices.SortFunc(pods, func(a, b *corev1.Pod) int { return cmp.Compare(a.Name, b.Name) })
	pods = slices.DeleteFunc(pods, func(pod *corev1.Pod) bool {
		if podstate.Terminating(pod) && metav1.IsControlledBy(pod, rs) {
			terminating++
		}
		return !podstate.Active(pod)
	})
	for _, pod := range pods {
		if slices.ContainsFunc(family, func(rs *appsv1.ReplicaSet) bool { return metav1.IsControlledBy(pod, rs) }) {
			onNode[pod.Spec.NodeName]++
		}
	}
	active, claims := controllerref.Claim(rs, kind, controllerref.Matching[*corev1.Pod](s.selector), pods)
	if p.Add(claims...); len(claims) > 0 {
		return p
	}
	slices.SortFunc(active, func(a, b *corev1.Pod) int {
		return compareRanks(rank(now, a, onNode[a.Spec.NodeName], 0), rank(now, b, onNode[b.Spec.NodeName], 0))
	})
	for range int(s.replicas) - len(active) {
		p.Add(workload.CreatePod(rs, podstate.FromTemplate(s.template, rs, kind)))
	}
	for ; len(active) > int(s.replicas); active, terminating = active[1:], terminating+1 {
		p.Add(workload.DeletePod(rs, active[0]))
	}
	status := appsv1.ReplicaSetStatus{Replicas: int32(len(active)), TerminatingReplicas: &terminating}
	for _, pod := range active {
		if labels.SelectorFromSet(s.template.Labels).Matches(labels.Set(pod.Labels)) {
			status.FullyLabeledReplicas++
		}
		if podstate.Ready(pod) {
			status.ReadyReplicas++
		}
		if podstate.Available(now, pod, s.minReadySeconds) {
			status.AvailableReplicas++
		} else {
			p.RequeueAt(podstate.AvailableAt(pod, s.minReadySeconds))
		}
	}
	p.Then(s.updateStatus(status)...)
	return p
}

func TestIncrementalPlanMatchesThePlainOne(t *testing.T) {
	const owned = "metadata: {ownerReferences: [{kind: Deployment, name: d, uid: d, controller: true}]}"
	for seed := range uint64(60) {
		random, now := rand.New(rand.NewPCG(seed, 0)), plantest.Noon()
		rs := plantest.Object[appsv1.ReplicaSet](owned, "{metadata: {name: web}, spec: {replicas: 2, selector: {matchLabels: {app: web}}}}")
		sibling := plantest.Object[appsv1.ReplicaSet](owned, "metadata: {name: sibling}")
		sets, pods := plantest.NewStore(rs, sibling), plantest.NewStore[*corev1.Pod]()
		c := newReplicaSetController(sets.Cache, pods.Cache, func(kube.Key) {})
		for step := range 300 {
			switch random.IntN(40) {
			case 0:
				rs = rs.DeepCopy()
				rs.Spec.MinReadySeconds, rs.Spec.Template.Labels = plantest.Pick[int32](random, 0, 8), map[string]string{"tier": plantest.Pick(random, "a", "b")}
			case 1, 2, 3:
				rs = rs.DeepCopy()
				rs.Spec.Replicas = new(random.Int32N(5))
			case 4:
				sets.Delete(sibling.Name)
			case 5, 6:
				sets.Put(sibling)
			case 7, 8, 9, 10, 11, 12:
				now = now.Add(time.Duration(random.IntN(5000)) * time.Millisecond)
			default:
				plantest.ChangePod(random, now, pods, kind, []metav1.Object{rs, rs, sibling}, func(*corev1.Pod) {},
					plantest.Pick(random, "tier=a", "tier=b"), plantest.Pick(random, "", "", "", corev1.PodDeletionCost+":1"))
			}
			if sets.Put(rs); random.IntN(2) == 0 {
				continue
			}
			p := c.plan(now, fromReplicaSet(rs))
			plantest.Same(t, p, plainPlan(now, rs, sets.List(), pods.List()), "seed %d, step %d", seed, step)
			if random.IntN(2) == 0 {
				plantest.ApplyClaims(p, pods)
			}
		}
	}
}

func TestAStepOfAScaleDownReadsFewPods(t *testing.T) {
	rs, pods := web("{replicas: 999}"), plantest.NewStore[*corev1.Pod]()
	for i := range 1000 {
		pods.Put(plantest.Pods(rs, kind, fmt.Sprintf("p%d @n%d", i, i/5))[0])
	}
	c := newReplicaSetController(plantest.NewStore(rs).Cache, pods.Cache, func(kube.Key) {})
	pods.Delete(plantest.Written[*corev1.Pod](c.plan(plantest.Noon(), fromReplicaSet(rs)))[0].Name)
	var p reconcile.Plan
	if reads := pods.Reads(func() { p = c.plan(plantest.Noon(), fromReplicaSet(web("{replicas: 998}"))) }); reads > 10 {
		t.Errorf("read %d pods", reads)
	}
	plantest.Expect(t, p, "delete Pod p10; then; update ReplicaSet web status")
}
