# Each target sets up .venv first. `make test PYTHON=python3` uses that interpreter as it is instead.
PYTHON ?= .venv/bin/python
# The interpreter that .venv is made from: 3.11 or later.
BASE_PYTHON ?= python3
PYTEST_ARGS ?= -n auto
export GPUGBDT_DATA ?= ../shared/data

ifeq ($(PYTHON),.venv/bin/python)
PACKAGE := .venv/has-package
TOOLS := .venv/has-tools
endif

.PHONY: demo test lint

demo: $(PACKAGE)
	PYTHONPATH=. $(PYTHON) examples/demo.py

test: $(TOOLS)
	$(PYTHON) -m pytest $(PYTEST_ARGS)

lint: $(TOOLS)
	$(PYTHON) -m ruff check .
	$(PYTHON) -m ruff format --check .
	$(PYTHON) -m mypy

.venv/has-package: pyproject.toml
	$(BASE_PYTHON) -m venv .venv
	$(PYTHON) -m pip install --quiet --editable .
	touch $@

.venv/has-tools: .venv/has-package
	$(PYTHON) -m pip install --quiet --editable '.[dev]'
	touch $@
