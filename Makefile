# Each target installs what it lacks. Tools that need no system package go to .tools.
export PATH := $(CURDIR)/.tools/bin:$(CURDIR)/.tools/conda/bin:$(PATH)

# The linter's cache is shared by default, and would then report findings from the files of another checkout.
export GOLANGCI_LINT_CACHE := $(CURDIR)/.cache/golangci-lint

# macOS's old make looks commands up in that PATH only if SHELL is not the default.
SHELL := bash

# Tests run with -count=1, because the test cache does not see the sources of the silt that some of them build.

# The race detector needs a C compiler.
RACE = $(shell go build -race runtime/cgo 2>/dev/null && echo -race)

# Each file in tests/clients/venvs and tests/clients/jars lists one client's packages, which are installed in a folder of their own.
VENVS := $(patsubst tests/clients/venvs/%.txt,.tools/venvs/%/installed,$(wildcard tests/clients/venvs/*.txt))
JARS := $(patsubst tests/clients/jars/%.xml,.tools/jars/%,$(wildcard tests/clients/jars/*.xml))
FULL_JARS := $(patsubst tests/clients/jars/%.xml,.tools/jars/%,$(wildcard tests/clients/jars/full/*.xml))

.PHONY: help build build-tables dist run test lint docs clients compat compat-full chaos chaos-full chaos-losses deploy-test fuzz bench clean

help: ## List the targets
	@awk -F ':.*## ' '/^[a-z-]+:.*## / { printf "  make %-12s %s\n", $$1, $$2 }' Makefile

build: ## Build bin/silt
	go build -o bin/silt ./cmd/silt

build-tables: ## Build bin/silt-tables, which takes minutes the first time
	go build -o bin/silt-tables ./cmd/silt-tables

dist: ## Build archives for Linux and macOS, and their checksums, in dist
	rm -rf dist
	scripts/dist dist linux/amd64 linux/arm64 darwin/amd64 darwin/arm64

run: build $(if $(filter --tables%,$(ARGS))$(SILT_TABLES),build-tables) ## Run all of Silt on this machine; flags go in ARGS="..."
	@scripts/install postgres
	exec bin/silt dev $(ARGS)

test: ## Run the tests, with the conformance suite on Silt
	@scripts/install postgres
	@scripts/install minio || { [ "$$CI" != true ] && echo "The S3 tests will use an in-process server instead."; }
	go test -count=1 -timeout 25m $(RACE) ./...

lint: .tools/venvs/ruff/installed .tools/node/installed ## Check the Go code, the scripts and both go.mod files
	@scripts/install lint node
	golangci-lint run
	shellcheck scripts/* .ci/run
	go mod tidy -diff
	cd tests/clients && golangci-lint run && go mod tidy -diff
	.tools/venvs/ruff/bin/ruff check --no-cache tests/clients
	.tools/venvs/ruff/bin/ruff format --no-cache --diff tests/clients
	cd tests/clients/kafkajs && NODE_PATH="$(CURDIR)/.tools/node/node_modules" "$(CURDIR)/.tools/node/node_modules/.bin/eslint" .
	cd gateway/internal/console && NODE_PATH="$(CURDIR)/.tools/node/node_modules" "$(CURDIR)/.tools/node/node_modules/.bin/eslint" .
	.tools/node/node_modules/.bin/tsc --project gateway/internal/console

docs: ## Regenerate docs/reference/flags.md and the table of APIs in docs/reference/compatibility.md
	@scripts/install postgres
	go test -count=1 -run TestManualListsTheDispatchTable ./gateway/internal/dispatch -update
	go test -count=1 -run TestTheFlagReferenceMatchesTheBinary ./cmd/silt -update

clients: .tools/kafka .tools/node/installed $(VENVS) $(JARS) ## Install the clients that the compatibility suite runs
	@scripts/install java kcat node

compat: clients ## Run the conformance suite on Apache Kafka and on Silt, compare the two, then run real clients and a browser
	@scripts/install postgres minio chromium
	SILT_TEST_BROKER=kafka go test -count=1 -parallel 8 ./tests/conformance/...
	SILT_TEST_BROKER=silt go test -count=1 -parallel 8 ./tests/conformance/...
	go test -count=1 -parallel 8 -tags compat ./tests/differential
	go test -count=1 -timeout 25m -tags compat ./tests/compat/...
	go test -count=1 -parallel 3 -tags compat ./tests/console

compat-full: clients $(FULL_JARS) ## Run the slow compatibility tests, which compat leaves out
	@scripts/install postgres minio
	quick=$$(go test -tags compat -list . ./tests/compat/... | grep ^Test | paste -s -d '|' -) && \
		go test -count=1 -timeout 60m -tags compat,full -skip "^($$quick)$$" ./tests/compat/...

chaos: .tools/kafka ## Run 2,000 simulated schedules of faults, an upgrade from the last release, and real processes through 90 seconds of faults and four losses of Postgres; flags go in ARGS="..."
	@scripts/install postgres minio java pgbouncer
	go test -count=1 ./tests/simulation -schedules 2000
	go test -count=1 -tags chaos -run TestRollingUpgrade ./tests/cluster
	go test -count=1 -timeout 90m -tags chaos -v -run 'StillFit|TestChaos$$' ./tests/chaos $(ARGS)
	$(if $(ARGS),,go test -count=1 -timeout 90m -tags chaos -v -run TestLosingPostgres ./tests/chaos)

chaos-losses: .tools/kafka ## Rewind, replace and clone Postgres 300 times under a working cluster; flags go in ARGS="..."
	@scripts/install postgres minio java pgbouncer
	go test -count=1 -timeout 150m -tags chaos -v -run TestLosingPostgres ./tests/chaos -losses 300 $(ARGS)

chaos-full: .tools/kafka ## Show that the checker catches broken builds, then run 70 minutes of faults and a soak of 30
	@scripts/install postgres minio java pgbouncer
	go test -count=1 -timeout 90m -tags chaos -v -run TestBrokenBuildsAreCaught ./tests/chaos
	go test -count=1 -timeout 90m -tags chaos -v -run 'TestChaos$$' ./tests/chaos -length 70m
	go test -count=1 -timeout 90m -tags chaos -v -run TestSoak ./tests/chaos -length 30m

deploy-test: ## Check the compose file, the chart, the alerts, the units and the archive with real tools; needs Linux
	@scripts/install postgres minio deploy
	go test -count=1 -tags deploy ./tests/deploy $(ARGS)

fuzz: ## Run every fuzz target for FUZZTIME (10m)
	@scripts/install postgres
	scripts/fuzz $(or $(FUZZTIME),10m)

bench: .tools/kafka .tools/jars/full/connect ## Measure Silt beside Apache Kafka into docs/reference/performance.md (90 minutes), or with the flags in ARGS="..."
	@scripts/install postgres java minio
	go run ./bench $(or $(ARGS),--write)

clean: ## Remove bin and dist; data and tools stay
	rm -rf bin dist

# The folder is replaced whole, so that it never holds half a download or two versions of a jar.
define fetch-jars
	@scripts/install java maven
	rm -rf $@.new
	mvn -q -B -f $< org.apache.maven.plugins:maven-dependency-plugin:3.11.0:copy-dependencies \
		-DoutputDirectory="$(CURDIR)/$@.new"
	rm -rf $@ && mv $@.new $@
endef

.tools/kafka: tests/kafka/pom.xml
	$(fetch-jars)

.tools/jars/%: tests/clients/jars/%.xml
	$(fetch-jars)

# A venv cannot be built elsewhere and then moved, so a file named installed marks it as complete.
.tools/venvs/%/installed: tests/clients/venvs/%.txt
	@scripts/install python
	python3.11 -m venv --clear $(@D)
	$(@D)/bin/python -m pip install --quiet --disable-pip-version-check --only-binary :all: -r $<
	touch $@

# The packages stay out of the source tree, where Go's tools would walk through them.
.tools/node/installed: tests/clients/kafkajs/package.json tests/clients/kafkajs/package-lock.json
	@scripts/install node
	mkdir -p $(@D) && cp $^ $(@D)
	cd $(@D) && npm ci --ignore-scripts --no-audit --no-fund --loglevel error
	touch $@
