package readiness

import (
	"context"
	"slices"
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/discovery"
	"k8s.io/client-go/kubernetes/scheme"

	"github.com/minicp-dev/minicp/internal/claimstate"
	"github.com/minicp-dev/minicp/internal/objectbehavior"
	"github.com/minicp-dev/minicp/internal/podstate"
)

// Selection picks the objects of WaitAll.
type Selection struct {
	// Objects are waited for as Wait would.
	Objects []Ref
	// Listed objects, such as those of a manifest, must exist. Beyond that, they count only as those found by All do.
	Listed []Ref

	// All selects the objects in Namespace that match Labels, among them those that appear during the wait.
	//
	// Without Kinds, these are the workloads, claims and pods, and the custom resources that have
	// conditions or that an ObjectBehavior selects. Objects that are being deleted, suspended
	// Jobs and claims that wait for a first consumer are left out.
	All bool
	// Namespace is empty for all namespaces, which adds APIServices and cluster-scoped custom resources.
	Namespace string
	// Labels is a label selector, such as "app=web".
	Labels string
	// Kinds are spelled as Ref.Kind is. Every object of these kinds counts.
	Kinds []string
}

var (
	apiServices       = schema.GroupVersionResource{Group: "apiregistration.k8s.io", Version: "v1", Resource: "apiservices"}
	workloadResources = []schema.GroupVersionResource{
		appsv1.SchemeGroupVersion.WithResource("deployments"), statefulSets, appsv1.SchemeGroupVersion.WithResource("daemonsets"), replicaSets,
		corev1.SchemeGroupVersion.WithResource("replicationcontrollers"), batchv1.SchemeGroupVersion.WithResource("jobs"), pods, claims,
	}
	workloadKinds = []string{"Deployment", "StatefulSet", "DaemonSet", "ReplicaSet", "ReplicationController", "Job", "CronJob"}
)

// scan is a resource whose objects a Selection searches.
type scan struct {
	query
	// optional resources are skipped if RBAC hides them or they have gone.
	optional bool
	// onlyWithBehavior is for kinds that have no readiness of their own.
	onlyWithBehavior bool
}

// scans lists custom resources before workloads, so that a workload which an operator created before reporting Ready is seen.
func (c *Client) scans(ctx context.Context, s Selection) (scans []scan, _ error) {
	if _, err := labels.Parse(s.Labels); err != nil || !s.All {
		return nil, err
	}
	in := func(resource schema.GroupVersionResource, namespaced bool) query {
		q := query{resource: resource, labels: s.Labels}
		if namespaced {
			q.namespace = s.Namespace
		}
		return q
	}
	for _, kind := range s.Kinds {
		mapping, err := c.resolveKind(ctx, kind)
		if err != nil {
			return nil, err
		}
		scans = append(scans, scan{query: in(mapping.Resource, mapping.Scope.Name() == meta.RESTScopeNameNamespace)})
	}
	if len(scans) > 0 {
		return scans, nil
	}
	var lists []*metav1.APIResourceList
	if err := retry(ctx, retryLimit, false, func(ctx context.Context) (err error) {
		c.mapper.ResetWithContext(ctx)
		// A group that does not answer has an APIService that says so.
		if lists, err = c.discovery.ServerPreferredResourcesWithContext(ctx); discovery.IsGroupDiscoveryFailedError(err) {
			return nil
		}
		return err
	}); err != nil {
		return nil, err
	}
	for _, list := range discovery.FilteredBy(discovery.SupportsAllVerbs{Verbs: []string{"list", "watch"}}, lists) {
		version, _ := schema.ParseGroupVersion(list.GroupVersion)
		for _, r := range list.APIResources {
			resource := version.WithResource(r.Name)
			if (r.Namespaced || s.Namespace == "") && !slices.Contains(workloadResources, resource) && version.Group != objectbehavior.GroupVersion.Group {
				builtIn := scheme.Scheme.IsGroupRegistered(version.Group) || version.Group == "apiextensions.k8s.io"
				scans = append(scans, scan{in(resource, r.Namespaced), true, builtIn})
			}
		}
	}
	slices.SortFunc(scans, func(a, b scan) int { return strings.Compare(a.resource.String(), b.resource.String()) })
	for _, resource := range workloadResources {
		scans = append(scans, scan{query: in(resource, true)})
	}
	return scans, nil
}

// unnamed diagnoses an object that the user did not ask for by name or kind, and tells whether it counts.
func (v *view) unnamed(resource schema.GroupVersionResource, obj object) (_ Diagnosis, counts bool) {
	d := v.subject(obj)
	if custom, ok := obj.(*unstructured.Unstructured); ok && len(v.behaviorsOf(resource, obj)) == 0 && d.State == Progressing && resource != apiServices &&
		!slices.ContainsFunc([]string{"Ready", "Available", "Programmed", "Established"}, func(kind string) bool { return conditionOf(custom, kind).Type != "" }) &&
		conditionOf(custom, "Reconciling").Status != metav1.ConditionTrue {
		// Nothing says that an operator is ever going to call it Ready.
		return ready(refOf(obj), "exists"), hasConditions(obj)
	}
	if root := d.Root(); root.Object == refOf(obj) && (root.Cause == NoConsumer && len(v.consumersOf(obj)) == 0 || root.Cause == Paused && root.Object.Kind == "Job") {
		return ready(root.Object, "%s", root.Message), false
	}
	return v.withBehaviors(resource, obj, d), true
}

func (v *view) consumersOf(obj object) []*corev1.Pod {
	claim, isVolumeClaim := obj.(*corev1.PersistentVolumeClaim)
	if !isVolumeClaim {
		return nil
	}
	return claimstate.Consumers(list[*corev1.Pod](v, query{resource: pods, namespace: claim.Namespace}), claim)
}

// coveredByOwner tells whether an object's workload is diagnosed in its place.
func coveredByOwner(obj object, s Selection) bool {
	owner := metav1.GetControllerOfNoCopy(obj)
	if owner == nil || !slices.Contains(workloadKinds, owner.Kind) || !slices.Contains([]string{"v1", "apps/v1", "batch/v1"}, owner.APIVersion) {
		return false
	}
	// A selector may match pods and not their workload.
	pod, isPod := obj.(*corev1.Pod)
	return s.Labels == "" || !isPod || !podstate.Active(pod)
}
