#!/usr/bin/env bash
# Guards the stable Go API against incompatible changes.
#
#   api.sh APIDIFF check           compare the working tree with released.gz
#   api.sh APIDIFF export COMMIT   write released.gz from that commit
set -euo pipefail
cd "$(dirname "$0")/../.."

apidiff=$1 baseline=$PWD/hack/api/released.gz module=$(go list -m)
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT

if [ "$2" = export ]; then
	git archive "${3:?name the released commit}" | tar -x -C "$work"
	# -trimpath keeps this machine's directories out of the export.
	(cd "$work" && GOFLAGS="${GOFLAGS-} -trimpath" "$apidiff" -m -w export "$module")
	gzip -9 -n <"$work/export" >"$baseline"
	exit
fi

# docs/architecture.md lists the same names under "Stable packages".
whole='controlplane|controlplane/control|controlplane/cptest|controlplane/readiness|scheduler/framework|scheduler/explain'
in_part='scheduler\.(\(\*)?(Config|ReadConfiguration)\b|kubeletsim/behavior\.(\(\*)?PodBehavior(Spec)?\b'
stable="^- (\./(($whole)\.|$in_part)|package $module/($whole|scheduler|kubeletsim/behavior):)"

gunzip <"$baseline" >"$work/export"
"$apidiff" -m -incompatible "$work/export" "$module" >"$work/changes"
if grep -E "$stable" "$work/changes"; then
	echo "these changes break programs that use the stable packages" >&2
	exit 1
fi
