package cptest_test

import (
	"context"
	"strconv"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/informers"
	"k8s.io/client-go/kubernetes"
	typedcorev1 "k8s.io/client-go/kubernetes/typed/core/v1"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/cache"

	"github.com/minicp-dev/minicp/controlplane"
	"github.com/minicp-dev/minicp/controlplane/cptest"
)

const counter = `{apiVersion: v1, kind: ConfigMap, metadata: {name: counter}}`

// follow runs a client-go informer on ConfigMaps until the test ends, and calls react for each version of the counter.
func follow(t *testing.T, config *rest.Config, react func(typedcorev1.ConfigMapInterface, *corev1.ConfigMap)) {
	client := kubernetes.NewForConfigOrDie(config)
	factory := informers.NewSharedInformerFactory(client, 0)
	handle := func(obj any) {
		if configMap := obj.(*corev1.ConfigMap); configMap.Name == "counter" {
			react(client.CoreV1().ConfigMaps("default"), configMap.DeepCopy())
		}
	}
	if _, err := factory.Core().V1().ConfigMaps().Informer().AddEventHandler(cache.ResourceEventHandlerFuncs{AddFunc: handle, UpdateFunc: func(_, obj any) { handle(obj) }}); err != nil {
		t.Fatal(err)
	}
	factory.Start(t.Context().Done())
	t.Cleanup(factory.Shutdown)
}

func countAfter(ctx context.Context, pause time.Duration) func(typedcorev1.ConfigMapInterface, *corev1.ConfigMap) {
	return func(client typedcorev1.ConfigMapInterface, configMap *corev1.ConfigMap) {
		select {
		case <-time.After(pause):
		case <-ctx.Done():
		}
		count, _ := strconv.Atoi(configMap.Data["count"])
		configMap.Data = map[string]string{"count": strconv.Itoa(count + 1)}
		_, _ = client.Update(ctx, configMap, metav1.UpdateOptions{})
	}
}

func count(cp *cptest.Cluster) string {
	return cptest.Await(cp, "configmap/counter", func(*corev1.ConfigMap) bool { return true }).Data["count"]
}

func TestBubbleHasOneClock(t *testing.T) {
	t.Parallel()
	cptest.Bubble(t, controlplane.Config{}, func(t *testing.T, cp *cptest.Cluster) {
		follow(t, cp.RESTConfig(), countAfter(t.Context(), time.Hour))
		cp.ApplyYAML(counter)
		cp.Apply("testdata/web.yaml")
		cp.Settle()
		mark, began := cp.Mark(), time.Now()
		cp.Advance(2 * time.Hour)
		time.Sleep(time.Hour)
		if passed, got := cp.Now().Sub(began), count(cp); got != "3" || passed != 3*time.Hour {
			t.Errorf("the count is %s after %s", got, passed)
		}
		// The skipped heartbeats cost no node its readiness.
		cp.AssertNoWrites(cptest.Filter{Object: "deployment/web", Owned: true, Since: mark})

		cp.Restart()
		cp.Node("node-0").Stop()
		time.Sleep(10 * time.Minute)
		pods, err := cp.Client().CoreV1().Pods("default").List(t.Context(), metav1.ListOptions{FieldSelector: "spec.nodeName!=node-0"})
		if err != nil || len(pods.Items) != 3 {
			t.Errorf("%d pods are on the other nodes: %v", len(pods.Items), err)
		}
	})
}

func TestBubbleSettleWaitsForTheTestsController(t *testing.T) {
	t.Parallel()
	cptest.Bubble(t, controlplane.Config{APIOnly: true}, func(t *testing.T, cp *cptest.Cluster) {
		next := countAfter(t.Context(), 700*time.Millisecond)
		follow(t, cp.RESTConfig(), func(client typedcorev1.ConfigMapInterface, configMap *corev1.ConfigMap) {
			if configMap.Data["count"] != "5" {
				next(client, configMap)
			}
		})
		cp.ApplyYAML(counter)
		if cp.Settle(); count(cp) != "5" {
			t.Errorf("Settle returned at the count %s", count(cp))
		}
	})
}

func TestControllerThatNeverRestsFailsTheTest(t *testing.T) {
	t.Parallel()
	for _, pause := range []time.Duration{0, 500 * time.Millisecond} {
		cptest.Bubble(t, controlplane.Config{APIOnly: true}, func(t *testing.T, cp *cptest.Cluster) {
			follow(t, cp.RESTConfig(), countAfter(t.Context(), pause))
			cp.ApplyYAML(counter)
			failure := failureOf(func(t testing.TB) { cp.For(t).Settle() })
			if !strings.Contains(failure, "never rests") || !strings.Contains(failure, "update  configmaps/default/counter  data.count") {
				t.Errorf("with a pause of %s, got: %s", pause, failure)
			}
		})
	}
}

func TestAssertionsOnHistory(t *testing.T) {
	t.Parallel()
	cp := cptest.Start(t, controlplane.Config{APIOnly: true})
	cp.ApplyYAML(counter)
	set := func(user, value string) {
		client := kubernetes.NewForConfigOrDie(cp.User(user, "system:masters")).CoreV1().ConfigMaps("default")
		if _, err := client.Patch(t.Context(), "counter", types.MergePatchType, []byte(`{"data": {"count": "`+value+`"}}`), metav1.PatchOptions{}); err != nil {
			t.Fatal(err)
		}
	}
	fails := func(want string, assert func(*cptest.Cluster)) {
		t.Helper()
		if got := failureOf(func(t testing.TB) { assert(cp.For(t)) }); (got == "") != (want == "") || !strings.Contains(got, want) {
			t.Errorf("got the failure %q, want %q", got, want)
		}
	}
	noFights := func(cp *cptest.Cluster) { cp.AssertNoFights(cptest.Filter{}) }
	for i, user := range []string{"a", "b", "a", "b", "a", "b"} {
		set(user, strconv.Itoa(i))
	}
	fails("", noFights)
	mark := cp.Mark()
	for _, user := range []string{"a", "b", "a", "b", "a"} {
		set(user, user)
	}
	fails("keep undoing each other's data.count of configmaps/default/counter", noFights)
	fails("got 2 writes, want at most 0", func(cp *cptest.Cluster) { cp.AssertNoWrites(cptest.Filter{User: "b", Since: mark}) })
	fails("", func(cp *cptest.Cluster) { cp.AssertAtMostWrites(3, cptest.Filter{User: "a", Since: mark}) })
	fails("b  patch  configmaps/default/counter", func(cp *cptest.Cluster) {
		cp.Within(time.Millisecond).AwaitGone("configmap/counter")
	})
}

var withWeb = cptest.NewTemplate(controlplane.Config{}, func(cp *cptest.Cluster) {
	cp.Apply("testdata/web.yaml")
	cp.ApplyYAML(counter)
	cp.Advance(time.Hour)
})

func TestCopiesOfATemplateAreIndependent(t *testing.T) {
	t.Parallel()
	check := func(t *testing.T, cp *cptest.Cluster) {
		cp.Advance(10 * time.Minute)
		cp.AssertNoWrites(cptest.Filter{Object: "deployment/web", Owned: true})
		cp.WaitReady("deployment/web")
		if err := cp.Client().CoreV1().ConfigMaps("default").Delete(t.Context(), "counter", metav1.DeleteOptions{}); err != nil {
			t.Error(err)
		}
		cp.Restart()
		cp.AwaitGone("configmap/counter")
	}
	check(t, withWeb.Start(t))
	withWeb.Bubble(t, check)
	check(t, withWeb.Start(t))
}

func TestSeededBubble(t *testing.T) {
	t.Parallel()
	cptest.Bubble(t, controlplane.Config{Seed: 1}, func(t *testing.T, cp *cptest.Cluster) {
		cp.Apply("testdata/web.yaml")
		cp.WaitReady("deployment/web")
		mark := cp.Mark()
		cp.Advance(10 * time.Minute)
		cp.AssertNoWrites(cptest.Filter{Object: "deployment/web", Owned: true, Since: mark})
	})
}
