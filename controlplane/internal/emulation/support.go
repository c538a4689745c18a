package emulation

import f "github.com/minicp-dev/minicp/internal/features"

// Support is what switching a gate does in minicp.
type Support int

const (
	// Unsupported gates keep their defaults. Most concern containers, kube-proxy or the insides of Kubernetes' programs.
	Unsupported Support = iota
	// FieldsOnly gates decide whether fields are stored, but nothing acts on those.
	FieldsOnly
	// Honoured gates do what they do in Kubernetes.
	Honoured
)

// SupportOf classifies a gate. A test compares this with the gates that the code asks about, and with docs/versions.md.
func SupportOf(gate f.Gate) Support {
	if readByLibraries(gate) {
		return Honoured
	}
	switch gate {
	case f.AllowInsecureKubeletCertificateSigningRequests, f.AllowServiceExternalIPs, f.AuthorizePodWebsocketUpgradeCreatePermission,
		f.ClearingNominatedNodeNameAfterBinding, f.ClusterTrustBundle, f.ClusterTrustBundleProjection, f.ContainerRestartRules,
		f.DRAAdminAccess, f.DRAConsumableCapacity, f.DRADerivedAttributes, f.DRADeviceBindingConditions, f.DRADeviceCompatibilityGroups,
		f.DRADeviceTaintRules, f.DRADeviceTaints, f.DRAExtendedResource, f.DRAFractionalCapacityRange, f.DRAListTypeAttributes,
		f.DRAPartitionableDevices, f.DRAPrioritizedList, f.DRAResourceClaimDeviceStatus, f.DRAResourceClaimGranularStatusAuthorization,
		f.DRASchedulerFilterTimeout, f.DeploymentReplicaSetTerminatingReplicas, f.DisableNodeKubeProxyVersion, f.DynamicResourceAllocation,
		f.EnvFiles, f.HPAConfigurableTolerance, f.HPAGeneration, f.HPAScaleToZero, f.HostnameOverride, f.ImageVolume,
		f.InPlacePodLevelResourcesVerticalScaling, f.InPlacePodVerticalScaling, f.InPlacePodVerticalScalingInitContainers, f.JobManagedBy,
		f.MatchLabelKeysInPodTopologySpread, f.MatchLabelKeysInPodTopologySpreadSelectorMerge, f.MaxUnavailableStatefulSet,
		f.MutableCSINodeAllocatableCount, f.MutablePVNodeAffinity, f.MutablePodResourcesForSuspendedJobs,
		f.MutableSchedulingDirectivesForSuspendedJobs, f.MutatingAdmissionPolicy, f.NodeDeclaredFeatures, f.NominatedNodeNameForExpectation,
		f.PersistentVolumeClaimUnusedSinceTime, f.PodCertificateRequest, f.PodDeletionCost, f.PodLevelResources,
		f.PodLevelResourcesFixDefaulting, f.PodLevelResourcesFixKubeletQOSClass, f.PodLogsQuerySplitStreams, f.PodObservedGenerationTracking,
		f.PodReadyToStartContainersCondition, f.PodTopologyLabelsAdmission, f.PortForwardWebsockets, f.PreferSameTrafficDistribution, f.ProcMountType,
		f.ReduceDefaultCrashLoopBackOffDecay, f.RelaxedServiceNameValidation, f.RestartAllContainersOnContainerExits, f.SELinuxChangePolicy,
		f.SELinuxMount, f.SELinuxMountReadWriteOncePod, f.ServiceAccountNodeAudienceRestriction, f.ServiceCIDRStatusFieldWiping,
		f.StatefulSetRecreateStrategy, f.StorageCapacityScoring, f.StorageVersionHash, f.StorageVersionMigrator, f.StrictIPCIDRValidation, f.SupplementalGroupsPolicy,
		f.TaintTolerationComparisonOperators, f.TokenRequestServiceAccountUIDValidation, f.TranslateStreamCloseWebsocketRequests, f.UserNamespacesHostNetworkSupport,
		f.UserNamespacesSupport, f.VolumeAttributesClass, f.VolumeLimitScaling:
		return Honoured
	case f.AtomicWriteVolumeUserFields, f.CSIServiceAccountTokenSecrets, f.CSIVolumeHealth, f.ContainerStopSignals,
		f.CrossNamespaceVolumeDataSource, f.DRANodeAllocatableResources, f.DRAOptionalNodeOperations, f.DRAPartitionableDevicesType,
		f.EmptyDirVolumeMode, f.EvictionRequestAPI, f.GRPCContainerProbeTLS, f.GenericWorkload, f.H2CContainerProbe, f.ImageVolumeWithDigest,
		f.InPlacePodVerticalScalingSchedulerPreemption, f.KubeletInUserNamespace, f.ResourceHealthStatus, f.ResourceHealthStatusMessage,
		f.VolumeBindMountOptions:
		return FieldsOnly
	}
	return Unsupported
}

// readByLibraries lists the gates that work because Kubernetes' libraries ask about them.
func readByLibraries(gate f.Gate) bool {
	switch gate {
	case f.APIResponseCompression, f.AggregatedDiscoveryRemoveBetaType, f.AllowParsingUserUIDFromCertAuth, f.CRDObservedGenerationTracking, f.ComponentStatusz,
		f.ConstrainedImpersonation, f.ExcludeAdmissionWebhookVirtualResources, f.OpenAPIEnums, f.WatchList:
		return true
	}
	return false
}
