PYTHON ?= python3
BIN := .venv/bin
INSTALL := $(BIN)/python -m pip install --quiet --constraint constraints.txt --editable

.PHONY: demo test test-slow lint bench

demo: .venv/has-product
	$(BIN)/evenhand run examples/compas/audit.yaml examples/pilots/audit.yaml

test: .venv/has-tools
	$(BIN)/pytest --numprocesses auto --maxprocesses 4 -m "not slow"

# Servers, browsers and kills. These need Chromium and PostgreSQL's programs.
test-slow: .venv/has-tools
	$(BIN)/pytest --numprocesses 2 -m slow

lint: .venv/has-tools
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/lint-imports

# All benchmarks, or some: make bench ONLY="parity_table start_up"
bench: .venv/has-tools
	$(BIN)/python -m benchmarks $(ONLY)

$(BIN)/python:
	$(PYTHON) -m venv .venv

.venv/has-product: pyproject.toml constraints.txt | $(BIN)/python
	$(INSTALL) .
	touch $@

.venv/has-tools: pyproject.toml constraints.txt | $(BIN)/python
	$(INSTALL) ".[dev]"
	touch $@ .venv/has-product
