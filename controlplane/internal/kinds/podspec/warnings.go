package podspec

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/utils/ptr"

	"github.com/minicp-dev/minicp/controlplane/internal/check"
	"github.com/minicp-dev/minicp/controlplane/internal/kinds/volume"
)

const matchesNoPod = "a null labelSelector results in matching no pod"

// warner collects the warnings of one pod or template.
type warner struct {
	prefix   string
	warnings []string
}

func (w *warner) add(format string, args ...any) {
	w.warnings = append(w.warnings, w.prefix+fmt.Sprintf(format, args...))
}

// Warnings lists what is accepted but deprecated or probably unintended. The
// prefix is the template's path with a dot, or empty for a pod.
func Warnings(prefix string, annotations map[string]string, spec *corev1.PodSpec) []string {
	w := warner{prefix: prefix}
	w.scheduling(spec)
	w.volumes(spec.Volumes)
	w.duplicates(spec)
	w.annotations(annotations, spec)
	for f, c := range eachContainer(check.Root().At("spec"), spec) {
		w.container(f, c)
	}
	w.ports(spec)
	w.addresses(spec)
	if grace := spec.TerminationGracePeriodSeconds; grace != nil && *grace < 0 {
		w.add("spec.terminationGracePeriodSeconds: must be >= 0; negative values are invalid and will be treated as 1")
	}
	return w.warnings
}

func (w *warner) scheduling(spec *corev1.PodSpec) {
	for key := range spec.NodeSelector {
		if advice := volume.NodeLabelWarning(key); advice != "" {
			w.add("spec.nodeSelector[%s]: %s", key, advice)
		}
	}
	for i, constraint := range spec.TopologySpreadConstraints {
		if advice := volume.NodeLabelWarning(constraint.TopologyKey); advice != "" {
			w.add("spec.topologySpreadConstraints[%d].topologyKey: %s is %s", i, constraint.TopologyKey, advice)
		}
		if constraint.LabelSelector == nil {
			w.add("spec.topologySpreadConstraints[%d].labelSelector: %s", i, matchesNoPod)
		}
	}
	if spec.Affinity == nil {
		return
	}
	if node := spec.Affinity.NodeAffinity; node != nil {
		at := w.prefix + "spec.affinity.nodeAffinity."
		for i, term := range ptr.Deref(node.RequiredDuringSchedulingIgnoredDuringExecution, corev1.NodeSelector{}).NodeSelectorTerms {
			w.warnings = append(w.warnings, volume.TermWarnings(fmt.Sprintf("%s%s.nodeSelectorTerms[%d]", at, requiredTerms, i), &term)...)
		}
		for i, term := range node.PreferredDuringSchedulingIgnoredDuringExecution {
			w.warnings = append(w.warnings, volume.TermWarnings(fmt.Sprintf("%s%s[%d].preference", at, preferredTerms, i), &term.Preference)...)
			for j, requirement := range term.Preference.MatchExpressions {
				for k, value := range requirement.Values {
					for _, problem := range check.LabelValue(value) {
						w.add("spec.affinity.nodeAffinity.%s[%d].preference.matchExpressions[%d].values[%d]: %s is invalid, %s", preferredTerms, i, j, k, value, problem)
					}
				}
			}
		}
	}
	w.podAffinity("podAffinity", spec.Affinity.PodAffinity)
	w.podAffinity("podAntiAffinity", (*corev1.PodAffinity)(spec.Affinity.PodAntiAffinity))
}

func (w *warner) podAffinity(name string, affinity *corev1.PodAffinity) {
	if affinity == nil {
		return
	}
	for i, term := range affinity.RequiredDuringSchedulingIgnoredDuringExecution {
		if term.LabelSelector == nil {
			w.add("spec.affinity.%s.%s[%d].labelSelector: %s", name, requiredTerms, i, matchesNoPod)
		}
	}
	for i, term := range affinity.PreferredDuringSchedulingIgnoredDuringExecution {
		if term.PodAffinityTerm.LabelSelector == nil {
			w.add("spec.affinity.%s.%s[%d].podAffinityTerm.labelSelector: %s", name, preferredTerms, i, matchesNoPod)
		}
	}
}

func (w *warner) volumes(volumes []corev1.Volume) {
	for i := range volumes {
		v := &volumes[i]
		warnRemoved := func(name string, used bool) {
			if used {
				w.add("spec.volumes[%d].%s: %s", i, name, volume.RemovedDriverWarning(name))
			}
		}
		warnRemoved("photonPersistentDisk", v.PhotonPersistentDisk != nil)
		warnRemoved("scaleIO", v.ScaleIO != nil)
		warnRemoved("flocker", v.Flocker != nil)
		warnRemoved("storageOS", v.StorageOS != nil)
		warnRemoved("quobyte", v.Quobyte != nil)
		warnRemoved("glusterfs", v.Glusterfs != nil)
		warnRemoved("cephfs", v.CephFS != nil)
		warnRemoved("rbd", v.RBD != nil)
		if v.Projected != nil && slices.Contains(v.Projected.Sources, corev1.VolumeProjection{}) {
			w.warnings = append(w.warnings, fmt.Sprintf("volume %q (Projected) has no sources provided", v.Name))
		}
		w.overlappingPaths(v)
		if v.GitRepo != nil {
			w.add("spec.volumes[%d].gitRepo: deprecated in v1.11, and disabled by default in v1.33+", i)
		}
		if v.Ephemeral != nil && v.Ephemeral.VolumeClaimTemplate != nil {
			at := fmt.Sprintf("%sspec.volumes[%d].ephemeral.volumeClaimTemplate.spec", w.prefix, i)
			w.warnings = append(w.warnings, volume.ClaimWarnings(at, &v.Ephemeral.VolumeClaimTemplate.Spec)...)
		}
	}
}

func (w *warner) addresses(spec *corev1.PodSpec) {
	if spec.DNSConfig == nil && len(spec.HostAliases) == 0 {
		return
	}
	at := check.Root().At(w.prefix + "spec")
	for f, server := range check.Each(at.At("dnsConfig.nameservers"), ptr.Deref(spec.DNSConfig, corev1.PodDNSConfig{}).Nameservers) {
		w.warnings = append(w.warnings, f.AddressWarnings(*server)...)
	}
	for f, alias := range check.Each(at.At("hostAliases"), spec.HostAliases) {
		w.warnings = append(w.warnings, f.At("ip").AddressWarnings(alias.IP)...)
	}
}

// duplicates warns of list entries that a patch cannot tell apart.
func (w *warner) duplicates(spec *corev1.PodSpec) {
	var addresses, secrets check.Seen[string]
	for i, alias := range spec.HostAliases {
		if addresses.Repeated(alias.IP) {
			w.add("spec.hostAliases[%d].ip: duplicate ip %q", i, alias.IP)
		}
	}
	for i, secret := range spec.ImagePullSecrets {
		if secret.Name == "" {
			w.add("spec.imagePullSecrets[%d].name: invalid empty name \"\"", i)
		}
		if secrets.Repeated(secret.Name) {
			w.add("spec.imagePullSecrets[%d].name: duplicate name %q", i, secret.Name)
		}
	}
}

func (w *warner) annotations(annotations map[string]string, spec *corev1.PodSpec) {
	if len(annotations) == 0 {
		return
	}
	deprecated := func(key string, replaced bool, advice string) {
		if _, annotated := annotations[key]; annotated && !replaced {
			w.add("metadata.annotations[%s]: %s", key, advice)
		}
	}
	const useSeccomp = `non-functional in v1.27+; use the "seccompProfile" field instead`
	pod := cmp.Or(spec.SecurityContext, &corev1.PodSecurityContext{})
	deprecated("scheduler.alpha.kubernetes.io/critical-pod", false, `non-functional in v1.16+; use the "priorityClassName" field instead`)
	deprecated(seccompPod, pod.SeccompProfile != nil, useSeccomp)
	for c := range Containers(spec) {
		own := cmp.Or(c.SecurityContext, &corev1.SecurityContext{})
		deprecated(seccompContainer+c.Name, own.SeccompProfile != nil, useSeccomp)
		key := appArmorContainer + c.Name
		replaced := own.AppArmorProfile != nil && w.prefix != "" ||
			pod.AppArmorProfile != nil && !check.Differ(pod.AppArmorProfile, appArmorOf(annotations[key]))
		deprecated(key, replaced, `deprecated since v1.30; use the "appArmorProfile" field instead`)
	}
}

func (w *warner) container(f *check.Field, c *corev1.Container) {
	for _, name := range [...]corev1.ResourceName{corev1.ResourceMemory, corev1.ResourceEphemeralStorage} {
		if size := c.Resources.Limits[name]; volume.FractionalBytes(size) {
			w.add("%s", volume.FractionWarning(fmt.Sprintf("%s.resources.limits[%s]", f.Path(), name), size))
		}
		if size := c.Resources.Requests[name]; volume.FractionalBytes(size) {
			w.add("%s", volume.FractionWarning(fmt.Sprintf("%s.resources.requests[%s]", f.Path(), name), size))
		}
	}
	var names check.Seen[string]
	for i, env := range c.Env {
		if names.Repeated(env.Name) && !extendsEarlier(c.Env, i) {
			w.add("%s.env[%d]: hides previous definition of %q, which may be dropped when using apply", f.Path(), i, env.Name)
		}
	}
}

// extendsEarlier tells whether a repeated variable's earlier value is referenced before it is overridden.
func extendsEarlier(env []corev1.EnvVar, i int) bool {
	for name := env[i].Name; i > 0; i-- {
		if strings.Contains(env[i].Value, "$("+name+")") {
			return true
		}
		if env[i-1].Name == name {
			break
		}
	}
	return false
}

// ports warns of ports that shadow each other within the pod.
func (w *warner) ports(spec *corev1.PodSpec) {
	type declared struct {
		at *check.Field
		*corev1.ContainerPort
	}
	var earlier []declared
	for f, c := range eachContainer(check.Root().At("spec"), spec) {
		for at, port := range check.Each(f.At("ports"), c.Ports) {
			for _, other := range earlier {
				if clash := portClash(port, other.ContainerPort); clash != "" {
					w.add("%s: %s port definition with %s%s", at.Path(), clash, w.prefix, other.at.Path())
				}
				if port.Name != "" && other.Name == port.Name {
					w.add("%s: duplicate port name %q with %s%s, services and probes that select ports by name will use %[3]s%[4]s",
						at.Path(), port.Name, w.prefix, other.at.Path())
				}
			}
			if port.HostIP != "" && port.HostPort == 0 {
				w.add("%s: hostIP set without hostPort: %+v", at.Path(), *port)
			}
			earlier = append(earlier, declared{at, port})
		}
	}
}

// portClash says how two ports clash, or is empty if they do not.
func portClash(a, b *corev1.ContainerPort) string {
	switch {
	case a.ContainerPort != b.ContainerPort || a.Protocol != b.Protocol:
		return ""
	case a.HostPort == b.HostPort && a.HostIP == b.HostIP:
		return "duplicate"
	case a.HostPort == 0 || b.HostPort == 0:
		return "overlapping"
	case a.HostPort == b.HostPort && (a.HostIP == "" || b.HostIP == ""):
		return "dangerously ambiguous"
	}
	return ""
}
