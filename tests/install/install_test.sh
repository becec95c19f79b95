#!/usr/bin/env bash
# Usage: install_test.sh BUILD CHECK
#
# Installs BUILD, moves the tree, and runs one of the checks below on it.
set -euo pipefail

here=$(dirname "$(readlink -f "${BASH_SOURCE[0]}")")
source_folder=${here%/tests/install}
build=$1
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
cd "$scratch"

prefix=$scratch/moved
cmake --install "$build" --prefix "$scratch/first" >/dev/null
mv first "$prefix"
PATH=$prefix/bin:$PATH

fail() {
  echo "$*" >&2
  exit 1
}
skip() {
  echo "skipped: $*"
  exit 77
}
expect() { [[ $1 == *"$2"* ]] || fail "expected '$2' in: $1"; }
expect_no() { [[ $1 != *"$2"* ]] || fail "did not expect '$2' in: $1"; }
commands() { tutti --help | sed -nE 's/^  ([a-z]+)  .*/\1/p'; }

serves_cmake() {
  cmake -G Ninja -S "$here/consumer" -B consumer "-DCMAKE_PREFIX_PATH=$prefix"
  cmake --build consumer
  expect "$(tutti run -n 4 consumer/total)" "total 6"
  expect "$(ldd consumer/total)" "$prefix/lib/libtutti.so.0"
  if grep -rlF "$source_folder" "$prefix"/lib/{cmake,pkgconfig} ||
    grep -lF "$build/lib" "$prefix"/{lib/libtutti.so,bin/*}; then
    fail "these files name the build or the source folder"
  fi
}

serves_pkg_config() {
  local flags libraries=$prefix/lib:${CMAKE_PREFIX_PATH:+$CMAKE_PREFIX_PATH/lib}
  read -ra flags < <(PKG_CONFIG_PATH=$prefix/lib/pkgconfig pkg-config --cflags --libs tutti)
  "$CXX" -std=c++20 "$here/consumer/total.cpp" "${flags[@]}" -o total
  expect "$(LD_LIBRARY_PATH=$libraries tutti run -n 3 ./total)" "total 3"
}

serves_mpi_programs() {
  tutti-mpicc "$here/../mpi/user/ring.c" -o ring
  expect "$(tutti run -np 3 ./ring)" "total 3"
  expect_no "$(ldd ring)" "$build"
  expect "$(tutti bench --json barrier)" '"barrier": '
}

finds_its_plugins() {
  [[ -e $build/lib/tutti/tutti_ucx.so ]] || skip "the ucx plug-in was not built"
  export TUTTI_TRANSPORTS=ucx UCX_TLS=sm
  expect "$(tutti bench --json latency_8B)" '"latency_8B": '
  rm "$prefix/lib/tutti/tutti_ucx.so"
  expect "$(tutti bench latency_8B 2>&1)" "no tutti_ucx.so in"
}

# Builds the examples as their own project, and has Tutti look there for plug-ins.
build_plugins() {
  cmake -G Ninja -S "$source_folder/apps/examples/plugins" -B plugins "-DCMAKE_PREFIX_PATH=$prefix"
  cmake --build plugins
  expect_no "$(ldd plugins/*.so)" libtutti
  export TUTTI_PLUGIN_PATH=$scratch/plugins
}

takes_a_transport_of_another_project() {
  build_plugins
  tutti-conformance @datagrams | tee verdict
  expect "$(<verdict)" "OK ] conformance.delivers_every_size_whole_and_in_order/datagrams"
  export TUTTI_TRANSPORTS=@datagrams
  expect "$(tutti info)" "Unix datagram sockets"
  expect "$(tutti bench --json stream_1MiB allreduce_64KiB)" '"allreduce_64KiB": '
  expect "$(TUTTI_TRANSPORTS=@star tutti bench barrier 2>&1)" "has the interface 'algorithms'"
}

takes_an_algorithm_of_another_project() {
  build_plugins
  "$build/tests/test_system" --gtest_filter='a_plugin.*' | tee verdict
  expect "$(<verdict)" "OK ] a_plugin."
  expect "$(TUTTI_ALGORITHMS=scan:@star tutti bench barrier 2>&1)" "star has none for scan"
  expect "$(TUTTI_ALGORITHMS=scan:@moon tutti bench barrier 2>&1)" "no tutti_moon.so in"
}

exports_only_the_api() {
  local names name
  names=$(nm -DC --defined-only "$prefix/lib/libtutti.so" | grep -vE 'TUTTI_PRIVATE| TUTTI_0$' |
    cut -d ' ' -f 3- | sed 's/[(<[@].*//')
  expect_no "$(nm -C "$prefix/lib/libtutti.so")" detail::sim::
  expect "$names" tutti::node::start
  if grep -v '^tutti::' <<<"$names"; then
    fail "these are not Tutti's"
  fi
  grep -oE '[a-z_0-9]+' <<<"$names" | sort -u | while read -r name; do
    grep -rqw "$name" "$prefix/include" || fail "$name is exported, but in no installed header"
  done
  if nm -D --defined-only "$prefix"/lib/tutti/mpi/lib/libmpi_abi.so |
    grep -vE ' (P?MPIX?_|_ZN5tutti3mpi)'; then
    fail "the MPI library exports these"
  fi
}

documents_every_option() {
  local page command option
  page=$(groff -man -ww -Tascii -P-cbou -rLL=999n "$prefix/share/man/man1/tutti.1" 2>&1)
  expect_no "$page" warning
  expect "$(commands)" run
  for command in $(commands); do
    expect "$page" "tutti $command"
    for option in $(tutti "$command" --help | grep -oE '^  --?[a-z-]{2,}'); do
      expect "$(sed -n "/^   tutti $command\$/,/^ \{0,3\}[a-zA-Z]/p" <<<"$page")" "$option"
    done
  done
}

completes_commands_and_options() {
  # shellcheck source=packaging/completion.bash
  source "$prefix/share/bash-completion/completions/tutti"
  offers() {
    COMP_WORDS=(tutti "${@:2}")
    COMP_CWORD=$(($# - 1))
    _tutti tutti || true
    [[ ${COMPREPLY[*]} == "$1" ]] || fail "for '${*:2}', expected '$1', got '${COMPREPLY[*]}'"
  }
  offers script scr
  offers --label run -np 2 --la
  offers "abort continue restart" run --on-failure ""
  offers --prometheus top --p
  offers tutti-mpicxx run -n 2 tutti-mpicx
  offers "" run --trace --la
  offers "" run -n 2 program --la
}

makes_a_debian_package() {
  command -v dpkg-shlibdeps >/dev/null || skip "there is no dpkg-shlibdeps"
  [[ -z $CMAKE_PREFIX_PATH ]] || skip "this build has libraries that are not Debian's"
  local package
  package=$("$source_folder/packaging/deb.sh" "$build" .)
  expect "$(dpkg-deb -f "$package" Depends)" libhwloc15
  expect_no "$(dpkg-deb -f "$package" Depends)" libucx
  dpkg-deb -x "$package" root
  expect "$(root/usr/bin/tutti bench --json barrier)" '"barrier": '
}

as_a_subproject_builds_only_the_library() {
  cmake -G Ninja -S "$here/consumer" -B consumer -DTUTTI_GIT_URL=unused \
    "-DFETCHCONTENT_SOURCE_DIR_TUTTI=$source_folder"
  local steps
  steps=$(ninja -C consumer -t commands)
  expect "$steps" libtutti_collectives.a
  expect_no "$steps" /apps/
  expect_no "$steps" gtest
  cmake --install consumer --prefix "$scratch/theirs"
  [[ ! -e theirs ]] || fail "the enclosing project installs Tutti's files"
}

"$2"
