#!/usr/bin/env bash
# Usage: rdma.sh KERNEL BUILD [FABRIC [SUITE]]
#
# Runs the suites of guest.sh over real verbs: on Soft-RoCE, in an emulated machine that has no
# network device. KERNEL is an unpacked kernel package of Debian's.
set -euo pipefail

here=$(dirname "$(readlink -f "${BASH_SOURCE[0]}")")
kernel=$(readlink -f "$1")
build=$(readlink -f "$2")
version=$(basename "$kernel"/lib/modules/*)
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
PATH=$PATH:/usr/sbin:/sbin

make_image() {
  local tree=$scratch/tree
  mkdir -p "$tree"/{bin,modules}
  [[ -e $kernel/lib/modules/$version/modules.dep ]] || depmod -b "$kernel" "$version"
  modprobe -d "$kernel" -S "$version" -C /dev/null --show-depends -a virtio_pci 9pnet_virtio 9p \
    crc32_generic rdma_rxe rdma_ucm ib_uverbs dummy |
    awk '$1 == "insmod" && !seen[$2]++ { print substr($0, 8) }' |
    while read -r module; do
      cp "$module" "$tree/modules/"
      basename "$module"
    done >"$tree/modules/order"
  cp "$(command -v busybox)" "$tree/bin/"
  cp "$here/guest.sh" "$tree/init"
  printf '%s\n' "$build" "${1:-}" "${2:-}" >"$tree/task"
  (cd "$tree" && find . | busybox cpio -o -H newc 2>/dev/null) >"$scratch/image"
}

make_image "${@:3}"
shares=()
for each in usr=/usr verbs=/etc/libibverbs.d links=/etc/alternatives "build=${build//,/,,}"; do
  shares+=(-virtfs "local,mount_tag=${each%%=*},path=${each#*=},security_model=none,readonly=on,multidevs=remap")
done
timeout --foreground 1800 qemu-system-x86_64 -accel tcg -cpu Nehalem -smp 2 -m 2G -nic none \
  -nodefaults -display none -serial stdio -no-reboot "${shares[@]}" \
  -kernel "$kernel/boot/vmlinuz-$version" -initrd "$scratch/image" \
  -append "console=ttyS0 quiet loglevel=1 panic=-1 mitigations=off" </dev/null | tee "$scratch/log"
grep -q '^rdma: all passed' "$scratch/log"
