#!/usr/bin/env bash
# Guards the stable Go API against incompatible changes since a release.
#
#   api.sh APIDIFF COMMIT
set -euo pipefail
cd "$(dirname "$0")/../.."

apidiff=$1 released=$2 module=$(go list -m)
# The release's export has 30 MB, so it is built from the history and not stored in it.
baseline=$PWD/bin/api-$released
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT

if [ ! -f "$baseline" ]; then
	if ! git cat-file -e "$released" 2>/dev/null; then
		echo "the API is not checked: this clone lacks the commit $released; run git fetch --unshallow" >&2
		exit
	fi
	git archive "$released" | tar -x -C "$work"
	(cd "$work" && "$apidiff" -m -w export "$module")
	mv "$work/export" "$baseline"
fi

# docs/architecture.md lists the same names under "Stable packages".
whole='controlplane|controlplane/control|controlplane/cptest|controlplane/readiness|scheduler/framework|scheduler/explain'
in_part='scheduler\.(\(\*)?(Config|ReadConfiguration)\b|kubeletsim/behavior\.(\(\*)?PodBehavior(Spec)?\b'
stable="^- (\./(($whole)\.|$in_part)|package $module/($whole|scheduler|kubeletsim/behavior):)"
# Fault and NodePool are aliases of types with the released fields. Programs still compile, but apidiff reports every use.
aliases='changed from (.*\b(Fault|NodePool)\b.*) to (\1|[^ ]*\.\2)$'

"$apidiff" -m -incompatible "$baseline" "$module" 2> >(grep -v '^Ignoring internal package' >&2) >"$work/changes"
if grep -E "$stable" "$work/changes" | grep -vE "$aliases"; then
	echo "these changes break programs that use the stable packages" >&2
	exit 1
fi
