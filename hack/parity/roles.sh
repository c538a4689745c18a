#!/usr/bin/env bash
# Prints the default roles and bindings of the API server in $REFERENCE, as bootstrap/roles.yaml has them. It needs kubectl and jq.
set -euo pipefail

echo "# Kubernetes' default roles and bindings. \`make record\` writes this file from a running kube-apiserver."
echo "# The label and the annotation that they all have are added when it is loaded."
for kind in clusterRoles clusterRoleBindings roles roleBindings; do
  echo "$kind:"
  kubectl --kubeconfig "$REFERENCE" get "$kind" --all-namespaces --selector kubernetes.io/bootstrapping=rbac-defaults --output json | jq -r '
    def flow:
      if type == "object" then "{" + ([to_entries[] | select(.value != {}) | "\(.key): \(.value | flow)"] | join(", ")) + "}"
      elif type == "array" then "[" + (map(flow) | join(", ")) + "]"
      elif test("^[A-Za-z][A-Za-z0-9./-]*$") and . != "true" then .
      else tojson end;
    .items[]
    | "- metadata: " + (.metadata | {name} + (if .namespace then {namespace} else {} end) + {labels: (.labels | del(."kubernetes.io/bootstrapping"))} | flow),
      (select(.aggregationRule) | "  aggregationRule: " + (.aggregationRule | flow)),
      (select(.rules and (.aggregationRule | not)) | "  rules:", "  - " + (.rules[] | flow)),
      (select(.roleRef) | "  roleRef: " + (.roleRef | del(.apiGroup) | flow)),
      (select(.subjects) | "  subjects: " + (.subjects | flow))'
done
