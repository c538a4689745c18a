package check

import (
	"reflect"
	"strings"

	corev1 "k8s.io/api/core/v1"
	apivalidation "k8s.io/apimachinery/pkg/api/validation"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	metavalidation "k8s.io/apimachinery/pkg/apis/meta/v1/validation"
)

// Labels checks a map of labels, or a selector in that form.
func (f *Field) Labels(labels map[string]string) {
	for key, value := range labels {
		f.Is(key, LabelKey)
		f.Is(value, LabelValue)
	}
}

// Annotations checks a map of annotations.
func (f *Field) Annotations(annotations map[string]string) {
	if len(annotations) > 0 {
		f.Add(apivalidation.ValidateAnnotations(annotations, f.Path())...)
	}
}

// Selector checks a label selector, which may be nil.
func (f *Field) Selector(selector *metav1.LabelSelector) {
	switch {
	case selector == nil:
	case len(selector.MatchExpressions) == 0:
		f.At("matchLabels").Labels(selector.MatchLabels)
	default:
		f.Add(metavalidation.ValidateLabelSelector(selector, metavalidation.LabelSelectorValidationOptions{}, f.Path())...)
	}
}

// Conditions checks a list of standard conditions.
func (f *Field) Conditions(conditions []metav1.Condition) {
	if len(conditions) > 0 {
		f.Add(metavalidation.ValidateConditions(conditions, f.Path())...)
	}
}

// QualifiedFinalizer is the format of a finalizer that is Kubernetes' own or has a domain.
func QualifiedFinalizer(name string) []string {
	switch name {
	case string(corev1.FinalizerKubernetes), metav1.FinalizerOrphanDependents, metav1.FinalizerDeleteDependents:
		return nil
	}
	if strings.Contains(name, "/") {
		return nil
	}
	return []string{"name is neither a standard finalizer name nor is it fully qualified"}
}

// Finalizers checks that each name is a QualifiedFinalizer.
func (f *Field) Finalizers(names []string) {
	for f, name := range Each(f, names) {
		f.Is(*name, QualifiedFinalizer)
	}
}

// TemplateMetadata checks the metadata of a template that takes labels and annotations alone.
func (f *Field) TemplateMetadata(metadata *metav1.ObjectMeta) {
	f.At("labels").Labels(metadata.Labels)
	f.At("annotations").Annotations(metadata.Annotations)
	for declared, value := range reflect.ValueOf(metadata).Elem().Fields() {
		name, _, _ := strings.Cut(declared.Tag.Get("json"), ",")
		f.At(name).ForbidIf(name != "labels" && name != "annotations" && !value.IsZero(), "cannot be set")
	}
}
