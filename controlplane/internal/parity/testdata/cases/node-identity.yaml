# A kubelet with credentials of its own: the Node authorizer and NodeRestriction.
node/registers-itself:
  - create node 403 as=system:node:$name group=system:nodes message name=other
  - create node 403 as=system:node:$name group=system:nodes message: {metadata.labels: {node-restriction.kubernetes.io/pool: a, k8s.io/b: c}}
  - create node 403 as=system:node:$name group=system:nodes message: {spec.configSource: {configMap: {namespace: a, name: b, kubeletConfigKey: c}}}
  - create node any as=system:node:$name group=system:nodes message dryRun=All: {metadata.ownerReferences: [&owner {apiVersion: v1, kind: ConfigMap, name: a, uid: b}]}
  - create node 201 as=system:node:$name group=system:nodes: {metadata.labels: {kubernetes.io/hostname: a, a.node.kubernetes.io/b: c, kubelet.kubernetes.io/d: e, topology.kubernetes.io/zone: f, beta.kubernetes.io/os: linux, example.com/g: h}}
  - get node 200 as=system:node:$name group=system:nodes
  - get node 403 as=system:node:$name group=system:nodes message name=other
  - list node 403 as=system:node:$name group=system:nodes message
  - list node 200 as=system:node:$name group=system:nodes fieldSelector=metadata.name=$name
  - merge node 403 as=system:node:$name group=system:nodes message: {spec.taints: []}
  - merge node 403 as=system:node:$name group=system:nodes message: {metadata.ownerReferences: [*owner]}
  - merge node/status 403 as=system:node:$name group=system:nodes message: {metadata.labels: {node-role.kubernetes.io/worker: ""}}
  - merge node/status 200 as=system:node:$name group=system:nodes: {status.capacity.cpu: "1"}
  - merge node 200 as=system:node:$name group=system:nodes: {spec.unschedulable: true}
  - delete node 403 as=system:node:$name group=system:nodes message
node/leaves-other-nodes-alone:
  - create node 201 name=$name-other
  - merge node any as=system:node:$name group=system:nodes message name=$name-other: {spec.unschedulable: true}
  - merge node/status any as=system:node:$name group=system:nodes message name=$name-other: {status.capacity.cpu: "1"}
node/own-pods:
  - create idle 201: {spec.nodeName: $name, spec.resourceClaims: [{name: a, resourceClaimTemplateName: a}]}
  - create idle 201 name=$name-other: {spec.nodeName: other}
  - get idle 200 as=system:node:$name group=system:nodes retry
  - get idle 403 as=system:node:$name group=system:nodes message name=$name-other
  - list idle 403 as=system:node:$name group=system:nodes message
  - list idle 200 as=system:node:$name group=system:nodes fieldSelector=spec.nodeName=$name
  - merge idle 403 as=system:node:$name group=system:nodes message: {metadata.labels.a: b}
  - merge idle/status 200 as=system:node:$name group=system:nodes: {status.message: a}
  - merge idle/status 403 as=system:node:$name group=system:nodes message: {metadata.labels.a: b}
  - merge idle/status 403 as=system:node:$name group=system:nodes message: {status.resourceClaimStatuses: [{name: a, resourceClaimName: b}]}
  - merge idle/status 403 as=system:node:$name group=system:nodes message: {status.extendedResourceClaimStatus: {resourceClaimName: b, requestMappings: [{containerName: app, resourceName: example.com/a, requestName: a}]}}
  - merge idle/status 403 as=system:node:$name group=system:nodes message name=$name-other: {status.message: a}
  - create idle/eviction 403 as=system:node:$name group=system:nodes message name=$name-other bare: &eviction {apiVersion: policy/v1, kind: Eviction}
  - create idle/eviction 201 as=system:node:$name group=system:nodes dryRun=All bare: *eviction
  - delete idle 403 as=system:node:$name group=system:nodes message name=$name-other
  - delete idle 200 as=system:node:$name group=system:nodes
node/mirror-pods:
  - create node 201
  - pause
  - create idle 403 as=system:node:$name group=system:nodes message: {spec.nodeName: $name}
  - create idle 403 as=system:node:$name group=system:nodes message: {metadata.annotations: &mirror {kubernetes.io/config.mirror: a}, spec.nodeName: other}
  - create idle 403 as=system:node:$name group=system:nodes message: {metadata.annotations: *mirror, spec.nodeName: $name}
  - create idle 403 as=system:node:$name group=system:nodes message: {metadata.annotations: *mirror, spec.nodeName: $name, metadata.ownerReferences: [*owner]}
  - create idle 403 as=system:node:$name group=system:nodes message: {metadata.annotations: *mirror, spec.nodeName: $name, metadata.ownerReferences: [*owner, {apiVersion: v1, kind: Node, name: c, uid: d}]}
  - create idle 403 as=system:node:$name group=system:nodes message: {metadata.annotations: *mirror, spec.nodeName: $name, metadata.ownerReferences: [{apiVersion: v1, kind: Node, name: $name, uid: $last.metadata.uid}]}
  - create idle 403 as=system:node:$name group=system:nodes message: {metadata.annotations: *mirror, spec.nodeName: $name, metadata.ownerReferences: [{apiVersion: v1, kind: Node, name: $name, uid: b, controller: true}]}
  - create idle 403 as=system:node:$name group=system:nodes message: {metadata.annotations: *mirror, spec.nodeName: $name, metadata.ownerReferences: [{apiVersion: v1, kind: Node, name: $name, uid: $last.metadata.uid, controller: true, blockOwnerDeletion: true}]}
  - create idle 403 as=system:node:$name group=system:nodes message: {metadata.annotations: *mirror, spec.nodeName: $name, metadata.ownerReferences: &node [{apiVersion: v1, kind: Node, name: $name, uid: $last.metadata.uid, controller: true}], spec.volumes: [{name: v, configMap: {name: a}}]}
  - create idle 403 as=system:node:$name group=system:nodes message: {metadata.annotations: *mirror, spec.nodeName: $name, metadata.ownerReferences: *node, spec.volumes: [{name: v, persistentVolumeClaim: {claimName: a}}]}
  - create idle 403 as=system:node:$name group=system:nodes message: {metadata.annotations: *mirror, spec.nodeName: $name, metadata.ownerReferences: *node, spec.resourceClaims: [{name: a, resourceClaimName: a}]}
  - create idle 403 as=system:node:$name group=system:nodes message: {metadata.annotations: *mirror, spec.nodeName: $name, metadata.ownerReferences: *node, spec.volumes: [{name: v, csi: {driver: a}}]}
  - create idle 403 as=system:node:$name group=system:nodes message: {metadata.annotations: *mirror, spec.nodeName: $name, metadata.ownerReferences: *node, spec.volumes: [{name: v, projected: {sources: [{clusterTrustBundle: {name: a, path: b}}]}}]}
  - create idle 403 as=system:node:$name group=system:nodes message: {metadata.annotations: *mirror, spec.nodeName: $name, metadata.ownerReferences: *node, spec.imagePullSecrets: [{name: a}]}
  - create idle 201 as=system:node:$name group=system:nodes: {metadata.annotations: *mirror, spec.nodeName: $name, metadata.ownerReferences: *node}
node/what-its-pods-use:
  - create secret 201
  - create cm 201
  - create pvc 201
  - create pv 201: {spec.claimRef: {namespace: $ns, name: $name}, spec.hostPath: null, spec.csi: {driver: a, volumeHandle: b, nodePublishSecretRef: {namespace: $ns, name: $name-csi}, controllerPublishSecretRef: {namespace: $ns, name: $name-controller}}}
  - create sa 201
  - create claim 201
  - get secret 403 as=system:node:$name group=system:nodes message
  - create idle 201:
      spec.nodeName: $name
      spec.serviceAccountName: $name
      spec.resourceClaims: [{name: a, resourceClaimName: $name}]
      spec.volumes: [{name: a, secret: {secretName: $name}}, {name: b, persistentVolumeClaim: {claimName: $name}}]
      C.envFrom: [{configMapRef: {name: $name}}]
  - get secret 200 as=system:node:$name group=system:nodes retry
  - get secret 404 as=system:node:$name group=system:nodes message retry name=$name-csi
  - get secret 403 as=system:node:$name group=system:nodes message name=$name-controller
  - list secret 403 as=system:node:$name group=system:nodes message
  - list secret 200 as=system:node:$name group=system:nodes fieldSelector=metadata.name=$name
  - merge secret 403 as=system:node:$name group=system:nodes message: {metadata.labels.a: b}
  - get cm 200 as=system:node:$name group=system:nodes
  - get pvc 200 as=system:node:$name group=system:nodes
  - get pv 200 as=system:node:$name group=system:nodes
  - get sa 200 as=system:node:$name group=system:nodes
  - get claim 200 as=system:node:$name group=system:nodes
  - list pvc 403 as=system:node:$name group=system:nodes message fieldSelector=metadata.name=$name
  - merge pvc 403 as=system:node:$name group=system:nodes message: {metadata.labels.a: b}
  - merge pvc/status 200 as=system:node:$name group=system:nodes: {status.capacity.storage: 1Gi}
  - merge pvc/status 403 as=system:node:$name group=system:nodes: {status.phase: Bound}
  - create sa/token 403 as=system:node:$name group=system:nodes message bare: &token {apiVersion: authentication.k8s.io/v1, kind: TokenRequest}
  - create sa/token 403 as=system:node:$name group=system:nodes message bare: {<<: *token, spec.boundObjectRef: {apiVersion: v1, kind: Pod, name: $name}}
  - create sa/token 403 as=system:node:$name group=system:nodes message bare: {<<: *token, spec.boundObjectRef: {apiVersion: v1, kind: Pod, name: $name, uid: a}}
  - create sa/token 403 as=system:node:$name group=system:nodes message bare name=default: *token
  - get idle 200
  - create sa/token 403 as=system:node:$name group=system:nodes message bare: {<<: *token, spec.audiences: [vault], spec.boundObjectRef: &pod {apiVersion: v1, kind: Pod, name: $name, uid: $last.metadata.uid}}
  - create sa/token 403 as=system:node:$name group=system:nodes message bare: {<<: *token, spec.audiences: [a, b], spec.boundObjectRef: *pod}
  - create sa/token 201 as=system:node:$name group=system:nodes bare ignore=status: {<<: *token, spec.boundObjectRef: *pod}
node/own-objects:
  - create csinode 403 as=system:node:$name group=system:nodes message name=other
  - create csinode 201 as=system:node:$name group=system:nodes
  - list csinode 403 as=system:node:$name group=system:nodes message
  - create attachment 201: {spec.nodeName: $name}
  - get attachment 200 as=system:node:$name group=system:nodes retry
  - get attachment 403 as=system:node:$name group=system:nodes message name=other
  - create resourceslice 403 as=system:node:$name group=system:nodes message
  - create resourceslice 201 as=system:node:$name group=system:nodes: {spec.allNodes: null, spec.nodeName: $name}
  - get resourceslice 200 as=system:node:$name group=system:nodes retry
  - list resourceslice 403 as=system:node:$name group=system:nodes message
  - list resourceslice 200 as=system:node:$name group=system:nodes fieldSelector=spec.nodeName=$name
  - create lease 403 as=system:node:$name group=system:nodes message
  - create csr 201 as=system:node:$name group=system:nodes ignore=spec.extra
  - create csr 403 as=system:node:$name group=system:nodes message: {spec.signerName: kubernetes.io/kubelet-serving}
  - create podcert 403 as=system:node:$name group=system:nodes message
  - list podcert 403 as=system:node:$name group=system:nodes message
  - create event 201 as=system:node:$name group=system:nodes
  - get svc 404 as=system:node:$name group=system:nodes message
  - get deploy 403 as=system:node:$name group=system:nodes message
node/lease:
  - create review 201: {spec: {user: "system:node:$name", groups: ["system:nodes"], resourceAttributes: {group: coordination.k8s.io, resource: leases, verb: get, namespace: kube-node-lease, name: "$name"}}}
  - create review 201: {spec: {user: "system:node:$name", groups: ["system:nodes"], resourceAttributes: {group: coordination.k8s.io, resource: leases, verb: create, namespace: kube-node-lease, name: ""}}}
  - create review 201: {spec: {user: "system:node:$name", groups: ["system:nodes"], resourceAttributes: {group: coordination.k8s.io, resource: leases, verb: update, namespace: kube-node-lease, name: "other"}}}
  - create review 201: {spec: {user: "system:node:$name", groups: ["system:nodes"], resourceAttributes: {group: coordination.k8s.io, resource: leases, verb: list, namespace: kube-node-lease, name: ""}}}
node/needs-name-and-group:
  - get svc 403 as=system:node:$name message
  - get svc 403 as=$name group=system:nodes message
