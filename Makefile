# `make help` lists the targets.

VERSION  ?= $(shell git describe --tags --always --dirty 2>/dev/null || echo dev)
ARCH     ?= amd64,arm64
REGISTRY ?=
# The systems for which a release has kubectl-berth.
PLATFORMS ?= linux/amd64,linux/arm64,darwin/amd64,darwin/arm64,windows/amd64
# A pattern for the names of the tests that e2e, bench or soak should run.
RUN      ?=
FUZZTIME ?= 1m

# One set of flags, so that programs, images and the lab share a build cache.
export GOFLAGS := -trimpath -buildvcs=false $(GOFLAGS)
export CGO_ENABLED := 0

WITH := go run ./hack/with
# The packages that need root. The lab's tool fetcher is not among them.
E2E   = $(shell go list -tags bench,soak ./e2etest/... | grep -v /lab/tools)
# The packages that have tests behind a build tag.
TAGGED = $(sort $(dir $(shell grep -rl --include='*_test.go' '^//go:build $(1)' .)))
UNIT  = $(filter-out $(E2E),$(shell go list ./...))
# It runs on one goroutine, so the race detector would only make it eight times slower.
SIMULATION := berthlb.io/berth/internal/layer2/failover
# Go's test cache cannot see the programs that the lab builds, and packages
# take turns so that one's load does not trip another's failure detection.
LABTEST := go test -count=1 -p 1

.DEFAULT_GOAL := help
.PHONY: help build generate test unit e2e lint demo lab images release bench soak fuzz website clean
.NOTPARALLEL:

help: ## List the targets
	@awk -F ':.*## ' '/^[a-z0-9]+:.*## / {printf "  make %-9s %s\n", $$1, $$2}' $(MAKEFILE_LIST)

build: ## Build all programs into bin/
	go build -ldflags '-X berthlb.io/berth/internal/version.Version=$(VERSION)' -o bin/ ./controller ./speaker ./kubectl-berth ./listener ./provider

generate: ## Regenerate deep copies, CRDs, the single-file manifests, and the manual's reference and chart
	go generate ./api/...
	hack/manifests.sh
	go run ./hack/reference
	go run ./hack/plot <website/content/performance.md >website/content/failover.svg

test: unit e2e ## Run unit, property and end-to-end tests (root)

unit: ## Run unit and property tests under the race detector (needs a C compiler)
	@command -v "$$(go env CC | cut -d' ' -f1)" >/dev/null || { echo "The race detector needs a C compiler: install gcc." >&2; exit 1; }
	@CGO_ENABLED=1 go test -race -timeout 10m $(filter-out $(SIMULATION),$(UNIT))
	@go test -timeout 10m $(SIMULATION)

e2e: ## Run end-to-end tests (root); RUN=pattern picks some
	@$(LABTEST) -timeout 20m -run '$(RUN)' $(E2E)

lint: ## Run golangci-lint, go vet and helm lint
	$(WITH) golangci-lint run
	go vet -tags bench,soak ./...
	$(WITH) helm lint --quiet --strict manifests/chart

demo: bin/demo ## Start a cluster, install Berth and measure a failover (root)
	@exec bin/demo

lab: bin/demo ## Keep that cluster up until Ctrl-C (root)
	@exec bin/demo -keep

.PHONY: bin/demo
bin/demo:
	@echo "Compiling the lab (a few minutes the first time)"
	@go build -o $@ ./e2etest/demo

images: ## Write image tarballs and manifests to dist/; REGISTRY=host/path pushes instead
	@go run ./hack/images -version '$(VERSION)' -arch '$(ARCH)' -registry '$(REGISTRY)'

release: ## Write programs, images, chart, manifests and checksums to dist/VERSION/
	@go run ./hack/release -version '$(VERSION)' -arch '$(ARCH)' -platforms '$(PLATFORMS)' -registry '$(REGISTRY)'

bench: ## Measure speed and memory (root); RUN=pattern picks some
	@$(LABTEST) -parallel 1 -v -timeout 2h -tags bench -run '^TestBench.*$(RUN)' $(call TAGGED,bench)

soak: ## Run the long tests (root); RUN=pattern picks some, and the mix takes SEED and SOAKTIME
	@$(LABTEST) -parallel 1 -v -timeout 4h -tags soak -run '^TestSoak.*$(RUN)' $(call TAGGED,soak)

fuzz: ## Run each fuzz target for FUZZTIME
	@set -e; for package in $(UNIT); do for target in $$(go test -list '^Fuzz' $$package | grep '^Fuzz'); do \
		echo "$$package $$target"; go test -run '^$$' -fuzz "^$$target$$" -fuzztime $(FUZZTIME) -fuzzminimizetime 20x $$package; \
	done; done

website: ## Build the manual into website/public; a broken link fails
	$(WITH) hugo --source website --cleanDestinationDir --panicOnWarning

clean: ## Remove what the other targets built
	rm -rf bin dist website/public website/resources
