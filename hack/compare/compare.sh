#!/usr/bin/env bash
# Runs workloads on upstream Kubernetes and on minicp in turn, and prints the ratios.
# Each gets a new cluster in processes of its own, without fsync, and the same client.
#
#   compare.sh MINICP OUT [WORKLOAD...]     OUT gets each run's JSON and report.html
#
# The ratios of apps, custom-resources and lists are of the CPU time of the cluster's processes.
set -euo pipefail

minicp=$(realpath "$1") out=$(realpath -m "$2") peer=$(dirname "$(realpath "$0")")/peer.sh
shift 2
(($#)) || set -- startup rollout daemonset job apps custom-resources lists deployment pods statefulset preemption volumes devices latency configmaps memory
declare -A nodes=([deployment]=1000 [spread]=1000 [anti-affinity]=1000 [pods]=500 [preemption]=500 [statefulset]=100 [latency]=100
  [rollout]=100 [daemonset]=500 [job]=100 [apps]=100 [lists]=100 [devices]=250)

mkdir -p "$out"
work=$(mktemp -d)
own=
stop() {
  [[ -z $own ]] || { kill "$own" && wait "$own"; } || true
  [[ ! -d $work/peer ]] || "$peer" down "$work/peer"
  own=
}
trap 'stop; rm -rf "$work"' EXIT

# Each start sets kubeconfig and pids.
start_upstream() {
  "$peer" up "$work/peer" --nodes "$1" --no-fsync
  kubeconfig=$work/peer/kubeconfig pids=$("$peer" pids "$work/peer" | paste -sd,)
}
start_minicp() {
  kubeconfig=$work/kubeconfig
  rm -f "$work/ready" && mkfifo "$work/ready"
  "$minicp" up --ephemeral --nodes "$1" --kubeconfig "$kubeconfig" >"$work/ready" &
  own=$! pids=$!
  read -r <"$work/ready"
}

"$peer" install
beside=() memory=
for workload; do
  for side in upstream minicp; do
    echo "$workload on $side" >&2
    result=$out/$workload-$side.json
    if [[ $workload == memory ]]; then
      "start_$side" 3
      sleep 10
      memory+=" $(ps -o rss= -p "$pids" | awk '{ kib += $1 } END { print kib / 1024 }')"
      stop
      continue
    elif [[ $workload == startup && $side == minicp ]]; then
      "$minicp" bench startup -o json >"$result"
    elif [[ $workload == startup ]]; then
      printf '#!/usr/bin/env bash\nexec %q up %q --no-fsync\n' "$peer" "$work/peer" >"$work/launch" && chmod +x "$work/launch"
      "$minicp" bench startup --label upstream --kubeconfig "$work/peer/kubeconfig" --launch "$work/launch" -o json >"$result"
    else
      "start_$side" "${nodes[$workload]:-3}"
      "$minicp" bench "$workload" --label "$side" --kubeconfig "$kubeconfig" --nodes "${nodes[$workload]:-3}" --pids "$pids" --no-cleanup -o json >"$result"
    fi
    stop
    beside+=(--beside "$result")
  done
done

((${#beside[@]} == 0)) || "$minicp" bench "${beside[@]}" --html "$out/report.html"
[[ -z $memory ]] || awk '{ printf "Idle memory with 3 nodes: upstream %d MiB, minicp %d MiB, a share of %.2f\n", $1, $2, $2 / $1 }' <<<"$memory"
