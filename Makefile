PYTHON ?= python3
BIN := .venv/bin
INSTALL := $(BIN)/python -m pip install --quiet --constraint constraints.txt

.PHONY: install demo test lint benchmarks

install: .venv/installed

.venv/installed: pyproject.toml constraints.txt
	$(PYTHON) -m venv .venv
	$(INSTALL) --editable ".[cpu,dev]"
	touch $@

demo: install
	$(BIN)/python docs/examples/language_reference.py demo/corpus.jsonl
	$(BIN)/nearfield knn demo/corpus.jsonl --out demo/map
	$(BIN)/nearfield show demo/map 100 --neighbors 3

test: install
	$(BIN)/pytest

lint: install
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/pyright

benchmarks: install
	$(INSTALL) --editable ".[benchmarks]"
