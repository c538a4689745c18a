package deviceclaim

import (
	"slices"

	corev1 "k8s.io/api/core/v1"
	resourcev1 "k8s.io/api/resource/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/dynamic-resource-allocation/resourceclaim"
	"k8s.io/utils/ptr"

	"github.com/minicp-dev/minicp/controllers/internal/workload"
	"github.com/minicp-dev/minicp/internal/devicestate"
	"github.com/minicp-dev/minicp/internal/kube"
	"github.com/minicp-dev/minicp/internal/podstate"
	"github.com/minicp-dev/minicp/internal/reconcile"
	"github.com/minicp-dev/minicp/internal/recorder"
)

// planPod creates a pod's missing claims. Once they all exist, it names them in the pod's status.
func (c caches) planPod(pod *corev1.Pod) (p reconcile.Plan) {
	if pod == nil || !podstate.Active(pod) {
		return p
	}
	statuses, missing := slices.Clone(pod.Status.ResourceClaimStatuses), false
	for i := range pod.Spec.ResourceClaims {
		wanted := &pod.Spec.ResourceClaims[i]
		name, generated, err := resourceclaim.Name(pod, wanted)
		if err == nil && name == nil {
			continue // the status says that no claim is needed
		}
		claim := c.claims.Get(pod.Namespace, ptr.Deref(name, ""))
		if claim != nil && (!generated || metav1.IsControlledBy(claim, pod)) {
			reserveIfBound(&p, pod, claim)
			continue
		}
		if wanted.ResourceClaimTemplateName == nil {
			continue
		}
		if claim = c.findGenerated(pod, wanted.Name); claim != nil {
			statuses = slices.DeleteFunc(statuses, func(status corev1.PodResourceClaimStatus) bool { return status.Name == wanted.Name })
			statuses = append(statuses, corev1.PodResourceClaimStatus{Name: wanted.Name, ResourceClaimName: &claim.Name})
		} else {
			missing = true
			c.generate(&p, pod, wanted)
		}
	}
	if !missing && !resourceclaim.PodStatusEqual(statuses, pod.Status.ResourceClaimStatuses) {
		next := *pod
		next.Status.ResourceClaimStatuses = statuses
		p.Add(reconcile.UpdateStatus(&next))
	}
	return p
}

// reserveIfBound reserves a claim for a pod that got its node without the scheduler.
func reserveIfBound(p *reconcile.Plan, pod *corev1.Pod, claim *resourcev1.ResourceClaim) {
	if pod.Spec.NodeName != "" && claim.Status.Allocation != nil && claim.DeletionTimestamp == nil && !devicestate.ReservedFor(claim, pod) {
		next := *claim
		next.Status.ReservedFor = append(slices.Clip(claim.Status.ReservedFor), devicestate.Consumer(pod))
		p.Add(reconcile.UpdateStatus(&next))
	}
}

func (c caches) findGenerated(pod *corev1.Pod, podClaim string) *resourcev1.ResourceClaim {
	for _, claim := range c.generatedFor(string(pod.UID)) {
		if claim.Namespace == pod.Namespace && claim.Annotations[resourcev1.PodResourceClaimAnnotation] == podClaim {
			return claim
		}
	}
	return nil
}

func (c caches) generate(p *reconcile.Plan, pod *corev1.Pod, wanted *corev1.PodResourceClaim) {
	const reason = "FailedResourceClaimCreation"
	name := *wanted.ResourceClaimTemplateName
	template := c.templates.Get(pod.Namespace, name)
	if template == nil {
		p.Record(recorder.Warning(pod, reason, "PodResourceClaim %s: resource claim template %q: %v",
			wanted.Name, name, apierrors.NewNotFound(resourcev1.Resource("resourceclaimtemplate"), name)))
		return
	}
	claim := &resourcev1.ResourceClaim{ObjectMeta: devicestate.GeneratedMeta(pod, wanted.Name), Spec: template.Spec.Spec}
	claim.Labels = template.Spec.Labels
	claim.Annotations = labels.Merge(template.Spec.Annotations, labels.Set{resourcev1.PodResourceClaimAnnotation: wanted.Name})
	p.Add(reconcile.Create(claim).WithEvent(func(_ kube.Object, err error) (none recorder.Event) {
		if err == nil || kube.IsStale(err) || workload.IsNamespaceTerminating(err) {
			return none
		}
		return recorder.Warning(pod, reason, "PodResourceClaim %s: create ResourceClaim : %v", wanted.Name, err)
	}))
}
