package deployment

import (
	"bytes"
	"cmp"
	"maps"
	"slices"
	"strconv"
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/minicp-dev/minicp/controllers/internal/workload"
	"github.com/minicp-dev/minicp/internal/reconcile"
	"github.com/minicp-dev/minicp/internal/revision"
)

const (
	revisionHistoryAnnotation = "deployment.kubernetes.io/revision-history"
	desiredReplicasAnnotation = workload.DesiredReplicasAnnotation
	maxReplicasAnnotation     = "deployment.kubernetes.io/max-replicas"

	hashLabel        = appsv1.DefaultDeploymentUniqueLabelKey
	maxHistoryLength = 2000
)

func number(obj metav1.Object, annotation string) (int64, bool) {
	n, err := strconv.ParseInt(obj.GetAnnotations()[annotation], 10, 64)
	return n, err == nil
}

func revisionOf(obj metav1.Object) int64 {
	n, _ := number(obj, revision.DeploymentAnnotation)
	return n
}

func sameTemplate(a, b corev1.PodTemplateSpec) bool {
	a.Labels, b.Labels = maps.Clone(a.Labels), maps.Clone(b.Labels)
	delete(a.Labels, hashLabel)
	delete(b.Labels, hashLabel)
	// The comparison by reflection is slow, and the usual cases are easier to tell.
	if !slices.EqualFunc(a.Spec.Containers, b.Spec.Containers, func(a, b corev1.Container) bool { return a.Image == b.Image }) {
		return false
	}
	// The generated encoder sorts map keys and cannot fail.
	encodedA, _ := a.Marshal()
	encodedB, _ := b.Marshal()
	return bytes.Equal(encodedA, encodedB) || equality.Semantic.DeepEqual(&a, &b)
}

// currentRevision is the number that the current set has, or is about to get.
func (r *rollout) currentRevision() int64 {
	var highest int64
	for _, rs := range r.old {
		highest = max(highest, revisionOf(rs))
	}
	if r.current == nil {
		return highest + 1
	}
	return max(highest+1, revisionOf(r.current))
}

func (r *rollout) newSet(replicas int32) *appsv1.ReplicaSet {
	hash := workload.Hash(&r.Spec.Template, r.Status.CollisionCount)
	template, selector := r.Spec.Template, *r.Spec.Selector
	template.Labels = labels.Merge(template.Labels, labels.Set{hashLabel: hash})
	selector.MatchLabels = labels.Merge(selector.MatchLabels, labels.Set{hashLabel: hash})
	prefix := r.Name[:min(len(r.Name), validation.DNS1123SubdomainMaxLength-len(hash)-1)]
	return &appsv1.ReplicaSet{
		ObjectMeta: metav1.ObjectMeta{
			Namespace: r.Namespace, Name: strings.TrimSuffix(prefix, ".") + "-" + hash,
			Labels: template.Labels, Annotations: r.withScaleAnnotations(r.annotationsOfCurrent(nil)),
			OwnerReferences: []metav1.OwnerReference{*metav1.NewControllerRef(r.Deployment, kind)},
		},
		Spec: appsv1.ReplicaSetSpec{Replicas: &replicas, MinReadySeconds: r.Spec.MinReadySeconds, Selector: &selector, Template: template},
	}
}

// annotationsOfCurrent returns the annotations of the current ReplicaSet: those it has, the highest revision, and the
// Deployment's own, which kubectl shows in rollout history and restores on undo.
func (r *rollout) annotationsOfCurrent(have map[string]string) map[string]string {
	next := labels.Merge(have, nil)
	for key, value := range r.Annotations {
		switch key {
		case corev1.LastAppliedConfigAnnotation, appsv1.DeprecatedRollbackTo,
			revision.DeploymentAnnotation, revisionHistoryAnnotation, desiredReplicasAnnotation, maxReplicasAnnotation:
		default:
			next[key] = value
		}
	}
	next[revision.DeploymentAnnotation] = strconv.FormatInt(r.currentRevision(), 10)
	if former := have[revision.DeploymentAnnotation]; former != "" && former != next[revision.DeploymentAnnotation] {
		history := strings.TrimPrefix(have[revisionHistoryAnnotation]+","+former, ",")
		for len(history) > maxHistoryLength {
			_, history, _ = strings.Cut(history, ",")
		}
		next[revisionHistoryAnnotation] = history
	}
	return next
}

func (r *rollout) withScaleAnnotations(have map[string]string) map[string]string {
	return labels.Merge(have, labels.Set{
		desiredReplicasAnnotation: strconv.Itoa(int(r.replicas)),
		maxReplicasAnnotation:     strconv.Itoa(int(r.replicas + r.maxSurge)),
	})
}

// trimHistory deletes the empty sets beyond revisionHistoryLimit, lowest revision first.
func (r *rollout) trimHistory() (writes []reconcile.Write) {
	if r.Spec.RevisionHistoryLimit == nil {
		return nil
	}
	history := slices.DeleteFunc(slices.Clone(r.old), func(rs *appsv1.ReplicaSet) bool { return rs.DeletionTimestamp != nil })
	slices.SortStableFunc(history, func(a, b *appsv1.ReplicaSet) int { return cmp.Compare(revisionOf(a), revisionOf(b)) })
	for _, rs := range history[:max(len(history)-int(*r.Spec.RevisionHistoryLimit), 0)] {
		if size(rs) == 0 && rs.Status.Replicas == 0 && r.observed(rs) {
			writes = append(writes, reconcile.Delete(rs))
		}
	}
	return writes
}
