package behavior

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/validation"
	metavalidation "k8s.io/apimachinery/pkg/apis/meta/v1/validation"
	"k8s.io/apimachinery/pkg/util/validation/field"
)

func (s setting) check(path *field.Path, text string) field.ErrorList {
	if err := s.apply(&Script{}, text); err != nil {
		if len(text) > 100 {
			text = text[:100] + "..."
		}
		return field.ErrorList{field.Invalid(path, text, fmt.Sprintf("%v; write for example %s", err, s.example))}
	}
	return nil
}

// Validate checks a PodBehavior.
func Validate(b *PodBehavior) (errs field.ErrorList) {
	spec := field.NewPath("spec")
	for i, namespace := range b.Spec.Namespaces {
		for _, problem := range validation.ValidateNamespaceName(namespace, false) {
			errs = append(errs, field.Invalid(spec.Child("namespaces").Index(i), namespace, problem))
		}
	}
	errs = append(errs, metavalidation.ValidateLabelSelector(b.Spec.Selector, metavalidation.LabelSelectorValidationOptions{}, spec.Child("selector"))...)
	if len(b.Spec.Images) > MaxSteps {
		errs = append(errs, field.TooMany(spec.Child("images"), len(b.Spec.Images), MaxSteps))
	}
	for i, image := range b.Spec.Images {
		if image == "" || len(image) > 512 {
			errs = append(errs, field.Invalid(spec.Child("images").Index(i), field.OmitValueType{}, `must have 1 to 512 characters; write for example "nginx" or "example.com/*"`))
		}
	}
	errs = append(errs, validateReplies(&b.Spec, spec)...)
	for _, s := range settings {
		if text := s.of(&b.Spec); text != "" {
			errs = append(errs, s.check(spec.Child(s.field), text)...)
		}
	}
	return errs
}

// CheckAnnotations validates the behavior annotations of a pod or a pod template, which are at path. It warns about
// those that are valid but have no effect.
func CheckAnnotations(annotations map[string]string, spec *corev1.PodSpec, path *field.Path) (errs field.ErrorList, warnings []string) {
	if !annotated(annotations) {
		return nil, nil
	}
	for _, key := range slices.Sorted(maps.Keys(annotations)) {
		rest, ours := strings.CutPrefix(key, Prefix)
		if !ours {
			continue
		}
		name, only, _ := strings.Cut(rest, ".")
		i := slices.IndexFunc(settings, func(s setting) bool { return s.annotation == name })
		if i < 0 {
			var known []string
			for _, s := range settings {
				known = append(known, Prefix+s.annotation)
			}
			errs = append(errs, field.NotSupported(path.Key(key), key, known))
			continue
		}
		errs = append(errs, settings[i].check(path.Key(key), annotations[key])...)
		if reason := ineffective(settings[i], only, spec); reason != "" {
			warnings = append(warnings, fmt.Sprintf("%s has no effect: %s", path.Key(key), reason))
		}
	}
	return errs, warnings
}

// ineffective returns why a setting has no effect, or "". An unknown container is only a warning, because a webhook may
// add it to the template's pods later.
func ineffective(s setting, only string, spec *corev1.PodSpec) string {
	containers := slices.Concat(spec.InitContainers, spec.Containers)
	for _, c := range spec.EphemeralContainers {
		containers = append(containers, corev1.Container(c.EphemeralContainerCommon))
	}
	containers = slices.DeleteFunc(containers, func(c corev1.Container) bool { return only != "" && c.Name != only })
	if len(containers) == 0 && only != "" {
		return fmt.Sprintf("there is no container %q", only)
	}
	if strings.HasSuffix(s.field, "Probe") && !slices.ContainsFunc(containers, func(c corev1.Container) bool {
		return map[string]*corev1.Probe{"readinessProbe": c.ReadinessProbe, "livenessProbe": c.LivenessProbe, "startupProbe": c.StartupProbe}[s.field] != nil
	}) {
		return "no container that it names has a " + s.field
	}
	return ""
}
