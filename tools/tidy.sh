#!/usr/bin/env bash
# Runs clang-tidy on one file, with any further arguments, unless it has passed before with the same
# headers of the project, checks and version. That is remembered outside the checkout.
set -euo pipefail

passed=${XDG_CACHE_HOME:-$HOME/.cache}/tenloom-tidy
# Without system folders the preprocessor lists the project's headers in a few milliseconds.
mapfile -t sources < <(c++ -M -MG -nostdinc -Iinclude -Isrc -Itests/cpp "$1" | tr -s ' \\' '\n')
key=$({
  clang-tidy --version | grep version
  echo "$@"
  for file in .clang-tidy "${sources[@]}"; do
    if [[ -f $file ]]; then sha256sum "$file"; fi
  done
} | sha256sum | cut -c1-32)

[[ -e $passed/$key ]] && exit 0
clang-tidy --quiet "$@"
mkdir -p "$passed"
touch "$passed/$key"
