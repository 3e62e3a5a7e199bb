#!/usr/bin/env bash
# Installs what it is given (a wheel or a URL) in a new environment outside the checkout, and runs
# the first pages of the manual there with nothing else on the path.
set -euo pipefail

root=$(realpath "$(dirname "$0")/..")
place=$(mktemp -d)
trap 'rm -rf "$place"' EXIT
uv venv --quiet "$place/env"
uv pip install --quiet --python "$place/env/bin/python" torch mypy "$@"
# The README's language model would be downloaded.
for page in README.md docs/getting-started.md; do
  sed -n '/^```python/,/^```$/{/^```/!p}' "$root/$page" | sed '/tenloom.llm.load/,$d'
done >"$place/pages.py"

cd "$place"
alone() { env -i HOME="$place" PATH="$place/env/bin" "$@"; }
alone python pages.py >/dev/null
alone python -c 'import tenloom, tvm; assert tvm is tenloom'
alone tenloom info
uv pip install --quiet --python env/bin/python 'tenloom[llm]'
alone python -c 'import tenloom.llm'
echo 'import tenloom; count: str = tenloom.num_threads()' >typed.py
{ alone mypy typed.py || true; } | grep -q 'expression has type "int"'
echo "The package works alone, and has its types"
