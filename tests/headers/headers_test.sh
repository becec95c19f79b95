#!/usr/bin/env bash
# Usage: headers_test.sh CHECK COMPILER FLAGS...
set -euo pipefail

here=$(dirname "$(readlink -f "${BASH_SOURCE[0]}")")
check=$1
compile=("${@:2}" -std=c++20 -fsyntax-only -Wall -Wextra -Wpedantic)

fail() {
  echo "$*" >&2
  exit 1
}

are_clean() {
  "${compile[@]}" -Werror "$here/uses.cpp"
}

# Each line that ends in a comment must give one short error, with those words.
name_a_misuse() {
  local said words due=0 lines
  [[ ${compile[0]} != clang* ]] || compile+=(-ferror-limit=0)
  said=$(LC_ALL=C "${compile[@]}" "$here/misuses.cpp" 2>&1) && fail "it compiles"
  while read -r lines words; do
    due=$((due + lines))
    [[ $(grep -c "error: .*tutti: .*$words" <<<"$said") == "$lines" ]] ||
      fail "expected $lines errors that say '$words' in: $said"
  done < <(sed -n 's|.*; *// ||p' "$here/misuses.cpp" | sort | uniq -c)
  [[ $(grep -c 'error: ' <<<"$said") == "$due" ]] || fail "there are other errors in: $said"
  (($(wc -l <<<"$said") <= 20 * due)) || fail "the errors are long: $said"
}

if ! command -v "$2" >/dev/null; then
  echo "skipped: $2 is not installed"
  exit 77
fi
"$check"
