apiVersion: apps/v1
kind: Deployment
metadata: {name: web-$BENCH_INDEX}
spec:
  replicas: 6
  selector: {matchLabels: {app: web-$BENCH_INDEX}}
  template:
    metadata: {labels: {app: web-$BENCH_INDEX}}
    spec: {containers: [{name: app, image: app, resources: {requests: {cpu: "500m", memory: 1Gi}}}]}
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: api-$BENCH_INDEX}
spec:
  replicas: 3
  selector: {matchLabels: {app: api-$BENCH_INDEX}}
  template:
    metadata: {labels: {app: api-$BENCH_INDEX}}
    spec: {containers: [{name: app, image: app, resources: {requests: {cpu: "2", memory: 4Gi}}}]}
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: cache-$BENCH_INDEX}
spec:
  replicas: 1
  selector: {matchLabels: {app: cache-$BENCH_INDEX}}
  template:
    metadata: {labels: {app: cache-$BENCH_INDEX}}
    spec: {containers: [{name: app, image: app, resources: {requests: {cpu: "1", memory: 24Gi}}}]}
