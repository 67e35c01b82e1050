PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
# uv installs in seconds what pip takes minutes for, and can pick the lowest versions.
# Without bytecode, each process that a test starts may have to compile its imports again.
UV_INSTALL := $(BIN)/uv pip install --quiet --compile-bytecode
INSTALL := $(UV_INSTALL) --python $(BIN)/python --editable
LOWEST := .venv-lowest
RT64 := $(abspath $(VENV)/rt64)
MYSQL := $(abspath $(VENV)/mysql)
# The tests, slow or not, that need no server, browser or installation.
SELF_CONTAINED := not (engines or browser or install)

.PHONY: demo test test-slow test-engines test-browser test-install test-lowest test-rt64 lint bench simulate clean mysql-client

demo: $(VENV)/demo.installed
	$(BIN)/python examples/demo.py

test: $(VENV)/test.installed
	$(BIN)/python -m compileall -q polars_eval
	$(BIN)/python -m pytest --numprocesses auto

test-slow: $(VENV)/test.installed
	$(BIN)/python -m pytest --numprocesses auto -m 'slow and $(SELF_CONTAINED)'

test-engines: $(VENV)/engines.installed
	MYSQL_PREFIX=$(MYSQL) .ci/system-packages java postgres mysql
	PATH="$(MYSQL)/bin:$$PATH" $(BIN)/python -m pytest -m engines

test-browser: $(VENV)/test.installed
	.ci/system-packages chromium firefox
	$(BIN)/python -m pytest -m browser

test-install: $(VENV)/test.installed
	$(BIN)/python -m pytest -m install

test-lowest: $(BIN)/uv
	$(BIN)/uv venv --quiet --clear --python $(BIN)/python $(LOWEST)
	$(UV_INSTALL) --python $(LOWEST)/bin/python --resolution lowest-direct \
		--editable $(needs.test)
	$(LOWEST)/bin/python -m pytest --numprocesses auto -m '$(SELF_CONTAINED)'

# Tables past four billion rows need Polars' 64-bit runtime, in which lengths and row numbers are UInt64.
test-rt64: $(VENV)/test.installed
	$(UV_INSTALL) --python $(BIN)/python --target $(RT64) --no-deps \
		polars-runtime-64==$$($(BIN)/python -c 'import polars; print(polars.__version__)')
	PYTHONPATH=$(RT64) POLARS_FORCE_PKG=64 $(BIN)/python -m pytest --numprocesses auto -m '$(SELF_CONTAINED)' \
		polars_eval tests/recorded tests/metrics/test_laws.py tests/multilabel tests/retrieval

lint: $(VENV)/lint.installed
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

bench: $(VENV)/bench.installed
	.ci/system-packages java
	$(BIN)/python -m compileall -q polars_eval
	$(BIN)/python -m benchmarks $(ONLY)

simulate: $(VENV)/demo.installed
	$(BIN)/python -m benchmarks.simulation

clean:
	rm -rf $(VENV) $(LOWEST) out dist

$(BIN)/uv:
	$(PYTHON) -m venv $(VENV)
	$(BIN)/python -m pip install --quiet uv

needs.demo := '.[report]'
needs.test := '.[report,masks,excel,delta,duckdb,ibis]' --group test
# pytest imports every test file before it selects the marked ones.
needs.engines := $(needs.test) --editable '.[spark]' --group engines
needs.lint := '.[report,excel]' --group lint
needs.bench := '.[report,masks,duckdb,spark]' --group test --group bench

# Ibis reaches MySQL through mysqlclient, which has no wheels for Linux and is compiled when it is installed.
$(VENV)/engines.installed: | mysql-client
mysql-client:
	.ci/system-packages mysql-client

$(VENV)/%.installed: pyproject.toml | $(BIN)/uv
	$(INSTALL) $(needs.$*)
	touch $@
