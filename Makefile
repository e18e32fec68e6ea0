PYTHON ?= python3
BIN := .venv/bin
INSTALLED := .venv/.installed
BENCH_INSTALLED := .venv/.installed-bench
SCRIPT := PYTHONPATH=tests $(BIN)/python -m
SEED ?= 1
JOBS ?= 2
BONDS ?= 100000

.PHONY: install demo test test-quick bench bench-gateway bench-overload bench-sealing bench-documents bench-long bench-search bench-detectors chaos mutation lint format schemas constraints

install: $(INSTALLED)
	$(SCRIPT) support.node
	$(SCRIPT) support.postgres
	$(SCRIPT) support.name_model

$(INSTALLED): pyproject.toml constraints.txt
	$(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --quiet --disable-pip-version-check --constraint constraints.txt uv
	$(BIN)/uv pip install --quiet --compile-bytecode --python $(BIN)/python --constraint constraints.txt --editable ".[a2a,names,postgres]" --group dev
	touch $@

demo: $(INSTALLED)
	$(BIN)/bondgate demo

test: install
	$(BIN)/pytest --numprocesses $(JOBS)

test-quick: $(INSTALLED)
	$(BIN)/pytest --numprocesses $(JOBS) -m "not home"

lint: $(INSTALLED)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

format: $(INSTALLED)
	$(BIN)/ruff format .
	$(BIN)/ruff check --fix .

schemas: $(INSTALLED)
	for name in $$($(BIN)/bondgate schema --list); do $(BIN)/bondgate schema $$name > docs/schemas/$$name.json; done

$(BENCH_INSTALLED): $(INSTALLED)
	$(BIN)/uv pip install --quiet --compile-bytecode --python $(BIN)/python --constraint constraints.txt --group bench
	touch $@

bench: $(BENCH_INSTALLED)
	$(SCRIPT) benchmarks.speed
	$(SCRIPT) benchmarks.gateway
	$(SCRIPT) benchmarks.overload

bench-gateway: $(BENCH_INSTALLED)
	$(SCRIPT) benchmarks.gateway

bench-overload: $(INSTALLED)
	$(SCRIPT) benchmarks.overload

bench-sealing: $(INSTALLED)
	$(SCRIPT) benchmarks.sealing

bench-documents: $(INSTALLED)
	$(SCRIPT) benchmarks.documents

bench-long: $(INSTALLED)
	$(SCRIPT) benchmarks.scale --bonds $(BONDS)
	$(SCRIPT) benchmarks.retention --bonds $(BONDS)

bench-search: $(INSTALLED)
	$(SCRIPT) benchmarks.retrieval

bench-detectors: $(INSTALLED)
	$(SCRIPT) support.name_model
	for part in denials recall marked-names catches speed; do $(SCRIPT) benchmarks.detectors $$part || exit; done

chaos: $(INSTALLED)
	$(SCRIPT) chaos.run --seed $(SEED) --bonds 1000
	$(SCRIPT) chaos.run --seed $(SEED) --bonds 1000 --cluster

mutation: $(INSTALLED)
	$(SCRIPT) mutation.run $(MODULES)

# Pins versions without naming an index, which uv.lock would do.
constraints:
	$(BIN)/uv pip compile --quiet --universal --python-version 3.11 --no-header --no-annotate \
		--all-extras --group dev --group bench --output-file constraints.txt pyproject.toml
