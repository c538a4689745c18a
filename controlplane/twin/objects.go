package twin

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/minicp-dev/minicp/controlplane/readiness"
	"github.com/minicp-dev/minicp/internal/kube"
	"github.com/minicp-dev/minicp/internal/nodepool"
	"github.com/minicp-dev/minicp/internal/podstate"
)

// get returns a cached object, or nil.
func get[T kube.Pointer](s *simulation, resource schema.GroupResource, namespace, name string) T {
	obj, _ := s.env.Catalog.Get(resource, namespace, name)
	typed, _ := obj.(T)
	return typed
}

// list returns cached objects in order of namespace and name. An empty namespace is all of them.
func list[T kube.Pointer](s *simulation, resource schema.GroupResource, namespace string) (objects []T) {
	for _, obj := range s.env.Catalog.List(resource, namespace) {
		objects = append(objects, obj.(T))
	}
	slices.SortFunc(objects, func(a, b T) int {
		return cmp.Or(cmp.Compare(a.GetNamespace(), b.GetNamespace()), nodepool.ByName(a.GetName(), b.GetName()))
	})
	return objects
}

func (s *simulation) pod(namespace, name string) *corev1.Pod {
	return get[*corev1.Pod](s, corev1.Resource("pods"), namespace, name)
}

func (s *simulation) pods(namespace string) []*corev1.Pod {
	return list[*corev1.Pod](s, corev1.Resource("pods"), namespace)
}

func (s *simulation) node(name string) *corev1.Node {
	return get[*corev1.Node](s, corev1.Resource("nodes"), "", name)
}

func (s *simulation) nodes() []*corev1.Node {
	return list[*corev1.Node](s, corev1.Resource("nodes"), "")
}

func (s *simulation) pendingPods() []*corev1.Pod { return s.podsOn("") }

// podsOn returns a node's active pods, in order.
func (s *simulation) podsOn(node string) (pods []*corev1.Pod) {
	for _, obj := range s.env.Catalog.List(corev1.Resource("pods"), "") {
		if pod := obj.(*corev1.Pod); pod.Spec.NodeName == node && podstate.Active(pod) {
			pods = append(pods, pod)
		}
	}
	slices.SortFunc(pods, func(a, b *corev1.Pod) int {
		return cmp.Or(cmp.Compare(a.Namespace, b.Namespace), nodepool.ByName(a.Name, b.Name))
	})
	return pods
}

func (s *simulation) claims(namespace string) []*corev1.PersistentVolumeClaim {
	return list[*corev1.PersistentVolumeClaim](s, corev1.Resource("persistentvolumeclaims"), namespace)
}

func (s *simulation) budgets(namespace string) []*policyv1.PodDisruptionBudget {
	return list[*policyv1.PodDisruptionBudget](s, policyv1.Resource("poddisruptionbudgets"), namespace)
}

// workloadResources are the kinds that own pods.
var workloadResources = map[string]schema.GroupResource{
	"Deployment": appsv1.Resource("deployments"), "ReplicaSet": appsv1.Resource("replicasets"), "StatefulSet": appsv1.Resource("statefulsets"),
	"DaemonSet": appsv1.Resource("daemonsets"), "ReplicationController": corev1.Resource("replicationcontrollers"), "Job": batchv1.Resource("jobs"),
}

// workload returns a built-in workload, or nil.
func (s *simulation) workload(ref readiness.Ref) kube.Object {
	if resource, known := workloadResources[ref.Kind]; known {
		if obj, found := s.env.Catalog.Get(resource, ref.Namespace, ref.Name); found {
			return obj
		}
	}
	return nil
}

// workloadOf returns the topmost controller of a pod, short of a CronJob, or else the pod itself.
func (s *simulation) workloadOf(pod *corev1.Pod) readiness.Ref {
	owner := metav1.GetControllerOfNoCopy(pod)
	if owner == nil || owner.Kind == "Node" {
		return podRef(pod)
	}
	ref := readiness.Ref{Kind: owner.Kind, Namespace: pod.Namespace, Name: owner.Name}
	if owner.Kind != "ReplicaSet" {
		return ref
	}
	if set := s.workload(ref); set == nil {
		if name, hashed := strings.CutSuffix(owner.Name, "-"+pod.Labels[appsv1.DefaultDeploymentUniqueLabelKey]); hashed {
			ref.Kind, ref.Name = "Deployment", name
		}
	} else if above := metav1.GetControllerOfNoCopy(set); above != nil {
		ref.Kind, ref.Name = above.Kind, above.Name
	}
	return ref
}

func podRef(pod *corev1.Pod) readiness.Ref {
	return readiness.Ref{Kind: "Pod", Namespace: pod.Namespace, Name: pod.Name}
}

// belongsToNode reports whether a pod is a DaemonSet's or a static one, which no other node can take.
func belongsToNode(pod *corev1.Pod) bool {
	owner := metav1.GetControllerOfNoCopy(pod)
	return owner != nil && (owner.Kind == "DaemonSet" || owner.Kind == "Node") || metav1.HasAnnotation(pod.ObjectMeta, corev1.MirrorPodAnnotationKey)
}

// volumeZones returns the zones that a pod's bound volumes require.
func (s *simulation) volumeZones(pod *corev1.Pod) []string {
	zones := sets.New[string]()
	for _, name := range podstate.ClaimNames(pod) {
		claim := get[*corev1.PersistentVolumeClaim](s, corev1.Resource("persistentvolumeclaims"), pod.Namespace, name)
		if claim == nil {
			continue
		}
		volume := get[*corev1.PersistentVolume](s, corev1.Resource("persistentvolumes"), "", claim.Spec.VolumeName)
		if volume == nil || volume.Spec.NodeAffinity == nil || volume.Spec.NodeAffinity.Required == nil {
			continue
		}
		for _, term := range volume.Spec.NodeAffinity.Required.NodeSelectorTerms {
			for _, r := range term.MatchExpressions {
				if strings.HasSuffix(r.Key, "/zone") && r.Operator == corev1.NodeSelectorOpIn {
					zones.Insert(r.Values...)
				}
			}
		}
	}
	return sets.List(zones)
}

// NodeSelection names nodes, or selects them by label.
type NodeSelection struct {
	Names []string `json:"names,omitempty"`
	// Selector is a label selector, such as "pool=general".
	Selector string `json:"selector,omitempty"`
}

// selectNodes returns the names of at least one node.
func (s *simulation) selectNodes(selection NodeSelection) (names []string, _ error) {
	if (len(selection.Names) == 0) == (selection.Selector == "") {
		return nil, errors.New("give either nodes or a selector")
	}
	for _, name := range selection.Names {
		if name = strings.TrimPrefix(name, "node/"); s.node(name) == nil {
			return nil, fmt.Errorf("the cluster has no node %q", name)
		} else if !slices.Contains(names, name) {
			names = append(names, name)
		}
	}
	if names != nil {
		return names, nil
	}
	selector, err := labels.Parse(selection.Selector)
	if err != nil {
		return nil, fmt.Errorf("the selector %q: %w", selection.Selector, err)
	}
	for _, node := range s.nodes() {
		if selector.Matches(labels.Set(node.Labels)) {
			names = append(names, node.Name)
		}
	}
	if names == nil {
		return nil, fmt.Errorf("no node matches %s", selection.Selector)
	}
	return names, nil
}
