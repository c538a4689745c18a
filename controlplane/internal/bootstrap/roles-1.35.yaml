# How this version's default roles and bindings differ from roles.yaml. `make record` writes this file.
absent:
- clusterRoles//system:cluster-trust-bundle-discovery
- clusterRoles//system:controller:device-taint-eviction-controller
- clusterRoles//system:controller:kube-apiserver-serving-clustertrustbundle-publisher
- clusterRoles//system:controller:podcertificaterequestcleaner
- clusterRoles//system:controller:storage-version-migrator-controller
- clusterRoleBindings//system:cluster-trust-bundle-discovery
- clusterRoleBindings//system:controller:device-taint-eviction-controller
- clusterRoleBindings//system:controller:kube-apiserver-serving-clustertrustbundle-publisher
- clusterRoleBindings//system:controller:podcertificaterequestcleaner
- clusterRoleBindings//system:controller:storage-version-migrator-controller
clusterRoles:
- metadata: {name: "system:controller:resource-claim-controller"}
  rules:
  - {apiGroups: [""], resources: [pods], verbs: [get, list, watch]}
  - {apiGroups: [""], resources: [pods/finalizers], verbs: [update]}
  - {apiGroups: [resource.k8s.io], resources: [resourceclaims], verbs: [create, delete, get, list, watch]}
  - {apiGroups: [resource.k8s.io], resources: [resourceclaims, resourceclaims/status], verbs: [patch, update]}
  - {apiGroups: [""], resources: [pods/status], verbs: [patch, update]}
  - {apiGroups: ["", events.k8s.io], resources: [events], verbs: [create, patch, update]}
- metadata: {name: "system:kube-scheduler"}
  rules:
  - {apiGroups: ["", events.k8s.io], resources: [events], verbs: [create, patch, update]}
  - {apiGroups: [coordination.k8s.io], resources: [leases], verbs: [create]}
  - {apiGroups: [coordination.k8s.io], resourceNames: [kube-scheduler], resources: [leases], verbs: [get, list, update, watch]}
  - {apiGroups: [coordination.k8s.io], resources: [leasecandidates], verbs: [create, delete, deletecollection, get, list, patch, update, watch]}
  - {apiGroups: [""], resources: [nodes], verbs: [get, list, watch]}
  - {apiGroups: [""], resources: [pods], verbs: [delete, get, list, watch]}
  - {apiGroups: [""], resources: [bindings, pods/binding], verbs: [create]}
  - {apiGroups: [""], resources: [pods/status], verbs: [patch, update]}
  - {apiGroups: [""], resources: [replicationcontrollers, services], verbs: [get, list, watch]}
  - {apiGroups: [apps, extensions], resources: [replicasets], verbs: [get, list, watch]}
  - {apiGroups: [apps], resources: [statefulsets], verbs: [get, list, watch]}
  - {apiGroups: [policy], resources: [poddisruptionbudgets], verbs: [get, list, watch]}
  - {apiGroups: [""], resources: [persistentvolumeclaims, persistentvolumes], verbs: [get, list, watch]}
  - {apiGroups: [authentication.k8s.io], resources: [tokenreviews], verbs: [create]}
  - {apiGroups: [authorization.k8s.io], resources: [subjectaccessreviews], verbs: [create]}
  - {apiGroups: [storage.k8s.io], resources: [csinodes], verbs: [get, list, watch]}
  - {apiGroups: [storage.k8s.io], resources: [volumeattachments], verbs: [get, list, watch]}
  - {apiGroups: [""], resources: [namespaces], verbs: [get, list, watch]}
  - {apiGroups: [storage.k8s.io], resources: [csidrivers], verbs: [get, list, watch]}
  - {apiGroups: [storage.k8s.io], resources: [csistoragecapacities], verbs: [get, list, watch]}
  - {apiGroups: [resource.k8s.io], resources: [deviceclasses], verbs: [get, list, watch]}
  - {apiGroups: [resource.k8s.io], resources: [resourceclaims], verbs: [get, list, patch, update, watch]}
  - {apiGroups: [resource.k8s.io], resources: [resourceclaims/status], verbs: [get, list, patch, update, watch]}
  - {apiGroups: [""], resources: [pods/finalizers], verbs: [update]}
  - {apiGroups: [resource.k8s.io], resources: [resourceslices], verbs: [get, list, watch]}
- metadata: {name: "system:monitoring"}
  rules:
  - {nonResourceURLs: ["/healthz", "/healthz/*", "/livez", "/livez/*", "/metrics", "/metrics/slis", "/readyz", "/readyz/*"], verbs: [get]}
  - {apiGroups: [""], resources: [nodes/metrics], verbs: [get]}
- metadata: {name: "system:node"}
  rules:
  - {apiGroups: [authentication.k8s.io], resources: [tokenreviews], verbs: [create]}
  - {apiGroups: [authorization.k8s.io], resources: [localsubjectaccessreviews, subjectaccessreviews], verbs: [create]}
  - {apiGroups: [""], resources: [services], verbs: [get, list, watch]}
  - {apiGroups: [""], resources: [nodes], verbs: [create, get, list, watch]}
  - {apiGroups: [""], resources: [nodes/status], verbs: [patch, update]}
  - {apiGroups: [""], resources: [nodes], verbs: [patch, update]}
  - {apiGroups: ["", events.k8s.io], resources: [events], verbs: [create, patch, update]}
  - {apiGroups: [""], resources: [pods], verbs: [get, list, watch]}
  - {apiGroups: [""], resources: [pods], verbs: [create, delete]}
  - {apiGroups: [""], resources: [pods/status], verbs: [patch, update]}
  - {apiGroups: [""], resources: [pods/eviction], verbs: [create]}
  - {apiGroups: [""], resources: [configmaps, secrets], verbs: [get, list, watch]}
  - {apiGroups: [""], resources: [persistentvolumeclaims, persistentvolumes], verbs: [get]}
  - {apiGroups: [""], resources: [endpoints], verbs: [get]}
  - {apiGroups: [certificates.k8s.io], resources: [certificatesigningrequests], verbs: [create, get, list, watch]}
  - {apiGroups: [coordination.k8s.io], resources: [leases], verbs: [create, delete, get, patch, update]}
  - {apiGroups: [storage.k8s.io], resources: [volumeattachments], verbs: [get]}
  - {apiGroups: [""], resources: [serviceaccounts/token], verbs: [create]}
  - {apiGroups: [""], resources: [persistentvolumeclaims/status], verbs: [get, patch, update]}
  - {apiGroups: [storage.k8s.io], resources: [csidrivers], verbs: [get, list, watch]}
  - {apiGroups: [storage.k8s.io], resources: [csinodes], verbs: [create, delete, get, patch, update]}
  - {apiGroups: [node.k8s.io], resources: [runtimeclasses], verbs: [get, list, watch]}
  - {apiGroups: [resource.k8s.io], resources: [resourceclaims], verbs: [get]}
  - {apiGroups: [resource.k8s.io], resources: [resourceslices], verbs: [deletecollection]}
  - {apiGroups: [""], resources: [serviceaccounts], verbs: [get]}
clusterRoleBindings:
roles:
roleBindings:
