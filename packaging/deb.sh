#!/usr/bin/env bash
# Usage: deb.sh BUILD FOLDER
#
# Packs what `cmake --install BUILD` installs as a Debian package in FOLDER, and prints its path.
set -euo pipefail

build=$(readlink -f "$1")
folder=$(readlink -f "$2")
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
umask 022

tree=$scratch/debian/tutti
DESTDIR=$tree cmake --install "$build" --prefix /usr --strip >/dev/null
cd "$tree/usr"
# Debian has no libraries for these to depend on.
rm -f lib/tutti/tutti_{ucc,portals}.so
mv share/doc/tutti/{LICENSE,copyright}
gzip -9n share/man/man1/tutti.1
version=$(sed -n 's/^Version: //p' lib/pkgconfig/tutti.pc)
architecture=$(dpkg --print-architecture)

# Prints the packages of the libraries that these files load, each followed by a comma.
packages_for() (
  (($# > 0)) || exit 0
  cd "$scratch"
  echo 'Source: tutti' >debian/control
  dpkg-shlibdeps -O --warnings=0 -xtutti "$@" | sed 's/^shlibs:Depends=//; s/$/, /'
)

mkdir "$tree/DEBIAN"
shopt -s nullglob
needed=$(packages_for "$tree"/usr/{bin/tutti,bin/tutti-{bench,conformance},lib/libtutti.so,lib/tutti/mpi/lib/*.so})
optional=$(packages_for "$tree"/usr/lib/tutti/*.so)
cat >"$tree/DEBIAN/control" <<END
Package: tutti
Version: $version
Architecture: $architecture
Maintainer: ${DEB_MAINTAINER:-The Tutti project <tutti@example.invalid>}
Section: libdevel
Priority: optional
Installed-Size: $(du -sk "$tree/usr" | cut -f1)
Depends: ${needed}libcaf-dev, libexpected-dev
Recommends: ${optional}libpmix2, iproute2, nftables
Suggests: libgtest-dev, openssh-client
Description: message-passing runtime for CAF actors
 Remote actors, tagged messages, collectives and one-sided access over shared
 memory, TCP, UCX and libfabric. This package has the library and its headers,
 the tutti command, and an MPI library that shadows no other.
END
echo 'activate-noawait ldconfig' >"$tree/DEBIAN/triggers"

package=$folder/tutti_${version}_$architecture.deb
dpkg-deb --root-owner-group -Zgzip --build "$tree" "$package" >/dev/null
echo "$package"
