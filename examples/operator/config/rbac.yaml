apiVersion: v1
kind: Namespace
metadata: {name: operator}
---
apiVersion: v1
kind: ServiceAccount
metadata: {namespace: operator, name: operator}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {name: database-operator}
rules:
  - {apiGroups: [example.com], resources: [databases], verbs: [get, watch, list]}
  - {apiGroups: [example.com], resources: [databases/status], verbs: [update]}
  - {apiGroups: [apps], resources: [statefulsets], verbs: [watch, list, create, update]}
  - {apiGroups: [""], resources: [pods], verbs: [watch, list]}
  - {apiGroups: [batch], resources: [jobs], verbs: [create]}
  - {apiGroups: [coordination.k8s.io], resources: [leases], verbs: [get, create, update]}
  - {apiGroups: [""], resources: [events], verbs: [create]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata: {name: database-operator}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: database-operator}
subjects: [{kind: ServiceAccount, namespace: operator, name: operator}]
