# The tests where CI does not run them. Each target sets up its own Python in build/, with PyPI's wheels.
# TESTS= chooses the tests. Emulation is slow, so by default it runs only the pinned and the saved models.
test-arm test-windows: TESTS ?= tests/test_pinned_models.py tests/model/test_released.py tests/model/test_saving.py
test-lowest: TESTS ?= tests
.PHONY: test-lowest test-arm test-windows

# uv, unlike pip, can choose the lowest versions, and follows another platform's environment markers.
UV = build/uv/bin/uv
FOREIGN_INSTALL = $(UV) pip install --quiet --only-binary :all: --python-version 3.11 \
	--requirements pyproject.toml --extra plot --extra parquet \
	array-api-strict hypothesis pandas polars pytest pytest-timeout
EMULATED_PYTEST = -m pytest --cpu-only --timeout 3000 $(TESTS)
# Wine 8's own C runtime lacks functions that NumPy calls, so take Microsoft's, which comes with Python.
WINE = WINEPREFIX=$(CURDIR)/build/windows/wine WINEDEBUG=-all WINEDLLOVERRIDES=ucrtbase=n,b wine

test-lowest: build/lowest/has-packages
	build/lowest/bin/python -m pytest $(PYTEST_ARGS) $(TESTS)

test-arm: build/arm/has-packages
	$(CURDIR)/build/arm/python $(EMULATED_PYTEST)

test-windows: build/windows/has-packages
	$(WINE) build/windows/python/python.exe $(EMULATED_PYTEST)

$(UV):
	$(BASE_PYTHON) -m venv build/uv
	build/uv/bin/python -m pip install --quiet uv

# What users install is held at its lowest version. The tools of the tests are the newest that fit with that.
build/lowest/has-packages: pyproject.toml | $(UV)
	$(UV) venv --quiet --clear --python $(BASE_PYTHON) build/lowest
	$(UV) pip compile --quiet --python build/lowest --only-binary :all: --resolution lowest-direct \
		--extra plot --extra export --extra parquet --extra dask --output-file build/lowest/versions.txt pyproject.toml
	$(UV) pip install --quiet --python build/lowest --constraints build/lowest/versions.txt --editable '.[dev]' pip
	touch $@

# The script passes its own name as sys.executable, so that child processes are emulated too.
# The Neoverse N1 is the core of Graviton 2. qemu's default core has SVE, which laptops lack.
build/arm/python:
	rm -rf build/arm && mkdir -p build/arm
	mmdebstrap --quiet --variant=extract --architectures=arm64 --include=python3,libstdc++6,tzdata \
		bookworm build/arm/root
	printf '%s\n' '#!/bin/sh' 'root=$$(dirname "$$0")/root' \
		'exec qemu-aarch64-static -cpu neoverse-n1 -L "$$root" -E PYTHONHOME="$$root/usr" -0 "$$0" "$$root/usr/bin/python3" "$$@"' >$@
	chmod +x $@

build/arm/has-packages: pyproject.toml build/arm/python | $(UV)
	$(FOREIGN_INSTALL) --python-platform aarch64-manylinux_2_36 --target build/arm/root/usr/lib/python3/dist-packages
	touch $@

build/windows/python/python.exe:
	micromamba create --quiet --yes --prefix $(CURDIR)/$(@D) --platform win-64 --channel conda-forge python=3.11

build/windows/has-packages: pyproject.toml build/windows/python/python.exe | $(UV)
	$(FOREIGN_INSTALL) --python-platform x86_64-pc-windows-msvc --target build/windows/python/Lib/site-packages
	$(WINE) winecfg -v win10
	touch $@
