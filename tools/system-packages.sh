#!/usr/bin/env bash
# Installs the Debian packages that a job lacks: `build`, `test` or `lint`. Where it may not, it
# prints the line to run.
set -euo pipefail

missing=()
need() { # The package, and a command that succeeds if what it brings is here already.
  local package=$1
  shift
  "$@" >/dev/null 2>&1 || missing+=("$package")
}
has_header() { c++ -E -x c++ - <<<"#include <$1>"; }
has_llvm() { test -e "$("$1" --includedir)/llvm-c/Core.h"; }
has_any_llvm() {
  for config in llvm-config{,-{14..22}}; do has_llvm "$config" && return; done
  return 1
}
newest_packaged_llvm() {
  for version in {22..14}; do
    if apt-cache show "llvm-$version-dev" >/dev/null 2>&1; then
      echo "llvm-$version-dev"
      return
    fi
  done
  echo llvm-dev
}

as_root=()
may_install=false
if command -v apt-get >/dev/null; then
  if [[ $EUID == 0 ]]; then
    may_install=true
  elif sudo -n true 2>/dev/null; then
    may_install=true as_root=(sudo)
  fi
fi
updated=false
update_lists() {
  if $may_install && ! $updated; then "${as_root[@]}" apt-get update -qq; fi
  updated=true
}

python=${PYTHON:-python3}
case $1 in
  build)
    need g++ command -v c++
    need python3-venv "$python" -c 'import ensurepip'
    need python3-dev "$python" -c 'import os, sysconfig; os.stat(sysconfig.get_path("include") + "/Python.h")'
    if ! has_any_llvm 2>/dev/null; then
      update_lists
      missing+=("$(newest_packaged_llvm)")
    fi
    # A cache only saves time, so nobody is sent to install it.
    if $may_install; then need ccache command -v ccache; fi
    ;;
  test)
    need libgtest-dev has_header gtest/gtest.h
    need binutils command -v nm
    need pocl-opencl-icd test -e /etc/OpenCL/vendors/pocl.icd
    need ocl-icd-libopencl1 "$python" -c 'import ctypes; ctypes.CDLL("libOpenCL.so.1")'
    need libblas-dev has_header cblas.h
    need opencl-c-headers has_header CL/cl.h
    if [[ $(uname -m) == x86_64 ]]; then
      need libamdhip64-dev test -e /usr/include/hip/hiprtc.h
      need qemu-user command -v qemu-aarch64
      need g++-aarch64-linux-gnu command -v aarch64-linux-gnu-g++
    fi
    ;;
  demo | lint) ;;
  llvm-oldest) need llvm-14-dev has_llvm llvm-config-14 ;;
  llvm-newest)
    if ! has_llvm llvm-config-22 2>/dev/null; then
      update_lists
      newest=$(newest_packaged_llvm)
      need "$newest" dpkg -s "$newest"
    fi
    ;;
esac

((${#missing[@]})) || exit 0
if ! $may_install; then
  echo "Some system packages are missing. On Debian or Ubuntu, run:" >&2
  echo "  sudo apt-get install ${missing[*]}" >&2
  exit 1
fi
update_lists
"${as_root[@]}" env DEBIAN_FRONTEND=noninteractive \
  apt-get install -y -qq --no-install-recommends "${missing[@]}"
