#!/usr/bin/env bash
# Runs a copy of the dev script, named by $1, among stand-ins that record how they were called.
set -euo pipefail

scratch=$(readlink -f "$(mktemp -d)")
trap 'rm -rf "$scratch"' EXIT
project="$scratch/my project"
mkdir -p "$project"/{apps/bench,build/release/bin,build/lint,.ci,packaging,src,tests/{fuzz,launchers}} "$scratch"/{bin,elsewhere}
cp "$1" "$project/dev"
touch "$project"/{.ci/run,tests/fuzz/CMakeLists.txt,src/a.cpp,src/a.hpp,build/generated.cpp}

# The real package tools are not on this PATH, so the test cannot install anything.
for tool in bash cat dirname env find mkdir mv nproc readlink rm sed sort tee test xargs; do
  ln -s "$(type -P "$tool")" "$scratch/bin/"
done

# Makes the program $1 out of the script on stdin.
stand_in() {
  { echo '#!/usr/bin/env bash' && cat; } >"$1"
  chmod +x "$1"
}

for tool in bin/{apt-get,dpkg-deb,cmake,ctest,python3,clang-format-19,clang-tidy-19,shellcheck,flake8,mypy,doxygen,unshare} \
  "my project"/{build/release/bin/tutti,apps/bench/compare.py,packaging/deb.sh,tests/fuzz/run.sh,tests/launchers/cluster.sh}; do
  stand_in "$scratch/$tool" <<'END'
echo "${0##*/} $* (in ${PWD##*/})" >>"$CALLS"
[[ ${0##*/} != "${BROKEN-}" ]]
END
done
stand_in "$scratch/bin/sudo" <<'END'
echo "sudo $*" >>"$CALLS"
END
stand_in "$scratch/bin/prlimit" <<'END'
echo "prlimit $1" >>"$CALLS"
exec "${@:2}"
END
stand_in "$project/tests/as_ordinary_user.sh" <<'END'
echo "as nobody: $*" >>"$CALLS"
for number in ${SKIPPED-}; do printf '\t%3d - suite.case (Skipped)\n' "$number"; done
[[ ${BROKEN-} != nobody ]]
END
stand_in "$scratch/bin/id" <<'END'
echo "${USER_ID:-0}"
END
stand_in "$scratch/bin/dpkg-query" <<'END'
if [[ " ${MISSING-} " == *" $3 "* ]]; then echo not-installed; else echo installed; fi
END

# Runs dev from another folder, and keeps its output, its calls and its status in $seen.
dev() {
  local status=0
  : >"$scratch/calls"
  (cd "$scratch/elsewhere" && CALLS=$scratch/calls PATH=$scratch/bin "$project/dev" "$@") \
    >"$scratch/output" 2>&1 || status=$?
  seen="$(cat "$scratch/output" "$scratch/calls") status $status"
}

fail() {
  printf 'line %s: %s, in:\n%s\n' "${BASH_LINENO[1]}" "$1" "$seen"
  exit 1
}
shows() { [[ $seen == *"$1"* ]] || fail "expected '$1'"; }
lacks() { [[ $seen != *"$1"* ]] || fail "did not expect '$1'"; }

MISSING="cmake libgtest-dev mpich" dev demo points.csv
shows "dev: installing cmake"$'\n'
shows "update (in"
shows "install -y --no-install-recommends cmake (in"
lacks sudo
shows "-DTUTTI_BUILD_TESTS=OFF"
shows "--target tutti_cli tutti-kmeans (in"
shows "tutti run -n 4 $project/build/release/bin/tutti-kmeans points.csv (in elsewhere) status 0"

MISSING="libgtest-dev mold mpich" USER_ID=1000 dev test asan
shows "sudo env DEBIAN_FRONTEND=noninteractive apt-get"
shows "dev: installing libgtest-dev mold"$'\n'
shows "ctest --preset asan -j 3 (in my project) status 0"

MISSING=mold dev test
lacks apt-get
shows "as nobody: prlimit --nofile=1024: ctest --preset release -j 3 status 0"
SKIPPED="7 1234" BROKEN=nobody dev test
shows "ctest --preset release -j 3 -I 0,0,0,7,1234 (in my project) status 1"
USER_ID=1000 dev test
lacks "as nobody"
shows "prlimit --nofile=1024:"$'\n'"ctest --preset release"
BROKEN=unshare dev test
shows "they run as root"
shows "ctest --preset release -j 3 (in my project) status 0"

dev test fuzz replay
shows "--target tests/fuzz/all"
shows "ctest --preset debug -j 3 -R ^fuzz\\..*replay (in my project) status 0"

MISSING="doxygen cmake" dev docs
shows "dev: installing doxygen"$'\n'
shows "doxygen docs/Doxyfile (in my project) status 0"
BROKEN=doxygen dev docs
shows "status 1"

dev soak --runs 3
shows "soak.py --runs 3 (in elsewhere) status 0"

dev bench --json
lacks apt-get
shows "compare.py --build $project/build/release --json (in elsewhere) status 0"

printf '[{\n  "file": "%s",\n  "output": "a.o"\n}]\n' "$project/src/a.cpp" \
  >"$project/build/lint/compile_commands.json"
BROKEN=clang-format-19 dev lint
shows "lint failed: clang-format"$'\n'
shows "./src/a.hpp"
shows "./.ci/run"
shows "flake8 --max-line-length=100 tests"
shows "mypy --strict"
shows "-fno-caret-diagnostics $project/src/a.cpp (in my project) status 1"
lacks generated.cpp

MISSING="clang-19 mpich" dev fuzz 5 node
shows "dev: installing clang-19"$'\n'
shows "run.sh 5 node (in elsewhere) status 0"

MISSING="dpkg-dev mpich" dev package
shows "dev: installing dpkg-dev"$'\n'
shows "deb.sh $project/build/release $project/build (in elsewhere) status 0"

MISSING="mpich slurmd openssh-server" dev launchers
shows "dev: installing mpich"$'\n'
shows "apt-get -q download slurmctld slurmd"
shows "cluster.sh $project/build/daemons $project/tests/launchers/checks.sh"
USER_ID=1000 dev launchers
lacks download
shows "sudo $project/tests/launchers/cluster.sh"

dev test-offload
shows "put micromamba on your PATH status 1"
cp "$scratch/bin/"{cmake,micromamba}
dev test-offload
shows "micromamba create -q -y -p $project/build/ucc --override-channels -c conda-forge ucc="
shows "-DTUTTI_UCC_PREFIX=$project/build/ucc"
mkdir -p "$project/build/ucc/lib"
touch "$project/build/ucc/lib/libucc.so"
dev test-offload
lacks micromamba
shows "ctest --preset release -j 2 -R ^offload\\. (in my project) status 0"

SKIPPED=7 BROKEN=ctest dev test
shows "status 1"

BROKEN=apt-get MISSING=libfmt-dev dev build
lacks cmake
shows "status 1"

dev test debug
shows "not 'debug'"
shows "status 2"

rm "$scratch/bin/sudo"
MISSING=g++ USER_ID=1000 dev build
shows "as root: apt-get update && apt-get install g++ status 1"
