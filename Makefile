# `make demo` and `make test` work on a fresh machine. CONTRIBUTING.md describes the rest.
PYTHON ?= python3
BIN := .venv/bin
PIP := $(BIN)/uv pip install --quiet --python $(BIN)/python
BUILD := build/dev
export CMAKE_BUILD_PARALLEL_LEVEL ?= $(shell nproc)

.PHONY: demo build test test-llvm bench lint format clean

demo: build
	$(BIN)/python examples/matmul.py

$(BIN)/uv:
	tools/system-packages.sh build
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet uv

.venv/build.stamp: pyproject.toml | $(BIN)/uv
	$(PIP) --group build
	touch $@

.venv/%.stamp: pyproject.toml tools/system-packages.sh | $(BIN)/uv
	tools/system-packages.sh $*
	$(PIP) --group $*
	touch $@

# An editable install, so that a change to Python source needs no rebuild.
build: .venv/build.stamp
	$(BIN)/pip install --quiet --no-build-isolation --editable . -Cbuild-dir=$(BUILD) $(OPTIONS)

test lint: OPTIONS := -Ccmake.define.TENLOOM_TESTS=ON
