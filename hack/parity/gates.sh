#!/usr/bin/env bash
# Prints the feature gates of the API server in $REFERENCE as JSON, for gates.jq. Run it through with-reference.sh.
# Stages and defaults are in the server's metrics. Locks and dependencies show only in the errors of its flag.
set -euo pipefail

gates=$(kubectl --kubeconfig "$REFERENCE" get --raw /metrics | jq -Rn '[inputs
  | capture("^kubernetes_feature_enabled.name=\"(?<name>\\w+)\",stage=\"(?<stage>\\w*)\". (?<on>\\d)")
  | select(.name != "AllAlpha" and .name != "AllBeta") | .on = (.on == "1")]')

# errors prints what kube-apiserver says to the gates that a jq filter picks. Without etcd, it never starts.
errors() {
  # shellcheck disable=SC2086 # the command has flags
  $REFERENCE_COMMAND --cert-dir "$(dirname "$REFERENCE")" --bind-address 127.0.0.1 --advertise-address 127.0.0.1 \
    --feature-gates "$(jq -r "[$1] | join(\",\")" <<<"$gates")" 2>&1 || true
}

locked=$(errors '.[] | "\(.name)=\(.on | not)"' | jq -Rn '[inputs | scan("gate (\\w+) to \\w+, feature is locked")[0]]')
gates=$(jq --argjson locked "$locked" 'map(.locked = IN(.name; $locked[]))' <<<"$gates")

# Any two indexes differ in some bit, so some round has the first gate on and the second off.
for bit in 1 2 4 8 16 32 64 128 256; do
  for set in 0 1; do
    errors "map(select(.locked | not)) | to_entries[] | \"\(.value.name)=\((.key / $bit | floor) % 2 == $set)\""
  done
done | jq -Rn --argjson gates "$gates" --argjson version "$(kubectl --kubeconfig "$REFERENCE" get --raw /version)" '{
  minor: ($version.emulationMinor | tonumber),
  patch: (if $version.emulationMinor == $version.minor then $version.gitVersion | split(".")[2] | tonumber else 0 end),
  gates: ($gates | INDEX(.name)),
  needs: [inputs | scan("(\\w+) is enabled, but depends on features that are disabled: \\[([\\w ]+)") | [.[0]] + (.[1] / " " | .[] | [.])] | unique
}'
