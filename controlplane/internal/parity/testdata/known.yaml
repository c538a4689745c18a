# Where minicp, as 1.37, rightly differs from the recorded 1.34 server. docs/compatibility.md lists the same.
# "tests" matches a test's name followed by the request or mutation, and "facts" the keys of an answer.
- reason: Resources that are newer than 1.34, or minicp's own.
  tests: ^TestDiscovery
  facts: mutatingadmissionpolic|clustertrustbundles|podcertificaterequests|devicetaintrules|storagemigration|metrics\.k8s\.io|minicp\.dev
- reason: A HorizontalPodAutoscaler has a generation.
  tests: hpa
  facts: metadata\.generation$
- reason: A CSIDriver's preventPodSchedulingIfMissing defaults to false.
  tests: csidriver
  facts: preventPodSchedulingIfMissing|managedFields
- reason: Fields that 1.34 does not have.
  tests: >-
    [ .](defaultUser|user|bindMountOptions|schedulingGroup|evictionResponders|healthStatus|volumeHealth|nodeAllocatableResourceClaimStatuses|volumeStatus|podPreemptionPolicy|declaredFeatures|runningInUserNamespace|serviceAccountTokenInSecrets|preventPodSchedulingIfMissing|podCertificate|emptyDir\.mode|httpGet\.protocol|grpc\.mode|spec\.scheduling|status\.resources|status\.allocatedResources\b.*) =
  facts: .
- reason: A CSINode has a status, and a ResourceSlice leaves out an empty list of devices.
  tests: csinode|resourceslice
  facts: ^object\.(status|spec\.devices)$
- reason: The table of CustomResourceDefinitions has more columns.
  tests: crd/
  facts: ^table
- reason: An error in an owner reference names its index.
  tests: owner-without-uid
  facts: ownerReferences
- reason: A sidecar may have restart rules.
  tests: pod-sidecar spec.initContainers.0.restartPolicyRules
  facts: .
- reason: The resources of a suspended Job's containers may change.
  tests: job-update spec.template.spec.containers.0.resources
  facts: .
- reason: An empty spec.resources leaves a pod's QoS class to its containers.
  tests: pod spec.resources(.limits|.requests)? =
  facts: qosClass
- reason: The libraries of 1.37 count lengths in bytes, and name the right field of a webhook's service.
  tests: metadata.name =|clientConfig.service|preference.matchExpressions
  facts: no more than 63|service\.name
- reason: A dry run refuses a node port outside the range, as the real request does.
  tests: service-.*odePort =
  facts: .
- reason: A resize that changes a container's claims is refused.
  tests: pod-resize .*claims
  facts: spec \(FieldValueForbidden
- reason: A runtimeClassName that is empty or holds a slash is refused with 403, not 500.
  tests: runtimeClassName = "(/|")
  facts: http|reason
- reason: There is no warning for overlapping paths in a volume.
  tests: pod-projected
  facts: overlapping paths
- reason: The two servers know the test's user by different credentials.
  tests: Mutations/csr
  facts: ^object\.spec\.(uid|extra)
- reason: An update that names a node port twice is refused with 422, not 500.
  tests: service-update spec.ports = \[\{"nodePort
  facts: .
