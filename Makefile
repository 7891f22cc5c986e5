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

# Each part of gpu-check is stopped after its seconds, so that the whole takes under eight minutes.
TESTS_SECONDS ?= 210
SANITIZER_SECONDS ?= 65
BENCH_SECONDS ?= 130
WITHIN = timeout --foreground --signal=INT --verbose --kill-after=2

# Rehearse any gpu- target without a GPU by giving REHEARSE=1.
FITS = -m tests.backends.cuda.sanitized_fits
ifdef REHEARSE
memcheck = $(PYTHON) -m emulator $(FITS)
racecheck = $(PYTHON) $(FITS) --races
BENCH = $(PYTHON) -m bench.rehearse
GPU_BENCH_ARGS ?= --shapes notebook higgs airline
GPU_SIZES = --machine emulator --scale 0.00001 --trees 2 --repeats 1
SHAP_SIZES = --features 28 --rows 50 --training-rows 300 --trees 2 --depth 3 --repeats 1
LOSS_SIZES = --rows 400 --trees 3 --depth 2 --repeats 1
else
memcheck = compute-sanitizer --tool memcheck --error-exitcode 1 $(PYTHON) $(FITS)
racecheck = compute-sanitizer --tool racecheck --error-exitcode 1 $(PYTHON) $(FITS)
BENCH = $(PYTHON) -m
GPU_BENCH_ARGS ?= --trees 100
LOSS_SIZES = --rows 2000000 --trees 60 --depth 8
endif
BENCH_GPU = $(PYTHON) -m bench.gpu --output results/$@.json

FIGURES = gpu-bonsai gpu-nvforest gpu-falcata gpu-host gpu-frames gpu-drawn gpu-startup gpu-shap gpu-losses
.PHONY: demo test lint docs gpu-check gpu-tests gpu-sanitize gpu-memcheck gpu-racecheck gpu-bench
.PHONY: gpu-figures $(FIGURES)
.NOTPARALLEL:

demo: $(PACKAGE)
	PYTHONPATH=. $(PYTHON) examples/demo.py

test: $(TOOLS)
	$(PYTHON) -m pytest $(PYTEST_ARGS)

lint: $(TOOLS)
	$(PYTHON) -m ruff check .
	$(PYTHON) -m ruff format --check .
	$(PYTHON) -m mypy
	$(PYTHON) -c "from importlinter.cli import lint_imports_command as lint; lint()" --no-cache

docs: $(TOOLS)
	$(PYTHON) -m docs.generate_reference
	$(PYTHON) -m docs.generate_migrating

# On a GPU, PYTHON must have CuPy and an XGBoost with CUDA. One part failing does not stop the others.
gpu-check:
	mkdir -p results
	bash -o pipefail -c '$(MAKE) --keep-going gpu-sanitize gpu-tests gpu-bench 2>&1 | tee results/gpu-check.txt'

gpu-tests:
	$(if $(REHEARSE),,$(PYTHON) -c "import cupy; print(cupy.cuda.runtime.getDeviceCount(), 'GPUs')")
	$(WITHIN) $(TESTS_SECONDS) $(PYTHON) -m pytest $(PYTEST_ARGS)

gpu-sanitize: gpu-memcheck gpu-racecheck

gpu-memcheck gpu-racecheck: gpu-%:
	$(WITHIN) $(SANITIZER_SECONDS) $($*)

gpu-bench:
	$(WITHIN) $(BENCH_SECONDS) $(BENCH_GPU) --libraries gpugbdt xgboost --repeats 1 --predict $(GPU_BENCH_ARGS) $(GPU_SIZES)

# The full-size comparisons that gpu-check leaves out. They have no time limit.
gpu-figures: $(FIGURES)

gpu-bonsai:
	$(PYTHON) -c "import bonsai"
	$(BENCH_GPU) --libraries gpugbdt bonsai --repeats 1 $(GPU_SIZES)

gpu-nvforest:
	$(PYTHON) -c "import nvforest"
	$(BENCH_GPU) --libraries gpugbdt nvforest --repeats 1 --predict $(GPU_SIZES)

gpu-falcata:
	$(PYTHON) -c "import falcata"
	$(BENCH_GPU) --libraries gpugbdt falcata --repeats 1 $(GPU_SIZES)

gpu-host:
	$(BENCH_GPU) --libraries gpugbdt xgboost --host --repeats 1 $(GPU_SIZES)

gpu-frames:
	$(BENCH_GPU) --libraries gpugbdt xgboost --frame --repeats 1 $(GPU_SIZES)

gpu-drawn:
	$(BENCH_GPU) --libraries gpugbdt xgboost --shapes drawn --predict $(GPU_SIZES)

gpu-startup:
	$(BENCH_GPU) --libraries gpugbdt --shapes notebook --startup $(GPU_SIZES)

gpu-shap:
	$(BENCH) bench.shap --device cuda $(SHAP_SIZES)

gpu-losses:
	$(BENCH) bench.losses speed --device cuda $(LOSS_SIZES)

.venv/has-package: pyproject.toml
	$(BASE_PYTHON) -m venv .venv
	$(PYTHON) -m pip install --quiet --editable .
	touch $@

.venv/has-tools: .venv/has-package
	$(PYTHON) -m pip install --quiet --editable '.[dev]'
	touch $@

include tests/platforms.mk
