apiVersion: admissionregistration.k8s.io/v1
kind: MutatingWebhookConfiguration
metadata: {name: operator}
webhooks:
- name: default.operator.example.com
  admissionReviewVersions: [v1]
  sideEffects: None
  clientConfig:
    service: {namespace: "{{ .Release.Namespace }}", name: operator, path: /mutating}
    # The operator would replace this placeholder.
    caBundle: Cg==
  rules: [{apiGroups: [cert-manager.io, postgresql.cnpg.io], apiVersions: ["*"], resources: [certificates, clusters], operations: [CREATE, UPDATE]}]
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingWebhookConfiguration
metadata: {name: operator}
webhooks:
- name: check.operator.example.com
  admissionReviewVersions: [v1]
  sideEffects: None
  clientConfig:
    service: {namespace: "{{ .Release.Namespace }}", name: operator, path: /validating}
  rules: [{apiGroups: [cert-manager.io, postgresql.cnpg.io], apiVersions: ["*"], resources: [certificates, clusters], operations: [CREATE, UPDATE]}]
