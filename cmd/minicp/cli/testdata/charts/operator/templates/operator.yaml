apiVersion: apps/v1
kind: Deployment
metadata: {name: operator, labels: {app: operator}}
spec:
  selector: {matchLabels: {app: operator}}
  template:
    metadata: {labels: {app: operator}}
    spec:
      containers:
      - name: server
        image: "operator:{{ .Values.tag }}"
        ports: [{name: https, containerPort: 9443}]
        readinessProbe: {httpGet: {path: /readyz, port: https}, initialDelaySeconds: 20}
        volumeMounts: [{name: tls, mountPath: /tls}]
      volumes: [{name: tls, secret: {secretName: operator-tls}}]
---
apiVersion: v1
kind: Service
metadata: {name: operator}
spec:
  selector: {app: operator}
  ports: [{port: 443, targetPort: https}]
