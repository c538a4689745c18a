#!/usr/bin/env bash
# Guards the stable Go API against incompatible changes since the last release.
#
#   api.sh APIDIFF check     compares the working tree with released.zip
#   api.sh APIDIFF record    writes released.zip from the working tree; needs zip
set -euo pipefail
cd "$(dirname "$0")/../.."

apidiff=$1 module=$(go list -m) baseline=hack/api/released.zip
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT

# docs/architecture.md lists the same names under "Stable packages".
whole='cmd/minicp/cli|controlplane|controlplane/control|controlplane/cptest|controlplane/readiness|kubeletsim/program|scheduler/framework|scheduler/explain'
in_part='scheduler\.(\(\*)?(Config|ReadConfiguration)\b|kubeletsim/behavior\.(\(\*)?PodBehavior(Spec)?\b'

if [ "$2" = record ]; then
	GOFLAGS=-trimpath "$apidiff" -m -w "$work/all.zip" "$module"
	entries=(module)
	for package in ${whole//|/ } scheduler kubeletsim/behavior; do entries+=("$module/$package.x"); done
	zip --quiet "$work/all.zip" --copy "${entries[@]}" --out "$work/stable.zip"
	exec mv "$work/stable.zip" "$baseline"
fi

stable="^- (\./(($whole)\.|$in_part)|package $module/($whole|scheduler|kubeletsim/behavior):)"
# Fault and NodePool are aliases of types with the released fields. Programs still compile, but apidiff reports every use.
# controlplane/released_test.go guards their fields.
aliases='changed from (.*\b(Fault|NodePool)\b.*) to (\1|[^ ]*\.\2(Spec)?)$'

"$apidiff" -m -incompatible "$baseline" "$module" 2> >(grep -v '^Ignoring internal package' >&2) >"$work/changes"
if grep -E "$stable" "$work/changes" | grep -vE "$aliases"; then
	echo "these changes break programs that use the stable packages" >&2
	exit 1
fi
