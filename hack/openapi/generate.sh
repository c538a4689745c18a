#!/usr/bin/env bash
# Writes the OpenAPI definitions that the API server embeds, from the comments and tags of the API types.
set -euo pipefail
cd "$(dirname "$0")"
mapfile -t packages < <(sed -n 's/^\t_ "\(.*\)"$/\1/p' packages.go)
trap 'rm -f zz_generated.go' EXIT
go tool openapi-gen --output-dir . --output-file zz_generated.go --output-pkg main --report-filename /dev/null "${packages[@]}"
sed -i.bak 's/^package .*/package main/' zz_generated.go && rm zz_generated.go.bak
go run -tags generated -gcflags='-N -l' . ../../controlplane/internal/openapi/definitions.jsonl
