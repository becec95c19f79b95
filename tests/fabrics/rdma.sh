#!/usr/bin/env bash
# Usage: rdma.sh KERNEL BUILD LIBRARIES [FABRIC [SUITE]]
#
# Runs the suites of guest.sh over real verbs: on Soft-RoCE, in an emulated machine that has no
# network device, and then in two whose only link is to each other. KERNEL is an unpacked kernel
# package of Debian's. LIBRARIES is the prefix of UCX and libfabric, such as /usr.
set -euo pipefail

here=$(dirname "$(readlink -f "${BASH_SOURCE[0]}")")
kernel=$(readlink -f "$1")
build=$(readlink -f "$2")
libraries=$(readlink -f "$3")
version=$(basename "$kernel"/lib/modules/*)
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
PATH=$PATH:/usr/sbin:/sbin

make_image() {
  local tree=$scratch/tree
  mkdir -p "$tree"/{bin,modules}
  [[ -e $kernel/lib/modules/$version/modules.dep ]] || depmod -b "$kernel" "$version"
  modprobe -d "$kernel" -S "$version" -C /dev/null --show-depends -a virtio_pci 9pnet_virtio 9p \
    crc32_generic rdma_rxe rdma_ucm ib_uverbs dummy virtio_net |
    awk '$1 == "insmod" && !seen[$2]++ { print substr($0, 8) }' |
    while read -r module; do
      cp "$module" "$tree/modules/"
      basename "$module"
    done >"$tree/modules/order"
  cp "$(command -v busybox)" "$tree/bin/"
  cp "$here/guest.sh" "$tree/init"
  for host in "" 0 1; do
    printf '%s\n' "$build" "$libraries" "${1:-}" "${2:-}" "$host" >"$tree/task"
    (cd "$tree" && find . | busybox cpio -o -H newc 2>/dev/null) >"$scratch/image$host"
  done
}

make_image "${@:4}"
shares=()
for each in usr=/usr verbs=/etc/libibverbs.d links=/etc/alternatives "build=${build//,/,,}" \
  "libraries=${libraries//,/,,}"; do
  shares+=(-virtfs "local,mount_tag=${each%%=*},path=${each#*=},security_model=none,readonly=on,multidevs=remap")
done

# Boots the image of the host $1, with the further options of QEMU's.
boot() {
  timeout --foreground 1800 qemu-system-x86_64 -accel tcg -cpu Nehalem -m 2G "${@:2}" \
    -nodefaults -display none -serial stdio -no-reboot "${shares[@]}" \
    -kernel "$kernel/boot/vmlinuz-$version" -initrd "$scratch/image$1" \
    -append "console=ttyS0 quiet loglevel=1 panic=-1 mitigations=off" </dev/null |
    tee "$scratch/log$1"
  grep -q '^rdma: all passed' "$scratch/log$1"
}

boot_linked() {
  boot "$1" -netdev "stream,id=link,server=$2,addr.type=unix,addr.path=$scratch/link" \
    -device "virtio-net-pci,netdev=link,romfile=,mac=52:54:00:00:00:0$1"
}

[[ ${5:-} == hosts ]] || boot "" -smp 2 -nic none
if [[ ${5:-hosts} == hosts ]]; then
  boot_linked 0 on &
  until [[ -e $scratch/link ]]; do
    kill -0 $!
    sleep 0.1
  done
  status=0
  boot_linked 1 off || status=$?
  wait $!
  exit "$status"
fi
