topology-labels/at-binding-and-creation:
  - create node 201: {metadata.labels: {topology.kubernetes.io/zone: a, topology.kubernetes.io/region: b, topology.kubernetes.io/rack: c, kubernetes.io/hostname: d}}
  - pause
  - create idle 201 dryRun=All: {spec.nodeName: $name, metadata.labels: {topology.kubernetes.io/zone: own}}
  - create idle 201: {metadata.labels: {topology.kubernetes.io/zone: own}}
  - create idle/binding 201 bare: {kind: Binding, target.name: $name, metadata.labels: {topology.kubernetes.io/region: given, other: given}}
  - get idle 200
  - create idle 201 name=$name-b: {metadata.labels: {topology.kubernetes.io/zone: own}}
  - create idle/binding 201 bare name=$name-b: {kind: Binding, target: {kind: Node, name: $name}, metadata.labels: {topology.kubernetes.io/region: given}}
  - get idle 200 name=$name-b
resize/beyond-the-node:
  - create node 201: {status: {capacity: {cpu: "4", memory: 4Gi}, nodeInfo.operatingSystem: linux}}
  - create idle 201: {spec.nodeName: $name, C.resources.requests: {cpu: "1", memory: 1Gi}}
  - pause
  - strategic idle/resize any message: {spec.containers: [{name: app, resources: {requests: {cpu: "5", memory: 5Gi}}}]}
  - merge node/status 200: {status.nodeInfo.operatingSystem: windows}
  - pause
  - strategic idle/resize any message: {spec.containers: [{name: app, resources: {requests: {cpu: "2"}}}]}
  - merge node/status 200: {status.nodeInfo.operatingSystem: linux}
  - merge node 200: {metadata.labels: {kubernetes.io/os: windows}}
  - pause
  - strategic idle/resize any message: {spec.containers: [{name: app, resources: {requests: {cpu: "3"}}}]}
  - merge node 200: {metadata.labels: {kubernetes.io/os: linux}}
  - pause
  - strategic idle/resize any message: {spec.containers: [{name: app, resources: {requests: {cpu: "5"}}}]}
  - strategic idle/resize any message: {spec.containers: [{name: app, resources: {requests: {cpu: "4", memory: 5Gi}}}]}
  - strategic idle/resize 200: {spec.containers: [{name: app, resources: {requests: {cpu: "4"}}}]}
  - merge node/status 200: {status.allocatable.cpu: "1"}
  - pause
  - strategic idle/resize any message: {spec.containers: [{name: app, resources: {requests: {cpu: "4"}}}]}
  - strategic idle/resize any message: {spec.containers: [{name: app, resources: {requests: {cpu: "3"}}}]}
resize/node-is-gone:
  - create idle 201: {spec.nodeName: $name, C.resources.requests: {cpu: "1"}}
  - strategic idle/resize any message: {spec.containers: [{name: app, resources: {requests: {cpu: "5"}}}]}
resize/node-lacks-the-feature:
  - create node 201: {status.capacity.cpu: "4"}
  - create idle 201: {spec.nodeName: $name, spec.resources.requests.cpu: "1"}
  - pause
  - merge idle/resize 403 message: {spec.resources.requests.cpu: "2"}
  - merge node/status 200: {status.declaredFeatures: [InPlacePodLevelResourcesVerticalScaling]}
  - merge idle/resize 200 retry: {spec.resources.requests.cpu: "2"}
resize/feature-of-a-missing-node:
  - create idle 201: {spec.nodeName: $name, spec.resources.requests.cpu: "1"}
  - merge idle/resize any message: {spec.resources.requests.cpu: "2"}
resize/kubelet-reports-no-resources:
  - create idle 201: {C.resources.requests: {cpu: "1"}}
  - merge idle/status 200: {status.containerStatuses: [{name: app, state: {running: {}}}]}
  - strategic idle/resize any message: {spec.containers: [{name: app, resources: {requests: {cpu: "2"}}}]}
mountable-secrets/enforced:
  - create sa 201: {metadata.annotations: {kubernetes.io/enforce-mountable-secrets: "true"}, secrets: [{name: a}], imagePullSecrets: [{name: b}]}
  - pause
  - create pod 403 message: {spec.serviceAccountName: $name, spec.volumes: [{name: v, secret: {secretName: b}}]}
  - create pod any message dryRun=All: {spec.serviceAccountName: $name, spec.volumes: [{name: v, projected: {sources: [{secret: {name: b}}]}}]}
  - create pod 403 message: {spec.serviceAccountName: $name, C.env: [{name: A, valueFrom: {secretKeyRef: {name: b, key: k}}}]}
  - create pod 403 message: {spec.serviceAccountName: $name, spec.initContainers: [{name: init, image: a, envFrom: [{secretRef: {name: b}}]}]}
  - create pod 403 message: {spec.serviceAccountName: $name, spec.imagePullSecrets: [{name: a}]}
  - create pod 201: {spec.serviceAccountName: $name, spec.volumes: [{name: v, secret: {secretName: a}}]}
  - merge pod/ephemeralcontainers 500 message: {spec.ephemeralContainers: [{name: debug, image: a, envFrom: [{secretRef: {name: b}}]}]}
mirror-pod/references:
  - create pod 403 message: {metadata.annotations: &mirror {kubernetes.io/config.mirror: a}, spec.nodeName: a, spec.imagePullSecrets: [{name: a}]}
  - create pod 403 message: {metadata.annotations: *mirror, spec.nodeName: a, spec.volumes: [{name: v, projected: {sources: [{serviceAccountToken: {path: a}}]}}]}
runtime-class/name-that-is-no-path:
  - create pod any message: {spec.runtimeClassName: ""}
  - create pod any message: {spec.runtimeClassName: a/b}
devices/admin-access:
  - create claim 422 message: {spec.devices.requests.0.exactly.adminAccess: true}
  - create claimtemplate 422 message: {spec.spec.devices.requests.0.exactly.adminAccess: true}
  - namespace: {resource.kubernetes.io/admin-access: "true"}
  - create claim 201: {spec.devices.requests.0.exactly.adminAccess: true}
devices/selector-does-not-compile:
  - create deviceclass 422 message: {spec.selectors: [{cel: {expression: device.colour}}]}
  - create deviceclass 422 message: {spec.selectors: [{cel: {expression: device.driver}}]}
  - create deviceclass 422 message: {spec.selectors: [{cel: {expression: "device.attributes.all(a, device.attributes.all(b, device.attributes.all(c, device.attributes.all(d, a + b + c + d != ''))))"}}]}
devices/status-needs-its-permissions:
  - create role 201: {rules: [{apiGroups: [resource.k8s.io], resources: [resourceclaims/status], verbs: [patch]}]}
  - create rolebinding 201
  - create claim 201
  - pause
  - merge claim/status any message as=$name: &allocated {status.allocation.devices.results: [{request: gpu, driver: gpu.example.com, pool: a, device: b}]}
  - merge claim/status 200: *allocated
  - merge claim/status any message as=$name: {status.devices: [{driver: gpu.example.com, pool: a, device: b}]}
devices/names-and-limits:
  - create resourceslice any dryRun=All: {spec.devices: [{name: a, attributes: {a-b: {int: 1}, A_b/c: {int: 1}, $x33: {int: 1}, d: {string: $x65}}}]}
  - create resourceslice any dryRun=All: {spec.devices: [{name: a, capacity: {a-b: {value: 1}}}]}
  - create claim any dryRun=All: {spec.devices.constraints: [{matchAttribute: a.b/c, distinctAttribute: a.b/d}]}
pod-level-resources/defaults:
  - create idle 201 dryRun=All: {spec.resources.requests.cpu: "3", C.resources: &limited {limits: {cpu: "1", memory: 1Gi}}}
  - create idle 201 dryRun=All: {spec.resources.requests.cpu: "2", C.resources: *limited, spec.containers.1: {name: b, image: b}}
  - create idle 201 dryRun=All: {spec.resources.requests.cpu: "2", C.resources: *limited, spec.initContainers: [{name: b, image: b}]}
  - create idle 201 dryRun=All: {spec.resources.limits.cpu: "3", C.resources: *limited}
  - create idle 201: {spec.resources.limits.cpu: "3"}
  - json idle 422: [{op: remove, path: /spec/resources/requests}]
  - json idle/resize 200: [{op: remove, path: /spec/resources/requests}]
