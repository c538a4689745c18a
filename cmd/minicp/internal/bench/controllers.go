package bench

import (
	"context"
	"fmt"
	"strconv"

	appsv1 "k8s.io/api/apps/v1"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/intstr"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/tools/cache"
	watchtools "k8s.io/client-go/tools/watch"
)

const (
	nextImage      = "registry.k8s.io/pause:3.10.1"
	imagePatch     = `{"spec":{"template":{"spec":{"containers":[{"name":"app","image":"` + nextImage + `"}]}}}}`
	jobParallelism = 40
	appReplicas    = 15
)

// watchUntil watches a resource in the run's namespace until done accepts one of its objects.
func watchUntil[T runtime.Object](ctx context.Context, r *run, client cache.Getter, resource string, example T, done func(T) bool) error {
	ctx, cancel := context.WithTimeout(ctx, r.Patience)
	defer cancel()
	source := cache.NewListWatchFromClient(client, resource, r.namespace, fields.Everything())
	_, err := watchtools.UntilWithSync(ctx, source, example, nil, func(event watch.Event) (bool, error) {
		obj, ok := event.Object.(T)
		return ok && done(obj), nil
	})
	if err != nil {
		return fmt.Errorf("waiting for the %s to catch up with their pods: %w", resource, err)
	}
	return nil
}

// timeUpdate creates a workload of count pods, and times an update until as many new pods are Ready and finished returns.
func (r *run) timeUpdate(ctx context.Context, count int, create, update, finished func() error) error {
	if err := r.watch(ctx, "pods", &corev1.Pod{}); err != nil {
		return err
	}
	if err := r.untilReady(ctx, count, create); err != nil {
		return err
	}
	if err := finished(); err != nil {
		return err
	}
	if err := r.measure(ctx, count, func() error { return r.untilReady(ctx, count, update) }); err != nil {
		return err
	}
	if err := finished(); err != nil {
		return err
	}
	return r.checkPods(ctx, count, func(pod *corev1.Pod) error {
		if image := pod.Spec.Containers[0].Image; image != nextImage {
			return fmt.Errorf("wrong end state: pod %s still has the image %s", pod.Name, image)
		}
		return nil
	})
}

func rollout(ctx context.Context, r *run) error {
	deployments, count := r.client.AppsV1().Deployments(r.namespace), int32(r.Size)
	d := &appsv1.Deployment{ObjectMeta: r.meta("bench"), Spec: appsv1.DeploymentSpec{
		Replicas: &count, Selector: selector(), Template: template(smallCPU),
		Strategy: appsv1.DeploymentStrategy{RollingUpdate: &appsv1.RollingUpdateDeployment{MaxSurge: new(intstr.FromInt32(1)), MaxUnavailable: new(intstr.FromInt32(0))}},
	}}
	return r.timeUpdate(ctx, r.Size, func() error {
		_, err := deployments.Create(ctx, d, metav1.CreateOptions{})
		return err
	}, func() error {
		_, err := deployments.Patch(ctx, d.Name, types.StrategicMergePatchType, []byte(imagePatch), metav1.PatchOptions{})
		return err
	}, func() error {
		return watchUntil(ctx, r, r.client.AppsV1().RESTClient(), "deployments", &appsv1.Deployment{}, func(d *appsv1.Deployment) bool {
			s := d.Status
			return s.ObservedGeneration == d.Generation && s.Replicas == count && s.UpdatedReplicas == count && s.AvailableReplicas == count
		})
	})
}

func daemonSet(ctx context.Context, r *run) error {
	sets, count := r.client.AppsV1().DaemonSets(r.namespace), int32(r.Nodes)
	set := &appsv1.DaemonSet{ObjectMeta: r.meta("bench"), Spec: appsv1.DaemonSetSpec{Selector: selector(), Template: template(smallCPU)}}
	return r.timeUpdate(ctx, r.Nodes, func() error {
		_, err := sets.Create(ctx, set, metav1.CreateOptions{})
		return err
	}, func() error {
		_, err := sets.Patch(ctx, set.Name, types.StrategicMergePatchType, []byte(imagePatch), metav1.PatchOptions{})
		return err
	}, func() error {
		return watchUntil(ctx, r, r.client.AppsV1().RESTClient(), "daemonsets", &appsv1.DaemonSet{}, func(set *appsv1.DaemonSet) bool {
			s := set.Status
			return s.ObservedGeneration == set.Generation && s.UpdatedNumberScheduled == count && s.NumberAvailable == count
		})
	})
}

func indexedJob(ctx context.Context, r *run) error {
	job := &batchv1.Job{ObjectMeta: r.meta("bench"), Spec: batchv1.JobSpec{
		Completions: new(int32(r.Size)), Parallelism: new(int32(jobParallelism)), CompletionMode: new(batchv1.IndexedCompletion), Template: template(smallCPU),
	}}
	job.Spec.Template.Spec.RestartPolicy = corev1.RestartPolicyNever
	if err := r.watch(ctx, "pods", &corev1.Pod{}); err != nil {
		return err
	}
	err := r.measure(ctx, r.Size, func() error {
		err := r.untilReady(ctx, r.Size, func() error {
			_, err := r.client.BatchV1().Jobs(r.namespace).Create(ctx, job, metav1.CreateOptions{})
			return err
		})
		if err != nil {
			return err
		}
		return watchUntil(ctx, r, r.client.BatchV1().RESTClient(), "jobs", &batchv1.Job{}, func(job *batchv1.Job) bool { return job.Status.CompletionTime != nil })
	})
	if err != nil {
		return err
	}
	indexes := map[string]bool{}
	return r.checkPods(ctx, r.Size, func(pod *corev1.Pod) error {
		index := pod.Annotations[batchv1.JobCompletionIndexAnnotation]
		if pod.Status.Phase != corev1.PodSucceeded || indexes[index] {
			return fmt.Errorf("wrong end state: pod %s is not the one success of index %s", pod.Name, index)
		}
		indexes[index] = true
		return nil
	})
}

// appTemplate is a pod as applications have them: two containers with probes, 20 variables and a volume.
func appTemplate(name string) corev1.PodTemplateSpec {
	pod := template(smallCPU)
	pod.Labels = map[string]string{"app": name}
	pod.Spec.Volumes = []corev1.Volume{{Name: "scratch", VolumeSource: corev1.VolumeSource{EmptyDir: &corev1.EmptyDirVolumeSource{}}}}
	first := &pod.Spec.Containers[0]
	probe := &corev1.Probe{ProbeHandler: corev1.ProbeHandler{HTTPGet: &corev1.HTTPGetAction{Path: "/healthz", Port: intstr.FromInt32(8080)}}}
	first.ReadinessProbe, first.LivenessProbe = probe, probe
	first.VolumeMounts = []corev1.VolumeMount{{Name: "scratch", MountPath: "/scratch"}}
	for i := range 20 {
		first.Env = append(first.Env, corev1.EnvVar{Name: "SETTING_" + strconv.Itoa(i), Value: "value-of-setting-" + strconv.Itoa(i)})
	}
	second := *first
	second.Name = "proxy"
	pod.Spec.Containers = append(pod.Spec.Containers, second)
	return pod
}

func apps(ctx context.Context, r *run) error {
	create := func(ctx context.Context, i int) error {
		meta := r.meta("app-" + strconv.Itoa(i))
		pod := appTemplate(meta.Name)
		_, err := r.client.AppsV1().Deployments(r.namespace).Create(ctx, &appsv1.Deployment{ObjectMeta: meta, Spec: appsv1.DeploymentSpec{
			Replicas: new(int32(min(appReplicas, r.Size-i*appReplicas))), Selector: &metav1.LabelSelector{MatchLabels: pod.Labels}, Template: pod,
		}}, metav1.CreateOptions{})
		if err != nil {
			return err
		}
		_, err = r.client.CoreV1().Services(r.namespace).Create(ctx, &corev1.Service{ObjectMeta: meta, Spec: corev1.ServiceSpec{
			Selector: pod.Labels, Ports: []corev1.ServicePort{{Port: 80, TargetPort: intstr.FromInt32(8080)}},
		}}, metav1.CreateOptions{})
		return err
	}
	if err := r.watch(ctx, "pods", &corev1.Pod{}); err != nil {
		return err
	}
	err := r.measure(ctx, r.Size, func() error {
		if err := r.untilReady(ctx, r.Size, func() error { return r.inParallel(ctx, (r.Size+appReplicas-1)/appReplicas, create) }); err != nil {
			return err
		}
		serving := map[string]bool{}
		return watchUntil(ctx, r, r.client.DiscoveryV1().RESTClient(), "endpointslices", &discoveryv1.EndpointSlice{}, func(slice *discoveryv1.EndpointSlice) bool {
			for _, endpoint := range slice.Endpoints {
				if ready := endpoint.Conditions.Ready; ready != nil && *ready {
					serving[endpoint.Addresses[0]] = true
				}
			}
			return len(serving) == r.Size
		})
	})
	if err != nil {
		return err
	}
	return r.checkPods(ctx, r.Size)
}
