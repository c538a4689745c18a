apiVersion: scheduling.k8s.io/v1
kind: PriorityClass
metadata: {name: urgent}
value: 1000
---
# The victim is slow to stop, so the pod stays Pending.
apiVersion: minicp.dev/v1alpha1
kind: PodBehavior
metadata: {name: slow}
spec: {stopDelay: 1h}
---
apiVersion: v1
kind: Pod
metadata: {name: victim}
spec:
  nodeName: node-0
  terminationGracePeriodSeconds: 3600
  containers: [{name: app, image: nginx, resources: {requests: {cpu: "30"}}}]
---
apiVersion: v1
kind: Pod
metadata: {name: urgent}
spec:
  priorityClassName: urgent
  nodeSelector: {kubernetes.io/hostname: node-0}
  containers: [{name: app, image: nginx, resources: {requests: {cpu: "30"}}}]
