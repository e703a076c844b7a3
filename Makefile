PYTHON ?= python3
BIN := .venv/bin
READY := .venv/.ready
DJANGO_PYTHON ?= $(PYTHON)
DJANGO := .venv/django

# The tests start hundreds of processes, and each would compile the whole source again.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: demo test test-postgres test-django lint interop soak soak-django bench docs

demo: $(READY)
	$(BIN)/callboard demo

test: $(READY)
	$(BIN)/pytest -q -n auto --dist worksteal

# Starts throwaway servers on loopback. Needs PostgreSQL 14+ and PgBouncer to be installed.
# POSTGRES_BIN=FOLDER picks the server's programs.
test-postgres: $(READY)
	$(BIN)/pytest -q -n auto --dist worksteal --on-postgres -m 'postgres and not soak'

# Django 6 needs Python 3.12, so it has an environment of its own. Needs PostgreSQL too.
DJANGO_PYTEST := PYTHONPATH=$(CURDIR)/runtime:$(CURDIR)/statemachine:$(CURDIR)/storage $(DJANGO)/bin/pytest -q tests/django

test-django: $(DJANGO)/.ready
	$(DJANGO_PYTEST) -m 'not soak'

soak-django: $(DJANGO)/.ready
	$(DJANGO_PYTEST) -s -m soak

lint: $(READY)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

# Other people's clients, a browser and fresh installs. Needs Node 22+, Chromium and PostgreSQL.
interop: $(READY)
	DJANGO_PYTHON=$(DJANGO_PYTHON) $(BIN)/pytest -q -m interop

soak: $(READY)
	$(BIN)/pytest -q -s -m soak

bench: $(READY)
	$(BIN)/python -m benchmarks $(BENCH)

docs: $(READY)
	$(BIN)/python -m tests.docs.api_page
	$(BIN)/python -m tests.cli.page
	$(BIN)/python -m tests.statemachine.page
	$(BIN)/python -m tests.surface.listing > tests/surface/2.0.txt

$(DJANGO)/.ready: pyproject.toml
	@$(DJANGO_PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 12) and "Django 6 needs Python 3.12 or newer. Try: make test-django DJANGO_PYTHON=python3.12")'
	$(DJANGO_PYTHON) -m venv $(DJANGO)
	$(DJANGO)/bin/pip install --quiet --disable-pip-version-check '.[django,postgres]' gunicorn pytest pytest-timeout pytest-xdist
	touch $@

$(READY): pyproject.toml
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and "Callboard needs Python 3.11 or newer. Try: make PYTHON=python3.11")'
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --disable-pip-version-check --editable '.[dev]'
	touch $@
