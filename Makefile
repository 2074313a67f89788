PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
TREE := build/checked

.PHONY: demo test test-llm lint types layers installed-tree bench

demo: $(VENV)/.core
	mkdir -p out
	$(BIN)/graphflow run examples/doc_digest . --view out/doc_digest.html
	$(BIN)/graphflow draw examples/doc_digest -o out/doc_digest.mmd

test: $(VENV)/.dev
	$(BIN)/python -m pytest -n auto

test-llm: $(VENV)/.dev .services/llama/bin/llama-server .services/smollm2.gguf
	$(BIN)/python -m pytest tests/llm/real_model.py

.services/llama/bin/llama-server:
	micromamba create --yes --quiet --prefix $(abspath .services/llama) --channel conda-forge 'llama.cpp=*=cpu*'

.services/smollm2.gguf: tests/llm/to_gguf.py
	$(PYTHON) -m venv .services/gguf
	.services/gguf/bin/python -m pip install --quiet gguf huggingface_hub ml_dtypes safetensors
	.services/gguf/bin/python $< $@

lint: types layers
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .

types: $(VENV)/.dev installed-tree
	cd $(TREE) && $(abspath $(BIN))/mypy --strict --cache-dir $(abspath .mypy_cache) -p graphflow

layers: $(VENV)/.dev installed-tree
	cd $(TREE) && $(abspath $(BIN))/lint-imports --no-cache $(abspath pyproject.toml)

# The checkers find visualize/ under its installed name, graphflow.visualize, only in a tree laid out like the wheel.
installed-tree:
	rm -rf $(TREE) && mkdir -p $(TREE)
	cp -pR graphflow $(TREE)/ && cp -pR visualize $(TREE)/graphflow/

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
