// Package kinds declares every built-in kind: its defaults, validation, columns
// and subresources.
package kinds

import (
	"github.com/minicp-dev/minicp/controlplane/internal/kinds/core"
	"github.com/minicp-dev/minicp/controlplane/internal/kinds/pod"
	"github.com/minicp-dev/minicp/controlplane/internal/registry"
	"github.com/minicp-dev/minicp/controlplane/internal/simulated"
)

// All lists the declarations. Groups, and the versions of a group, appear in
// discovery in the order in which they first appear here.
func All() []registry.Declaration {
	return append([]registry.Declaration{
		core.Namespaces(),
		pod.Pods(),
		pod.Bindings(),
		configmaps(),
		endpoints(),
		events(),
		limitranges(),
		nodes(),
		persistentvolumeclaims(),
		persistentvolumes(),
		podtemplates(),
		replicationcontrollers(),
		resourcequotas(),
		secrets(),
		serviceaccounts(),
		services(),
		controllerrevisions(),
		daemonsets(),
		deployments(),
		replicasets(),
		statefulsets(),
		horizontalpodautoscalers(),
		cronjobs(),
		jobs(),
		certificatesigningrequests(),
		clustertrustbundles(),
		podcertificaterequests(),
		ingressclasses(),
		ingresses(),
		ipaddresses(),
		networkpolicies(),
		servicecidrs(),
		poddisruptionbudgets(),
		clusterrolebindings(),
		clusterroles(),
		rolebindings(),
		roles(),
		csidrivers(),
		csinodes(),
		csistoragecapacities(),
		storageclasses(),
		volumeattachments(),
		volumeattributesclasses(),
		mutatingadmissionpolicies(),
		mutatingadmissionpolicybindings(),
		mutatingwebhookconfigurations(),
		validatingadmissionpolicies(),
		validatingadmissionpolicybindings(),
		validatingwebhookconfigurations(),
		priorityclasses(),
		leases(),
		runtimeclasses(),
		endpointslices(),
		deviceclasses(),
		devicetaintrules(),
		resourceclaims(),
		resourceclaimtemplates(),
		resourceslices(),
		flowschemas(),
		prioritylevelconfigurations(),
		storageversionmigrations(),
	}, simulated.Declarations()...)
}
