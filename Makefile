PYTHON ?= python3
BIN := .venv/bin

.PHONY: demo test test-all bench

demo: .venv/has-demo
	$(BIN)/python examples/demo.py
	$(BIN)/python examples/make_predictions.py build/predictions.csv
	$(BIN)/streammetrics eval build/predictions.csv --label label --score score --by region \
		--time time --every 7d --report build/report.html
	@echo "The report is in build/report.html"

test: .venv/has-test
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/pytest -m "not heavy"

# These also need Java 17 or later, Prometheus and Chromium on the PATH.
test-all: test .venv/has-test-all
	$(BIN)/pytest -m heavy

bench: .venv/has-bench
	$(BIN)/python -m benchmarks $(SUITES)

$(BIN)/python:
	$(PYTHON) -m venv .venv

.venv/torch: | $(BIN)/python
	$(BIN)/pip install --quiet torch==2.13.0
	@touch $@

.venv/has-test .venv/has-test-all .venv/has-bench: .venv/torch

.venv/has-demo .venv/has-test .venv/has-test-all .venv/has-bench: .venv/has-%: pyproject.toml | $(BIN)/python
	$(BIN)/pip install --quiet --editable ".[$*]"
	@touch $@
