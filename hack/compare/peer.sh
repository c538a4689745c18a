#!/usr/bin/env bash
# The peer that minicp is measured against: upstream etcd, kube-apiserver, kube-controller-manager
# and kube-scheduler, with KWOK as the kubelets, on loopback and as fast as their flags allow.
#
#   peer.sh install                 build the programs that are missing, which can take 20 minutes
#   peer.sh up DIR [options]        start; returns when ready; the kubeconfig is DIR/kubeconfig
#       --nodes N                   KWOK nodes to create (default 3; 32 CPU, 256Gi, 110 pods each)
#       --api-only                  etcd and kube-apiserver alone, which is what envtest runs
#       --no-fsync                  etcd without fsync, as in an ephemeral minicp
#   peer.sh pids DIR                the process ids
#   peer.sh down DIR                stop it and delete DIR
# It needs Linux, go, curl, jq, openssl and python3. A program is taken from $MINICP_PEER_BIN or the
# PATH if it is there; those of Kubernetes must be of the right minor version.
set -euo pipefail

version=1.37.2
home=${MINICP_PEER_HOME:-${XDG_CACHE_HOME:-$HOME/.cache}/minicp-peer-$version}
bin=$home/bin
PATH=${MINICP_PEER_BIN:+$MINICP_PEER_BIN:}$bin:$PATH

die() { echo "peer.sh: $*" >&2; exit 1; }

install() {
  mkdir -p "$bin"
  local program missing=()
  for program in kube-apiserver kube-controller-manager kube-scheduler; do
    [[ $("$program" --version 2>/dev/null) == *" v${version%.*}."* ]] || missing+=("k8s.io/kubernetes/cmd/$program")
  done
  command -v kubectl >/dev/null || missing+=(k8s.io/kubernetes/cmd/kubectl)
  ((${#missing[@]} == 0)) || kubernetes_programs "${missing[@]}"
  go_program etcd go.etcd.io/etcd/server/v3 v3.7.4
  go_program kwok sigs.k8s.io/kwok/cmd/kwok v0.8.0

  # KWOK's own "fast" stages, played by more workers than its default of 4.
  local stages stage
  stages=$(cd / && go mod download -json sigs.k8s.io/kwok@v0.8.0 | jq -r .Dir)/kustomize/stage
  {
    echo 'apiVersion: config.kwok.x-k8s.io/v1alpha1'
    echo 'kind: KwokConfiguration'
    echo 'options: {podPlayStageParallelism: 32, nodePlayStageParallelism: 32, nodeLeaseParallelism: 32}'
    for stage in node/fast/node-initialize node/heartbeat-with-lease/node-heartbeat-with-lease \
      pod/fast/pod-ready pod/fast/pod-complete pod/fast/pod-delete; do
      echo ---
      cat "$stages/$stage.yaml"
    done
  } >"$home/kwok.yaml"
}

# Kubernetes' go.mod points at its own staging directory, so a module that builds it must replace those modules.
kubernetes_programs() ( # package...
  module=$(mktemp -d)
  trap 'rm -rf "$module"' EXIT
  cd "$module"
  go mod init peer
  go mod edit -json "$(go list -m -f '{{.GoMod}}' "k8s.io/kubernetes@v$version")" |
    jq -r --arg v "v0.${version#1.}" '.Replace[].Old.Path | "-replace=\(.)=\(.)@\($v)"' |
    xargs go mod edit -require "k8s.io/kubernetes@v$version"
  go build -mod=mod -ldflags "-s -X k8s.io/component-base/version.gitVersion=v$version" -o "$bin/" "$@"
)

go_program() { # name package version
  command -v "$1" >/dev/null && return
  local module
  module=$(mktemp -d)
  (cd "$module" && go mod init reference && go get -tool "$2@$3" && go build -o "$bin/$1" "$2")
  rm -rf "$module"
}

start() { # name arguments...
  setsid "$1" "${@:2}" >"$dir/$1.log" 2>&1 </dev/null &
  echo $! >>"$dir/pids"
}

api() { curl -fsSk -m 30 -H "Authorization: Bearer $token" "${@:2}" "https://127.0.0.1:$api_port$1"; }

await() { # what command...
  local deadline=$((SECONDS + 120))
  until "${@:2}" >/dev/null 2>&1; do
    ((SECONDS < deadline)) || die "$1: not ready in 120 s; the logs are in $dir"
    sleep 0.05
  done
}

nodes_ready() {
  api /api/v1/nodes | jq -e --argjson n "$1" '[.items[]
    | select((.spec.taints // []) == [] and any(.status.conditions[]?; .type == "Ready" and .status == "True"))]
    | length >= $n'
}

node_manifests() {
  for ((i = 0; i < $1; i++)); do
    cat <<EOF
{"apiVersion":"v1","kind":"Node","metadata":{"name":"node-$i","labels":{"kubernetes.io/hostname":"node-$i",
"kubernetes.io/os":"linux","topology.kubernetes.io/zone":"zone-$((i % 3))"}},
"status":{"capacity":{"cpu":"32","memory":"256Gi","pods":"110"},"allocatable":{"cpu":"32","memory":"256Gi","pods":"110"}}}
EOF
  done
}

up() {
  local nodes=3 api_only=false etcd_flags=()
  while (($#)); do
    case $1 in
      --nodes) nodes=$2; shift ;;
      --api-only) api_only=true ;;
      --no-fsync) etcd_flags+=(--unsafe-no-fsync) ;;
      *) die "unknown option $1" ;;
    esac
    shift
  done
  [[ -f $home/kwok.yaml ]] || die "run 'peer.sh install' first"
  [[ -e $dir ]] && die "$dir exists already"
  mkdir -p "$dir"
  : >"$dir/pids"

  read -r etcd_port peer_port api_port < <(python3 -c '
import socket
held = [socket.create_server(("127.0.0.1", 0)) for _ in range(3)]
print(*(s.getsockname()[1] for s in held))')
  token=$(openssl rand -hex 16)
  echo "$token,admin,admin,system:masters" >"$dir/tokens.csv"
  openssl ecparam -name prime256v1 -genkey -noout -out "$dir/key.pem"
  openssl req -x509 -key "$dir/key.pem" -out "$dir/cert.pem" -days 30 -subj /CN=reference \
    -addext subjectAltName=IP:127.0.0.1
  cat >"$dir/kubeconfig" <<EOF
apiVersion: v1
kind: Config
current-context: reference
clusters: [{name: reference, cluster: {server: "https://127.0.0.1:$api_port", certificate-authority: "$dir/cert.pem"}}]
users: [{name: admin, user: {token: "$token"}}]
contexts: [{name: reference, context: {cluster: reference, user: admin}}]
EOF
  chmod 600 "$dir/kubeconfig"

  local etcd=http://127.0.0.1:$etcd_port peer=http://127.0.0.1:$peer_port
  start etcd --data-dir "$dir/etcd" --listen-client-urls "$etcd" --advertise-client-urls "$etcd" \
    --listen-peer-urls "$peer" --initial-advertise-peer-urls "$peer" --initial-cluster "default=$peer" \
    --heartbeat-interval 10 --election-timeout 100 --quota-backend-bytes 8000000000 --log-level warn \
    "${etcd_flags[@]}"
  await etcd curl -fs "$etcd/health"

  start kube-apiserver --etcd-servers "$etcd" --bind-address 127.0.0.1 --secure-port "$api_port" \
    --advertise-address 127.0.0.1 --endpoint-reconciler-type none \
    --tls-cert-file "$dir/cert.pem" --tls-private-key-file "$dir/key.pem" \
    --token-auth-file "$dir/tokens.csv" --authorization-mode RBAC --allow-privileged \
    --service-account-issuer https://kubernetes.default.svc --service-account-key-file "$dir/cert.pem" \
    --service-account-signing-key-file "$dir/key.pem" --service-cluster-ip-range 10.96.0.0/16 \
    --enable-priority-and-fairness=false --max-requests-inflight 0 --max-mutating-requests-inflight 0
  await kube-apiserver api /readyz
  $api_only && return

  local client=(--kubeconfig "$dir/kubeconfig" --secure-port 0 --leader-elect=false
    --kube-api-qps 50000 --kube-api-burst 50000)
  start kube-controller-manager "${client[@]}" --root-ca-file "$dir/cert.pem" \
    --service-account-private-key-file "$dir/key.pem" \
    --cluster-signing-cert-file "$dir/cert.pem" --cluster-signing-key-file "$dir/key.pem"
  start kube-scheduler "${client[@]}"
  HOME=$dir start kwok --kubeconfig "$dir/kubeconfig" --config "$home/kwok.yaml" --manage-all-nodes \
    --node-lease-duration-seconds 40 --cidr 10.128.0.1/9
  ((nodes == 0)) || node_manifests "$nodes" |
    kubectl --kubeconfig "$dir/kubeconfig" create --validate=false -f - >/dev/null
  await "the default service account" api /api/v1/namespaces/default/serviceaccounts/default
  await "the nodes" nodes_ready "$nodes"
}

down() {
  [[ -f $dir/pids ]] || die "$dir is no reference cluster"
  local pid
  while read -r pid; do
    grep -qsF "$dir" "/proc/$pid/cmdline" && kill -KILL "$pid"
  done <"$dir/pids"
  sleep 0.2
  rm -rf "$dir"
}

case ${1:-} in
  install) install ;;
  up | down | pids)
    dir=$(realpath -m "${2:?name a directory}")
    if [[ $1 == pids ]]; then cat "$dir/pids"; else "$1" "${@:3}"; fi
    ;;
  *) sed -n '2,13s/^# \{0,1\}//p' "$0" >&2; exit 2 ;;
esac
