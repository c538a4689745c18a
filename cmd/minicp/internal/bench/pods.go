package bench

import (
	"cmp"
	"context"
	"fmt"
	"strconv"
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	schedulingv1 "k8s.io/api/scheduling/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/minicp-dev/minicp/internal/podstate"
)

func selector() *metav1.LabelSelector {
	return &metav1.LabelSelector{MatchLabels: map[string]string{"app": "bench"}}
}

func template(cpu string) corev1.PodTemplateSpec {
	return corev1.PodTemplateSpec{
		ObjectMeta: metav1.ObjectMeta{Labels: selector().MatchLabels},
		Spec: corev1.PodSpec{Containers: []corev1.Container{{Name: "app", Image: "registry.k8s.io/pause:3.10", Resources: corev1.ResourceRequirements{
			Requests: corev1.ResourceList{corev1.ResourceCPU: resource.MustParse(cpu), corev1.ResourceMemory: resource.MustParse("64Mi")},
		}}}},
	}
}

const smallCPU = "100m"

func plain(*corev1.PodSpec) {}

func spread(spec *corev1.PodSpec) {
	spec.TopologySpreadConstraints = []corev1.TopologySpreadConstraint{
		{MaxSkew: 1, TopologyKey: corev1.LabelTopologyZone, WhenUnsatisfiable: corev1.DoNotSchedule, LabelSelector: selector()},
	}
}

func antiAffinity(spec *corev1.PodSpec) {
	spec.Affinity = &corev1.Affinity{PodAntiAffinity: &corev1.PodAntiAffinity{
		PreferredDuringSchedulingIgnoredDuringExecution: []corev1.WeightedPodAffinityTerm{
			{Weight: 100, PodAffinityTerm: corev1.PodAffinityTerm{TopologyKey: corev1.LabelHostname, LabelSelector: selector()}},
		},
	}}
}

// timePods times create until count pods are Ready, and checks that there are no other pods.
func (r *run) timePods(ctx context.Context, count int, create func() error) error {
	if err := r.watch(ctx, "pods", &corev1.Pod{}); err != nil {
		return err
	}
	if err := r.measure(ctx, count, func() error { return r.untilReady(ctx, count, create) }); err != nil {
		return err
	}
	return r.checkPods(ctx, count)
}

func (r *run) untilReady(ctx context.Context, count int, create func() error) error {
	if err := create(); err != nil {
		return err
	}
	return r.await(ctx, ready, count)
}

// checkPods verifies the final state with a paginated list. Each pod must pass the further checks too.
func (r *run) checkPods(ctx context.Context, want int, checks ...func(*corev1.Pod) error) error {
	r.Progress(r.result.Workload + ": checking the end state")
	count, addresses := 0, sets.New[string]()
	var wrong error
	err := r.eachPod(ctx, r.namespace, func(pod *corev1.Pod) {
		switch {
		case pod.DeletionTimestamp != nil || wrong != nil:
			return
		case pod.Status.Phase == corev1.PodSucceeded:
		case !podstate.Ready(pod) || pod.Spec.NodeName == "":
			wrong = fmt.Errorf("wrong end state: pod %s is not Ready on a node", pod.Name)
		case !pod.Spec.HostNetwork && (pod.Status.PodIP == "" || addresses.Has(pod.Status.PodIP)):
			wrong = fmt.Errorf("wrong end state: pod %s has no address of its own", pod.Name)
		default:
			addresses.Insert(pod.Status.PodIP)
		}
		for _, check := range checks {
			wrong = cmp.Or(wrong, check(pod))
		}
		count++
	})
	if err = cmp.Or(err, wrong); err != nil {
		return err
	}
	if count != want {
		return fmt.Errorf("wrong end state: there are %d pods instead of %d", count, want)
	}
	return nil
}

func deployment(constrain func(*corev1.PodSpec)) func(context.Context, *run) error {
	return func(ctx context.Context, r *run) error {
		d := &appsv1.Deployment{ObjectMeta: r.meta("bench"), Spec: appsv1.DeploymentSpec{Replicas: new(int32(r.Size)), Selector: selector(), Template: template(smallCPU)}}
		constrain(&d.Spec.Template.Spec)
		return r.timePods(ctx, r.Size, func() error {
			_, err := r.client.AppsV1().Deployments(r.namespace).Create(ctx, d, metav1.CreateOptions{})
			return err
		})
	}
}

func (r *run) createPod(ctx context.Context, name string, from corev1.PodTemplateSpec) error {
	from.Name = name
	r.tracker.mark(name, created)
	_, err := r.client.CoreV1().Pods(r.namespace).Create(ctx, &corev1.Pod{ObjectMeta: from.ObjectMeta, Spec: from.Spec}, metav1.CreateOptions{})
	return err
}

func (r *run) createPods(ctx context.Context, prefix string, count int, from corev1.PodTemplateSpec) func() error {
	return func() error {
		return r.inParallel(ctx, count, func(ctx context.Context, i int) error { return r.createPod(ctx, prefix+strconv.Itoa(i), from) })
	}
}

func pods(ctx context.Context, r *run) error {
	return r.timePods(ctx, r.Size, r.createPods(ctx, "pod-", r.Size, template(smallCPU)))
}

func latency(ctx context.Context, r *run) error {
	return r.timePods(ctx, r.Size, func() (err error) {
		for i := 0; i < r.Size && err == nil; i++ {
			err = r.untilReady(ctx, i+1, func() error { return r.createPod(ctx, "pod-"+strconv.Itoa(i), template(smallCPU)) })
		}
		return err
	})
}

func statefulSet(ctx context.Context, r *run) error {
	sets := r.client.AppsV1().StatefulSets(r.namespace)
	set := &appsv1.StatefulSet{ObjectMeta: r.meta("bench"), Spec: appsv1.StatefulSetSpec{
		Replicas: new(int32(r.Size)), Selector: selector(), Template: template(smallCPU), PodManagementPolicy: appsv1.ParallelPodManagement,
	}}
	if err := r.watch(ctx, "pods", &corev1.Pod{}); err != nil {
		return err
	}
	err := r.measure(ctx, r.Size, func() error {
		err := r.untilReady(ctx, r.Size, func() error {
			_, err := sets.Create(ctx, set, metav1.CreateOptions{})
			return err
		})
		if err == nil {
			_, err = sets.Patch(ctx, set.Name, types.MergePatchType, []byte(`{"spec":{"replicas":0}}`), metav1.PatchOptions{})
		}
		if err != nil {
			return err
		}
		return r.await(ctx, gone, r.Size)
	})
	if err != nil {
		return err
	}
	return r.checkPods(ctx, 0)
}

// preemption fills nodes of 32 CPU with four pods each, and then preempts three of them per node. All priorities are
// negative, so that no other pod on the cluster can be a victim.
func preemption(ctx context.Context, r *run) error {
	if r.Size > r.Nodes {
		return fmt.Errorf("%d preemptors need as many nodes, not %d", r.Size, r.Nodes)
	}
	classes := r.client.SchedulingV1().PriorityClasses()
	r.removeLater(classes.DeleteCollection)
	filler, preemptor := template("8"), template("24")
	for i, pod := range []*corev1.PodTemplateSpec{&filler, &preemptor} {
		class := &schedulingv1.PriorityClass{ObjectMeta: r.meta(r.namespace + "-" + strconv.Itoa(i)), Value: int32(i-2) * 1_000_000}
		if _, err := classes.Create(ctx, class, metav1.CreateOptions{}); err != nil {
			return err
		}
		pod.Spec.PriorityClassName = class.Name
	}
	// In Kubernetes, admission takes a moment to see a new PriorityClass.
	err := until(ctx, r.Patience, func(ctx context.Context) (bool, error) {
		probe := &corev1.Pod{ObjectMeta: r.meta("probe"), Spec: preemptor.Spec}
		_, err := r.client.CoreV1().Pods(r.namespace).Create(ctx, probe, metav1.CreateOptions{DryRun: []string{metav1.DryRunAll}})
		if err != nil && strings.Contains(err.Error(), "no PriorityClass") {
			return false, nil
		}
		return true, err
	})
	if err == nil {
		err = r.watch(ctx, "pods", &corev1.Pod{})
	}
	if err == nil {
		err = r.untilReady(ctx, 4*r.Nodes, r.createPods(ctx, "filler-", 4*r.Nodes, filler))
	}
	count := cmp.Or(r.Size, r.Nodes)
	if err == nil {
		err = r.measure(ctx, count, func() error { return r.untilReady(ctx, count, r.createPods(ctx, "preemptor-", count, preemptor)) })
	}
	if err != nil {
		return err
	}
	return r.checkPods(ctx, 4*r.Nodes-2*count)
}
