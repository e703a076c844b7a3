PYTHON ?= python3
BIN := .venv/bin
READY := .venv/.ready

# The tests start hundreds of processes, and each would compile the whole source again.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: demo test test-postgres lint interop soak bench docs

demo: $(READY)
	$(BIN)/callboard demo

test: $(READY)
	$(BIN)/pytest -q -n auto --dist worksteal

# Starts throwaway servers on loopback. Needs PostgreSQL 14+ and PgBouncer to be installed.
test-postgres: $(READY)
	$(BIN)/pytest -q -n auto --dist worksteal --on-postgres -m 'postgres and not soak'

lint: $(READY)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

# Other people's clients and a browser. Needs Node 22+ and Chromium.
interop: $(READY)
	$(BIN)/pytest -q -m interop

soak: $(READY)
	$(BIN)/pytest -q -s -m soak

bench: $(READY)
	$(BIN)/python -m benchmarks $(BENCH)

docs: $(READY)
	$(BIN)/python -m tests.docs.api_page
	$(BIN)/python -m tests.cli.page
	$(BIN)/python -m tests.statemachine.page
	$(BIN)/python -m tests.surface.listing > tests/surface/2.0.txt

$(READY): pyproject.toml
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and "Callboard needs Python 3.11 or newer. Try: make PYTHON=python3.11")'
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --disable-pip-version-check --editable '.[dev]'
	touch $@
