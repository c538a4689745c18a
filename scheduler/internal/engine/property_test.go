package engine_test

import (
	"fmt"
	"slices"
	"testing"

	"github.com/google/go-cmp/cmp"
	corev1 "k8s.io/api/core/v1"
	resourcev1 "k8s.io/api/resource/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/informers"
	configv1 "k8s.io/kube-scheduler/config/v1"

	"github.com/minicp-dev/minicp/internal/informer"
	"github.com/minicp-dev/minicp/scheduler/explain"
	"github.com/minicp-dev/minicp/scheduler/framework"
	"github.com/minicp-dev/minicp/scheduler/internal/cache"
	"github.com/minicp-dev/minicp/scheduler/internal/devices"
	"github.com/minicp-dev/minicp/scheduler/internal/engine"
	"github.com/minicp-dev/minicp/scheduler/internal/explainer"
	"github.com/minicp-dev/minicp/scheduler/internal/profile"
	"github.com/minicp-dev/minicp/scheduler/internal/scenario"
	"github.com/minicp-dev/minicp/scheduler/internal/volumes"
)

// fixture applies each change to both the real cache and the naive model.
type fixture struct {
	*scenario.Generator
	t       *testing.T
	factory informers.SharedInformerFactory
	cache   *cache.Cache
	engine  *engine.Engine
	model   naive
}

func newFixture(t *testing.T, seed uint64) *fixture {
	w := &fixture{
		Generator: scenario.New(seed), t: t, factory: informers.NewSharedInformerFactory(nil, 0),
		cache: cache.New(), model: naive{nodes: map[string]*corev1.Node{}},
	}
	w.engine = w.newEngine()
	for _, namespace := range scenario.Namespaces() {
		w.must(w.factory.Core().V1().Namespaces().Informer().GetStore().Add(namespace))
	}
	for range 2 {
		w.must(w.factory.Policy().V1().PodDisruptionBudgets().Informer().GetStore().Add(w.Budget()))
	}
	for range 10 {
		w.setNode()
	}
	for range 15 {
		w.place(w.Placed(w.nodeName()))
	}
	return w
}

func (w *fixture) must(err error) {
	w.t.Helper()
	if err != nil {
		w.t.Fatal(err)
	}
}

func (w *fixture) newEngine() *engine.Engine {
	settings, err := profile.Build(&configv1.KubeSchedulerConfiguration{}, profile.Dependencies{
		Cache: w.cache, Informers: w.factory, Storage: volumes.NewStorage(w.factory, w.cache, func(framework.Change) {}),
		Inventory: devices.NewInventory(w.cache, informer.Cache[*resourcev1.ResourceClaimTemplate]{}, nil),
	})
	w.must(err)
	return settings.Profiles[corev1.DefaultSchedulerName].Engine
}

func (w *fixture) nodeName() string { return fmt.Sprint("n", w.IntN(7)) }

func (w *fixture) setNode() {
	node := w.Node(w.nodeName())
	w.model.nodes[node.Name] = node
	w.cache.SetNode(node)
}

func (w *fixture) place(pod *corev1.Pod) {
	w.model.pods = append(w.model.pods, pod)
	w.cache.AddPod(framework.NewPodInfo(pod), pod.Spec.NodeName)
}

func (w *fixture) remove(pod *corev1.Pod) {
	w.model = w.model.without(func(other *corev1.Pod) bool { return other == pod })
	w.cache.RemovePod(pod.UID)
}

func (w *fixture) change() {
	switch roll := w.IntN(20); {
	case roll == 0:
		name := w.nodeName()
		delete(w.model.nodes, name)
		w.cache.RemoveNode(name)
	case roll < 3:
		w.setNode()
	case roll == 3:
		if len(w.model.nominated) > 2 {
			w.cache.Nominate(framework.NewPodInfo(w.model.nominated[0]), "")
			w.model.nominated = w.model.nominated[1:]
		}
		pod := w.Placed(w.nodeName())
		w.model.nominated = append(w.model.nominated, pod)
		w.cache.Nominate(framework.NewPodInfo(pod), pod.Spec.NodeName)
	case roll < 8 || len(w.model.pods) < 12:
		w.place(w.Placed(w.nodeName()))
	default:
		pod := scenario.Pick(w.Generator, w.model.pods...)
		if w.remove(pod); w.OneIn(5) {
			pod = pod.DeepCopy()
			pod.DeletionTimestamp = &metav1.Time{}
			w.place(pod)
		}
	}
}

func (w *fixture) explain(e *engine.Engine, pod *corev1.Pod) *explain.Pod {
	explanation := &explain.Pod{}
	w.must(explainer.Explain(w.t.Context(), e, w.cache, framework.NewPodInfo(pod), explanation))
	return explanation
}

// check compares one decision, and its explanation, with the naive model.
func (w *fixture) check(pod *corev1.Pod) engine.Decision {
	t := w.t
	explanation := w.explain(w.engine, pod)
	var feasible []*corev1.Node
	for name, node := range w.model.nodes {
		var got []string
		for _, failure := range explanation.On(name).Failures {
			got = append(got, failure.Plugin)
		}
		want := w.model.failing(pod, node)
		if !slices.Equal(got, want) {
			t.Fatalf("%s on %s fails %v, want %v", pod.Name, name, got, want)
		}
		if want == nil {
			feasible = append(feasible, node)
		}
		w.checkPreemption(pod, node, explanation.On(name).Preemption)
	}
	for plugin, want := range map[string]map[string]int64{
		"PodTopologySpread": w.model.spreadScores(pod, feasible), "InterPodAffinity": w.model.affinityScores(pod, feasible),
	} {
		for _, node := range feasible {
			got := int64(0)
			for _, score := range explanation.On(node.Name).Scores {
				if score.Plugin == plugin {
					got = score.Score
				}
			}
			if got != want[node.Name] {
				t.Fatalf("%s gives %s on %s the score %d, want %d", plugin, pod.Name, node.Name, got, want[node.Name])
			}
		}
	}
	if w.OneIn(4) {
		if diff := cmp.Diff(w.explain(w.newEngine(), pod).Nodes, explanation.Nodes); diff != "" {
			t.Fatalf("reused results differ from fresh ones for %s:\n%s", pod.Name, diff)
		}
	}

	decision, err := w.engine.Begin(framework.NewPodInfo(pod)).Decide(t.Context())
	w.must(err)
	switch {
	case (decision.Node != nil) != (len(feasible) > 0):
		t.Fatalf("%s fits on %d nodes, but the decision is %+v", pod.Name, len(feasible), decision)
	case decision.Node != nil:
		if chosen := explanation.On(decision.Node.Node.Name); !chosen.Fits || chosen.Score != explanation.Nodes[0].Score {
			t.Fatalf("%s goes to %+v, but the best is %+v", pod.Name, chosen, explanation.Nodes[0])
		}
	case decision.Remedy.Node != "":
		if result := explanation.On(decision.Remedy.Node).Preemption; result.Verdict != explain.Chosen && result.Verdict != explain.Tied {
			t.Fatalf("%s preempts on %s, whose dry run gave %+v", pod.Name, decision.Remedy.Node, result)
		}
	case decision.Message != explanation.Message:
		t.Fatalf("%s is told %q, but explained as %q", pod.Name, decision.Message, explanation.Message)
	}
	return decision
}

func (w *fixture) checkPreemption(pod *corev1.Pod, node *corev1.Node, result *explain.Preemption) {
	if result == nil || result.Verdict == explain.NotHelpful {
		return
	}
	stripped := w.model.without(func(other *corev1.Pod) bool {
		return other.Spec.NodeName == node.Name && *other.Spec.Priority < *pod.Spec.Priority
	})
	if possible := stripped.failing(pod, node) == nil; possible != (len(result.Victims) > 0) {
		w.t.Fatalf("%s could preempt on %s: %v, but the dry run gave %+v", pod.Name, node.Name, possible, result)
	}
	evicting := func(victims []explain.PodRef) naive {
		return w.model.without(func(other *corev1.Pod) bool {
			return slices.ContainsFunc(victims, func(victim explain.PodRef) bool { return victim.UID == other.UID })
		})
	}
	for i, victim := range result.Victims {
		if failing := evicting(result.Victims).failing(pod, node); failing != nil || victim.Priority >= *pod.Spec.Priority {
			w.t.Fatalf("%s with victims %v on %s still fails %v, or one has no lower priority", pod.Name, result.Victims, node.Name, failing)
		}
		if evicting(slices.Delete(slices.Clone(result.Victims), i, i+1)).failing(pod, node) == nil {
			w.t.Fatalf("%s could have spared %s on %s", pod.Name, victim.Name, node.Name)
		}
	}
}

func TestDecisionsAgreeWithTheNaiveRules(t *testing.T) {
	var placed, preempted, stuck int
	for seed := range uint64(20) {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
			w := newFixture(t, seed)
			// Use few templates, so that pods hit results that were cached before a change.
			var templates []*corev1.Pod
			for range 8 {
				templates = append(templates, w.Pod(3))
			}
			for step := range 60 {
				w.change()
				pod := scenario.Pick(w.Generator, templates...).DeepCopy()
				pod.Name = fmt.Sprint(pod.Name, "-", step)
				pod.UID += types.UID(fmt.Sprint("-", step))
				switch decision := w.check(pod); {
				case decision.Node != nil:
					placed++
					pod.Spec.NodeName = decision.Node.Node.Name
					w.place(pod)
				case decision.Remedy.Node != "":
					preempted++
				default:
					stuck++
				}
			}
		})
	}
	if min(placed, preempted, stuck) < 100 {
		t.Errorf("the scenarios are lopsided: %d placed, %d preempting, %d stuck", placed, preempted, stuck)
	}
}

func TestCountsSurviveMoreSelectorsThanAreKept(t *testing.T) {
	w := newFixture(t, 1)
	pod := w.Pod(1)
	for i := range 3000 {
		w.cache.Select(cache.Query{Scope: cache.Scope{All: true}, Selector: &metav1.LabelSelector{
			MatchExpressions: []metav1.LabelSelectorRequirement{{Key: "app", Operator: metav1.LabelSelectorOpIn, Values: []string{"web", fmt.Sprint(i)}}},
		}})
		if w.change(); i%500 == 0 {
			w.check(pod)
		}
	}
}
