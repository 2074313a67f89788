PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin

.PHONY: demo test lint types bench

demo: $(VENV)/.core
	$(BIN)/graphflow run examples/doc_digest .
	mkdir -p out
	$(BIN)/graphflow draw examples/doc_digest -o out/doc_digest.mmd

test: $(VENV)/.dev
	$(BIN)/python -m pytest -n auto

lint: $(VENV)/.dev types
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/lint-imports

# mypy finds visualize/ under its installed name, graphflow.visualize, only in a tree laid out like the wheel.
types: $(VENV)/.dev
	mkdir -p build/types/graphflow
	find build/types/graphflow -maxdepth 1 -type l -delete
	cd build/types/graphflow && ln -s ../../../graphflow/*.py ../../../graphflow/[a-z]*/ ../../../visualize .
	cd build/types && $(abspath $(BIN))/mypy --strict --cache-dir $(abspath .mypy_cache) -p graphflow

bench: $(VENV)/.dev
	$(BIN)/python benchmarks/peers/compare.py

$(BIN)/python:
	$(PYTHON) -m venv $(VENV)

$(VENV)/.core: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --quiet --editable .
	touch $@

$(VENV)/.dev: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --quiet --editable '.[dev]'
	touch $@ $(VENV)/.core
