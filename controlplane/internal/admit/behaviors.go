package admit

import (
	"context"
	"maps"

	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/validation/field"
	"k8s.io/apiserver/pkg/admission"
	"k8s.io/apiserver/pkg/warning"
	podsecurity "k8s.io/pod-security-admission/admission"

	"github.com/minicp-dev/minicp/kubeletsim/behavior"
)

// checkBehaviors rejects a malformed minicp.dev annotation on a pod or a pod template.
func checkBehaviors(ctx context.Context, a admission.Attributes, _ admission.ObjectInterfaces) error {
	var templates podsecurity.DefaultPodSpecExtractor
	obj, old := a.GetObject(), a.GetOldObject()
	if obj == nil || a.GetSubresource() != "" || !templates.HasPodSpec(a.GetResource().GroupResource()) {
		return nil
	}
	meta, spec, err := templates.ExtractPodSpec(obj)
	if meta == nil || len(meta.Annotations) == 0 {
		return err
	}
	if old != nil {
		if before, _, _ := templates.ExtractPodSpec(old); before != nil && maps.Equal(before.Annotations, meta.Annotations) {
			return nil
		}
	}
	errs, warnings := behavior.CheckAnnotations(meta.Annotations, spec, templatePath(obj).Child("metadata", "annotations"))
	if len(errs) > 0 {
		return apierrors.NewInvalid(a.GetKind().GroupKind(), a.GetName(), errs)
	}
	for _, text := range warnings {
		warning.AddWarning(ctx, "", text)
	}
	return nil
}

func templatePath(obj runtime.Object) *field.Path {
	switch obj.(type) {
	case *corev1.Pod:
		return nil
	case *corev1.PodTemplate:
		return field.NewPath("template")
	case *batchv1.CronJob:
		return field.NewPath("spec", "jobTemplate", "spec", "template")
	}
	return field.NewPath("spec", "template")
}
