package selection

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/minicp-dev/minicp/internal/kube"
	"github.com/minicp-dev/minicp/internal/plantest"
)

func newIndex(pods plantest.Store[*corev1.Pod]) *Index {
	return New(pods.Cache, func(_, _ *corev1.Pod) bool { return true }, func(kube.Key) {})
}

func TestPodsMatchesAScan(t *testing.T) {
	random, pods := rand.New(rand.NewPCG(1, 0)), plantest.NewStore[*corev1.Pod]()
	x, selectors := newIndex(pods), map[kube.Key]labels.Selector{}
	for step := range 3000 {
		plantest.ChangePod(random, plantest.Noon(), pods, schema.GroupVersionKind{}, []metav1.Object{&metav1.ObjectMeta{}}, func(*corev1.Pod) {},
			plantest.Pick(random, "", "a=1", "a=2"), plantest.Pick(random, "", "b=1", "b=2"))
		key := kube.Key{Name: plantest.Pick(random, "x", "y", "z")}
		if random.IntN(20) == 0 {
			x.Forget(key)
			continue
		}
		if selectors[key] == nil || random.IntN(10) == 0 {
			var err error
			if selectors[key], err = labels.Parse(plantest.Pick(random, "", "a=1", "a=2,b=1", "a in (1,2)", "b!=1", "!a,b=2")); err != nil {
				t.Fatal(err)
			}
		}
		want := slices.DeleteFunc(pods.List(), func(pod *corev1.Pod) bool { return !selectors[key].Matches(labels.Set(pod.Labels)) })
		slices.SortFunc(want, func(a, b *corev1.Pod) int { return strings.Compare(a.Name, b.Name) })
		if got := x.Pods(key, selectors[key]); !slices.Equal(got, want) {
			t.Fatalf("step %d: %q selected %d pods, want %d", step, selectors[key], len(got), len(want))
		}
	}
}

func TestANewSelectionReadsOnlyItsPods(t *testing.T) {
	pods := plantest.NewStore[*corev1.Pod]()
	for i := range 1000 {
		pods.Put(plantest.Pod(fmt.Sprintf("p%d part=%d", i, i/5)))
	}
	x := newIndex(pods)
	selects := func(part string) {
		plantest.Equal(t, len(x.Pods(kube.Key{Name: part}, labels.SelectorFromSet(labels.Set{"app": "web", "part": part}))), 5)
	}
	selects("1")
	if reads := pods.Reads(func() { selects("2") }); reads > 10 {
		t.Errorf("read %d pods", reads)
	}
}
