package life

import (
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/component-helpers/node/util/sysctl"
	"k8s.io/component-helpers/scheduling/corev1/nodeaffinity"
	"k8s.io/utils/ptr"

	"github.com/minicp-dev/minicp/internal/podstate"
	"github.com/minicp-dev/minicp/internal/recorder"
	"github.com/minicp-dev/minicp/kubeletsim/internal/allocation"
)

// allowedSysctlsAnnotation on a Node is the equivalent of the kubelet's --allowed-unsafe-sysctls.
const allowedSysctlsAnnotation = "minicp.dev/allowed-unsafe-sysctls"

// safeSysctls are those that every kubelet allows.
var safeSysctls = []string{
	"kernel.shm_rmid_forced", "net.ipv4.ip_local_port_range", "net.ipv4.ip_local_reserved_ports", "net.ipv4.ip_unprivileged_port_start",
	"net.ipv4.ping_group_range", "net.ipv4.tcp_fin_timeout", "net.ipv4.tcp_keepalive_intvl", "net.ipv4.tcp_keepalive_probes",
	"net.ipv4.tcp_keepalive_time", "net.ipv4.tcp_notsent_lowat", "net.ipv4.tcp_rmem", "net.ipv4.tcp_slow_start_after_idle",
	"net.ipv4.tcp_syncookies", "net.ipv4.tcp_wmem",
}

// rejection is why a kubelet does not admit a pod or a resize.
type rejection struct{ reason, message string }

// admit runs kubelet admission on a new pod. If it returns false, p.out is the complete result of the step.
func (p *pod) admit() bool {
	wanted, used := allocation.Desired(p.Pod), p.Cluster.Allocated(p.Pod)
	rejected := p.checkPredicates(wanted, used)
	if shortages := wanted.Shortages(used, p.Node); shortages != nil && (rejected == nil || strings.HasPrefix(rejected.message, predicatePrefix)) {
		switch {
		case !allocation.Critical(p.Pod):
			rejected = &rejection{"OutOf" + string(shortages[0].Resource), shortages[0].String()}
		case rejected == nil:
			if victims := allocation.Victims(p.Pod, p.Node, used, p.Cluster.Admitted(p.Node)); victims != nil {
				p.out = Output{Status: p.Status, Preempt: victims, NeedsResources: true}
				return false
			}
			rejected = noVictims(shortages)
		}
	}
	p.status.StartTime = timestamp(p.Now)
	if rejected == nil {
		p.reserve(&wanted)
		return true
	}
	p.status.Phase, p.status.Reason, p.status.Message = corev1.PodFailed, rejected.reason, "Pod was rejected: "+rejected.message
	p.out = Output{Status: p.status, Events: []recorder.Event{recorder.Warning(p.Pod, rejected.reason, "%s", rejected.message)}}
	return false
}

func noVictims(shortages []allocation.Shortage) *rejection {
	var missing strings.Builder
	for _, s := range shortages {
		fmt.Fprintf(&missing, "(res: %s, q: %d), ", s.Resource, s.Requested-(s.Capacity-s.Used))
	}
	return &rejection{"UnexpectedAdmissionError", "Unexpected error while attempting to recover from admission failure: preemption: " +
		"error finding a set of pods to preempt: no set of running pods found to reclaim resources: [" + missing.String() + "]"}
}

// predicatePrefix starts the message of a check that the scheduler also runs. If resources are lacking too, that is
// reported instead.
const predicatePrefix = "Predicate "

func predicateFailed(name, why string) *rejection {
	return &rejection{name, predicatePrefix + name + " failed: " + why}
}

// checkPredicates returns why the pod cannot run on this node regardless of free resources, or nil.
func (p *pod) checkPredicates(wanted, used allocation.Allocation) *rejection {
	if problem := p.forbiddenSysctl(); problem != "" {
		return &rejection{"SysctlForbidden", "forbidden sysctl: " + problem}
	}
	nodeOS := p.Node.Labels[corev1.LabelOSStable]
	if os, labelled := p.Labels[corev1.LabelOSStable]; labelled && os != nodeOS {
		return &rejection{"PodOSSelectorNodeLabelDoesNotMatch", "Failed to admit pod as the `kubernetes.io/os` label doesn't match node label"}
	}
	if p.Spec.OS != nil && string(p.Spec.OS.Name) != nodeOS {
		return &rejection{"PodOSNotSupported", "Failed to admit pod as the OS field doesn't match node OS"}
	}
	if p.Spec.NodeSelector != nil || p.Spec.Affinity != nil {
		if matches, _ := nodeaffinity.GetRequiredNodeAffinity(p.Pod).Match(p.Node); !matches {
			return predicateFailed("NodeAffinity", "node(s) didn't match Pod's node affinity/selector")
		}
	}
	if wanted.PortsConflict(used) {
		return predicateFailed("NodePorts", "node(s) didn't have free ports for the requested pod ports")
	}
	if _, mirror := p.Annotations[corev1.MirrorPodAnnotationKey]; !mirror && len(p.Node.Spec.Taints) > 0 {
		evicts := func(taint corev1.Taint) bool {
			return taint.Effect == corev1.TaintEffectNoExecute && !podstate.Tolerates(p.Pod, &taint)
		}
		if slices.ContainsFunc(p.Node.Spec.Taints, evicts) {
			return predicateFailed("TaintToleration", "node(s) had taints that the pod didn't tolerate")
		}
	}
	return nil
}

func (p *pod) forbiddenSysctl() string {
	for _, setting := range ptr.Deref(p.Spec.SecurityContext, corev1.PodSecurityContext{}).Sysctls {
		name := sysctl.NormalizeName(setting.Name)
		matches := func(pattern string) bool {
			prefix, wildcard := strings.CutSuffix(sysctl.NormalizeName(strings.TrimSpace(pattern)), "*")
			return name == prefix || wildcard && strings.HasPrefix(name, prefix)
		}
		switch namespace, _, _ := sysctl.GetNamespace(name); {
		case !slices.Contains(safeSysctls, name) && !slices.ContainsFunc(strings.Split(p.Node.Annotations[allowedSysctlsAnnotation], ","), matches):
			return fmt.Sprintf("%q not allowlisted", name)
		case namespace == sysctl.NetNamespace && p.Spec.HostNetwork:
			return fmt.Sprintf("%q not allowed with host net enabled", name)
		case namespace == sysctl.IPCNamespace && p.Spec.HostIPC:
			return fmt.Sprintf("%q not allowed with host ipc enabled", name)
		}
	}
	return ""
}
