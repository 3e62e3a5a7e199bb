# `make demo` and `make test` work on a fresh machine. CONTRIBUTING.md describes the rest.
export PYTHON ?= python3
export PATH := $(CURDIR)/.venv/bin:$(PATH)
JOBS ?= $(shell nproc)
# With 0, the Python tests run in a single process.
WORKERS ?= $(shell echo $$(($(JOBS) < 8 ? $(JOBS) : 8)))
# A version, such as 14. By default the newest that is installed.
LLVM ?=
export TENLOOM_CACHE ?= off
# Without bytecode, each process that a test starts compiles PyTorch and JAX again.
unexport PYTHONDONTWRITEBYTECODE
# One name for the compiler, by which the variants find the same objects in ccache.
export CXX
export CMAKE_BUILD_PARALLEL_LEVEL := $(JOBS)

COMMA := ,
BIN := .venv/bin
INSTALL := $(BIN)/uv pip install --quiet --python $(BIN)/python
CXX_FILES = $(shell find include src python tests examples -name '*.h' -o -name '*.cpp' -o -name '*.c' -o -name '*.cc')
STUB := python/tenloom/_core.pyi
STUBGEN := $(BIN)/python -m nanobind.stubgen --quiet --include-private --module tenloom._core
LLVM_CONFIG := TENLOOM_LLVM_CONFIG=$(if $(LLVM),llvm-config-$(LLVM))
# A thread of OpenMP that spins would take the core of another of pytest's workers.
PYTEST = env OMP_WAIT_POLICY=passive $(if $(HIPRTC),TENLOOM_HIPRTC=$(CURDIR)/$(HIPRTC)) \
  $(BIN)/python -m pytest -q -n $(WORKERS) --dist worksteal

.PHONY: demo build build-tests build-address test test-wheel wheel gpu-kit test-newest-llvm sanitize fuzz opinfo bench lint format clean

demo: build .venv/demo.stamp
	$(BIN)/python examples/l1_distance.py

$(BIN)/uv:
	tools/system-packages.sh build
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet uv

.venv/%.stamp: pyproject.toml tools/system-packages.sh | $(BIN)/uv
	tools/system-packages.sh $*
	$(INSTALL) --group $*
	touch $@

# The tests of ROCm's kernels need hipRTC 6, which Debian 12 lacks. Without it they skip.
HIPRTC := $(if $(and $(shell command -v micromamba),$(filter x86_64,$(shell uname -m))),.venv/rocm/lib/libhiprtc.so.6)
.venv/rocm/lib/libhiprtc.so.6: | $(BIN)/uv
	micromamba create --quiet --yes --prefix .venv/rocm --channel conda-forge hip-runtime-amd=6.3

# An editable install, so that a change to Python source needs no rebuild.
build-tests: OPTIONS := -Ccmake.define.TENLOOM_TESTS=ON
build-tests: .venv/test.stamp $(HIPRTC)
build build-tests: .venv/build.stamp
	@echo "Building Tenloom, which takes a few minutes the first time"
	@$(BIN)/pip install --quiet --no-build-isolation --editable . -Cbuild-dir=build/dev \
	  -Ccmake.define.$(LLVM_CONFIG) $(OPTIONS)

test: build-tests
	TENLOOM_DEBUG=verify build/dev/tests/tenloom_tests --gtest_brief=1
	$(PYTEST)

test-wheel: build
	rm -rf build/wheel
	$(BIN)/pip wheel --quiet --no-build-isolation --no-deps . -Cbuild-dir=build/dev -w build/wheel
	tools/try-wheel.sh build/wheel/*.whl

# The stable ABI has all that the bindings need from Python 3.12 on.
wheel: .venv/build.stamp
	rm -rf dist
	$(BIN)/uv build --quiet --sdist --no-build-isolation --python $(BIN)/python
	tools/build-wheels.sh 3.12 3.11 3.10

gpu-kit: .venv/build.stamp
	tools/gpu-kit/build.sh

# Builds the libraries and the C++ tests once more, in build/$(1), with the options $(2).
define variant
cmake -S . -B build/$(1) -G Ninja --log-level=WARNING -DTENLOOM_TESTS=ON $(2)
cmake --build build/$(1) -- --quiet
endef

# The libraries of a variant take the place of the package's own.
test-newest-llvm: build-tests
	tools/system-packages.sh llvm-newest
	$(call variant,newest,)
	build/newest/tests/tenloom_tests --gtest_brief=1
	LD_LIBRARY_PATH=$(CURDIR)/build/newest $(PYTEST) --libraries=build/newest --one-in=$(ONE_IN)

ONE_IN ?= 10

sanitize: sanitize-address sanitize-thread

# Without address randomisation, whose recent ranges the sanitizers of GCC 12 do not know. Their
# frames are larger, and so is the stack.
SANITIZED = ulimit -s 65536 && setarch -R env LD_LIBRARY_PATH=$(CURDIR)/build/address \
  LD_PRELOAD="$(foreach name,asan stdc++,$(shell c++ -print-file-name=lib$(name).so))" \
  ASAN_OPTIONS=detect_leaks=0:allocator_may_return_null=1

build-address: build-tests
	$(call variant,address,-D$(LLVM_CONFIG) -DTENLOOM_SANITIZE=address$(COMMA)undefined)

sanitize-address: build-address
	setarch -R build/address/tests/tenloom_tests --gtest_brief=1
	$(SANITIZED) $(PYTEST) --libraries=build/address --one-in=24 -m "not unsanitized"

sanitize-thread: .venv/build.stamp .venv/test.stamp
	$(call variant,thread,-DTENLOOM_COMPILER=OFF -DTENLOOM_SANITIZE=thread)
	setarch -R build/thread/tests/tenloom_tests --gtest_brief=1

FUZZ ?= compiler formulas programs documents scripts libraries parameters networks gguf_files \
  checkpoints relax_scripts

fuzz: build-address
	$(SANITIZED) PYTHONPATH=tests/python TENLOOM_DEBUG=verify $(BIN)/python -m fuzz $(FUZZ)
ifeq ($(origin FUZZ),file)
	$(MAKE) opinfo
endif

opinfo: build-tests
	PYTHONPATH=tests/python $(BIN)/python -m opinfo

# Apache TVM is a peer in the race, and lives in an environment of its own.
build/apache-tvm/bin/python: | $(BIN)/uv
	$(BIN)/uv venv --quiet --python $(BIN)/python build/apache-tvm
	$(BIN)/uv pip install --quiet --python $@ apache-tvm torch

# So does llama.cpp, which is built for this CPU.
build/llama-cpp/bin/python: | $(BIN)/uv
	$(BIN)/uv venv --quiet --python $(BIN)/python build/llama-cpp
	CMAKE_ARGS="-DGGML_NATIVE=ON -DLLAVA_BUILD=OFF" \
	  $(BIN)/uv pip install --quiet --python $@ --no-binary llama-cpp-python llama-cpp-python

bench: build .venv/test.stamp .venv/bench.stamp build/apache-tvm/bin/python build/llama-cpp/bin/python
	$(BIN)/python benchmarks/race.py --tvm-python build/apache-tvm/bin/python --chart build/leads.svg
	$(BIN)/python benchmarks/memory.py
	$(BIN)/python benchmarks/startup.py
	$(BIN)/python benchmarks/chains.py
	$(BIN)/python benchmarks/models.py
	$(BIN)/python benchmarks/relax_models.py --tvm-python build/apache-tvm/bin/python
	$(BIN)/python benchmarks/pretrained.py
	$(BIN)/python benchmarks/programs.py
	$(BIN)/python benchmarks/quantized.py
	$(BIN)/python benchmarks/training.py
	$(BIN)/python benchmarks/language.py --llama-python build/llama-cpp/bin/python
	$(BIN)/python benchmarks/scientific.py
	$(BIN)/python benchmarks/costs.py
	$(BIN)/python benchmarks/modules.py
	$(BIN)/python benchmarks/gpu.py

lint: build-tests .venv/lint.stamp
	@$(BIN)/clang-format --dry-run --Werror $(CXX_FILES)
	$(BIN)/ruff format --check
	$(BIN)/ruff check
	$(STUBGEN) --output-file build/_core.pyi
	diff $(STUB) build/_core.pyi || (echo "The stub is out of date: run make format"; exit 1)
	$(BIN)/mypy
	$(BIN)/lint-imports --no-logo --no-cache
	@printf '%s\n' $(filter-out examples/% tests/python/%,$(filter %.cpp,$(CXX_FILES))) \
	  | xargs -P $(JOBS) -I {} tools/tidy.sh {} -p build/dev
	@printf '%s\n' examples/native/*.cpp tests/python/helpers/*.cpp \
	  | xargs -I {} tools/tidy.sh {} -- -std=c++20 -Iinclude
	@printf '%s\n' examples/native/*.c | xargs -I {} tools/tidy.sh {} -- -Iinclude

format: build .venv/lint.stamp
	$(STUBGEN) --output-file $(STUB)
	@$(BIN)/clang-format -i $(CXX_FILES)
	$(BIN)/ruff check --fix-only --quiet
	$(BIN)/ruff format

clean:
	rm -rf build .venv
