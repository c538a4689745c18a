# Stands in for cert-manager: an issuer is ready, and a Certificate gets its Secret.
# The Secret has the keys of a real one, but its values are not a certificate.
apiVersion: minicp.dev/v1alpha1
kind: ObjectBehavior
metadata: {name: issue-certificates}
spec:
  resource: certificates.cert-manager.io
  conditions:
  - {type: Ready, status: "True", reason: Ready, message: The certificate is simulated}
  status:
    revision: ${object.metadata.generation}
    notBefore: ${now}
    notAfter: ${now + duration(object.spec.?duration.orValue("2160h"))}
  create:
  - apiVersion: v1
    kind: Secret
    metadata:
      name: ${object.spec.secretName}
      annotations:
        cert-manager.io/certificate-name: ${object.metadata.name}
    type: kubernetes.io/tls
    stringData: {ca.crt: simulated, tls.crt: simulated, tls.key: simulated}
---
apiVersion: minicp.dev/v1alpha1
kind: ObjectBehavior
metadata: {name: ready-issuers}
spec:
  resource: issuers.cert-manager.io
  conditions: [{type: Ready, status: "True", reason: IsReady}]
---
apiVersion: minicp.dev/v1alpha1
kind: ObjectBehavior
metadata: {name: ready-cluster-issuers}
spec:
  resource: clusterissuers.cert-manager.io
  conditions: [{type: Ready, status: "True", reason: IsReady}]
