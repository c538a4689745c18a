apiVersion: minicp.dev/v1alpha1
kind: Cluster
nodePools:
- {name: general, count: 40, capacity: {cpu: "16", memory: 64Gi}}
