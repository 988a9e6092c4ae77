#!/bin/sh
# Checks the layout, the lints and the types of all code. With --format, rewrites the layout instead.
set -eu
cd "$(dirname "$0")/.."
PATH="$PWD/.env/dev/bin:$PATH"

clang_files() { find src tests calibration bench -name '*.cpp' -o -name '*.h' -o -name '*.js'; }

if [ "${1-}" = --format ]; then
  clang_files | xargs clang-format -i
  ruff format --quiet .
  ruff check --quiet --select I --fix .
  exit
fi

clang_files | xargs clang-format --dry-run --Werror
ruff format --check .
ruff check .
mypy

# Clang must read the same standard library as the compiler. One instruction set is enough for the kernels.
toolchain=$PWD/.env/build
not_embedded='^(?!.*/build/lint/src/[a-z_/]+\.cpp$)'
run-clang-tidy -quiet -hide-progress -j "$(nproc)" -p build/lint \
  -extra-arg="--gcc-install-dir=$(dirname "$("$toolchain/bin/g++" -print-libgcc-file-name)")" \
  -extra-arg="--sysroot=$("$toolchain/bin/g++" -print-sysroot)" \
  -extra-arg="-isystem$toolchain/include" -extra-arg=-Wno-unknown-warning-option \
  -extra-arg=-Wno-unused-command-line-argument -extra-arg=-DHWY_COMPILE_ONLY_STATIC "$not_embedded"
