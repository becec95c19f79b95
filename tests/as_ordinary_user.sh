#!/usr/bin/env bash
# Usage, as root: as_ordinary_user.sh COMMAND...
#
# Runs a command in the project's folder as the user nobody. That user may have no way into the
# folder, and the programs of a build know their paths. So it gets a copy of the sources and of the
# release build, which a mount namespace shows at the same path. The original is not touched.
set -euo pipefail

root=$(dirname "$(dirname "$(readlink -f "${BASH_SOURCE[0]}")")")
nobody=65534
as_nobody=(setpriv "--reuid=$nobody" "--regid=$nobody" --clear-groups)

may_enter() { "${as_nobody[@]}" test -x "$1"; }

make_copy() {
  local builds=()
  for build in build/release build/ucc; do
    [[ ! -d $root/$build ]] || builds+=("$build")
  done
  mkdir "$home/project"
  tar -c -C "$root" --anchored --exclude=./build --exclude=./.git --exclude='*.o' --exclude='*.[gp]ch' \
    . "${builds[@]}" | tar -x -C "$home/project"
  chown -hR "$nobody:$nobody" "$home"
}

show_copy() {
  local folder=$root barrier=
  while folder=$(dirname "$folder") && [[ $folder != / ]]; do
    may_enter "$folder" || barrier=$folder
  done
  if [[ -n $barrier ]]; then
    mount -t tmpfs -o mode=755 way-in "$barrier"
    (umask 022 && mkdir -p "$root")
  fi
  mount --bind "$home/project" "$root"
}

# A folder that is closed would turn "not found" into "permission denied".
usable_path() {
  local folders folder usable=
  IFS=: read -ra folders <<<"$PATH"
  for folder in "${folders[@]}"; do
    ! may_enter "$folder" || usable+=:$folder
  done
  echo "${usable#:}"
}

if [[ ${1-} != --inside ]]; then
  home=$(mktemp -d /var/tmp/tutti-tests.XXXXXX)
  trap 'rm -rf "$home"' EXIT
  make_copy
  unshare --mount "${BASH_SOURCE[0]}" --inside "$home" "$@"
else
  home=$2
  show_copy
  cd "$root"
  exec "${as_nobody[@]}" env -u TMPDIR -u XDG_RUNTIME_DIR -u XDG_CONFIG_HOME -u XDG_CACHE_HOME \
    "HOME=$home" USER=nobody LOGNAME=nobody "PATH=$(usable_path)" "${@:3}"
fi
