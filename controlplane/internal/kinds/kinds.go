// Package kinds lists every built-in kind. Its sub-packages hold their defaults,
// validation, columns and subresources.
package kinds

import (
	"github.com/minicp-dev/minicp/controlplane/internal/kinds/admission"
	"github.com/minicp-dev/minicp/controlplane/internal/kinds/autoscaling"
	"github.com/minicp-dev/minicp/controlplane/internal/kinds/certificates"
	"github.com/minicp-dev/minicp/controlplane/internal/kinds/cluster"
	"github.com/minicp-dev/minicp/controlplane/internal/kinds/core"
	"github.com/minicp-dev/minicp/controlplane/internal/kinds/csi"
	"github.com/minicp-dev/minicp/controlplane/internal/kinds/device"
	"github.com/minicp-dev/minicp/controlplane/internal/kinds/event"
	"github.com/minicp-dev/minicp/controlplane/internal/kinds/network"
	"github.com/minicp-dev/minicp/controlplane/internal/kinds/pod"
	"github.com/minicp-dev/minicp/controlplane/internal/kinds/rbac"
	"github.com/minicp-dev/minicp/controlplane/internal/kinds/service"
	"github.com/minicp-dev/minicp/controlplane/internal/kinds/volume"
	"github.com/minicp-dev/minicp/controlplane/internal/kinds/workload"
	"github.com/minicp-dev/minicp/controlplane/internal/registry"
	"github.com/minicp-dev/minicp/controlplane/internal/simulated"
)

// All lists the declarations. Groups, and the versions of a group, appear in
// discovery in the order in which they first appear here.
func All() []registry.Declaration {
	return append([]registry.Declaration{
		core.Namespaces(), core.Nodes(), core.ConfigMaps(), core.Secrets(), core.ServiceAccounts(),
		core.LimitRanges(), core.ResourceQuotas(), core.ComponentStatuses(),
		pod.Pods(), pod.Bindings(), workload.PodTemplates(), workload.ReplicationControllers(),
		service.Services(), network.Endpoints(), volume.PersistentVolumes(), volume.Claims(), event.Events(),

		workload.Deployments(), workload.ReplicaSets(), workload.StatefulSets(), workload.DaemonSets(), workload.ControllerRevisions(),
		event.EventsV1(),
		autoscaling.V2(), autoscaling.V1(),
		workload.Jobs(), workload.CronJobs(),
		certificates.SigningRequests(), certificates.TrustBundles(), certificates.PodRequests(),
		network.Ingresses(), network.IngressClasses(), network.Policies(), network.IPAddresses(), network.ServiceCIDRs(),
		workload.DisruptionBudgets(),
		rbac.Roles(), rbac.RoleBindings(), rbac.ClusterRoles(), rbac.ClusterRoleBindings(),
		csi.StorageClasses(), csi.AttributesClasses(), csi.Capacities(), csi.Drivers(), csi.Nodes(), csi.Attachments(),
		admission.ValidatingWebhooks(), admission.ValidatingPolicies(), admission.ValidatingBindings(),
		admission.MutatingWebhooks(), admission.MutatingPolicies(), admission.MutatingBindings(),
		cluster.PriorityClasses(),
		cluster.Leases(),
		cluster.RuntimeClasses(),
		network.EndpointSlices(),
		device.Classes(), device.Slices(), device.TaintRules(), device.Claims(), device.ClaimTemplates(),
		cluster.FlowSchemas(), cluster.PriorityLevels(),
		cluster.Migrations(),
	}, simulated.Declarations()...)
}
