#!/usr/bin/env bash
# Leaves in dist/ a manylinux_2_28 wheel for each version of Python that it is given. That for 3.12
# uses the stable ABI, and serves all later ones. The compiler, the C library's headers and LLVM come
# from conda-forge, so that nothing depends on how new this machine is.
set -euo pipefail
cd "$(dirname "$0")/.."

if ! command -v micromamba >/dev/null; then
  echo "A portable wheel needs micromamba. 'pip wheel .' builds one for this machine alone." >&2
  exit 1
fi
home=$PWD/build/portable
machine=$(uname -m)
platform=linux-${machine/x86_64/64}

environment() { # Its name, and its packages.
  [[ -e $home/$1/complete ]] && return
  micromamba create --quiet --yes --prefix "$home/$1" --channel conda-forge "${@:2}"
  touch "$home/$1/complete"
}
environment tools "gxx_$platform=14.3" "sysroot_$platform=2.28" llvmdev=22.1 zlib zstd-static
environment oldest --no-deps libstdcxx-ng=7.5
export CXX=$home/tools/bin/$machine-conda-linux-gnu-g++
# conda-forge's GCC would write its own folder into each library's search path.
sed -i 's/%{!static:-rpath [^}]*}//' "$("$CXX" -print-file-name=specs)"

# The process has one libstdc++, which may be as old as the platform allows. What GCC has added since
# is linked in, as Red Hat's toolsets do it.
mkdir -p "$home/link"
echo "INPUT(\"$home/oldest/lib/libstdc++.so.6\" \"$("$CXX" -print-file-name=libstdc++.a)\")" \
  >"$home/link/libstdc++.so"
export LDFLAGS="-L$home/link -Wl,--exclude-libs,ALL"

for version in "$@"; do
  environment "python$version" "python=$version"
  python=$home/python$version/bin/python
  uv pip install --quiet --python "$python" --group build --group release
  rm -rf "$home/unchecked"
  PATH=$home/python$version/bin:$PATH uv build --wheel --no-build-isolation \
    --python "$python" --out-dir "$home/unchecked" -Cbuild-dir="build/portable-$version" \
    -Ccmake.define.TENLOOM_LLVM_CONFIG="$home/tools/bin/llvm-config" \
    -Ccmake.define.TENLOOM_LIB_zstd="$home/tools/lib/libzstd.a"
  PATH=$home/python$version/bin:$PATH auditwheel repair --plat "manylinux_2_28_$machine" \
    --only-plat --wheel-dir dist "$home"/unchecked/*.whl
done
