package dump

import (
	"cmp"
	"maps"
	"slices"
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/minicp-dev/minicp/internal/imported"
	"github.com/minicp-dev/minicp/internal/kube"
	"github.com/minicp-dev/minicp/internal/podstate"
	"github.com/minicp-dev/minicp/internal/revision"
)

// standInForOwners adds the ReplicaSets and ControllerRevisions without which a controller would replace its pods.
func (c *cluster) standInForOwners() {
	pods := map[types.UID][]*corev1.Pod{}
	for _, pod := range list[*corev1.Pod](c) {
		if owner := metav1.GetControllerOfNoCopy(pod); owner != nil {
			pods[owner.UID] = append(pods[owner.UID], pod)
		}
	}
	for _, own := range pods {
		slices.SortStableFunc(own, func(a, b *corev1.Pod) int { return b.CreationTimestamp.Compare(a.CreationTimestamp.Time) })
	}
	c.standInForReplicaSets(pods)

	revisions := map[types.UID][]*appsv1.ControllerRevision{}
	for _, each := range list[*appsv1.ControllerRevision](c) {
		if owner := metav1.GetControllerOfNoCopy(each); owner != nil {
			revisions[owner.UID] = append(revisions[owner.UID], each)
		}
	}
	for _, set := range list[*appsv1.StatefulSet](c) {
		if name := set.Status.UpdateRevision; name != "" && set.Status.ObservedGeneration == set.Generation {
			c.alignRevision(set, name, revision.StatefulSetHashLabel, strings.TrimPrefix(name, set.Name+"-"), revisions[set.UID])
		}
	}
	for _, set := range list[*appsv1.DaemonSet](c) {
		if hash := currentHash(set, pods[set.UID], revisions[set.UID]); hash != "" && set.Status.ObservedGeneration == set.Generation {
			c.alignRevision(set, set.Name+"-"+hash, appsv1.DefaultDaemonSetUniqueLabelKey, hash, revisions[set.UID])
		}
	}
}

// currentHash returns the hash that a DaemonSet's updated pods have, or "". pods has the newest first.
func currentHash(set *appsv1.DaemonSet, pods []*corev1.Pod, revisions []*appsv1.ControllerRevision) string {
	switch {
	case len(revisions) > 0:
		return slices.MaxFunc(revisions, byNumber).Labels[appsv1.DefaultDaemonSetUniqueLabelKey]
	case len(pods) > 0 && set.Status.UpdatedNumberScheduled > 0:
		return pods[0].Labels[appsv1.DefaultDaemonSetUniqueLabelKey]
	}
	return ""
}

func byNumber(a, b *appsv1.ControllerRevision) int { return cmp.Compare(a.Revision, b.Revision) }

// alignRevision makes a workload's latest revision hold its template. A revision of an older Kubernetes lacks the
// defaults that the template has just been given.
func (c *cluster) alignRevision(owner kube.Object, name, hashLabel, hash string, revisions []*appsv1.ControllerRevision) {
	template := podstate.TemplateOf(owner)
	latest := get[*appsv1.ControllerRevision](c, owner.GetNamespace(), name)
	if latest == nil {
		number := int64(1)
		if len(revisions) > 0 {
			number += slices.MaxFunc(revisions, byNumber).Revision
		}
		latest = standIn(c, &appsv1.ControllerRevision{Revision: number, ObjectMeta: metav1.ObjectMeta{
			Namespace: owner.GetNamespace(), Name: name, Labels: labels.Merge(template.Labels, labels.Set{hashLabel: hash}), OwnerReferences: ownedBy(owner),
		}})
	}
	if !equality.Semantic.DeepEqual(revision.Template(latest), template) {
		latest.Data = runtime.RawExtension{Raw: revision.Encode(template)}
	}
}

func ownedBy(owner kube.Object) []metav1.OwnerReference {
	return []metav1.OwnerReference{*metav1.NewControllerRef(owner, owner.GetObjectKind().GroupVersionKind())}
}

// standInForReplicaSets links Deployments to their pods. The ReplicaSet of the newest pod is taken to be the current one.
func (c *cluster) standInForReplicaSets(pods map[types.UID][]*corev1.Pod) {
	hasCurrent := sets.New[types.UID]()
	for _, set := range list[*appsv1.ReplicaSet](c) {
		if owner := metav1.GetControllerOfNoCopy(set); owner != nil {
			hasCurrent.Insert(owner.UID)
		}
	}
	for _, own := range slices.SortedFunc(maps.Values(pods), func(a, b []*corev1.Pod) int {
		return cmp.Or(b[0].CreationTimestamp.Compare(a[0].CreationTimestamp.Time), cmp.Compare(a[0].UID, b[0].UID))
	}) {
		newest := own[0]
		owner, hash := metav1.GetControllerOfNoCopy(newest), labels.Set{appsv1.DefaultDeploymentUniqueLabelKey: newest.Labels[appsv1.DefaultDeploymentUniqueLabelKey]}
		name, hashed := strings.CutSuffix(owner.Name, "-"+hash[appsv1.DefaultDeploymentUniqueLabelKey])
		deployment := get[*appsv1.Deployment](c, newest.Namespace, name)
		if owner.Kind != "ReplicaSet" || !hashed || deployment == nil || !lacks[*appsv1.ReplicaSet](c, newest.Namespace, owner.Name) {
			continue
		}
		template, selector, number := deployment.Spec.Template.DeepCopy(), deployment.Spec.Selector.DeepCopy(), cmp.Or(deployment.Annotations[revision.DeploymentAnnotation], "1")
		template.Labels, selector.MatchLabels = labels.Merge(template.Labels, hash), labels.Merge(selector.MatchLabels, hash)
		if hasCurrent.Has(deployment.UID) {
			template.Annotations, number = labels.Merge(template.Annotations, labels.Set{imported.StandInAnnotation: owner.Name}), "0"
		}
		hasCurrent.Insert(deployment.UID)
		var status appsv1.ReplicaSetStatus
		for _, pod := range own {
			if podstate.Active(pod) {
				status.Replicas++
			}
			if podstate.Active(pod) && podstate.Ready(pod) {
				status.ReadyReplicas++
			}
		}
		status.ObservedGeneration, status.AvailableReplicas = 1, status.ReadyReplicas
		standIn(c, &appsv1.ReplicaSet{
			ObjectMeta: metav1.ObjectMeta{
				Namespace: newest.Namespace, Name: owner.Name, UID: owner.UID, CreationTimestamp: own[len(own)-1].CreationTimestamp,
				Labels: template.Labels, Annotations: map[string]string{revision.DeploymentAnnotation: number}, OwnerReferences: ownedBy(deployment),
			},
			Spec:   appsv1.ReplicaSetSpec{Replicas: &status.Replicas, MinReadySeconds: deployment.Spec.MinReadySeconds, Selector: selector, Template: *template},
			Status: status,
		})
	}
}
