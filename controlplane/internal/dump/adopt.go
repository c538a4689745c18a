package dump

import (
	"slices"
	"strings"

	admissionv1 "k8s.io/api/admissionregistration/v1"
	appsv1 "k8s.io/api/apps/v1"
	autoscalingv2 "k8s.io/api/autoscaling/v2"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	storagev1 "k8s.io/api/storage/v1"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/intstr"
	"k8s.io/apimachinery/pkg/util/sets"
	volumehelper "k8s.io/component-helpers/storage/volume"

	"github.com/minicp-dev/minicp/internal/claimstate"
	"github.com/minicp-dev/minicp/internal/imported"
	"github.com/minicp-dev/minicp/internal/kube"
	"github.com/minicp-dev/minicp/internal/podstate"
	"github.com/minicp-dev/minicp/kubeletsim"
)

// adopt marks what the built-in components have to leave as it is, or to take over.
func (c *cluster) adopt() {
	present := sets.New[types.UID]()
	for _, obj := range c.objects {
		present.Insert(obj.GetUID())
	}
	for _, obj := range c.objects {
		var missing []string
		for _, owner := range obj.GetOwnerReferences() {
			if !present.Has(owner.UID) {
				missing = append(missing, string(owner.UID))
			}
		}
		if missing != nil {
			imported.Annotate(obj, imported.MissingOwnersAnnotation, strings.Join(missing, ","))
			c.notes.add(ownerless, keyOf(obj).kind.Kind, 1)
		}
		switch obj := obj.(type) {
		case *corev1.Node:
			if !kubeletsim.Adopt(obj) {
				c.notes.add(held, "unhealthy node", 1)
			}
		case *corev1.Pod:
			if obj.Spec.NodeName == "" || obj.Status.StartTime == nil || podstate.Finished(obj) {
				break
			}
			if imported.Freeze(obj); !podstate.Ready(obj) {
				c.notes.add(held, "unready pod", 1)
			}
		case *autoscalingv2.HorizontalPodAutoscaler:
			imported.Freeze(obj)
			c.notes.add(held, "autoscaler", 1)
		case *storagev1.StorageClass:
			if obj.Provisioner != volumehelper.NotSupportedProvisioner && obj.Provisioner != claimstate.Provisioner {
				imported.Annotate(obj, imported.SimulatedAnnotation, "true")
				c.notes.add(simulated, obj.Provisioner, 0)
			}
		case *storagev1.VolumeAttachment:
			// The real attacher would remove its finalizer once the volume is detached.
			obj.Finalizers = nil
		case *apiextensionsv1.CustomResourceDefinition:
			if obj.Spec.Conversion.Strategy == apiextensionsv1.WebhookConverter {
				obj.Spec.Conversion = &apiextensionsv1.CustomResourceConversion{Strategy: apiextensionsv1.NoneConverter}
				c.notes.add(switchOff, "conversion webhook", 1)
			}
		}
	}
}

// simplify removes what would make a simulation fail or change for a reason other than its question.
func (c *cluster) simplify() {
	c.objects = slices.DeleteFunc(c.objects, func(obj kube.Object) bool {
		var parameter *admissionv1.ParamKind
		switch obj := obj.(type) {
		case *admissionv1.ValidatingAdmissionPolicy:
			parameter = obj.Spec.ParamKind
		case *admissionv1.MutatingAdmissionPolicy:
			parameter = obj.Spec.ParamKind
		}
		// Its parameters have been left out, or emptied.
		return parameter != nil
	})
	for _, job := range list[*batchv1.Job](c) {
		job.Spec.ActiveDeadlineSeconds = nil
	}
	unscaled := map[string][]*corev1.Pod{}
	for _, pod := range list[*corev1.Pod](c) {
		// Whoever would remove them does not run here.
		pod.Finalizers = slices.DeleteFunc(pod.Finalizers, func(name string) bool { return name != batchv1.JobTrackingFinalizer })
		var top metav1.Object = pod
		if owner := metav1.GetControllerOfNoCopy(pod); owner != nil && owner.Kind == "ReplicaSet" {
			if set := get[*appsv1.ReplicaSet](c, pod.Namespace, owner.Name); set != nil {
				top = set
			}
		}
		if owner := metav1.GetControllerOfNoCopy(top); owner != nil && imported.OwnerMissing(top, owner.UID) {
			unscaled[pod.Namespace] = append(unscaled[pod.Namespace], pod)
		}
	}
	// A budget cannot compute its threshold without its pods' owners, so it keeps the one that it had.
	for _, budget := range list[*policyv1.PodDisruptionBudget](c) {
		selector := kube.Selector(budget.Spec.Selector)
		if budget.Status.ExpectedPods > 0 && slices.ContainsFunc(unscaled[budget.Namespace], func(pod *corev1.Pod) bool { return selector.Matches(labels.Set(pod.Labels)) }) {
			budget.Spec.MinAvailable, budget.Spec.MaxUnavailable = new(intstr.FromInt32(budget.Status.DesiredHealthy)), nil
		}
	}
}
