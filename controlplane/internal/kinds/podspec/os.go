package podspec

import (
	"cmp"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"
	"sync"
	"unicode"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/utils/ptr"

	"github.com/minicp-dev/minicp/controlplane/internal/check"
)

// validateOS rejects the fields that the pod's operating system has no use for.
func validateOS(f *check.Field, spec *corev1.PodSpec) {
	if spec.OS == nil || !f.At("os.name").Require(string(spec.OS.Name)) || !check.OneOf(f.At("os"), spec.OS.Name, corev1.Linux, corev1.Windows) {
		return
	}
	windows, detail := spec.OS.Name == corev1.Windows, fmt.Sprintf("cannot be set for a %s pod", spec.OS.Name)
	forbid := func(f *check.Field, linuxOnly map[string]bool) {
		for _, name := range slices.Sorted(maps.Keys(linuxOnly)) {
			f.At(name).ForbidIf(windows && linuxOnly[name], detail)
		}
	}
	forbid(f, map[string]bool{
		"hostUsers": spec.HostUsers != nil, "hostPID": spec.HostPID, "hostIPC": spec.HostIPC, "shareProcessNamespace": spec.ShareProcessNamespace != nil,
	})
	if sc := spec.SecurityContext; sc != nil {
		f.At("securityContext.windowsOptions").ForbidIf(!windows && sc.WindowsOptions != nil, detail)
		forbid(f.At("securityContext"), map[string]bool{
			"appArmorProfile": sc.AppArmorProfile != nil, "seccompProfile": sc.SeccompProfile != nil, "sysctls": len(sc.Sysctls) > 0,
			"seLinuxOptions": sc.SELinuxOptions != nil, "seLinuxChangePolicy": sc.SELinuxChangePolicy != nil,
			"fsGroup": sc.FSGroup != nil, "fsGroupChangePolicy": sc.FSGroupChangePolicy != nil,
			"runAsUser": sc.RunAsUser != nil, "runAsGroup": sc.RunAsGroup != nil,
			"supplementalGroups": sc.SupplementalGroups != nil, "supplementalGroupsPolicy": sc.SupplementalGroupsPolicy != nil,
		})
	}
	for f, container := range eachContainer(f, spec) {
		if sc := container.SecurityContext; sc != nil {
			f.At("securityContext.windowsOptions").ForbidIf(!windows && sc.WindowsOptions != nil, detail)
			forbid(f.At("securityContext"), map[string]bool{
				"appArmorProfile": sc.AppArmorProfile != nil, "seccompProfile": sc.SeccompProfile != nil, "seLinuxOptions": sc.SELinuxOptions != nil,
				"capabilities": sc.Capabilities != nil, "readOnlyRootFilesystem": sc.ReadOnlyRootFilesystem != nil,
				"privileged": sc.Privileged != nil, "allowPrivilegeEscalation": sc.AllowPrivilegeEscalation != nil,
				"procMount": sc.ProcMount != nil, "runAsUser": sc.RunAsUser != nil, "runAsGroup": sc.RunAsGroup != nil,
			})
		}
	}
}

func validateWindowsOptions(f *check.Field, options *corev1.WindowsSecurityContextOptions) {
	if options == nil {
		return
	}
	f.At("gmsaCredentialSpecName").NilOr(options.GMSACredentialSpecName, check.DNSSubdomain)
	spec := options.GMSACredentialSpec
	f.At("gmsaCredentialSpec").InvalidIf(spec != nil && (*spec == "" || len(*spec) > 64<<10), "", "must be neither empty nor larger than 64 KiB")
	f.At("runAsUserName").NilOr(options.RunAsUserName, windowsUser)
}

var windowsDomains = sync.OnceValue(func() *regexp.Regexp {
	const (
		netBIOS = `[^\\/:*?"<>|.][^\\/:*?"<>|]{0,14}`
		label   = `[[:alnum:]]([[:alnum:]-]{0,61}[[:alnum:]])?`
	)
	return regexp.MustCompile(`^(` + netBIOS + `|` + label + `(\.` + label + `)*)$`)
})

// windowsUser is the format USER or DOMAIN\USER.
func windowsUser(name string) []string {
	domain, user, qualified := strings.Cut(name, `\`)
	if !qualified {
		user = name
	}
	switch {
	case strings.ContainsFunc(name, unicode.IsControl):
		return []string{"must not contain control characters"}
	case qualified && (len(domain) > 255 || !windowsDomains().MatchString(domain)):
		return []string{"the domain must be a NetBIOS or DNS name"}
	case strings.Trim(user, ". ") == "" || len(user) > 104 || strings.ContainsAny(user, `"/\:;|=,+*?<>@[]`):
		return []string{`the user must have 1 to 104 characters, not only dots and spaces, and none of "/\:;|=,+*?<>@[]`}
	}
	return nil
}

// validateHostProcess checks that either all containers are host processes, on the host's network, or none.
func validateHostProcess(f *check.Field, spec *corev1.PodSpec) {
	var pod *bool
	if sc := spec.SecurityContext; sc != nil && sc.WindowsOptions != nil {
		pod = sc.WindowsOptions.HostProcess
	}
	own := func(c *corev1.Container) *bool {
		if c.SecurityContext == nil || c.SecurityContext.WindowsOptions == nil {
			return nil
		}
		return c.SecurityContext.WindowsOptions.HostProcess
	}
	some, all := false, true
	for c := range Containers(spec) {
		host := ptr.Deref(cmp.Or(own(c), pod), false)
		some, all = some || host, all && host
	}
	if pod != nil {
		for f, c := range eachContainer(f, spec) {
			host := ptr.Deref(own(c), *pod)
			f.At("securityContext.windowsOptions.hostProcess").InvalidIf(host != *pod, host, "must agree with the pod's hostProcess")
		}
	}
	f.InvalidIf(some && !all, "", "either all containers are hostProcess containers, or none")
	f.At("hostNetwork").InvalidIf(some && !spec.HostNetwork, false, "hostNetwork must be true if pod contains any hostProcess containers")
}
