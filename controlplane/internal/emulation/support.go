package emulation

import f "github.com/minicp-dev/minicp/internal/features"

// Support is what switching a gate does in minicp.
type Support int

const (
	// Unsupported gates keep their defaults. docs/versions.md says why none of them changes what minicp has.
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
	case f.APIServerWebhookAuthenticationToken, f.AllowInsecureKubeletCertificateSigningRequests, f.AllowServiceExternalIPs, f.AtomicWriteVolumeUserFields,
		f.AuthorizePodWebsocketUpgradeCreatePermission, f.CBORServingAndStorage, f.ChangeContainerStatusOnKubeletRestart,
		f.ClearingNominatedNodeNameAfterBinding, f.ClusterTrustBundle, f.ClusterTrustBundleProjection, f.ComponentFlagz, f.ContainerRestartRules,
		f.ContainerStopSignals, f.CrossNamespaceVolumeDataSource, f.DRAAdminAccess, f.DRAConsumableCapacity, f.DRADerivedAttributes,
		f.DRADeviceBindingConditions, f.DRADeviceCompatibilityGroups, f.DRADeviceTaintRules, f.DRADeviceTaints, f.DRAExtendedResource,
		f.DRAFractionalCapacityRange, f.DRAListTypeAttributes, f.DRAOptionalNodeOperations, f.DRAPartitionableDevices, f.DRAPrioritizedList,
		f.DRAResourceClaimDeviceStatus, f.DRAResourceClaimGranularStatusAuthorization, f.DRASchedulerFilterTimeout,
		f.DeclarativeValidationBeta, f.DeploymentReplicaSetTerminatingReplicas, f.DisableNodeKubeProxyVersion, f.DynamicResourceAllocation, f.EmptyDirVolumeMode, f.EnvFiles,
		f.ExecProbeTimeout, f.ExtendWebSocketsToKubelet, f.GRPCContainerProbeTLS, f.GitRepoVolumeDriver, f.H2CContainerProbe,
		f.HPAConfigurableTolerance, f.HPAGeneration, f.HPAScaleToZero, f.HostnameOverride, f.ImageVolume, f.ImageVolumeWithDigest,
		f.InPlacePodLevelResourcesVerticalScaling, f.InPlacePodVerticalScaling, f.InPlacePodVerticalScalingInitContainers,
		f.InPlacePodVerticalScalingMemoryBackedVolumes, f.JobManagedBy, f.KubeletEnsureSecretPulledImages, f.MatchLabelKeysInPodTopologySpread,
		f.MatchLabelKeysInPodTopologySpreadSelectorMerge, f.MaxUnavailableStatefulSet, f.MutableCSINodeAllocatableCount, f.MutablePVNodeAffinity,
		f.MutablePodResourcesForSuspendedJobs, f.MutableSchedulingDirectivesForSuspendedJobs, f.MutatingAdmissionPolicy, f.NodeDeclaredFeatures,
		f.NominatedNodeNameForExpectation, f.PersistentVolumeClaimUnusedSinceTime, f.PodCertificateRequest, f.PodDeletionCost,
		f.PodLevelResources, f.PodLevelResourcesFixDefaulting, f.PodLevelResourcesFixKubeletQOSClass, f.PodLogsQuerySplitStreams,
		f.PodObservedGenerationTracking, f.PodReadyToStartContainersCondition, f.PodTopologyLabelsAdmission, f.PortForwardWebsockets,
		f.PreferSameTrafficDistribution, f.ProcMountType, f.ReduceDefaultCrashLoopBackOffDecay, f.RelaxedServiceNameValidation,
		f.RemoteRequestHeaderUID, f.RestartAllContainersOnContainerExits, f.SELinuxChangePolicy, f.SELinuxMount, f.SELinuxMountReadWriteOncePod,
		f.ServiceAccountNodeAudienceRestriction, f.ServiceCIDRStatusFieldWiping, f.StatefulSetRecreateStrategy,
		f.StatefulSetSemanticRevisionComparison, f.StorageCapacityScoring, f.StorageVersionHash, f.StorageVersionMigrator,
		f.StrictIPCIDRValidation, f.SupplementalGroupsPolicy, f.TaintTolerationComparisonOperators, f.TokenRequestServiceAccountUIDValidation,
		f.TranslateStreamCloseWebsocketRequests, f.UserNamespacesHostNetworkSupport, f.UserNamespacesPodSecurityStandards,
		f.UserNamespacesSupport, f.VolumeAttributesClass, f.VolumeBindMountOptions, f.VolumeLimitScaling:
		return Honoured
	case f.CSIServiceAccountTokenSecrets, f.CSIVolumeHealth, f.CoordinatedLeaderElection, f.DRANodeAllocatableResources,
		f.DRAPartitionableDevicesType, f.EvictionRequestAPI, f.GenericWorkload, f.InPlacePodVerticalScalingSchedulerPreemption,
		f.KubeletInUserNamespace, f.ResourceHealthStatus, f.ResourceHealthStatusMessage, f.WorkloadWithJob:
		return FieldsOnly
	}
	return Unsupported
}

// readByLibraries lists the gates that work because Kubernetes' libraries ask about them.
func readByLibraries(gate f.Gate) bool {
	switch gate {
	case f.APIResponseCompression, f.AggregatedDiscoveryRemoveBetaType, f.AllowParsingUserUIDFromCertAuth, f.AllowUnsafeMalformedObjectDeletion,
		f.CRDObservedGenerationTracking, f.ComponentStatusz, f.ConstrainedImpersonation, f.ExcludeAdmissionWebhookVirtualResources,
		f.OpenAPIEnums, f.ShardedListAndWatch, f.UnauthenticatedHTTP2DOSMitigation, f.WatchList, f.WatchListCompression:
		return true
	}
	return false
}
