#!/usr/bin/env bash
# Fills build/gpu-kit with what a machine with a GPU needs to run prove.py: the portable wheel, those
# of its dependencies for Python 3.12, the tests and the benchmarks.
set -euo pipefail
cd "$(dirname "$0")/../.."

kit=build/gpu-kit
rm -rf $kit dist/*-abi3-*.whl
tools/build-wheels.sh 3.12
download() {
  pip download --quiet --only-binary :all: --python-version 3.12 --dest $kit/wheels \
    --platform "manylinux_2_28_$(uname -m)" --platform "manylinux2014_$(uname -m)" "$@"
}
download dist/*-abi3-*.whl
download --no-deps 'gguf>=0.19,<0.20' pytest-xdist execnet
git ls-files --cached --others --exclude-standard pyproject.toml benchmarks tests/{conftest.py,data,python} |
  xargs cp --parents -t $kit
cp tools/gpu-kit/prove.py $kit
echo "Copy $kit ($(du -sm $kit | cut -f1) MB) to the machine, and run its prove.py there"
