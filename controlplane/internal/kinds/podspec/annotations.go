package podspec

import (
	"cmp"
	"encoding/json"
	"strconv"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/utils/ptr"

	"github.com/minicp-dev/minicp/controlplane/internal/check"
	"github.com/minicp-dev/minicp/controlplane/internal/kinds/fill"
	"github.com/minicp-dev/minicp/internal/features"
)

// The annotations that seccomp and AppArmor profiles were set by before they had fields.
const (
	seccompPod        = "seccomp.security.alpha.kubernetes.io/pod"
	seccompContainer  = "container.seccomp.security.alpha.kubernetes.io/"
	appArmorContainer = "container.apparmor.security.beta.kubernetes.io/"
)

// ValidateAnnotations checks the annotations that mean something on a pod.
func ValidateAnnotations(f *check.Field, annotations map[string]string, spec *corev1.PodSpec) {
	for key, value := range annotations {
		switch {
		case key == corev1.MirrorPodAnnotationKey && spec.NodeName == "":
			f.Key(key).Invalid(value, "must set spec.nodeName if mirror pod annotation is set")
		case key == corev1.PodDeletionCost && features.Enabled(features.PodDeletionCost):
			_, err := strconv.ParseInt(value, 10, 32)
			f.Key(key).InvalidIf(err != nil || value[0] == '+' || value[0] == '0' && value != "0", value, "must be a 32bit integer")
		case key == corev1.TolerationsAnnotationKey && value != "":
			var tolerations []corev1.Toleration
			if err := json.Unmarshal([]byte(value), &tolerations); err != nil {
				f.Invalid(key, err.Error())
			}
			f.At(key).Tolerations(tolerations)
		case key == seccompPod || strings.HasPrefix(key, seccompContainer):
			if file, local := strings.CutPrefix(value, "localhost/"); local {
				f.At(key).Is(file, check.DescendingPath)
			} else if value != "runtime/default" && value != "docker/default" && value != "unconfined" {
				f.At(key).Invalid(value, "must be a valid seccomp profile")
			}
		case strings.HasPrefix(key, appArmorContainer):
			name := strings.TrimPrefix(key, appArmorContainer)
			f.Key(key).InvalidIf(!hasContainer(spec, name), name, "container not found")
			f.Key(key).InvalidIf(value != "" && appArmorOf(value) == nil, value, "invalid AppArmor profile name")
		}
	}
}

func hasContainer(spec *corev1.PodSpec, name string) bool {
	for c := range Containers(spec) {
		if c.Name == name {
			return true
		}
	}
	return false
}

// appArmorOf reads an annotation's value, or returns nil.
func appArmorOf(value string) *corev1.AppArmorProfile {
	switch name, local := strings.CutPrefix(value, "localhost/"); {
	case local:
		return &corev1.AppArmorProfile{Type: corev1.AppArmorProfileTypeLocalhost, LocalhostProfile: new(name)}
	case value == "runtime/default":
		return &corev1.AppArmorProfile{Type: corev1.AppArmorProfileTypeRuntimeDefault}
	case value == "unconfined":
		return &corev1.AppArmorProfile{Type: corev1.AppArmorProfileTypeUnconfined}
	}
	return nil
}

// validateProfileAnnotations checks that a profile which is set both ways is the same.
func validateProfileAnnotations(f *check.Field, annotations map[string]string, spec *corev1.PodSpec) {
	if len(annotations) == 0 {
		return
	}
	seccomp := func(f *check.Field, key string, profile *corev1.SeccompProfile) {
		if value, annotated := annotations[key]; annotated && profile != nil {
			matchProfile(f.At("securityContext.seccompProfile"), "seccomp",
				strings.Replace(value, "docker/default", "runtime/default", 1), string(profile.Type), profile.LocalhostProfile)
		}
	}
	pod := cmp.Or(spec.SecurityContext, &corev1.PodSecurityContext{})
	seccomp(f, seccompPod, pod.SeccompProfile)
	for f, c := range eachContainer(f, spec) {
		own := cmp.Or(c.SecurityContext, &corev1.SecurityContext{})
		seccomp(f, seccompContainer+c.Name, own.SeccompProfile)
		value, annotated := annotations[appArmorContainer+c.Name]
		if profile := cmp.Or(own.AppArmorProfile, pod.AppArmorProfile); annotated && profile != nil {
			matchProfile(f.At("securityContext.appArmorProfile"), "apparmor", value, string(profile.Type), profile.LocalhostProfile)
		}
	}
}

func matchProfile(f *check.Field, noun, annotation, profileType string, localName *string) {
	name, local := strings.CutPrefix(annotation, "localhost/")
	switch {
	case profileType == "Unconfined" && annotation != "unconfined", profileType == "RuntimeDefault" && annotation != "runtime/default",
		profileType == "Localhost" && !local:
		f.At("type").Forbidden(noun + " type in annotation and field must match")
	case profileType == "Localhost" && !ptr.Equal(localName, &name):
		f.At("localhostProfile").Forbidden(noun + " profile in annotation and field must match")
	}
}

// CopyAppArmorAnnotations gives each container the profile that an annotation names for it.
func CopyAppArmorAnnotations(pod *corev1.Pod) {
	spec := &pod.Spec
	if len(pod.Annotations) == 0 || spec.OS != nil && spec.OS.Name == corev1.Windows {
		return
	}
	for c := range Containers(spec) {
		profile := appArmorOf(pod.Annotations[appArmorContainer+c.Name])
		if profile == nil || spec.SecurityContext != nil && !check.Differ(profile, spec.SecurityContext.AppArmorProfile) {
			continue
		}
		scratch := check.Root()
		if validateAppArmor(scratch, profile); len(scratch.Errors()) == 0 {
			fill.Nil(&c.SecurityContext, corev1.SecurityContext{})
			fill.Nil(&c.SecurityContext.AppArmorProfile, *profile)
		}
	}
}

// ValidateAnnotationUpdate rejects changes to the annotations that count only when a pod is created.
func ValidateAnnotationUpdate(f *check.Field, annotations, old map[string]string) {
	differences := func(from, to map[string]string, verb string) {
		for key, value := range from {
			if other, present := to[key]; !present || other != value {
				f.Key(key).ForbidIf(strings.HasPrefix(key, appArmorContainer), "may not "+verb+" AppArmor annotations")
				f.Key(key).ForbidIf(key == corev1.MirrorPodAnnotationKey, "may not "+verb+" mirror pod annotation")
			}
		}
	}
	differences(old, annotations, "remove or update")
	differences(annotations, old, "add")
}
