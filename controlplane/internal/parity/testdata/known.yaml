# Where minicp differs from the recorded kube-apiserver on purpose.
# "tests" matches a test's name followed by the request or mutation, and "facts" the keys of an answer.
# "profiles", if it is there, matches the names in profiles.json.
- reason: Resources that a cluster gets from metrics-server, and minicp's own.
  tests: ^TestDiscovery
  facts: metrics\.k8s\.io|minicp\.dev
- reason: The two servers know the test's user by different credentials.
  tests: Mutations/csr
  facts: ^object\.spec\.(uid|extra)
- reason: A workload that is larger than the pod limit gets a warning.
  tests: = 200000
  facts: --pod-limit
- reason: Both reject the request, but 1.34 lists other causes than its successors, whose causes minicp gives.
  profiles: ^1\.34
  tests: Mutations/(device|prioritylevel|runtime|attachment-update|job-(status|update|running-update)|pod-resize|(budget|policy)-status)|Mutations/hpa\S* spec(.maxReplicas)? =|devices/names-and-limits|Cases/devices/
  facts: '^cause '
- reason: 1.34 checks neither a distinctAttribute beside a matchAttribute, nor the tolerations in an allocation.
  profiles: ^1\.34
  tests: Mutations/deviceclaim \S+distinctAttribute|devices/(constraint/both|status/toleration)
  facts: .
- reason: A field that 1.34 lacks is decoded before it is dropped, so a value of the wrong type is an error.
  profiles: ^1\.34
  tests: \.(nodeAllocatableResources|attestations)\.
  facts: ^(http|reason|warning)
- reason: In 1.34 these writes leave managedFields with entries for what they could not change.
  profiles: ^1\.34
  tests: Mutations/(cidr-status|deviceclaim-status) (metadata|spec)|Mutations/deviceslice spec.devices(.0)? = null
  facts: managedFields
- reason: The library counts a label's length in bytes, where 1.34 says characters.
  profiles: ^1\.34
  tests: Mutations/pod-affinity
  facts: no more than 63
- reason: The objects inside a Table are encoded as the newest version does.
  profiles: ^1\.34
  tests: Mutations/(csinode|deviceslice)
  facts: ^object\.(status|spec\.devices)$
- reason: 1.34 overlooks restart rules without a policy on an init container, and does not drop managedBy in an update.
  profiles: ^1\.34-gates
  tests: Mutations/pod-sidecar spec.initContainers.1.restartPolicy = null|Mutations/job-update spec.managedBy
  facts: .
- reason: Both reject the request, but without the later device gates 1.35 lists other causes.
  profiles: ^1\.35
  tests: Mutations/device|Cases/devices/constraint
  facts: '^cause '
- reason: Both reject the request, but without DeclarativeValidationBeta Kubernetes lists other causes.
  profiles: ^1\.37-gates-off
  tests: Mutations/deviceclaim \S+firstAvailable
  facts: '^cause '
- reason: The warning has other words.
  tests: token-for-another-uid
  facts: ^warning
