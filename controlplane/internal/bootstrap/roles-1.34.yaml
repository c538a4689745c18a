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
- metadata: {name: "system:aggregate-to-edit", labels: {rbac.authorization.k8s.io/aggregate-to-edit: "true"}}
  rules:
  - {apiGroups: [""], resources: [pods/attach, pods/exec, pods/portforward, pods/proxy, secrets, services/proxy], verbs: [get, list, watch]}
  - {apiGroups: [""], resources: [serviceaccounts], verbs: [impersonate]}
  - {apiGroups: [""], resources: [pods, pods/attach, pods/exec, pods/portforward, pods/proxy], verbs: [create, delete, deletecollection, patch, update]}
  - {apiGroups: [""], resources: [pods/eviction], verbs: [create]}
  - {apiGroups: [""], resources: [configmaps, events, persistentvolumeclaims, replicationcontrollers, replicationcontrollers/scale, secrets, serviceaccounts, services, services/proxy], verbs: [create, delete, deletecollection, patch, update]}
  - {apiGroups: [""], resources: [serviceaccounts/token], verbs: [create]}
  - {apiGroups: [apps], resources: [daemonsets, deployments, deployments/rollback, deployments/scale, replicasets, replicasets/scale, statefulsets, statefulsets/scale], verbs: [create, delete, deletecollection, patch, update]}
  - {apiGroups: [autoscaling], resources: [horizontalpodautoscalers], verbs: [create, delete, deletecollection, patch, update]}
  - {apiGroups: [batch], resources: [cronjobs, jobs], verbs: [create, delete, deletecollection, patch, update]}
  - {apiGroups: [extensions], resources: [daemonsets, deployments, deployments/rollback, deployments/scale, ingresses, networkpolicies, replicasets, replicasets/scale, replicationcontrollers/scale], verbs: [create, delete, deletecollection, patch, update]}
  - {apiGroups: [policy], resources: [poddisruptionbudgets], verbs: [create, delete, deletecollection, patch, update]}
  - {apiGroups: [networking.k8s.io], resources: [ingresses, networkpolicies], verbs: [create, delete, deletecollection, patch, update]}
  - {apiGroups: [coordination.k8s.io], resources: [leases], verbs: [create, delete, deletecollection, get, list, patch, update, watch]}
  - {apiGroups: [resource.k8s.io], resources: [resourceclaims, resourceclaimtemplates], verbs: [create, delete, deletecollection, patch, update]}
- metadata: {name: "system:aggregate-to-view", labels: {rbac.authorization.k8s.io/aggregate-to-view: "true"}}
  rules:
  - {apiGroups: [""], resources: [configmaps, endpoints, persistentvolumeclaims, persistentvolumeclaims/status, pods, replicationcontrollers, replicationcontrollers/scale, serviceaccounts, services, services/status], verbs: [get, list, watch]}
  - {apiGroups: [""], resources: [bindings, events, limitranges, namespaces/status, pods/log, pods/status, replicationcontrollers/status, resourcequotas, resourcequotas/status], verbs: [get, list, watch]}
  - {apiGroups: [""], resources: [namespaces], verbs: [get, list, watch]}
  - {apiGroups: [discovery.k8s.io], resources: [endpointslices], verbs: [get, list, watch]}
  - {apiGroups: [apps], resources: [controllerrevisions, daemonsets, daemonsets/status, deployments, deployments/scale, deployments/status, replicasets, replicasets/scale, replicasets/status, statefulsets, statefulsets/scale, statefulsets/status], verbs: [get, list, watch]}
  - {apiGroups: [autoscaling], resources: [horizontalpodautoscalers, horizontalpodautoscalers/status], verbs: [get, list, watch]}
  - {apiGroups: [batch], resources: [cronjobs, cronjobs/status, jobs, jobs/status], verbs: [get, list, watch]}
  - {apiGroups: [extensions], resources: [daemonsets, daemonsets/status, deployments, deployments/scale, deployments/status, ingresses, ingresses/status, networkpolicies, replicasets, replicasets/scale, replicasets/status, replicationcontrollers/scale], verbs: [get, list, watch]}
  - {apiGroups: [policy], resources: [poddisruptionbudgets, poddisruptionbudgets/status], verbs: [get, list, watch]}
  - {apiGroups: [networking.k8s.io], resources: [ingresses, ingresses/status, networkpolicies], verbs: [get, list, watch]}
  - {apiGroups: [resource.k8s.io], resources: [resourceclaims, resourceclaims/status, resourceclaimtemplates], verbs: [get, list, watch]}
- metadata: {name: "system:controller:expand-controller"}
  rules:
  - {apiGroups: [""], resources: [persistentvolumes], verbs: [get, list, patch, update, watch]}
  - {apiGroups: [""], resources: [persistentvolumeclaims/status], verbs: [patch, update]}
  - {apiGroups: [""], resources: [persistentvolumeclaims], verbs: [get, list, watch]}
  - {apiGroups: ["", events.k8s.io], resources: [events], verbs: [create, patch, update]}
  - {apiGroups: [""], resources: [services], verbs: [get]}
- metadata: {name: "system:controller:node-controller"}
  rules:
  - {apiGroups: [""], resources: [nodes], verbs: [delete, get, list, patch, update, watch]}
  - {apiGroups: [""], resources: [nodes/status], verbs: [patch, update]}
  - {apiGroups: [""], resources: [pods/status], verbs: [patch, update]}
  - {apiGroups: [""], resources: [pods], verbs: [delete, get, list, watch]}
  - {apiGroups: ["", events.k8s.io], resources: [events], verbs: [create, patch, update]}
- metadata: {name: "system:controller:persistent-volume-binder"}
  rules:
  - {apiGroups: [""], resources: [persistentvolumes], verbs: [create, delete, get, list, update, watch]}
  - {apiGroups: [""], resources: [persistentvolumes/status], verbs: [update]}
  - {apiGroups: [""], resources: [persistentvolumeclaims], verbs: [get, list, update, watch]}
  - {apiGroups: [""], resources: [persistentvolumeclaims/status], verbs: [update]}
  - {apiGroups: [""], resources: [pods], verbs: [create, delete, get, list, watch]}
  - {apiGroups: [storage.k8s.io], resources: [storageclasses], verbs: [get, list, watch]}
  - {apiGroups: [""], resources: [nodes], verbs: [list, watch]}
  - {apiGroups: ["", events.k8s.io], resources: [events], verbs: [create, patch, update]}
  - {apiGroups: [""], resources: [events], verbs: [watch]}
  - {apiGroups: [""], resources: [services], verbs: [get]}
- metadata: {name: "system:controller:pvc-protection-controller"}
  rules:
  - {apiGroups: [""], resources: [persistentvolumeclaims], verbs: [get, list, update, watch]}
  - {apiGroups: [""], resources: [pods], verbs: [get, list, watch]}
  - {apiGroups: ["", events.k8s.io], resources: [events], verbs: [create, patch, update]}
- metadata: {name: "system:controller:resource-claim-controller"}
  rules:
  - {apiGroups: [""], resources: [pods], verbs: [get, list, watch]}
  - {apiGroups: [""], resources: [pods/finalizers], verbs: [update]}
  - {apiGroups: [resource.k8s.io], resources: [resourceclaims], verbs: [create, delete, get, list, watch]}
  - {apiGroups: [resource.k8s.io], resources: [resourceclaims, resourceclaims/status], verbs: [patch, update]}
  - {apiGroups: [""], resources: [pods/status], verbs: [patch, update]}
  - {apiGroups: ["", events.k8s.io], resources: [events], verbs: [create, patch, update]}
- metadata: {name: "system:controller:statefulset-controller"}
  rules:
  - {apiGroups: [""], resources: [pods], verbs: [list, watch]}
  - {apiGroups: [apps], resources: [statefulsets], verbs: [get, list, watch]}
  - {apiGroups: [apps], resources: [statefulsets/status], verbs: [update]}
  - {apiGroups: [apps], resources: [statefulsets/finalizers], verbs: [update]}
  - {apiGroups: [""], resources: [pods], verbs: [create, delete, get, patch, update]}
  - {apiGroups: [apps], resources: [controllerrevisions], verbs: [create, delete, get, list, patch, update, watch]}
  - {apiGroups: [""], resources: [persistentvolumeclaims], verbs: [create, get, list, watch]}
  - {apiGroups: ["", events.k8s.io], resources: [events], verbs: [create, patch, update]}
  - {apiGroups: [""], resources: [persistentvolumeclaims], verbs: [delete, update]}
  - {apiGroups: [""], resources: [pods/finalizers], verbs: [update]}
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
  - {apiGroups: [""], resources: [events], verbs: [create, patch, update]}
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
- metadata: {name: "system::leader-locking-kube-controller-manager", namespace: kube-system}
  rules:
  - {apiGroups: [""], resources: [configmaps], verbs: [watch]}
  - {apiGroups: [""], resourceNames: [kube-controller-manager], resources: [configmaps], verbs: [get, update]}
  - {apiGroups: [coordination.k8s.io], resources: [leases], verbs: [create, get, list, update, watch]}
  - {apiGroups: [coordination.k8s.io], resources: [leasecandidates], verbs: [create, get, list, update, watch]}
- metadata: {name: "system::leader-locking-kube-scheduler", namespace: kube-system}
  rules:
  - {apiGroups: [""], resources: [configmaps], verbs: [watch]}
  - {apiGroups: [""], resourceNames: [kube-scheduler], resources: [configmaps], verbs: [get, update]}
  - {apiGroups: [coordination.k8s.io], resources: [leases], verbs: [create, get, list, update, watch]}
  - {apiGroups: [coordination.k8s.io], resources: [leasecandidates], verbs: [create, get, list, update, watch]}
roleBindings:
