PYTHON ?= python3
VENV ?= .venv
BIN = $(VENV)/bin

.PHONY: demo test lint bench

demo: $(VENV)/.run
	@$(BIN)/radcomp estimate digits --scale unit --class fnn --widths 64,64,64
	@echo
	@$(BIN)/radcomp estimate digits --scale unit --class transformer --qk-bound 0.05 --draws 128
	@echo
	@$(BIN)/radcomp estimate digits --scale unit --class projection --base linear

test: $(VENV)/.dev
	$(BIN)/pytest -q -n 2

lint: $(VENV)/.dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

bench: $(VENV)/.run
	$(BIN)/python benchmarks/tightness.py

$(BIN)/pip:
	$(PYTHON) -m venv $(VENV)

$(VENV)/.run: pyproject.toml | $(BIN)/pip
	$(BIN)/pip install -q -e .
	@touch $@

$(VENV)/.dev: pyproject.toml | $(BIN)/pip
	$(BIN)/pip install -q -e ".[dev]"
	@touch $@ $(VENV)/.run
