package kinds

import (
	"time"

	admissionregistrationv1 "k8s.io/api/admissionregistration/v1"
	appsv1 "k8s.io/api/apps/v1"
	autoscalingv1 "k8s.io/api/autoscaling/v1"
	autoscalingv2 "k8s.io/api/autoscaling/v2"
	batchv1 "k8s.io/api/batch/v1"
	certificatesv1 "k8s.io/api/certificates/v1"
	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	flowcontrolv1 "k8s.io/api/flowcontrol/v1"
	networkingv1 "k8s.io/api/networking/v1"
	nodev1 "k8s.io/api/node/v1"
	policyv1 "k8s.io/api/policy/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	resourcev1 "k8s.io/api/resource/v1"
	schedulingv1 "k8s.io/api/scheduling/v1"
	storagev1 "k8s.io/api/storage/v1"
	storagemigrationv1 "k8s.io/api/storagemigration/v1"
	"k8s.io/apimachinery/pkg/api/validation/path"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apiserver/pkg/registry/rest"

	"github.com/minicp-dev/minicp/controlplane/internal/kinds/admission"
	"github.com/minicp-dev/minicp/controlplane/internal/kinds/fill"
	"github.com/minicp-dev/minicp/controlplane/internal/kinds/podspec"
	"github.com/minicp-dev/minicp/controlplane/internal/kinds/service"
	"github.com/minicp-dev/minicp/controlplane/internal/kinds/workload"
	"github.com/minicp-dev/minicp/controlplane/internal/registry"
)

func configmaps() registry.Declaration {
	type T = *corev1.ConfigMap
	return registry.Kind[T]{
		GroupVersion: corev1.SchemeGroupVersion, Plural: "configmaps",
		ShortNames: []string{"cm"},
		Namespaced: true,
	}
}

func endpoints() registry.Declaration {
	type T = *corev1.Endpoints
	return registry.Kind[T]{
		GroupVersion: corev1.SchemeGroupVersion, Plural: "endpoints",
		ShortNames:     []string{"ep"},
		Namespaced:     true,
		CreateOnUpdate: true,
	}
}

func events() registry.Declaration {
	type T = *corev1.Event
	return registry.Kind[T]{
		GroupVersion: corev1.SchemeGroupVersion, Plural: "events",
		ShortNames:     []string{"ev"},
		Namespaced:     true,
		CreateOnUpdate: true,
		TTL:            time.Hour,
	}
}

func limitranges() registry.Declaration {
	type T = *corev1.LimitRange
	return registry.Kind[T]{
		GroupVersion: corev1.SchemeGroupVersion, Plural: "limitranges",
		ShortNames:       []string{"limits"},
		Namespaced:       true,
		ConfiguresServer: true,
		CreateOnUpdate:   true,
	}
}

func nodes() registry.Declaration {
	type T = *corev1.Node
	spec := registry.At(func(o T) *corev1.NodeSpec { return &o.Spec })
	return registry.Kind[T]{
		GroupVersion: corev1.SchemeGroupVersion, Plural: "nodes",
		ShortNames: []string{"no"},
		Spec:       spec, Status: &registry.Status[T]{At: registry.At(func(o T) *corev1.NodeStatus { return &o.Status }), KeptOnCreate: true},
		Default: func(n T) {
			if n.Status.Allocatable == nil {
				n.Status.Allocatable = n.Status.Capacity.DeepCopy()
			}
		},
	}
}

func persistentvolumeclaims() registry.Declaration {
	type T = *corev1.PersistentVolumeClaim
	spec := registry.At(func(o T) *corev1.PersistentVolumeClaimSpec { return &o.Spec })
	return registry.Kind[T]{
		GroupVersion: corev1.SchemeGroupVersion, Plural: "persistentvolumeclaims",
		ShortNames: []string{"pvc"},
		Namespaced: true,
		Spec:       spec, Status: &registry.Status[T]{At: registry.At(func(o T) *corev1.PersistentVolumeClaimStatus { return &o.Status })},
		Default: func(c T) { podspec.DefaultClaim(&c.Spec) }, PrepareCreate: func(_ registry.Request, c T) { c.Status.Phase = corev1.ClaimPending },
	}
}

func persistentvolumes() registry.Declaration {
	type T = *corev1.PersistentVolume
	spec := registry.At(func(o T) *corev1.PersistentVolumeSpec { return &o.Spec })
	return registry.Kind[T]{
		GroupVersion: corev1.SchemeGroupVersion, Plural: "persistentvolumes",
		ShortNames: []string{"pv"},
		Spec:       spec, Status: &registry.Status[T]{At: registry.At(func(o T) *corev1.PersistentVolumeStatus { return &o.Status })},
		Default: func(v T) {
			fill.Nil(&v.Spec.VolumeMode, corev1.PersistentVolumeFilesystem)
			fill.Zero(&v.Spec.PersistentVolumeReclaimPolicy, corev1.PersistentVolumeReclaimRetain)
		}, PrepareCreate: func(_ registry.Request, v T) { v.Status.Phase = corev1.VolumePending },
	}
}

func podtemplates() registry.Declaration {
	type T = *corev1.PodTemplate
	return registry.Kind[T]{
		GroupVersion: corev1.SchemeGroupVersion, Plural: "podtemplates",
		Namespaced: true,
	}
}

func replicationcontrollers() registry.Declaration {
	type T = *corev1.ReplicationController
	spec := registry.At(func(o T) *corev1.ReplicationControllerSpec { return &o.Spec })
	return registry.Kind[T]{
		GroupVersion: corev1.SchemeGroupVersion, Plural: "replicationcontrollers",
		ShortNames:    []string{"rc"},
		Namespaced:    true,
		Categories:    []string{"all"},
		NewGeneration: spec.Changed,
		Spec:          spec, Status: &registry.Status[T]{At: registry.At(func(o T) *corev1.ReplicationControllerStatus { return &o.Status })},
		Scale: &registry.Scale[T]{
			Replicas: func(o T) **int32 { return &o.Spec.Replicas },
			Status: func(o T) autoscalingv1.ScaleStatus {
				return autoscalingv1.ScaleStatus{Replicas: o.Status.Replicas, Selector: labels.FormatLabels(o.Spec.Selector)}
			},
		},
		Default: workload.DefaultReplicationController, Garbage: rest.OrphanDependents,
	}
}

func resourcequotas() registry.Declaration {
	type T = *corev1.ResourceQuota
	spec := registry.At(func(o T) *corev1.ResourceQuotaSpec { return &o.Spec })
	return registry.Kind[T]{
		GroupVersion: corev1.SchemeGroupVersion, Plural: "resourcequotas",
		ShortNames:       []string{"quota"},
		Namespaced:       true,
		ConfiguresServer: true,
		Spec:             spec, Status: &registry.Status[T]{At: registry.At(func(o T) *corev1.ResourceQuotaStatus { return &o.Status })},
	}
}

func secrets() registry.Declaration {
	type T = *corev1.Secret
	return registry.Kind[T]{
		GroupVersion: corev1.SchemeGroupVersion, Plural: "secrets",
		Namespaced: true,
		Default: func(s T) {
			fill.Zero(&s.Type, corev1.SecretTypeOpaque)
			for k, v := range s.StringData {
				fill.Key(&s.Data, k, []byte(v))
			}
			s.StringData = nil
		}, Fields: map[string]func(T) string{"type": func(s T) string { return string(s.Type) }},
	}
}

func serviceaccounts() registry.Declaration {
	type T = *corev1.ServiceAccount
	return registry.Kind[T]{
		GroupVersion: corev1.SchemeGroupVersion, Plural: "serviceaccounts",
		ShortNames:       []string{"sa"},
		Namespaced:       true,
		ConfiguresServer: true,
	}
}

func services() registry.Declaration {
	type T = *corev1.Service
	spec := registry.At(func(o T) *corev1.ServiceSpec { return &o.Spec })
	return registry.Kind[T]{
		GroupVersion: corev1.SchemeGroupVersion, Plural: "services",
		ShortNames:     []string{"svc"},
		Namespaced:     true,
		CreateOnUpdate: true,
		Categories:     []string{"all"},
		Spec:           spec, Status: &registry.Status[T]{At: registry.At(func(o T) *corev1.ServiceStatus { return &o.Status })},
		Default: service.SetDefaults,
	}
}

func controllerrevisions() registry.Declaration {
	type T = *appsv1.ControllerRevision
	return registry.Kind[T]{
		GroupVersion: appsv1.SchemeGroupVersion, Plural: "controllerrevisions",
		Namespaced: true,
	}
}

func daemonsets() registry.Declaration {
	type T = *appsv1.DaemonSet
	spec := registry.At(func(o T) *appsv1.DaemonSetSpec { return &o.Spec })
	return registry.Kind[T]{
		GroupVersion: appsv1.SchemeGroupVersion, Plural: "daemonsets",
		ShortNames:    []string{"ds"},
		Namespaced:    true,
		Categories:    []string{"all"},
		NewGeneration: spec.Changed,
		Spec:          spec, Status: &registry.Status[T]{At: registry.At(func(o T) *appsv1.DaemonSetStatus { return &o.Status })},
		Default: workload.DefaultDaemonSet,
	}
}

func deployments() registry.Declaration {
	type T = *appsv1.Deployment
	spec := registry.At(func(o T) *appsv1.DeploymentSpec { return &o.Spec })
	return registry.Kind[T]{
		GroupVersion: appsv1.SchemeGroupVersion, Plural: "deployments",
		ShortNames:    []string{"deploy"},
		Namespaced:    true,
		Categories:    []string{"all"},
		NewGeneration: spec.Changed,
		Spec:          spec, Status: &registry.Status[T]{At: registry.At(func(o T) *appsv1.DeploymentStatus { return &o.Status })},
		Scale: &registry.Scale[T]{
			Replicas: func(o T) **int32 { return &o.Spec.Replicas },
			Status: func(o T) autoscalingv1.ScaleStatus {
				return autoscalingv1.ScaleStatus{Replicas: o.Status.Replicas, Selector: metav1.FormatLabelSelector(o.Spec.Selector)}
			},
		},
		Default: workload.DefaultDeployment,
	}
}

func replicasets() registry.Declaration {
	type T = *appsv1.ReplicaSet
	spec := registry.At(func(o T) *appsv1.ReplicaSetSpec { return &o.Spec })
	return registry.Kind[T]{
		GroupVersion: appsv1.SchemeGroupVersion, Plural: "replicasets",
		ShortNames:    []string{"rs"},
		Namespaced:    true,
		Categories:    []string{"all"},
		NewGeneration: spec.Changed,
		Spec:          spec, Status: &registry.Status[T]{At: registry.At(func(o T) *appsv1.ReplicaSetStatus { return &o.Status })},
		Scale: &registry.Scale[T]{
			Replicas: func(o T) **int32 { return &o.Spec.Replicas },
			Status: func(o T) autoscalingv1.ScaleStatus {
				return autoscalingv1.ScaleStatus{Replicas: o.Status.Replicas, Selector: metav1.FormatLabelSelector(o.Spec.Selector)}
			},
		},
		Default: workload.DefaultReplicaSet,
	}
}

func statefulsets() registry.Declaration {
	type T = *appsv1.StatefulSet
	spec := registry.At(func(o T) *appsv1.StatefulSetSpec { return &o.Spec })
	return registry.Kind[T]{
		GroupVersion: appsv1.SchemeGroupVersion, Plural: "statefulsets",
		ShortNames:    []string{"sts"},
		Namespaced:    true,
		Categories:    []string{"all"},
		NewGeneration: spec.Changed,
		Spec:          spec, Status: &registry.Status[T]{At: registry.At(func(o T) *appsv1.StatefulSetStatus { return &o.Status })},
		Scale: &registry.Scale[T]{
			Replicas: func(o T) **int32 { return &o.Spec.Replicas },
			Status: func(o T) autoscalingv1.ScaleStatus {
				return autoscalingv1.ScaleStatus{Replicas: o.Status.Replicas, Selector: metav1.FormatLabelSelector(o.Spec.Selector)}
			},
		},
		Default: workload.DefaultStatefulSet,
	}
}

func horizontalpodautoscalers() registry.Declaration {
	type T = *autoscalingv2.HorizontalPodAutoscaler
	spec := registry.At(func(o T) *autoscalingv2.HorizontalPodAutoscalerSpec { return &o.Spec })
	return registry.Kind[T]{
		GroupVersion: autoscalingv2.SchemeGroupVersion, Plural: "horizontalpodautoscalers",
		ShortNames: []string{"hpa"},
		Namespaced: true,
		Categories: []string{"all"},
		Spec:       spec, Status: &registry.Status[T]{At: registry.At(func(o T) *autoscalingv2.HorizontalPodAutoscalerStatus { return &o.Status })},
		Default: func(h T) { fill.Nil(&h.Spec.MinReplicas, 1) },
	}
}

func cronjobs() registry.Declaration {
	type T = *batchv1.CronJob
	spec := registry.At(func(o T) *batchv1.CronJobSpec { return &o.Spec })
	return registry.Kind[T]{
		GroupVersion: batchv1.SchemeGroupVersion, Plural: "cronjobs",
		ShortNames:    []string{"cj"},
		Namespaced:    true,
		Categories:    []string{"all"},
		NewGeneration: spec.Changed,
		Spec:          spec, Status: &registry.Status[T]{At: registry.At(func(o T) *batchv1.CronJobStatus { return &o.Status })},
		Default: workload.DefaultCronJob,
	}
}

func jobs() registry.Declaration {
	type T = *batchv1.Job
	spec := registry.At(func(o T) *batchv1.JobSpec { return &o.Spec })
	return registry.Kind[T]{
		GroupVersion: batchv1.SchemeGroupVersion, Plural: "jobs",
		Namespaced:    true,
		Categories:    []string{"all"},
		NewGeneration: spec.Changed,
		Spec:          spec, Status: &registry.Status[T]{At: registry.At(func(o T) *batchv1.JobStatus { return &o.Status })},
		Default: workload.DefaultJob, PrepareCreate: workload.GenerateSelector, Garbage: rest.OrphanDependents,
	}
}

func certificatesigningrequests() registry.Declaration {
	type T = *certificatesv1.CertificateSigningRequest
	spec := registry.At(func(o T) *certificatesv1.CertificateSigningRequestSpec { return &o.Spec })
	return registry.Kind[T]{
		GroupVersion: certificatesv1.SchemeGroupVersion, Plural: "certificatesigningrequests",
		ShortNames: []string{"csr"},
		Spec:       spec, Status: &registry.Status[T]{At: registry.At(func(o T) *certificatesv1.CertificateSigningRequestStatus { return &o.Status })},
	}
}

func clustertrustbundles() registry.Declaration {
	type T = *certificatesv1.ClusterTrustBundle
	return registry.Kind[T]{
		GroupVersion: certificatesv1.SchemeGroupVersion, Plural: "clustertrustbundles",
		Name: path.ValidatePathSegmentName,
	}
}

func podcertificaterequests() registry.Declaration {
	type T = *certificatesv1.PodCertificateRequest
	spec := registry.At(func(o T) *certificatesv1.PodCertificateRequestSpec { return &o.Spec })
	return registry.Kind[T]{
		GroupVersion: certificatesv1.SchemeGroupVersion, Plural: "podcertificaterequests",
		Namespaced: true,
		Spec:       spec, Status: &registry.Status[T]{At: registry.At(func(o T) *certificatesv1.PodCertificateRequestStatus { return &o.Status })},
	}
}

func ingressclasses() registry.Declaration {
	type T = *networkingv1.IngressClass
	return registry.Kind[T]{
		GroupVersion: networkingv1.SchemeGroupVersion, Plural: "ingressclasses",
		ConfiguresServer: true,
	}
}

func ingresses() registry.Declaration {
	type T = *networkingv1.Ingress
	spec := registry.At(func(o T) *networkingv1.IngressSpec { return &o.Spec })
	return registry.Kind[T]{
		GroupVersion: networkingv1.SchemeGroupVersion, Plural: "ingresses",
		ShortNames:    []string{"ing"},
		Namespaced:    true,
		NewGeneration: spec.Changed,
		Spec:          spec, Status: &registry.Status[T]{At: registry.At(func(o T) *networkingv1.IngressStatus { return &o.Status })},
	}
}

func ipaddresses() registry.Declaration {
	type T = *networkingv1.IPAddress
	return registry.Kind[T]{
		GroupVersion: networkingv1.SchemeGroupVersion, Plural: "ipaddresses",
		ShortNames: []string{"ip"},
		Name:       path.ValidatePathSegmentName,
	}
}

func networkpolicies() registry.Declaration {
	type T = *networkingv1.NetworkPolicy
	return registry.Kind[T]{
		GroupVersion: networkingv1.SchemeGroupVersion, Plural: "networkpolicies",
		ShortNames: []string{"netpol"},
		Namespaced: true,
	}
}

func servicecidrs() registry.Declaration {
	type T = *networkingv1.ServiceCIDR
	spec := registry.At(func(o T) *networkingv1.ServiceCIDRSpec { return &o.Spec })
	return registry.Kind[T]{
		GroupVersion: networkingv1.SchemeGroupVersion, Plural: "servicecidrs",
		Spec: spec, Status: &registry.Status[T]{At: registry.At(func(o T) *networkingv1.ServiceCIDRStatus { return &o.Status })},
	}
}

func poddisruptionbudgets() registry.Declaration {
	type T = *policyv1.PodDisruptionBudget
	spec := registry.At(func(o T) *policyv1.PodDisruptionBudgetSpec { return &o.Spec })
	return registry.Kind[T]{
		GroupVersion: policyv1.SchemeGroupVersion, Plural: "poddisruptionbudgets",
		ShortNames:    []string{"pdb"},
		Namespaced:    true,
		NewGeneration: spec.Changed,
		Spec:          spec, Status: &registry.Status[T]{At: registry.At(func(o T) *policyv1.PodDisruptionBudgetStatus { return &o.Status })},
	}
}

func clusterrolebindings() registry.Declaration {
	type T = *rbacv1.ClusterRoleBinding
	return registry.Kind[T]{
		GroupVersion: rbacv1.SchemeGroupVersion, Plural: "clusterrolebindings",
		ConfiguresServer: true,
		CreateOnUpdate:   true,
		Name:             path.ValidatePathSegmentName,
	}
}

func clusterroles() registry.Declaration {
	type T = *rbacv1.ClusterRole
	return registry.Kind[T]{
		GroupVersion: rbacv1.SchemeGroupVersion, Plural: "clusterroles",
		ConfiguresServer: true,
		CreateOnUpdate:   true,
		Name:             path.ValidatePathSegmentName,
	}
}

func rolebindings() registry.Declaration {
	type T = *rbacv1.RoleBinding
	return registry.Kind[T]{
		GroupVersion: rbacv1.SchemeGroupVersion, Plural: "rolebindings",
		Namespaced:       true,
		ConfiguresServer: true,
		CreateOnUpdate:   true,
		Name:             path.ValidatePathSegmentName,
	}
}

func roles() registry.Declaration {
	type T = *rbacv1.Role
	return registry.Kind[T]{
		GroupVersion: rbacv1.SchemeGroupVersion, Plural: "roles",
		Namespaced:       true,
		ConfiguresServer: true,
		CreateOnUpdate:   true,
		Name:             path.ValidatePathSegmentName,
	}
}

func csidrivers() registry.Declaration {
	type T = *storagev1.CSIDriver
	return registry.Kind[T]{
		GroupVersion: storagev1.SchemeGroupVersion, Plural: "csidrivers",
	}
}

func csinodes() registry.Declaration {
	type T = *storagev1.CSINode
	return registry.Kind[T]{
		GroupVersion: storagev1.SchemeGroupVersion, Plural: "csinodes",
	}
}

func csistoragecapacities() registry.Declaration {
	type T = *storagev1.CSIStorageCapacity
	return registry.Kind[T]{
		GroupVersion: storagev1.SchemeGroupVersion, Plural: "csistoragecapacities",
		Namespaced: true,
	}
}

func storageclasses() registry.Declaration {
	type T = *storagev1.StorageClass
	return registry.Kind[T]{
		GroupVersion: storagev1.SchemeGroupVersion, Plural: "storageclasses",
		ShortNames:       []string{"sc"},
		ConfiguresServer: true,
		Default: func(c T) {
			fill.Nil(&c.ReclaimPolicy, corev1.PersistentVolumeReclaimDelete)
			fill.Nil(&c.VolumeBindingMode, storagev1.VolumeBindingImmediate)
		},
	}
}

func volumeattachments() registry.Declaration {
	type T = *storagev1.VolumeAttachment
	spec := registry.At(func(o T) *storagev1.VolumeAttachmentSpec { return &o.Spec })
	return registry.Kind[T]{
		GroupVersion: storagev1.SchemeGroupVersion, Plural: "volumeattachments",
		Spec: spec, Status: &registry.Status[T]{At: registry.At(func(o T) *storagev1.VolumeAttachmentStatus { return &o.Status })},
	}
}

func volumeattributesclasses() registry.Declaration {
	type T = *storagev1.VolumeAttributesClass
	return registry.Kind[T]{
		GroupVersion: storagev1.SchemeGroupVersion, Plural: "volumeattributesclasses",
		ShortNames: []string{"vac"},
	}
}

func mutatingadmissionpolicies() registry.Declaration {
	type T = *admissionregistrationv1.MutatingAdmissionPolicy
	return registry.Kind[T]{
		GroupVersion: admissionregistrationv1.SchemeGroupVersion, Plural: "mutatingadmissionpolicies",
		ConfiguresServer: true,
		Default:          admission.DefaultMutatingPolicy,
	}
}

func mutatingadmissionpolicybindings() registry.Declaration {
	type T = *admissionregistrationv1.MutatingAdmissionPolicyBinding
	return registry.Kind[T]{
		GroupVersion: admissionregistrationv1.SchemeGroupVersion, Plural: "mutatingadmissionpolicybindings",
		ConfiguresServer: true,
		Default:          admission.DefaultMutatingBinding,
	}
}

func mutatingwebhookconfigurations() registry.Declaration {
	type T = *admissionregistrationv1.MutatingWebhookConfiguration
	return registry.Kind[T]{
		GroupVersion: admissionregistrationv1.SchemeGroupVersion, Plural: "mutatingwebhookconfigurations",
		ConfiguresServer: true,
		Default:          admission.DefaultMutatingWebhooks,
	}
}

func validatingadmissionpolicies() registry.Declaration {
	type T = *admissionregistrationv1.ValidatingAdmissionPolicy
	spec := registry.At(func(o T) *admissionregistrationv1.ValidatingAdmissionPolicySpec { return &o.Spec })
	return registry.Kind[T]{
		GroupVersion: admissionregistrationv1.SchemeGroupVersion, Plural: "validatingadmissionpolicies",
		ConfiguresServer: true,
		NewGeneration:    spec.Changed,
		Spec:             spec, Status: &registry.Status[T]{At: registry.At(func(o T) *admissionregistrationv1.ValidatingAdmissionPolicyStatus { return &o.Status })},
		Default: admission.DefaultValidatingPolicy,
	}
}

func validatingadmissionpolicybindings() registry.Declaration {
	type T = *admissionregistrationv1.ValidatingAdmissionPolicyBinding
	return registry.Kind[T]{
		GroupVersion: admissionregistrationv1.SchemeGroupVersion, Plural: "validatingadmissionpolicybindings",
		ConfiguresServer: true,
		Default:          admission.DefaultValidatingBinding,
	}
}

func validatingwebhookconfigurations() registry.Declaration {
	type T = *admissionregistrationv1.ValidatingWebhookConfiguration
	return registry.Kind[T]{
		GroupVersion: admissionregistrationv1.SchemeGroupVersion, Plural: "validatingwebhookconfigurations",
		ConfiguresServer: true,
		Default:          admission.DefaultValidatingWebhooks,
	}
}

func priorityclasses() registry.Declaration {
	type T = *schedulingv1.PriorityClass
	return registry.Kind[T]{
		GroupVersion: schedulingv1.SchemeGroupVersion, Plural: "priorityclasses",
		ShortNames:       []string{"pc"},
		ConfiguresServer: true,
		Default:          func(c T) { fill.Nil(&c.PreemptionPolicy, corev1.PreemptLowerPriority) },
	}
}

func leases() registry.Declaration {
	type T = *coordinationv1.Lease
	return registry.Kind[T]{
		GroupVersion: coordinationv1.SchemeGroupVersion, Plural: "leases",
		Namespaced:     true,
		CreateOnUpdate: true,
	}
}

func runtimeclasses() registry.Declaration {
	type T = *nodev1.RuntimeClass
	return registry.Kind[T]{
		GroupVersion: nodev1.SchemeGroupVersion, Plural: "runtimeclasses",
		ConfiguresServer: true,
	}
}

func endpointslices() registry.Declaration {
	type T = *discoveryv1.EndpointSlice
	return registry.Kind[T]{
		GroupVersion: discoveryv1.SchemeGroupVersion, Plural: "endpointslices",
		Namespaced: true,
	}
}

func deviceclasses() registry.Declaration {
	type T = *resourcev1.DeviceClass
	return registry.Kind[T]{
		GroupVersion: resourcev1.SchemeGroupVersion, Plural: "deviceclasses",
	}
}

func devicetaintrules() registry.Declaration {
	type T = *resourcev1.DeviceTaintRule
	spec := registry.At(func(o T) *resourcev1.DeviceTaintRuleSpec { return &o.Spec })
	return registry.Kind[T]{
		GroupVersion: resourcev1.SchemeGroupVersion, Plural: "devicetaintrules",
		NewGeneration: spec.Changed,
		Spec:          spec, Status: &registry.Status[T]{At: registry.At(func(o T) *resourcev1.DeviceTaintRuleStatus { return &o.Status })},
	}
}

func resourceclaims() registry.Declaration {
	type T = *resourcev1.ResourceClaim
	spec := registry.At(func(o T) *resourcev1.ResourceClaimSpec { return &o.Spec })
	return registry.Kind[T]{
		GroupVersion: resourcev1.SchemeGroupVersion, Plural: "resourceclaims",
		Namespaced: true,
		Spec:       spec, Status: &registry.Status[T]{At: registry.At(func(o T) *resourcev1.ResourceClaimStatus { return &o.Status })},
	}
}

func resourceclaimtemplates() registry.Declaration {
	type T = *resourcev1.ResourceClaimTemplate
	return registry.Kind[T]{
		GroupVersion: resourcev1.SchemeGroupVersion, Plural: "resourceclaimtemplates",
		Namespaced: true,
	}
}

func resourceslices() registry.Declaration {
	type T = *resourcev1.ResourceSlice
	return registry.Kind[T]{
		GroupVersion: resourcev1.SchemeGroupVersion, Plural: "resourceslices",
	}
}

func flowschemas() registry.Declaration {
	type T = *flowcontrolv1.FlowSchema
	spec := registry.At(func(o T) *flowcontrolv1.FlowSchemaSpec { return &o.Spec })
	return registry.Kind[T]{
		GroupVersion: flowcontrolv1.SchemeGroupVersion, Plural: "flowschemas",
		NewGeneration: spec.Changed,
		Spec:          spec, Status: &registry.Status[T]{At: registry.At(func(o T) *flowcontrolv1.FlowSchemaStatus { return &o.Status })},
	}
}

func prioritylevelconfigurations() registry.Declaration {
	type T = *flowcontrolv1.PriorityLevelConfiguration
	spec := registry.At(func(o T) *flowcontrolv1.PriorityLevelConfigurationSpec { return &o.Spec })
	return registry.Kind[T]{
		GroupVersion: flowcontrolv1.SchemeGroupVersion, Plural: "prioritylevelconfigurations",
		NewGeneration: spec.Changed,
		Spec:          spec, Status: &registry.Status[T]{At: registry.At(func(o T) *flowcontrolv1.PriorityLevelConfigurationStatus { return &o.Status })},
	}
}

func storageversionmigrations() registry.Declaration {
	type T = *storagemigrationv1.StorageVersionMigration
	spec := registry.At(func(o T) *storagemigrationv1.StorageVersionMigrationSpec { return &o.Spec })
	return registry.Kind[T]{
		GroupVersion: storagemigrationv1.SchemeGroupVersion, Plural: "storageversionmigrations",
		Spec: spec, Status: &registry.Status[T]{At: registry.At(func(o T) *storagemigrationv1.StorageVersionMigrationStatus { return &o.Status })},
	}
}
