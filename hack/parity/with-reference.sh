#!/usr/bin/env bash
# Runs a command beside a throwaway upstream API server, whose kubeconfig it finds in $REFERENCE.
# etcd and the newest kube-apiserver must be on the PATH. No controllers run, so answers do not race.
# REFERENCE_VERSION, such as 1.34, picks kube-apiserver-1.34 if that is on the PATH, and else emulation. REFERENCE_GATES switches gates.
set -euo pipefail

port=${REFERENCE_PORT:-26443}

for program in etcd kube-apiserver openssl curl; do
  command -v "$program" >/dev/null || { echo "$0: $program is not on the PATH" >&2; exit 1; }
done
export REFERENCE_COMMAND=kube-apiserver${REFERENCE_VERSION:+-$REFERENCE_VERSION}
command -v "$REFERENCE_COMMAND" >/dev/null || REFERENCE_COMMAND="kube-apiserver --emulated-version=$REFERENCE_VERSION"
dir=$(mktemp -d)
trap 'kill -KILL $(jobs -p) 2>/dev/null || true; wait 2>/dev/null; rm -rf "$dir"' EXIT

token=$(openssl rand -hex 16)
echo "$token,admin,admin,system:masters" >"$dir/tokens.csv"
openssl ecparam -name prime256v1 -genkey -noout -out "$dir/key.pem"
openssl req -x509 -key "$dir/key.pem" -out "$dir/cert.pem" -subj /CN=reference -addext subjectAltName=IP:127.0.0.1
cat >"$dir/kubeconfig" <<EOF
current-context: reference
clusters: [{name: reference, cluster: {server: "https://127.0.0.1:$port", certificate-authority: cert.pem}}]
users: [{name: admin, user: {token: "$token"}}]
contexts: [{name: reference, context: {cluster: reference, user: admin}}]
EOF

etcd=http://127.0.0.1:$((port + 1))
etcd --data-dir "$dir/etcd" --unsafe-no-fsync --listen-client-urls "$etcd" --advertise-client-urls "$etcd" \
  --listen-peer-urls "http://127.0.0.1:$((port + 2))" &>"$dir/etcd.log" &
$REFERENCE_COMMAND ${REFERENCE_GATES:+"--feature-gates=$REFERENCE_GATES"} --etcd-servers "$etcd" --bind-address 127.0.0.1 --secure-port "$port" \
  --advertise-address 127.0.0.1 --endpoint-reconciler-type none --service-cluster-ip-range 10.96.0.0/16 \
  --tls-cert-file "$dir/cert.pem" --tls-private-key-file "$dir/key.pem" \
  --token-auth-file "$dir/tokens.csv" --authorization-mode Node,RBAC --enable-admission-plugins NodeRestriction --allow-privileged \
  --service-account-issuer https://kubernetes.default.svc --service-account-key-file "$dir/cert.pem" \
  --service-account-signing-key-file "$dir/key.pem" --enable-priority-and-fairness=false &>"$dir/apiserver.log" &
curl -fs --retry 180 --retry-delay 1 --retry-all-errors --cacert "$dir/cert.pem" -H "Authorization: Bearer $token" \
  "https://127.0.0.1:$port/readyz" >/dev/null || { tail "$dir"/*.log >&2; exit 1; }

REFERENCE=$dir/kubeconfig "$@"
