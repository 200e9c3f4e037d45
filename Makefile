# Each target sets up what it needs in .venv. PYTHON is any of 3.11 to 3.14.
PYTHON ?= python3
BIN := .venv/bin
# Bytecode is written for the modules that are used, which halves the set-up.
INSTALL := $(BIN)/pip install -q --no-compile
unexport PYTHONDONTWRITEBYTECODE
# One worker more than the cores, since some wait for agents. BLAS's own threads would only spin.
WORKERS := $(shell expr $$(nproc || getconf _NPROCESSORS_ONLN) + 1)
PYTEST := OPENBLAS_NUM_THREADS=1 $(BIN)/pytest -q -n $(WORKERS) --dist worksteal

.PHONY: demo test test-long lint benchmark

demo: export PATH := $(CURDIR)/$(BIN):$(PATH)
demo: .venv/demo
	@python docs/demo_panel.py out/m1.csv
	saddlenet forecast out/m1.csv --site series --time quarter --target value \
	    --ahead 1-8 --quantiles 0.1,0.5,0.9 --out out/demo --force

test: .venv/dev
	$(PYTEST) -m "not long"

test-long: .venv/dev
	$(PYTEST) -m long

lint: .venv/dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports --no-cache

benchmark: .venv/dev
	$(INSTALL) -r benchmarks/requirements.txt
	$(BIN)/python benchmarks/speed.py

$(BIN)/python:
	$(PYTHON) -m venv .venv

.venv/demo: pyproject.toml | $(BIN)/python
	$(INSTALL) -e '.[demo]'
	touch $@

.venv/dev: pyproject.toml | $(BIN)/python
	$(INSTALL) -e '.[dev]'
	touch $@ .venv/demo
