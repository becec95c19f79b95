#!/usr/bin/env bash
# Usage: tests/fuzz/run.sh [SECONDS [TARGET...]]
# Builds the fuzz targets with libFuzzer and ASan, and runs each for SECONDS (60), or all if none is
# named; FUZZ_JOBS at a time, by default one for each CPU.
# An input that fails is written to build/fuzz/findings/. To see it fail again:
#   FUZZ_TARGET=TARGET build/fuzz/bin/tutti-fuzzer FILE
# Once that is mended, copy it to tests/fuzz/saved/TARGET/, which the tests replay.
set -euo pipefail

here=$(dirname "$(readlink -f "${BASH_SOURCE[0]}")")
root=$(readlink -f "$here/../..")
build=$root/build/fuzz
seconds=${1:-60}
targets=("${@:2}")
if ((${#targets[@]} == 0)); then
  mapfile -t targets < <(basename -s _target.cpp "$here"/*_target.cpp)
fi
if [[ ! $seconds =~ ^[1-9][0-9]*$ ]]; then
  echo "usage: $0 [SECONDS [TARGET...]]" >&2
  exit 2
fi
for target in "${targets[@]}"; do
  if [[ ! -f $here/${target}_target.cpp ]]; then
    echo "there is no fuzz target '$target'" >&2
    exit 2
  fi
done

cmake -S "$root" -B "$build" -G Ninja --log-level=WARNING -DCMAKE_C_COMPILER=clang-19 \
  -DCMAKE_CXX_COMPILER=clang++-19 -DCMAKE_BUILD_TYPE=Debug \
  -DCMAKE_CXX_FLAGS_DEBUG='-O1 -gline-tables-only -D_GLIBCXX_ASSERTIONS' \
  -DTUTTI_SANITIZE=address,fuzzer-no-link >&2
cmake --build "$build" -j "${CMAKE_BUILD_PARALLEL_LEVEL:-$(nproc)}" --target tutti-fuzzer >&2

fuzz() {
  local target=$1 corpus=$build/corpus/$1 log=$build/$1.log
  mkdir -p "$corpus" "$build/findings"
  local folders=("$corpus")
  [[ ! -d $here/saved/$target ]] || folders+=("$here/saved/$target")
  if FUZZ_TARGET=$target FUZZ_CORPUS=$corpus "$build/bin/tutti-fuzzer" "${folders[@]}" \
    -max_total_time="$seconds" -timeout=20 -malloc_limit_mb=256 \
    -artifact_prefix="$build/findings/$target-" >"$log" 2>&1; then
    echo "$target: clean; $(grep ^Done "$log")"
  else
    grep -v '^#[0-9]' "$log" | tail -n 100 >&2
    echo "$target: FAILED; see $log"
    return 1
  fi
}

export -f fuzz
export here build seconds
# shellcheck disable=SC2016
printf '%s\n' "${targets[@]}" | xargs -n 1 -P "${FUZZ_JOBS:-$(nproc)}" bash -c 'fuzz "$1"' fuzz || exit 1
