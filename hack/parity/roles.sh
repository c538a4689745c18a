#!/usr/bin/env bash
# Prints the default roles and bindings of the API server in $REFERENCE as JSON, for roles.jq. Run it through with-reference.sh.
set -euo pipefail

for kind in clusterRoles clusterRoleBindings roles roleBindings; do
  kubectl --kubeconfig "$REFERENCE" get "$kind" --all-namespaces --selector kubernetes.io/bootstrapping=rbac-defaults --output json | jq --arg kind "$kind" '
    {($kind): [.items[] | {
      metadata: (.metadata | {name, namespace, labels: (.labels | del(."kubernetes.io/bootstrapping"))} | with_entries(select(.value))),
      aggregationRule, rules: (if .aggregationRule then null else .rules end), roleRef, subjects
    }]}'
done | jq -s add
