# Stands in for CloudNativePG, in two steps that chain through `when`.
# First a Cluster gets its credentials and its Service.
apiVersion: minicp.dev/v1alpha1
kind: ObjectBehavior
metadata: {name: database-create}
spec:
  resource: clusters.postgresql.cnpg.io
  conditions: [{type: Ready, status: "False", reason: ClusterIsNotReady}]
  status:
    phase: Setting up primary
    instances: ${object.spec.?instances.orValue(1)}
  create:
  - apiVersion: v1
    kind: Secret
    metadata:
      name: ${object.metadata.name}-app
    type: kubernetes.io/basic-auth
    stringData:
      username: app
      password: simulated
      dbname: app
      host: ${object.metadata.name}-rw
      port: "5432"
      uri: postgresql://app:simulated@${object.metadata.name}-rw.${object.metadata.namespace}:5432/app
  - apiVersion: v1
    kind: Service
    metadata:
      name: ${object.metadata.name}-rw
    spec:
      ports: [{name: postgres, port: 5432}]
---
# A second later it is healthy.
apiVersion: minicp.dev/v1alpha1
kind: ObjectBehavior
metadata: {name: database-ready}
spec:
  resource: clusters.postgresql.cnpg.io
  when: object.?status.?phase.orValue("") == "Setting up primary"
  after: 1s
  conditions: [{type: Ready, status: "True", reason: ClusterIsReady}]
  status:
    phase: Cluster in healthy state
    readyInstances: ${object.status.instances}
    currentPrimary: ${object.metadata.name}-1
