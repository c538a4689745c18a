package scheduler

import (
	"context"
	"fmt"
	"runtime"
	"sync"
	"sync/atomic"
	"testing"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/informers"

	"github.com/minicp-dev/minicp/internal/activity"
	"github.com/minicp-dev/minicp/internal/clock"
	"github.com/minicp-dev/minicp/internal/component"
	"github.com/minicp-dev/minicp/internal/kube"
	"github.com/minicp-dev/minicp/internal/recorder"
)

// harness runs a scheduler against a fake API that echoes its writes, so that a benchmark times the scheduler
// alone.
type harness struct {
	kube.API
	*Scheduler
	b      *testing.B
	serial int
	known  sync.Map // of UID to *corev1.Pod
	bound  atomic.Int64
	// finish deletes each pod as soon as it is bound.
	finish   atomic.Bool
	shutDown func()
}

func newHarness(b *testing.B, nodes int) *harness {
	r, activity := &harness{b: b}, &activity.Counter{}
	clock := clock.New(activity, 0)
	factory := informers.NewSharedInformerFactory(nil, 0)
	var err error
	r.Scheduler, err = New(component.Env{
		API: r, Informers: factory, Clock: clock, Activity: activity, Events: recorder.New(r, clock, activity),
		CatchUp: func(context.Context) error { return nil },
	}, Config{Seed: 1})
	if err == nil {
		err = factory.Apps().V1().ReplicaSets().Informer().GetStore().Add(&appsv1.ReplicaSet{
			ObjectMeta: metav1.ObjectMeta{Namespace: "default", Name: "web"}, Spec: appsv1.ReplicaSetSpec{Selector: webSelector()},
		})
	}
	if err != nil {
		b.Fatal(err)
	}
	for i := range nodes {
		name := fmt.Sprint("node-", i)
		r.cache.SetNode(&corev1.Node{
			ObjectMeta: metav1.ObjectMeta{Name: name, Labels: map[string]string{corev1.LabelHostname: name, corev1.LabelTopologyZone: fmt.Sprint("zone-", i%3)}},
			Status: corev1.NodeStatus{Allocatable: corev1.ResourceList{
				corev1.ResourceCPU: resource.MustParse("32"), corev1.ResourceMemory: resource.MustParse("256Gi"), corev1.ResourcePods: resource.MustParse("110"),
			}},
		})
	}
	ctx, stop := context.WithCancel(b.Context())
	var running sync.WaitGroup
	running.Go(func() { r.Run(ctx) })
	r.shutDown = func() {
		stop()
		running.Wait()
	}
	return r
}

func (r *harness) Bind(_ context.Context, binding *corev1.Binding) error {
	known, _ := r.known.LoadAndDelete(binding.UID)
	pod := *known.(*corev1.Pod)
	pod.Spec.NodeName = binding.Target.Name
	r.inbox.put(message{pod: &pod}, true)
	if r.bound.Add(1); r.finish.Load() {
		r.inbox.put(message{old: &pod}, true)
	}
	return nil
}

func (r *harness) Update(_ context.Context, obj kube.Object, _ string) (kube.Object, error) {
	return obj, nil
}

func (r *harness) Delete(_ context.Context, obj kube.Object, _ metav1.DeleteOptions) error {
	r.inbox.put(message{old: obj.(*corev1.Pod)}, true)
	return nil
}

func webSelector() *metav1.LabelSelector {
	return &metav1.LabelSelector{MatchLabels: map[string]string{"app": "web"}}
}

func avoiding(app string) *corev1.Affinity {
	return &corev1.Affinity{PodAntiAffinity: &corev1.PodAntiAffinity{RequiredDuringSchedulingIgnoredDuringExecution: []corev1.PodAffinityTerm{
		{TopologyKey: corev1.LabelHostname, LabelSelector: &metav1.LabelSelector{MatchLabels: map[string]string{"app": app}}},
	}}}
}

// replicas returns the replicas of a ReplicaSet, which the default constraints spread.
func (r *harness) replicas(count int, cpu string, edit func(*corev1.Pod)) []*corev1.Pod {
	pods := make([]*corev1.Pod, count)
	for i := range pods {
		r.serial++
		name := fmt.Sprint("web-", r.serial)
		pods[i] = &corev1.Pod{
			ObjectMeta: metav1.ObjectMeta{
				Namespace: "default", Name: name, UID: types.UID(name), Generation: 1, Labels: map[string]string{"app": "web"},
				OwnerReferences: []metav1.OwnerReference{{APIVersion: "apps/v1", Kind: "ReplicaSet", Name: "web", Controller: new(true)}},
			},
			Spec: corev1.PodSpec{Containers: []corev1.Container{{Resources: corev1.ResourceRequirements{
				Requests: corev1.ResourceList{corev1.ResourceCPU: resource.MustParse(cpu)},
			}}}},
		}
		if edit != nil {
			edit(pods[i])
		}
		r.known.Store(pods[i].UID, pods[i])
	}
	return pods
}

// schedule waits until the scheduler is idle, and checks how many pods it bound.
func (r *harness) schedule(pods []*corev1.Pod, want int) {
	before := r.bound.Load()
	for _, pod := range pods {
		r.inbox.put(message{pod: pod}, true)
	}
	if err := r.env.Activity.Wait(r.b.Context()); err != nil {
		r.b.Fatal(err)
	}
	if got := r.bound.Load() - before; got != int64(want) {
		r.b.Fatalf("%d pods were bound, want %d", got, want)
	}
}

// measure times rounds of count pods, each in a cluster that prepare has set up.
func measure(b *testing.B, nodes, count int, prepare func(*harness) []*corev1.Pod) {
	for range b.N {
		b.StopTimer()
		r := newHarness(b, nodes)
		pods := prepare(r)
		runtime.GC()
		b.StartTimer()
		r.schedule(pods, count)
		b.StopTimer()
		r.shutDown()
	}
	b.ReportMetric(float64(b.Elapsed().Microseconds())/float64(b.N*count), "µs/pod")
}

func BenchmarkSchedule(b *testing.B) {
	variants := []struct {
		name string
		edit func(*corev1.Pod)
	}{
		{"replicas", nil},
		{"bare", func(pod *corev1.Pod) { pod.Labels, pod.OwnerReferences = nil, nil }},
		{"own-labels", func(pod *corev1.Pod) { pod.Labels["name"] = pod.Name }},
		{"all-different", func(pod *corev1.Pod) { pod.Spec.Tolerations = []corev1.Toleration{{Key: pod.Name}} }},
		{"spread", func(pod *corev1.Pod) {
			pod.Spec.TopologySpreadConstraints = []corev1.TopologySpreadConstraint{
				{TopologyKey: corev1.LabelTopologyZone, MaxSkew: 1, WhenUnsatisfiable: corev1.DoNotSchedule, LabelSelector: webSelector()},
			}
		}},
		{"anti-affinity", func(pod *corev1.Pod) { pod.Spec.Affinity = avoiding("web") }},
	}
	for _, nodes := range []int{1000, 5000} {
		for _, variant := range variants {
			b.Run(fmt.Sprintf("nodes=%d/%s", nodes, variant.name), func(b *testing.B) {
				measure(b, nodes, nodes, func(r *harness) []*corev1.Pod { return r.replicas(nodes, "100m", variant.edit) })
			})
		}
	}
}

// The time for a pod should be the same however many are placed.
func BenchmarkScheduleAmongPlaced(b *testing.B) {
	for _, placed := range []int{1000, 50_000} {
		b.Run(fmt.Sprint("placed=", placed), func(b *testing.B) {
			measure(b, 1000, 5000, func(r *harness) []*corev1.Pod {
				r.schedule(r.replicas(placed, "100m", nil), placed)
				return r.replicas(5000, "100m", nil)
			})
		})
	}
}

// Pods come and go while high-priority pods that preemption cannot help stay unschedulable.
func BenchmarkScheduleBesideHopeless(b *testing.B) {
	for _, c := range []struct {
		name, cpu string
		count     int
		edit      func(*corev1.Pod)
	}{
		{"none", "1", 0, func(*corev1.Pod) {}},
		{"too-large", "64", 5000, func(*corev1.Pod) {}},
		{"outranked", "24", 5000, func(*corev1.Pod) {}},
		{"all-different", "24", 5000, func(pod *corev1.Pod) { pod.Spec.Tolerations = []corev1.Toleration{{Key: pod.Name}} }},
		{"anti-affinity", "1", 5000, func(pod *corev1.Pod) { pod.Spec.Affinity = avoiding("db") }},
		{"no-claim", "1", 5000, func(pod *corev1.Pod) {
			pod.Spec.Volumes = []corev1.Volume{{VolumeSource: corev1.VolumeSource{PersistentVolumeClaim: &corev1.PersistentVolumeClaimVolumeSource{ClaimName: pod.Name}}}}
		}},
	} {
		b.Run(c.name, func(b *testing.B) {
			measure(b, 1000, 5000, func(r *harness) []*corev1.Pod {
				r.schedule(r.replicas(1000, "17", func(pod *corev1.Pod) { pod.Spec.Priority, pod.Labels["app"] = new(int32(200)), "db" }), 1000)
				r.schedule(r.replicas(c.count, c.cpu, func(pod *corev1.Pod) {
					pod.Spec.Priority, pod.Labels["name"] = new(int32(100)), pod.Name
					c.edit(pod)
				}), 0)
				r.finish.Store(true)
				return r.replicas(5000, "100m", nil)
			})
		})
	}
}

func BenchmarkPreemption(b *testing.B) {
	measure(b, 500, 500, func(r *harness) []*corev1.Pod {
		r.schedule(r.replicas(2000, "8", nil), 2000)
		return r.replicas(500, "24", func(pod *corev1.Pod) { pod.Spec.Priority = new(int32(100)) })
	})
}
