PYTHON ?= python3
BIN := .venv/bin
INSTALL := $(BIN)/python -m pip install --quiet --constraint constraints.txt --editable
# What leans most on the libraries. Stored regressions need the scikit-learn that trained them.
FLOOR_TESTS := tests/readers tests/statistics tests/rules tests/store \
	tests/modeling/test_train.py tests/modeling/test_fitting.py \
	tests/contracts/test_expectations.py tests/fairness_test tests/pipeline/test_apply.py \
	--ignore tests/readers/test_remote.py -k "not champion and not (stored_model and (format_2 or format_3))"

.PHONY: demo test test-slow test-floors lint bench

demo: .venv/has-product
	$(BIN)/evenhand run examples/compas/audit.yaml examples/pilots/audit.yaml
	$(BIN)/python examples/lender/generate.py
	$(BIN)/evenhand run examples/lender/audit.yaml --date 2026-03-01
	$(BIN)/python examples/pay/generate.py
	$(BIN)/evenhand run examples/pay/audit.yaml

test: .venv/has-tools
	$(BIN)/pytest --numprocesses auto --maxprocesses 4 -m "not slow"

# Servers, browsers and kills. These need Chromium, Firefox and PostgreSQL's programs.
test-slow: .venv/has-tools
	$(BIN)/pytest --numprocesses 2 -m slow

# The oldest version of every library that pyproject.toml allows, in an environment of its own.
test-floors: .venv/floors/has-tools
	.venv/floors/bin/pytest --numprocesses 2 -m "not slow" $(FLOOR_TESTS)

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

.venv/floors/has-tools: pyproject.toml
	$(PYTHON) -m venv --clear $(@D)
	sed -n '/^dependencies/,/^test = /s/.*"\([a-z.-]*\)[^>"]*>=\([^,"]*\).*/\1==\2/p' $< > $(@D)/pins
	$(@D)/bin/pip install --quiet --constraint $(@D)/pins --editable ".[delta,duckdb,iceberg,orc,test]"
	touch $@
