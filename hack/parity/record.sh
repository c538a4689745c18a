#!/usr/bin/env bash
# record.sh [tables | answers [PROFILE...]] writes again what minicp has from running API servers. Without arguments it writes all.
#   tables    the feature gates, the default roles and the older schemas of each version
#   answers   the parity tests' answers, for the default settings and each profile in testdata/profiles.json
# It needs what with-reference.sh does, kubectl and jq. The versions are that of kube-apiserver and the three before it.
set -euo pipefail
cd "$(dirname "$0")/../.."

here=hack/parity internal=controlplane/internal
newest=$(kube-apiserver --version | cut -d. -f2)
oldest=$((newest - 3))
command -v "kube-apiserver-1.$oldest" >/dev/null || { echo "$0: put the real kube-apiserver of 1.$oldest on the PATH as kube-apiserver-1.$oldest" >&2; exit 1; }
out=$(mktemp -d)
trap 'rm -rf "$out"' EXIT

tables() {
  local minor
  for ((minor = oldest; minor <= newest; minor++)); do
    REFERENCE_VERSION=1.$minor $here/with-reference.sh bash -ec "
      $here/gates.sh >$out/gates.$minor
      $here/roles.sh >$out/roles.$minor
      kubectl --kubeconfig \"\$REFERENCE\" get --raw /openapi/v2 | jq '{minor: $minor, definitions}' >$out/schemas.$minor"
  done
  jq -rsf $here/gates.jq "$out"/gates.* | gofmt >internal/features/gates.go
  jq -rsf $here/schemas.jq "$out"/schemas.* >$internal/olderapi/schemas.json
  rm -f $internal/bootstrap/roles*.yaml
  jq -rsf $here/roles.jq "$out/roles.$newest" >$internal/bootstrap/roles.yaml
  for ((minor = oldest; minor < newest; minor++)); do
    jq -rsf $here/roles.jq "$out/roles.$newest" "$out/roles.$minor" >"$internal/bootstrap/roles-1.$minor.yaml"
  done
}

# A profile's answers are stored as differences from the default's, so the default comes first.
answers() {
  local profiles=$PWD/$internal/parity/testdata/profiles.json name names=("$@")
  (($#)) || names=(default $(jq -r 'keys[]' "$profiles"))
  [[ -n ${PARITY_TEST:-} ]] || go test -c -o "$out/parity.test" ./$internal/parity
  for name in "${names[@]}"; do
    echo "recording $name"
    REFERENCE_VERSION=$(jq -r --arg name "$name" '.[$name].version // ""' "$profiles") \
      REFERENCE_GATES=$(jq -r --arg name "$name" '.[$name].gates // {} | [to_entries[] | "\(.key)=\(.value)"] | join(",")' "$profiles") \
      $here/with-reference.sh bash -ec "cd $internal/parity
        ${PARITY_TEST:-$out/parity.test} -test.run '^Test(Cases|Discovery|DefaultRoles|Mutations)$' -profile $name -record \"\$REFERENCE\""
  done
}

case ${1:-} in
  tables | answers) "$@" ;;
  *) tables; answers ;;
esac
