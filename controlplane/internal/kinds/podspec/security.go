package podspec

import (
	"math"
	"regexp"
	"slices"
	"strings"
	"sync"

	corev1 "k8s.io/api/core/v1"
	nodesysctl "k8s.io/component-helpers/node/util/sysctl"
	"k8s.io/utils/ptr"

	"github.com/minicp-dev/minicp/controlplane/internal/check"
	"github.com/minicp-dev/minicp/internal/features"
)

func validateID(f *check.Field, id *int64) { check.NilOrBetween(f, id, 0, math.MaxInt32) }

func hasUserNamespace(spec *corev1.PodSpec) bool { return spec.HostUsers != nil && !*spec.HostUsers }

func validatePodSecurity(at *check.Field, spec *corev1.PodSpec) {
	at.At("shareProcessNamespace").InvalidIf(ptr.Deref(spec.ShareProcessNamespace, false) && spec.HostPID, true,
		"ShareProcessNamespace and HostPID cannot both be enabled")
	if hasUserNamespace(spec) {
		const detail = "when `hostUsers` is false"
		at.At("hostNetwork").ForbidIf(spec.HostNetwork && !features.Enabled(features.UserNamespacesHostNetworkSupport), detail)
		at.At("HostPID").ForbidIf(spec.HostPID, detail)
		at.At("HostIPC").ForbidIf(spec.HostIPC, detail)
		for f, container := range eachContainer(at, spec) {
			f.At("volumeDevices").ForbidIf(len(container.VolumeDevices) > 0, detail)
		}
	}
	validateHostProcess(at, spec)
	sc := spec.SecurityContext
	if sc == nil {
		return
	}
	f := at.At("securityContext")
	validateID(f.At("fsGroup"), sc.FSGroup)
	validateID(f.At("runAsUser"), sc.RunAsUser)
	validateID(f.At("runAsGroup"), sc.RunAsGroup)
	for f, group := range check.Each(f.At("supplementalGroups"), sc.SupplementalGroups) {
		validateID(f, group)
	}
	validateSysctls(f.At("sysctls"), sc.Sysctls, spec)
	check.NilOrOneOf(f.At("fsGroupChangePolicy"), sc.FSGroupChangePolicy, corev1.FSGroupChangeAlways, corev1.FSGroupChangeOnRootMismatch)
	check.NilOrOneOf(f.At("supplementalGroupsPolicy"), sc.SupplementalGroupsPolicy,
		corev1.SupplementalGroupsPolicyMerge, corev1.SupplementalGroupsPolicyStrict)
	if policy := sc.SELinuxChangePolicy; policy != nil {
		policies := []corev1.PodSELinuxChangePolicy{corev1.SELinuxChangePolicyRecursive, corev1.SELinuxChangePolicyMountOption}
		check.OneOf(f.At("seLinuxChangePolicy"), *policy, policies[:1+check.Count(features.Enabled(features.SELinuxMount))]...)
	}
	validateSeccomp(f.At("seccompProfile"), sc.SeccompProfile)
	validateAppArmor(f.At("appArmorProfile"), sc.AppArmorProfile)
	validateWindowsOptions(f.At("windowsOptions"), sc.WindowsOptions)
}

var sysctlNames = sync.OnceValue(func() *regexp.Regexp {
	const word = `[a-z0-9]([-_a-z0-9]*[a-z0-9])?`
	return regexp.MustCompile(`^` + word + `([./]` + word + `)*$`)
})

func validateSysctls(f *check.Field, sysctls []corev1.Sysctl, spec *corev1.PodSpec) {
	var names check.Seen[string]
	for f, sysctl := range check.Each(f, sysctls) {
		f, name := f.At("name"), sysctl.Name
		switch {
		case !f.Require(name):
		case len(name) > 253 || !sysctlNames().MatchString(name):
			f.Invalid(name, "must have at most 253 characters and match regex "+sysctlNames().String())
		default:
			names.Unique(f, name)
		}
		namespace, _, _ := nodesysctl.GetNamespace(name)
		f.InvalidIf(spec.HostNetwork && namespace == nodesysctl.NetNamespace, name, "may not be specified when 'hostNetwork' is true")
		f.InvalidIf(spec.HostIPC && namespace == nodesysctl.IPCNamespace, name, "may not be specified when 'hostIPC' is true")
	}
}

func validateContainerSecurity(f *check.Field, sc *corev1.SecurityContext, spec *corev1.PodSpec) {
	validateID(f.At("runAsUser"), sc.RunAsUser)
	validateID(f.At("runAsGroup"), sc.RunAsGroup)
	check.NilOrOneOf(f.At("procMount"), sc.ProcMount, corev1.DefaultProcMount, corev1.UnmaskedProcMount)
	f.At("procMount").InvalidIf(ptr.Deref(sc.ProcMount, "") == corev1.UnmaskedProcMount && !hasUserNamespace(spec), sc.ProcMount,
		"`hostUsers` must be false to use `Unmasked`")
	if !ptr.Deref(sc.AllowPrivilegeEscalation, true) {
		f.InvalidIf(ptr.Deref(sc.Privileged, false), sc, "cannot set `allowPrivilegeEscalation` to false and `privileged` to true")
		f.InvalidIf(sc.Capabilities != nil && slices.Contains(sc.Capabilities.Add, "CAP_SYS_ADMIN"), sc,
			"cannot set `allowPrivilegeEscalation` to false and `capabilities.Add` CAP_SYS_ADMIN")
	}
	validateSeccomp(f.At("seccompProfile"), sc.SeccompProfile)
	validateAppArmor(f.At("appArmorProfile"), sc.AppArmorProfile)
	validateWindowsOptions(f.At("windowsOptions"), sc.WindowsOptions)
}

func validateSeccomp(f *check.Field, profile *corev1.SeccompProfile) {
	if profile == nil {
		return
	}
	check.RequireOneOf(f.At("type"), profile.Type,
		corev1.SeccompProfileTypeLocalhost, corev1.SeccompProfileTypeRuntimeDefault, corev1.SeccompProfileTypeUnconfined)
	switch file := f.At("localhostProfile"); {
	case profile.Type == corev1.SeccompProfileTypeLocalhost:
		file.RequireIf(profile.LocalhostProfile == nil, "must be set when seccomp type is Localhost")
		file.NilOr(profile.LocalhostProfile, check.DescendingPath)
	case profile.LocalhostProfile != nil:
		file.Invalid(profile, "can only be set when seccomp type is Localhost")
	}
}

func validateAppArmor(f *check.Field, profile *corev1.AppArmorProfile) {
	if profile == nil || !check.RequireOneOf(f.At("type"), profile.Type,
		corev1.AppArmorProfileTypeLocalhost, corev1.AppArmorProfileTypeRuntimeDefault, corev1.AppArmorProfileTypeUnconfined) {
		return
	}
	switch f, name := f.At("localhostProfile"), ptr.Deref(profile.LocalhostProfile, ""); {
	case profile.Type != corev1.AppArmorProfileTypeLocalhost:
		f.InvalidIf(profile.LocalhostProfile != nil, name, "can only be set when AppArmor type is Localhost")
	case name == "":
		f.Required("must be set when AppArmor type is Localhost")
	case strings.TrimSpace(name) != name:
		f.Invalid(name, "must not be padded with whitespace")
	default:
		f.MaxLength(len(name), 4095)
	}
}
