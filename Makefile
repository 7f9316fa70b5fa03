# The version in .python-version if it is installed, and otherwise the default one. pyenv's shims
# would refuse to run the default in this directory, so it is looked up from outside.
FIND_PYTHON = -c 'import sys; print(sys.executable)'
PYTHON ?= $(shell python$$(cat .python-version) $(FIND_PYTHON) 2>/dev/null || (cd / && python3 $(FIND_PYTHON)))
VENV ?= .venv
BIN = $(VENV)/bin
PYTEST = $(BIN)/python -m pytest $(PYTEST_FLAGS)

.PHONY: demo test test-integration test-gpu test-slow lint reproduce bench

demo: $(VENV)/.installed
	$(BIN)/python -m mnist_sweep -m optimizer=adam,sgd

test: $(VENV)/.installed-dev
	$(PYTEST) -m "not (integration or gpu or slow)" -n 2 --dist loadfile

test-integration: $(VENV)/.installed-dev
	$(PYTEST) -m "integration and not (gpu or slow)" -n 2 --dist loadfile

test-gpu: $(VENV)/.installed-dev
	$(PYTEST) -m gpu

test-slow: $(VENV)/.installed-dev
	$(PYTEST) -m slow

lint: $(VENV)/.installed-dev
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/lint-imports

reproduce: $(VENV)/.installed
	$(BIN)/python -m benchmarks.reproduce

bench: $(VENV)/.installed-bench
	$(BIN)/python -m benchmarks $(PARTS)

$(BIN)/python:
	$(PYTHON) -m venv $(VENV)

$(VENV)/.installed: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --editable .
	touch $@

$(VENV)/.installed-%: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --editable '.[$*]'
	touch $@ $(VENV)/.installed
