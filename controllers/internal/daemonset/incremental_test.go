package daemonset

import (
	"fmt"
	"math/rand/v2"
	"testing"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/minicp-dev/minicp/controllers/internal/workload"
	"github.com/minicp-dev/minicp/internal/kube"
	"github.com/minicp-dev/minicp/internal/plantest"
	"github.com/minicp-dev/minicp/internal/reconcile"
)

type world struct {
	ds        *appsv1.DaemonSet
	sets      plantest.Store[*appsv1.DaemonSet]
	pods      plantest.Store[*corev1.Pod]
	nodes     plantest.Store[*corev1.Node]
	revisions plantest.Store[*appsv1.ControllerRevision]
	delays    map[string]workload.Delay
}

func newWorld(strategy string) *world {
	w := &world{
		ds: plantest.Object[appsv1.DaemonSet](`
metadata: {name: agent}
spec: {revisionHistoryLimit: 0, selector: {matchLabels: {app: web}}, template: {metadata: {labels: {app: web}}}}`, "spec: {updateStrategy: "+strategy+"}"),
		pods: plantest.NewStore[*corev1.Pod](), nodes: plantest.NewStore[*corev1.Node](), revisions: plantest.NewStore[*appsv1.ControllerRevision](),
		delays: map[string]workload.Delay{},
	}
	w.sets = plantest.NewStore(w.ds)
	return w
}

func (w *world) controller() *controller {
	return newController(w.sets.Cache, w.pods.Cache, w.nodes.Cache, w.revisions.Cache, func(kube.Key) {})
}

func (w *world) plan(now time.Time, c *controller) reconcile.Plan {
	return c.plan(now, kube.KeyOf(w.ds), func(time.Time, metav1.Object) map[string]workload.Delay { return w.delays })
}

func (w *world) applyRevisions(p reconcile.Plan) {
	for _, step := range p.Steps {
		for _, write := range step.Writes {
			if revision, ok := write.Object.(*appsv1.ControllerRevision); ok && write.Verb == reconcile.VerbDelete {
				w.revisions.Delete(revision.Name)
			} else if ok {
				w.revisions.Put(revision)
			}
		}
	}
}

// The plain plan is that of a new controller, which syncs every node.
func TestIncrementalPlanMatchesThePlainOne(t *testing.T) {
	for seed := range uint64(40) {
		random, now := rand.New(rand.NewPCG(seed, 0)), plantest.Noon()
		w := newWorld(plantest.Pick(random, "{type: OnDelete}", "{type: RollingUpdate, rollingUpdate: {maxUnavailable: 3}}",
			"{type: RollingUpdate, rollingUpdate: {maxUnavailable: 60%}}", "{type: RollingUpdate, rollingUpdate: {maxSurge: 50%}}"))
		c, hashes := w.controller(), []string{"unknown"}
		for step := range 300 {
			node := fmt.Sprint("n", random.IntN(5))
			switch random.IntN(30) {
			case 0:
				w.ds = w.ds.DeepCopy()
				w.ds.Generation++
				w.ds.Spec.MinReadySeconds, w.ds.Spec.Template.Spec.Hostname = plantest.Pick[int32](random, 0, 8), plantest.Pick(random, "a", "b", "c")
				w.sets.Put(w.ds)
				hashes = append(hashes[len(hashes)-1:], workload.Hash(&w.ds.Spec.Template, nil))
			case 1:
				w.nodes.Delete(node)
			case 2, 3, 4, 5, 6:
				taints := plantest.Pick(random, "", "", "{key: x, effect: NoSchedule}", "{key: x, effect: NoExecute}")
				w.nodes.Put(plantest.Object[corev1.Node](fmt.Sprintf("{metadata: {name: %s}, spec: {taints: [%s]}}", node, taints)))
			case 7, 8:
				w.delays[node] = plantest.Pick(random, workload.Delay{}, workload.Delay{Trial: true}, workload.Delay{Until: now.Add(time.Minute), Cause: "x"})
			case 9, 10, 11, 12:
				now = now.Add(3 * time.Second)
			default:
				plantest.ChangePod(random, now, w.pods, kind, []metav1.Object{w.ds}, func(pod *corev1.Pod) {
					if pod.Spec.NodeName == "" {
						pod.Spec.Affinity = newPlacement(w.ds, "").podFor(node).Spec.Affinity
					}
				}, hashLabel+"="+plantest.Pick(random, hashes...))
			}
			if random.IntN(2) == 0 {
				continue
			}
			plain := newController(plantest.NewStore(w.ds).Cache, plantest.NewStore(w.pods.List()...).Cache,
				plantest.NewStore(w.nodes.List()...).Cache, w.revisions.Cache, func(kube.Key) {})
			p := w.plan(now, c)
			plantest.Same(t, p, w.plan(now, plain), "seed %d, step %d", seed, step)
			if w.applyRevisions(p); random.IntN(2) == 0 {
				plantest.ApplyClaims(p, w.pods)
			}
		}
	}
}

func TestAStepOfAnUpdateReadsOneNode(t *testing.T) {
	w, now := newWorld("{type: RollingUpdate}"), plantest.Noon()
	for i := range 500 {
		w.nodes.Put(&corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: fmt.Sprint("n", i)}})
		w.pods.Put(plantest.Pods(w.ds, kind, fmt.Sprintf("p%d @n%d", i, i))[0])
	}
	c := w.controller()
	w.applyRevisions(w.plan(now, c))
	plantest.Equal(t, moves(w.plan(now, c)), "-p0")
	w.pods.Delete("p0")
	var nodeReads int
	podReads := w.pods.Reads(func() {
		nodeReads = w.nodes.Reads(func() { plantest.Equal(t, moves(w.plan(now, c)), "+n0") })
	})
	plantest.Equal(t, []int{podReads, nodeReads}, []int{1, 1})
}
