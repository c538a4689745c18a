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
    \.(defaultUser|user|bindMountOptions|schedulingGroup|evictionResponders|healthStatus|volumeHealth|nodeAllocatableResourceClaimStatuses|volumeStatus|podPreemptionPolicy|declaredFeatures|runningInUserNamespace|serviceAccountTokenInSecrets|preventPodSchedulingIfMissing|podCertificate|emptyDir\.mode|httpGet\.protocol|grpc\.mode|spec\.scheduling|status\.resources|status\.allocatedResources\b.*) =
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
