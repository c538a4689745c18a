#!/usr/bin/env bash
# Builds an archive in dist/ for each OS/ARCH given, and their checksums.
set -euo pipefail
cd "$(dirname "$0")/.."

version=$(git describe --tags --always --dirty)
rm -rf dist
for platform in "$@"; do
	name=minicp-$version-${platform/\//-}
	mkdir -p "dist/$name"
	CGO_ENABLED=${CGO_ENABLED:-0} GOOS=${platform%/*} GOARCH=${platform#*/} go build ${DIST_FLAGS--trimpath} -ldflags='-s -w' -o "dist/$name/" ./cmd/minicp
	for page in README.md LICENSE* NOTICE* docs; do
		if [ -e "$page" ]; then cp -R "$page" "dist/$name/"; fi
	done
	tar -C dist -czf "dist/$name.tar.gz" "$name"
	rm -r "dist/$name"
done
cd dist
if command -v sha256sum >/dev/null; then sha256sum -- *.tar.gz; else shasum -a 256 -- *.tar.gz; fi >SHA256SUMS
