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

# Rehearse gpu-check without a GPU by giving REHEARSE=1.
ifdef REHEARSE
SANITIZE = $(PYTHON) -m tests.emulator
GPU_BENCH_ARGS ?= --machine emulator --scale 0.0001 --trees 2 --shapes notebook higgs airline
else
SANITIZE = compute-sanitizer --tool $(1) --error-exitcode 1 $(PYTHON)
GPU_BENCH_ARGS ?= --trees 100
endif

.PHONY: demo test lint docs gpu-check gpu-tests gpu-sanitize gpu-bench

demo: $(PACKAGE)
	PYTHONPATH=. $(PYTHON) examples/demo.py

test: $(TOOLS)
	$(PYTHON) -m pytest $(PYTEST_ARGS)

lint: $(TOOLS)
	$(PYTHON) -m ruff check .
	$(PYTHON) -m ruff format --check .
	$(PYTHON) -m mypy

docs: $(TOOLS)
	$(PYTHON) -m docs.generate_reference

# On a GPU, PYTHON must have CuPy and an XGBoost with CUDA. One part failing does not stop the others.
gpu-check:
	mkdir -p results
	bash -o pipefail -c '$(MAKE) --keep-going gpu-tests gpu-sanitize gpu-bench 2>&1 | tee results/gpu-check.txt'

gpu-tests:
	$(if $(REHEARSE),,$(PYTHON) -c "import cupy; print(cupy.cuda.runtime.getDeviceCount(), 'GPUs')")
	$(PYTHON) -m pytest $(PYTEST_ARGS)

gpu-sanitize:
	$(call SANITIZE,memcheck) -m tests.backends.cuda.sanitized_fits
	$(call SANITIZE,racecheck) -m tests.backends.cuda.sanitized_fits

gpu-bench:
	$(PYTHON) -m bench.gpu --repeats 1 --predict --output results/gpu.json $(GPU_BENCH_ARGS)

.venv/has-package: pyproject.toml
	$(BASE_PYTHON) -m venv .venv
	$(PYTHON) -m pip install --quiet --editable .
	touch $@

.venv/has-tools: .venv/has-package
	$(PYTHON) -m pip install --quiet --editable '.[dev]'
	touch $@
