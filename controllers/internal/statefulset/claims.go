package statefulset

import (
	"fmt"
	"slices"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/utils/ptr"

	"github.com/minicp-dev/minicp/controllers/internal/workload"
	"github.com/minicp-dev/minicp/internal/kube"
	"github.com/minicp-dev/minicp/internal/reconcile"
	"github.com/minicp-dev/minicp/internal/recorder"
)

var podKind = corev1.SchemeGroupVersion.WithKind("Pod")

func claimName(template *corev1.PersistentVolumeClaim, pod string) string {
	return template.Name + "-" + pod
}

// volumes returns a new pod's volumes: one for each claim template, which replaces any template volume of the same
// name.
func (x *ordinalIndex) volumes(pod *corev1.Pod) (volumes []corev1.Volume) {
	templates := x.set.Spec.VolumeClaimTemplates
	for i := range templates {
		volumes = append(volumes, corev1.Volume{Name: templates[i].Name, VolumeSource: corev1.VolumeSource{
			PersistentVolumeClaim: &corev1.PersistentVolumeClaimVolumeSource{ClaimName: claimName(&templates[i], pod.Name)},
		}})
	}
	for _, volume := range pod.Spec.Volumes {
		if !slices.ContainsFunc(volumes, func(v corev1.Volume) bool { return v.Name == volume.Name }) {
			volumes = append(volumes, volume)
		}
	}
	return volumes
}

// createBlocker returns why the ordinal's pod cannot be created yet, or "".
func (x *ordinalIndex) createBlocker(ordinal int) string {
	name := x.podName(ordinal)
	if x.lookup.pod(name) != nil {
		return fmt.Sprintf("pods %q already exists", name)
	}
	for i := range x.set.Spec.VolumeClaimTemplates {
		claim := x.lookup.claim(claimName(&x.set.Spec.VolumeClaimTemplates[i], name))
		if claim == nil {
			continue
		}
		if claim.DeletionTimestamp != nil || (len(claim.OwnerReferences) == 1 && x.isPreviousOwner(claim.OwnerReferences[0], name)) {
			return fmt.Sprintf("pvc %s is being deleted", claim.Name)
		}
	}
	return ""
}

// isPreviousOwner reports whether ref names an earlier pod or StatefulSet of the same name. A claim with no other owner
// is about to be garbage collected.
func (x *ordinalIndex) isPreviousOwner(ref metav1.OwnerReference, pod string) bool {
	return isPod(ref, pod) || (ref.Kind == kind.Kind && ref.Name == x.set.Name && ref.UID != x.set.UID)
}

func isPod(ref metav1.OwnerReference, name string) bool {
	return ref.Kind == podKind.Kind && ref.Name == name
}

// claimWrites creates the missing claims of a pod that is Pending or about to be created (nil). It also sets the owner
// references of existing claims according to the retention policy.
func (x *ordinalIndex) claimWrites(ordinal int, pod *corev1.Pod) (writes []reconcile.Write) {
	starting := pod == nil || (x.wanted(ordinal) && pod.DeletionTimestamp == nil && pod.Status.Phase == corev1.PodPending)
	for i := range x.set.Spec.VolumeClaimTemplates {
		template := &x.set.Spec.VolumeClaimTemplates[i]
		switch claim := x.lookup.claim(claimName(template, x.podName(ordinal))); {
		case claim == nil && starting:
			writes = append(writes, x.createClaim(template, ordinal))
		case claim != nil && claim.DeletionTimestamp == nil:
			if owners := x.claimOwners(claim.OwnerReferences, ordinal, pod); !equality.Semantic.DeepEqual(owners, claim.OwnerReferences) {
				next := *claim
				next.OwnerReferences = owners
				writes = append(writes, reconcile.Update(&next))
			}
		}
	}
	return writes
}

func (x *ordinalIndex) createClaim(template *corev1.PersistentVolumeClaim, ordinal int) reconcile.Write {
	set, pod := x.set, x.podName(ordinal)
	claim := &corev1.PersistentVolumeClaim{
		ObjectMeta: metav1.ObjectMeta{
			Namespace: set.Namespace, Name: claimName(template, pod),
			Labels: labels.Merge(template.Labels, set.Spec.Selector.MatchLabels), Annotations: template.Annotations,
			Finalizers: template.Finalizers, OwnerReferences: x.claimOwners(template.OwnerReferences, ordinal, nil),
		},
		Spec: template.Spec,
	}
	return reconcile.Create(claim).WithEvent(func(_ kube.Object, err error) (none recorder.Event) {
		switch {
		case err == nil:
			return recorder.Normal(set, "SuccessfulCreate", "%s Claim %s Pod %s in StatefulSet %s success", eventVerb("Create"), claim.Name, pod, set.Name)
		case kube.IsStale(err) || workload.IsNamespaceTerminating(err):
			return none
		}
		return recorder.Warning(set, "FailedCreate", "%s Claim %s for Pod %s in StatefulSet %s failed error: %v", eventVerb("Create"), claim.Name, pod, set.Name, err)
	})
}

// claimOwners returns the owner references with which the garbage collector enforces the retention policy: the pod for
// whenScaled, and the set for whenDeleted. A claim that has another controller gets neither.
func (x *ordinalIndex) claimOwners(have []metav1.OwnerReference, ordinal int, pod *corev1.Pod) []metav1.OwnerReference {
	owners := slices.DeleteFunc(slices.Clone(have), func(ref metav1.OwnerReference) bool {
		return isPod(ref, x.podName(ordinal)) || (ref.Kind == kind.Kind && ref.Name == x.set.Name)
	})
	const deletes = appsv1.DeletePersistentVolumeClaimRetentionPolicyType
	switch policy := ptr.Deref(x.set.Spec.PersistentVolumeClaimRetentionPolicy, appsv1.StatefulSetPersistentVolumeClaimRetentionPolicy{}); {
	case slices.ContainsFunc(owners, func(ref metav1.OwnerReference) bool { return ptr.Deref(ref.Controller, false) }):
	case policy.WhenScaled == deletes && !x.wanted(ordinal):
		owners = append(owners, *metav1.NewControllerRef(pod, podKind))
	case policy.WhenDeleted == deletes:
		owners = append(owners, *metav1.NewControllerRef(x.set, kind))
	}
	return owners
}
