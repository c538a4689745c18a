GOLANGCI_LINT_VERSION := v2.15.0
APIDIFF_VERSION := v0.0.0-20261121134650-e1094eeca1b5
APIDIFF := $(CURDIR)/bin/apidiff-$(APIDIFF_VERSION)
GOLANGCI_LINT := $(CURDIR)/bin/golangci-lint-$(GOLANGCI_LINT_VERSION)
# Modules beside the main one hold tools and examples whose dependencies users should not inherit.
MODULES := $(patsubst %/go.mod,%,$(wildcard ./go.mod hack/*/go.mod examples/*/go.mod))

.PHONY: build up test race lint generate check-generated bench compare-scheduler scenarios

build:
	go build -o bin/minicp ./cmd/minicp

up: build
	bin/minicp up $(ARGS)

test:
	go test ./...

race:
	go test -race -short ./controlplane/ ./controlplane/cptest/ ./controlplane/internal/storage/ ./internal/... ./controllers/... ./kubeletsim/... ./scheduler/internal/clustertest/

lint: $(GOLANGCI_LINT)
	@set -e; for module in $(MODULES); do \
		echo "lint $$module"; \
		(cd $$module && go build -o /dev/null ./... && go vet ./... && $(GOLANGCI_LINT) run --config $(CURDIR)/.golangci.yml ./...); \
	done

$(GOLANGCI_LINT):
	GOBIN=$(CURDIR)/bin go install github.com/golangci/golangci-lint/v2/cmd/golangci-lint@$(GOLANGCI_LINT_VERSION)
	mv bin/golangci-lint $@

.PHONY: check-api record-api
check-api: $(APIDIFF)
	hack/api/api.sh $(APIDIFF) check

# Run this at each release.
record-api: $(APIDIFF)
	hack/api/api.sh $(APIDIFF) record

$(APIDIFF):
	GOBIN=$(CURDIR)/bin go install golang.org/x/exp/cmd/apidiff@$(APIDIFF_VERSION)
	mv bin/apidiff $@

generate:
	hack/openapi/generate.sh

check-generated: generate
	git diff --exit-code --stat -- controlplane/internal/openapi/definitions.jsonl
	@set -e; for module in $(MODULES); do (cd $$module && go mod tidy -diff); done

bench: build
	bin/minicp bench $(or $(ARGS),all)

KUBE_SCHEDULER ?= $(shell command -v kube-scheduler)
compare-scheduler:
	@test -x "$(KUBE_SCHEDULER)" || { echo "put kube-scheduler on the PATH, or set KUBE_SCHEDULER to the program" >&2; exit 1; }
	go test ./scheduler/internal/clustertest -count 1 -v -run TestAgainstKubeScheduler -kube-scheduler "$(abspath $(KUBE_SCHEDULER))" $(ARGS)

# With CLUSTER, the path of a kubeconfig, the controllers' scripts run on that cluster.
scenarios:
	go test ./controllers/internal/scenarios -count 1 -run TestScripts -parallel 8 $(if $(CLUSTER),-cluster "$(abspath $(CLUSTER))") $(ARGS)

.PHONY: parity record regenerate
parity: ## replay every recorded mutation, not a sample
	go test ./controlplane/internal/parity -mutations 0 -timeout 1h

record: ## record the gates, default roles, older schemas and the parity tests' answers again; CONTRIBUTING.md says what it needs
	hack/parity/record.sh $(ARGS)

regenerate: ## write again all that is generated or recorded
	@set -e; for module in $(MODULES); do (cd $$module && go mod tidy); done
	$(MAKE) generate
	$(MAKE) record

.PHONY: e2e soak dist

# This needs kubectl and helm on the PATH.
e2e:
	go test ./cmd/minicp/cli -count 1 -run TestRealTools -e2e

soak:
	go test ./cmd/minicp/cli -count 1 -timeout 0 -run TestSoak -rounds $(or $(ROUNDS),100) -seed $(or $(SEED),1)

PLATFORMS ?= linux/amd64 linux/arm64 darwin/amd64 darwin/arm64 windows/amd64
dist:
	hack/dist.sh $(PLATFORMS)

# minicp with stand-ins for the images of Kubernetes' conformance suite.
.PHONY: conformance-cluster
conformance-cluster:
	go build -o bin/minicp-conformance ./hack/conformance

# The page's script and style are built here and checked in, so that go install needs only Go. These need npm.
WEB := cmd/minicp/internal/ui/web
.PHONY: page check-page browser
$(WEB)/node_modules: $(WEB)/package-lock.json
	cd $(WEB) && npm ci --ignore-scripts --no-audit --no-fund
	touch $@

page: $(WEB)/node_modules
	go test ./$(WEB)/.. -run TestThePageHasTheServersTypes -update
	cd $(WEB) && npm run --silent build

check-page: page
	cd $(WEB) && npm run --silent check
	git diff --exit-code --stat -- $(WEB)/../assets $(WEB)/src/types.ts

# This needs Chromium.
browser: build
	cd hack/browser && go test -count 1 . $(ARGS)

.PHONY: compare examples envtest
compare: build
	hack/compare/compare.sh bin/minicp bin/compare $(ARGS)

examples:
	cd examples/operator && go test ./...

# controller-runtime's own suites, unchanged, with minicp as their etcd and kube-apiserver.
envtest: build
	cd hack/envtest && KUBEBUILDER_ASSETS=$$(../../bin/minicp envtest-assets --dir ../../bin/envtest) \
		go test -count 1 sigs.k8s.io/controller-runtime/pkg/client sigs.k8s.io/controller-runtime/pkg/envtest
