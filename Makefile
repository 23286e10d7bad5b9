# Each target installs what it lacks. Tools that need no system package go to .tools.
export PATH := $(CURDIR)/.tools/bin:$(CURDIR)/.tools/conda/bin:$(PATH)

# With any other shell than the default, macOS's old make also looks commands up in that PATH.
SHELL := bash

# Tests run with -count=1, because the test cache does not see the sources of the silt that some of them build.

# The race detector needs a C compiler.
RACE = $(shell go build -race runtime/cgo 2>/dev/null && echo -race)

.PHONY: help build run test lint compat bench clean

help: ## List the targets
	@awk -F ':.*## ' '/^[a-z]+:.*## / { printf "  make %-7s %s\n", $$1, $$2 }' Makefile

build: ## Build bin/silt
	go build -o bin/silt ./cmd/silt

run: build ## Run all of Silt on this machine; flags go in ARGS="..."
	@scripts/install postgres
	exec bin/silt dev $(ARGS)

test: ## Run the tests, with the conformance suite on Silt
	@scripts/install postgres
	@scripts/install minio || { [ "$$CI" != true ] && echo "The S3 tests will use an in-process server instead."; }
	go test -count=1 $(RACE) ./...

lint: ## Check the Go code, the scripts and both go.mod files
	@scripts/install lint
	golangci-lint run
	shellcheck scripts/* .ci/run
	go mod tidy -diff
	cd tests/clients && golangci-lint run && go mod tidy -diff

compat: .tools/kafka ## Run the conformance suite on Apache Kafka and on Silt, then real clients on Silt
	@scripts/install postgres minio java kcat
	SILT_TEST_BROKER=kafka go test -count=1 -parallel 8 ./tests/conformance/...
	SILT_TEST_BROKER=silt go test -count=1 -parallel 8 ./tests/conformance/...
	go test -count=1 -timeout 25m -tags compat ./tests/compat/...

bench: .tools/kafka ## Measure Silt beside Apache Kafka, then the commit; flags go in ARGS="..."
	@scripts/install postgres java minio
	go run ./bench $(ARGS)
	go test -run '^$$' -bench . -benchtime 30x ./metadata

clean: ## Remove bin; data and tools stay
	rm -rf bin

# The folder is replaced whole, so that it never holds half a download or two versions of a jar.
.tools/kafka: tests/kafka/pom.xml
	@scripts/install java maven
	rm -rf $@.new
	mvn -q -B -f $< org.apache.maven.plugins:maven-dependency-plugin:3.11.0:copy-dependencies \
		-DoutputDirectory="$(CURDIR)/$@.new"
	rm -rf $@ && mv $@.new $@
