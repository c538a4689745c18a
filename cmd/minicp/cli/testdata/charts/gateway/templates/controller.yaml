apiVersion: apps/v1
kind: Deployment
metadata: {name: gateway, labels: {app: gateway}}
spec:
  selector: {matchLabels: {app: gateway}}
  template:
    metadata: {labels: {app: gateway}}
    spec:
      containers:
      - name: server
        image: "gateway:{{ .Values.tag }}"
        ports: [{name: https, containerPort: 9443}]
        readinessProbe: {httpGet: {path: /readyz, port: https}, initialDelaySeconds: 20}
        volumeMounts: [{name: tls, mountPath: /tls}]
      volumes: [{name: tls, secret: {secretName: gateway-admission}}]
---
apiVersion: v1
kind: Service
metadata: {name: gateway}
spec:
  selector: {app: gateway}
  ports: [{port: 443, targetPort: https}]
