apiVersion: apps/v1
kind: Deployment
metadata: {name: web}
spec:
  replicas: 3
  selector: {matchLabels: {app: web}}
  template:
    metadata:
      labels: {app: web}
    spec:
      containers: [{name: web, image: nginx, resources: {requests: {cpu: "20"}}}]
---
apiVersion: v1
kind: Pod
metadata: {name: picky}
spec:
  nodeSelector: {disk: ssd}
  containers: [{name: app, image: nginx}]
---
apiVersion: v1
kind: Secret
metadata: {name: login}
stringData: {password: hunter2}
---
apiVersion: v1
kind: Pod
metadata:
  name: markup
  annotations:
    note: </script><img src=x onerror=document.write(1)>
    minicp.dev/log: <img src=x onerror=document.write(1)>
spec:
  containers: [{name: app, image: nginx, envFrom: [{secretRef: {name: login}}]}]
