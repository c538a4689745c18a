#!/usr/bin/env bash
# Builds an archive in dist/ for each OS/ARCH given, and their checksums.
set -euo pipefail
cd "$(dirname "$0")/.."

for file in LICENSE NOTICE; do
	[ -s "$file" ] || { echo "$file is missing, and an archive may not be distributed without it" >&2; exit 1; }
done

version=$(git describe --tags --always --dirty)
rm -rf dist
for platform in "$@"; do
	name=minicp-$version-${platform/\//-}
	mkdir -p "dist/$name"
	CGO_ENABLED=${CGO_ENABLED:-0} GOOS=${platform%/*} GOARCH=${platform#*/} go build ${DIST_FLAGS--trimpath} -ldflags='-s -w' -o "dist/$name/" ./cmd/minicp
	cp -R README.md CHANGELOG.md CONTRIBUTING.md LICENSE NOTICE docs "dist/$name/"
	tar -C dist -czf "dist/$name.tar.gz" "$name"
	rm -r "dist/$name"
done
cd dist
if command -v sha256sum >/dev/null; then sha256sum -- *.tar.gz; else shasum -a 256 -- *.tar.gz; fi >SHA256SUMS
