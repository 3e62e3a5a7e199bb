#!/usr/bin/env bash
# Fills build/gpu-kit with what a machine with a GPU needs to run prove.py: wheels for the Python
# that $1 names, the tests and the benchmarks. The other arguments are options of the build.
set -euo pipefail
cd "$(dirname "$0")/../.."

python=$1
shift
if ! command -v "$python" >/dev/null; then
  echo "There is no $python. Set KIT_PYTHON to a Python of the version that the GPU's machine has." >&2
  exit 1
fi
builder=build/kit-python
kit=build/gpu-kit
uv venv --quiet --allow-existing --python "$python" $builder
uv pip install --quiet --python $builder/bin/python --group build pip
rm -rf $kit
$builder/bin/pip wheel --quiet --no-build-isolation . -w $kit/wheels -Cbuild-dir=build/kit \
  -Cbuild.targets=_core "$@"
$builder/bin/pip download --quiet --no-deps -d $kit/wheels 'gguf>=0.19,<0.20'
git ls-files --cached --others --exclude-standard pyproject.toml benchmarks tests/{conftest.py,data,python} |
  xargs cp --parents -t $kit
cp tools/gpu-kit/prove.py $kit
echo "Copy $kit ($(du -sm $kit | cut -f1) MB) to the machine, and run its prove.py there"
