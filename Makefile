PYTHON ?= python3
BIN := .venv/bin
INSTALLED := .venv/.installed
BENCH_INSTALLED := .venv/.installed-bench
SCRIPT := PYTHONPATH=tests $(BIN)/python -m
SEED ?= 1
JOBS ?= 4
BONDS ?= 100000

.PHONY: install demo test test-postgres test-quick bench bench-postgres bench-gateway bench-overload bench-sealing bench-orgs bench-documents bench-long bench-search bench-detectors chaos chaos-sqlite chaos-postgres mutation lint format schemas constraints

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

# Of the tests whose homes follow `--store`, those that name a guarantee.
test-postgres: install
	$(BIN)/pytest --numprocesses $(JOBS) --store postgres -k "_g1 or _g2 or _g3 or _g4 or _g5 or _g6 or _g7 or _g8 or _g9"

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
	$(SCRIPT) benchmarks.profile
	$(SCRIPT) benchmarks.gateway
	$(SCRIPT) benchmarks.overload
	$(SCRIPT) benchmarks.orgs
	$(SCRIPT) benchmarks.postgres

bench-postgres: $(INSTALLED)
	$(SCRIPT) benchmarks.postgres

bench-gateway: $(BENCH_INSTALLED)
	$(SCRIPT) benchmarks.gateway

bench-overload: $(INSTALLED)
	$(SCRIPT) benchmarks.overload

bench-sealing: $(INSTALLED)
	$(SCRIPT) benchmarks.sealing

bench-orgs: $(INSTALLED)
	$(SCRIPT) benchmarks.orgs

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

chaos: chaos-sqlite chaos-postgres

chaos-sqlite: $(INSTALLED)
	$(SCRIPT) chaos.run --seed $(SEED) --bonds 1000
	$(SCRIPT) chaos.run --seed $(SEED) --bonds 1000 --cluster

chaos-postgres: $(INSTALLED)
	$(SCRIPT) chaos.run --seed $(SEED) --bonds 10000 --cluster --postgres --clients 64 --pause 4

mutation: $(INSTALLED)
	$(SCRIPT) mutation.run $(MODULES)

# Pins versions without naming an index, which uv.lock would do.
constraints:
	$(BIN)/uv pip compile --quiet --universal --python-version 3.11 --no-header --no-annotate \
		--all-extras --group dev --group bench --output-file constraints.txt pyproject.toml
