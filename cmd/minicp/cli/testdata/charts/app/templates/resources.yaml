apiVersion: cert-manager.io/v1
kind: Certificate
metadata: {name: app}
spec: {secretName: app-tls, issuerRef: {name: ca}}
---
apiVersion: postgresql.cnpg.io/v1
kind: Cluster
metadata: {name: db}
spec:
  instances: {{ .Values.instances }}
---
apiVersion: example.com/v1
kind: Monitor
metadata: {name: app}
