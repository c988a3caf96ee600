PYTHON ?= python3
SCRIPTS := $(if $(filter Windows_NT,$(OS)),Scripts,bin)
BIN := .venv/$(SCRIPTS)
DEMO_COLUMNS := --label label --score score --by region
LOWEST := $(CURDIR)/build/lowest

# The tests start hundreds of processes, and each would compile our source again.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: demo report live screenshot format lint lint-workflows hooks docs test test-all test-lowest bench

demo: .venv/has-demo
	$(BIN)/python examples/demo.py
	@$(MAKE) --no-print-directory report

report: .venv/has-demo
	$(BIN)/python examples/make_predictions.py build/predictions.csv
	$(BIN)/streammetrics eval build/predictions-launch.csv $(DEMO_COLUMNS) --save build/launch.state > build/launch.txt
	$(BIN)/streammetrics eval build/predictions.csv $(DEMO_COLUMNS) --time time --every 1w \
		--baseline build/launch.state --report build/report.html
	@echo "The report is in build/report.html"

live: .venv/has-demo
	$(BIN)/python examples/live_demo.py --stay

# As root, Chromium also needs CHROMIUM_FLAGS=--no-sandbox.
screenshot: report
	chromium --headless --disable-background-networking --hide-scrollbars $(CHROMIUM_FLAGS) \
		--window-size=1200,672 --screenshot=docs/report.png build/report.html

format: .venv/has-test
	$(BIN)/ruff check --fix .
	$(BIN)/ruff format .

lint: .venv/has-test
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports --no-logo

lint-workflows:
	actionlint

hooks: .venv/has-test
	$(BIN)/pre-commit install

# A warning is an error here, and a link to a missing page or heading is a warning.
docs: .venv/has-docs
	rm -rf docs/generated build/site
	$(BIN)/sphinx-build --quiet --fail-on-warning docs build/site
	@echo "The manual is in build/site/index.html"

test: lint
	$(BIN)/pytest -m "not heavy" -n auto --dist worksteal $(PYTEST_FLAGS)

# These also need Java 17 or later, Prometheus and Chromium on the PATH.
test-all: test .venv/has-test-all
	$(BIN)/pytest -m heavy

# The tests again, with every dependency but PyTorch at the lowest version that we declare.
# The adapters for Keras, Hugging Face, river and Ray are left out.
test-lowest:
	$(PYTHON) -m venv --clear $(LOWEST)
	grep -oE '"[a-z0-9-]+(\[[a-z]+\])?>=[0-9.]+"' pyproject.toml | grep -v '"torch>' \
		| sed -E 's/"|\[.*\]//g; s/>=/==/' > $(LOWEST)/pins.txt
	$(LOWEST)/$(SCRIPTS)/pip install --quiet torch==2.13.0
	$(LOWEST)/$(SCRIPTS)/pip install --quiet --constraint $(LOWEST)/pins.txt --editable ".[test,spark]" distributed
	NUMBA_CACHE_DIR=$(LOWEST)/kernels $(LOWEST)/$(SCRIPTS)/pytest tests -n auto --dist loadfile \
		-m "not heavy" -W ignore::DeprecationWarning
	NUMBA_CACHE_DIR=$(LOWEST)/kernels $(LOWEST)/$(SCRIPTS)/pytest tests/test_engines.py \
		-k "not on_ray and not test_ray" -W ignore::DeprecationWarning

bench: .venv/has-bench
	$(BIN)/python -m benchmarks $(SUITES)

.venv/pyvenv.cfg:
	$(PYTHON) -m venv .venv

.venv/torch: | .venv/pyvenv.cfg
	$(BIN)/pip install --quiet torch==2.13.0
	@touch $@

.venv/has-test .venv/has-test-all .venv/has-bench .venv/has-docs: .venv/torch

$(addprefix .venv/has-,demo test test-all bench docs): .venv/has-%: pyproject.toml | .venv/pyvenv.cfg
	$(BIN)/pip install --quiet --editable ".[$*]"
	@touch $@
