# `make demo` and `make test` work on a fresh machine. CONTRIBUTING.md describes the rest.
export PYTHON ?= python3
export PATH := $(CURDIR)/.venv/bin:$(PATH)
JOBS ?= $(shell nproc)
export TENLOOM_CACHE ?= off
export CMAKE_BUILD_PARALLEL_LEVEL := $(JOBS)

BIN := .venv/bin
INSTALL := $(BIN)/uv pip install --quiet --python $(BIN)/python
CXX_FILES = $(shell find include src python tests examples -name '*.h' -o -name '*.cpp' -o -name '*.c' -o -name '*.cc')
STUB := python/tenloom/_core.pyi
STUBGEN := $(BIN)/python -m nanobind.stubgen --quiet --include-private --module tenloom._core

.PHONY: demo build build-tests test test-wheel test-oldest-llvm sanitize fuzz bench lint format clean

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

# An editable install, so that a change to Python source needs no rebuild.
build-tests: OPTIONS := -Ccmake.define.TENLOOM_TESTS=ON
build-tests: .venv/test.stamp
build build-tests: .venv/build.stamp
	@echo "Building Tenloom, which takes a few minutes the first time"
	@$(BIN)/pip install --quiet --no-build-isolation --editable . -Cbuild-dir=build/dev $(OPTIONS)

test: build-tests
	TENLOOM_DEBUG=verify build/dev/tests/tenloom_tests --gtest_brief=1
	$(BIN)/python -m pytest -q

test-wheel: build
	rm -rf build/wheel
	$(BIN)/pip wheel --quiet --no-build-isolation --no-deps . -Cbuild-dir=build/dev -w build/wheel
	tools/try-wheel.sh build/wheel/*.whl

# The other targets use the newest LLVM that is installed.
test-oldest-llvm: .venv/build.stamp .venv/test.stamp
	tools/system-packages.sh llvm-oldest
	cmake -S . -B build/llvm-14 -G Ninja --log-level=WARNING -DTENLOOM_TESTS=ON -DTENLOOM_LLVM_CONFIG=llvm-config-14
	cmake --build build/llvm-14 -- --quiet
	build/llvm-14/tests/tenloom_tests --gtest_brief=1

sanitize: sanitize-address sanitize-thread

sanitize-address: SANITIZERS := address,undefined
sanitize-thread: SANITIZERS := thread

# Without address randomisation, whose recent ranges the sanitizers of GCC 12 do not know.
sanitize-%: .venv/build.stamp .venv/test.stamp
	cmake -S . -B build/$* -G Ninja --log-level=WARNING -DTENLOOM_TESTS=ON -DTENLOOM_SANITIZE=$(SANITIZERS)
	cmake --build build/$* -- --quiet
	setarch -R build/$*/tests/tenloom_tests --gtest_brief=1

FUZZ ?= compiler documents scripts libraries parameters
SANITIZED = $(shell c++ -print-file-name=libasan.so) $(addprefix build/address/libtenloom,_runtime.so .so)

# The libraries under the sanitizers take the place of the package's own.
fuzz: build sanitize-address
	PYTHONPATH=tests/python TENLOOM_DEBUG=verify ASAN_OPTIONS=detect_leaks=0:allocator_may_return_null=1 \
	  setarch -R env LD_PRELOAD="$(SANITIZED)" $(BIN)/python -m fuzz $(FUZZ)

# Apache TVM is a peer in the race, and lives in an environment of its own.
build/apache-tvm/bin/python: | $(BIN)/uv
	$(BIN)/uv venv --quiet --python $(BIN)/python build/apache-tvm
	$(BIN)/uv pip install --quiet --python $@ apache-tvm torch

bench: build .venv/test.stamp .venv/bench.stamp build/apache-tvm/bin/python
	$(BIN)/python benchmarks/race.py --tvm-python build/apache-tvm/bin/python --chart build/leads.svg
	$(BIN)/python benchmarks/memory.py
	$(BIN)/python benchmarks/startup.py
	$(BIN)/python benchmarks/chains.py
	$(BIN)/python benchmarks/models.py
	$(BIN)/python benchmarks/gpu.py

lint: build-tests .venv/lint.stamp
	@$(BIN)/clang-format --dry-run --Werror $(CXX_FILES)
	$(BIN)/ruff format --check
	$(BIN)/ruff check
	$(STUBGEN) --output-file build/_core.pyi
	diff $(STUB) build/_core.pyi || (echo "The stub is out of date: run make format"; exit 1)
	$(BIN)/mypy
	@printf '%s\n' $(filter-out examples/% tests/python/%,$(filter %.cpp,$(CXX_FILES))) | xargs -P $(JOBS) -n 1 $(BIN)/clang-tidy --quiet -p build/dev
	$(BIN)/clang-tidy --quiet examples/native/*.cpp tests/python/*.cpp -- -std=c++20 -Iinclude
	$(BIN)/clang-tidy --quiet examples/native/*.c -- -Iinclude

format: build .venv/lint.stamp
	$(STUBGEN) --output-file $(STUB)
	@$(BIN)/clang-format -i $(CXX_FILES)
	$(BIN)/ruff check --fix-only --quiet
	$(BIN)/ruff format

clean:
	rm -rf build .venv
