PYTHON ?= python3
WORKERS ?= 3
BIN := $(CURDIR)/.venv/bin
export PATH := $(BIN):$(PATH)
USUAL = --ignore tests/machines --ignore tests/quiet -m 'not slow' $(ARGS)
BY_FILE = --numprocesses $(WORKERS) --dist loadfile --no-loadscope-reorder
SIDE_BY_SIDE = --jobs 4 --output-sync=line --no-print-directory
FOR_TESTS = images node_modules/.stamp .venv/newest-ansible.stamp
# Test hosts share this machine's CPUs and timers, so one test's load can spoil another's profile.
FAILED_ALONE = --last-failed --last-failed-no-failures none --exitfirst --verbose

.PHONY: help demo test test-slow test-machines bench unit lint format specs protobuf setup test-setup packages images constraints

help: ## List the targets
	@awk -F ':.*## ' '/^[a-z-]+:.*## / {printf "%-14s %s\n", $$1, $$2}' Makefile

demo: setup ## Profile a small bundled service on this machine
	@command -v cc > /dev/null || scripts/install-packages.sh gcc libc6-dev || true
	$(BIN)/profremote demo

bench: images ## Measure profremote beside its baselines (needs root and a quiet machine)
	$(BIN)/python -m benchmarks $(ARGS)

test: ## Set everything up, lint, and run all but the slowest tests (needs root)
	$(MAKE) $(SIDE_BY_SIDE) $(FOR_TESTS) lint
	$(BIN)/pytest $(BY_FILE) --durations 15 $(USUAL) || \
		{ [ $$? = 1 ] && $(BIN)/pytest $(FAILED_ALONE) $(USUAL); }
	@# Status 5 means that ARGS chose none of these.
	$(BIN)/pytest --durations 5 tests/quiet $(ARGS) || case $$? in \
		1) $(BIN)/pytest $(FAILED_ALONE) tests/quiet $(ARGS) ;; 5) ;; *) false ;; esac

test-slow: test-setup ## Run the host tests that take longest (needs root)
	$(BIN)/pytest $(BY_FILE) -m slow tests/integration $(ARGS)

test-machines: images ## Run the tests on emulated aarch64 guests, one at a time (needs root)
	$(BIN)/pytest --durations 15 tests/machines $(ARGS)

unit: .venv/dev.stamp ## Run the tests that need no host
	$(BIN)/pytest -q tests/unit $(ARGS)

lint: .venv/dev.stamp node_modules/.stamp ## Check style, types, imports and the Ansible content
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports
	$(BIN)/ansible-lint
	npm run --silent lint

format: .venv/dev.stamp ## Format the Python code
	$(BIN)/ruff check --fix-only .
	$(BIN)/ruff format .

protobuf: ## Generate pprof's messages from their schema; needs protoc 3.21
	protoc --python_out=. profremote/exchange/pprof_wire.proto

specs: .venv/dev.stamp ## Bring the roles' argument specifications into line with the options
	$(BIN)/python scripts/role_specs.py

setup: .venv/run.stamp ## Install profremote into .venv

test-setup: ## Install all that the tests need, and build the test hosts' images
	$(MAKE) $(SIDE_BY_SIDE) $(FOR_TESTS)

# After the virtual environment, which may need apt too.
packages: | .venv/bin/pip
	scripts/install-packages.sh $$(grep -v '^#' scripts/test-packages.txt)

images: packages .venv/dev.stamp
	$(BIN)/python -m tests.hosts build

constraints: ## Pin the versions that a fresh installation gets today
	scripts/pin-versions.sh

.venv/bin/pip:
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11))' || \
		{ echo 'Python 3.11 or newer is needed: make PYTHON=python3.12 ...' >&2; exit 1; }
	@$(PYTHON) -c 'import ensurepip' 2> /dev/null || scripts/install-packages.sh python3-venv
	$(PYTHON) -m venv .venv

.venv/run.stamp: pyproject.toml constraints.txt | .venv/bin/pip
	$(BIN)/pip install --quiet --constraint constraints.txt --editable .
	touch $@

.venv/dev.stamp: .venv/run.stamp
	$(BIN)/pip install --quiet --constraint constraints.txt --editable '.[dev]'
	touch $@

# The newest ansible-core needs Python 3.12 or newer, so the tests run it on a Debian 13 host.
.venv/newest-ansible.stamp: constraints.txt | .venv/dev.stamp
	rm -rf .venv/newest-ansible
	$(BIN)/pip install --quiet --no-compile --no-warn-conflicts --target .venv/newest-ansible \
		--python-version 3.13 --ignore-requires-python --only-binary :all: ansible-core
	touch $@

node_modules/.stamp: package.json | .venv/bin/pip
	command -v npm > /dev/null || scripts/install-packages.sh npm
	npm install --no-audit --no-fund
	touch $@
