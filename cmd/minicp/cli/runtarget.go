package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/kubernetes"
	corev1client "k8s.io/client-go/kubernetes/typed/core/v1"
	"k8s.io/client-go/rest"

	"github.com/minicp-dev/minicp/controlplane/readiness"
	"github.com/minicp-dev/minicp/internal/imported"
	"github.com/minicp-dev/minicp/internal/kube"
	"github.com/minicp-dev/minicp/internal/podstate"
	"github.com/minicp-dev/minicp/internal/podsummary"
	"github.com/minicp-dev/minicp/kubeletsim/behavior"
)

// containerStartTimeout is how long run waits for a workload that has just been created to start its container.
const containerStartTimeout = 5 * time.Second

// runTarget finds the container that minicp run replaces.
type runTarget struct {
	config   *rest.Config
	pods     corev1client.PodInterface
	ref      readiness.Ref
	workload workloadFields
	// container is empty for the pod's default.
	container string
	// ownPod is the name of the pod that find has created, if any.
	ownPod string
}

// workloadFields are those that run reads of a workload of any kind.
type workloadFields struct {
	Spec struct {
		Selector    metav1.LabelSelector    `json:"selector"`
		Template    corev1.PodTemplateSpec  `json:"template"`
		JobTemplate batchv1.JobTemplateSpec `json:"jobTemplate"`
	} `json:"spec"`
}

func newRunTarget(ctx context.Context, cluster *clusterFlags, arg, container string) (*runTarget, error) {
	resolver, ref, err := cluster.subject([]string{arg})
	if err != nil {
		return nil, err
	}
	defer resolver.Close()
	ref, resource, err := resolver.Resolve(ctx, ref)
	if err != nil {
		return nil, err
	}
	config, _, err := cluster.config()
	if err != nil {
		return nil, err
	}
	client, err := kubernetes.NewForConfig(config)
	objects, dynamicErr := dynamic.NewForConfig(config)
	if err := cmp.Or(err, dynamicErr); err != nil {
		return nil, err
	}
	obj, err := objects.Resource(resource).Namespace(ref.Namespace).Get(ctx, ref.Name, metav1.GetOptions{})
	if err != nil {
		return nil, err
	}
	t := &runTarget{config: config, pods: client.CoreV1().Pods(ref.Namespace), ref: ref, container: container}
	err = runtime.DefaultUnstructuredConverter.FromUnstructured(obj.Object, &t.workload)
	selects := len(t.workload.Spec.Template.Spec.Containers) > 0 && !kube.Selector(&t.workload.Spec.Selector).Empty()
	if err != nil || !selects && ref.Kind != "Pod" && ref.Kind != "CronJob" {
		return nil, fmt.Errorf("%s has no pods to run in: name a pod, deployment, statefulset, daemonset, replicaset, job or cronjob", ref)
	}
	return t, nil
}

var errNoActivePod = errors.New("no pod is active")

// find returns a pod, and the name of its container, which has started.
func (t *runTarget) find(ctx context.Context) (pod *corev1.Pod, container string, err error) {
	spec := &t.workload.Spec
	switch t.ref.Kind {
	case "Pod":
		pod, container, err = t.await(ctx, named(t.ref.Name), true)
		if errors.Is(err, errNoActivePod) {
			err = fmt.Errorf("%s has ended: name its Job, or create it again with the annotation %srun-for=1h", t.ref, behavior.Prefix)
		}
	case "CronJob":
		pod, container, err = t.createPod(ctx, spec.JobTemplate.Spec.Template)
	default:
		isJob := t.ref.Kind == "Job"
		pod, container, err = t.await(ctx, metav1.ListOptions{LabelSelector: kube.Selector(&spec.Selector).String()}, isJob)
		if errors.Is(err, errNoActivePod) && isJob {
			pod, container, err = t.createPod(ctx, spec.Template)
		} else if errors.Is(err, errNoActivePod) {
			err = fmt.Errorf("%s has no pod that can run: scale it up, or ask minicp explain %[1]s -n %s", t.ref, t.ref.Namespace)
		}
	}
	if err == nil && imported.Frozen(pod) {
		// Its kubelet would not start the container again.
		thaw := fmt.Appendf(nil, `{"metadata":{"annotations":{%q:null}}}`, imported.FrozenAnnotation)
		_, err = t.pods.Patch(ctx, pod.Name, types.MergePatchType, thaw, metav1.PatchOptions{})
	}
	return pod, container, err
}

func named(name string) metav1.ListOptions {
	return metav1.ListOptions{FieldSelector: fields.OneTermEqualSelector("metadata.name", name).String()}
}

// await returns the newest of the selected pods in which the container has started. If none is active, it waits for a new
// one, unless onlyExisting is set.
func (t *runTarget) await(ctx context.Context, options metav1.ListOptions, onlyExisting bool) (*corev1.Pod, string, error) {
	list, err := t.pods.List(ctx, options)
	if err != nil {
		return nil, "", err
	}
	pods := map[types.UID]*corev1.Pod{}
	for i := range list.Items {
		pods[list.Items[i].UID] = &list.Items[i]
	}
	options.ResourceVersion = list.ResourceVersion
	changes, err := t.pods.Watch(ctx, options)
	if err != nil {
		return nil, "", err
	}
	defer changes.Stop()
	for timeout := time.After(containerStartTimeout); ; {
		pod, container, started, err := t.pick(slices.Collect(maps.Values(pods)))
		if started || err != nil && (onlyExisting || !errors.Is(err, errNoActivePod)) {
			return pod, container, err
		}
		select {
		case event, open := <-changes.ResultChan():
			changed, isPod := event.Object.(*corev1.Pod)
			if !open {
				return nil, "", errors.New("the connection to the cluster has ended")
			} else if !isPod {
				return nil, "", apierrors.FromObject(event.Object)
			}
			if pods[changed.UID] = changed; event.Type == watch.Deleted {
				delete(pods, changed.UID)
			}
		case <-timeout:
			if err != nil {
				return nil, "", err
			}
			return nil, "", t.notStarted(pod, container)
		}
	}
}

func (t *runTarget) notStarted(pod *corev1.Pod, container string) error {
	if pod.Name != t.ownPod {
		return fmt.Errorf("container %s of pod %s has not started: minicp explain pod/%[2]s -n %s says why", container, pod.Name, pod.Namespace)
	}
	// The pod is about to be deleted, so nobody can ask about it.
	why := podsummary.Of(pod).Status
	if scheduled := podstate.Condition(&pod.Status, corev1.PodScheduled); scheduled != nil && scheduled.Message != "" {
		why = scheduled.Message
	}
	return fmt.Errorf("container %s of a new pod of %s has not started: %s", container, t.ref, why)
}

// pick returns the newest active pod in which the container has started, or else the oldest.
func (t *runTarget) pick(pods []*corev1.Pod) (pod *corev1.Pod, container string, started bool, err error) {
	if pods = slices.DeleteFunc(pods, func(p *corev1.Pod) bool { return !podstate.Active(p) }); len(pods) == 0 {
		return nil, "", false, errNoActivePod
	}
	slices.SortFunc(pods, func(a, b *corev1.Pod) int {
		return cmp.Or(b.CreationTimestamp.Compare(a.CreationTimestamp.Time), strings.Compare(a.Name, b.Name))
	})
	for _, pod = range pods {
		if container, err = t.containerOf(pod); err != nil {
			return nil, "", false, err
		}
		if slices.ContainsFunc(slices.Concat(pod.Status.InitContainerStatuses, pod.Status.ContainerStatuses), func(s corev1.ContainerStatus) bool {
			return s.Name == container && s.ContainerID != ""
		}) {
			return pod, container, true, nil
		}
	}
	return pod, container, false, nil
}

func (t *runTarget) containerOf(pod *corev1.Pod) (string, error) {
	name := cmp.Or(t.container, pod.Annotations["kubectl.kubernetes.io/default-container"], pod.Spec.Containers[0].Name)
	var names []string
	for _, c := range slices.Concat(pod.Spec.InitContainers, pod.Spec.Containers) {
		names = append(names, c.Name)
	}
	if !slices.Contains(names, name) {
		return "", fmt.Errorf("%s has no container %q: choose one of %s", t.ref, name, strings.Join(names, ", "))
	}
	return name, nil
}

// createPod starts a pod from a Job's template, and returns once its container has started.
func (t *runTarget) createPod(ctx context.Context, template corev1.PodTemplateSpec) (*corev1.Pod, string, error) {
	pod := &corev1.Pod{ObjectMeta: metav1.ObjectMeta{GenerateName: t.ref.Name + "-run-", Labels: template.Labels}, Spec: template.Spec}
	pod.Annotations, pod.Spec.RestartPolicy = template.Annotations, corev1.RestartPolicyNever
	container, err := t.containerOf(pod)
	if err != nil {
		return nil, "", err
	}
	// The Job must not adopt the pod, and the container must not end before the command has taken its place.
	for key := range t.workload.Spec.Selector.MatchLabels {
		delete(pod.Labels, key)
	}
	pod.Annotations = labels.Merge(pod.Annotations, labels.Set{behavior.Prefix + "run-for." + container: "8760h"})
	if pod, err = t.pods.Create(ctx, pod, metav1.CreateOptions{}); err != nil {
		return nil, "", err
	}
	t.ownPod = pod.Name
	if pod, container, err = t.await(ctx, named(pod.Name), true); errors.Is(err, errNoActivePod) {
		err = fmt.Errorf("a new pod of %s failed before its container started: check its init containers", t.ref)
	}
	return pod, container, err
}

func (t *runTarget) deleteOwnPod(ctx context.Context) error {
	if t.ownPod == "" {
		return nil
	}
	if err := t.pods.Delete(ctx, t.ownPod, *metav1.NewDeleteOptions(0)); err != nil && !apierrors.IsNotFound(err) {
		return fmt.Errorf("deleting pod %s: %w", t.ownPod, err)
	}
	return nil
}
