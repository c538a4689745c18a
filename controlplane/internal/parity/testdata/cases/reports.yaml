# Public bug reports, restated.

# kubernetes/kubernetes#119112: who may point a policy or a binding at parameters.
report/policy-parameters-need-read-access:
  - create clusterrole 201: {rules: [{apiGroups: [admissionregistration.k8s.io], resources: ["*"], verbs: ["*"]}, {apiGroups: [""], resources: [configmaps], resourceNames: [open], verbs: [get]}]}
  - create clusterrolebinding 201
  - pause
  - create policy any message as=$name dryRun=All: &secrets {spec.paramKind: {apiVersion: v1, kind: Secret}}
  - create policy any message as=$name dryRun=All: {spec.paramKind: {apiVersion: example.com/v1, kind: Absent}}
  - create mutatingpolicy any message as=$name dryRun=All: *secrets
  - create policybinding any message as=$name dryRun=All: &open {spec.paramRef: {name: open, namespace: $ns, parameterNotFoundAction: Allow}}
  - create mutatingbinding any message as=$name dryRun=All: *open
  - create policy 201: {spec.paramKind: {apiVersion: v1, kind: ConfigMap}}
  - merge policy any message as=$name: {spec.failurePolicy: Ignore}
  - create policybinding any message as=$name dryRun=All: {spec.paramRef: {selector: {}, parameterNotFoundAction: Allow}}
  - create policybinding any message as=$name: *open
  - merge policybinding any message as=$name: {spec.paramRef.name: closed}
# siderolabs/talos#6750: a kubelet may not give its node a role.
report/kubelet-sets-a-role-label:
  - create node 201
  - merge node 403 message as=system:node:$name group=system:nodes: {metadata.labels: {node-role.kubernetes.io/worker: "", app.kubernetes.io/component: db}}
# kubernetes/kubernetes#122908: envFrom got round enforce-mountable-secrets.
report/env-from-an-unlisted-secret:
  - create sa 201: {metadata.annotations: {kubernetes.io/enforce-mountable-secrets: "true"}}
  - create pod 403 message dryRun=All retry=envFrom: {spec.serviceAccountName: $name, C.envFrom: [{secretRef: {name: a}}]}
# kubernetes/kubernetes#131147: a port that another manager created cannot be renumbered by applying.
report/apply-renumbers-a-port:
  - create svc 201: {P.name: http}
  - apply svc 422 message fieldManager=gitops: {P: {name: http, port: 81}}
# kubernetes/kubernetes#113482: repeated ports can be created, and not applied.
report/repeated-container-ports:
  - create deploy 201: &twice {TC.ports: [{name: p, containerPort: 93}, {name: q, containerPort: 93}]}
  - apply deploy 500 message fieldManager=gitops: *twice
  - apply deploy 200 fieldManager=gitops: {spec.minReadySeconds: 1}
# kubernetes/kubernetes#130822: parameterNotFoundAction has no default, and decides what a missing parameter does.
report/parameter-not-found:
  - create policy 201: {spec.paramKind: {apiVersion: v1, kind: Secret}}
  - create policybinding 422 message: {spec.paramRef.name: $name}
  - create policybinding 201: {spec.paramRef: {name: $name, parameterNotFoundAction: Deny}}
  - create cm 422 message dryRun=All retry=params: &checked {metadata.labels.checked: $name}
  - create secret 201
  - create cm 201 dryRun=All retry: *checked
