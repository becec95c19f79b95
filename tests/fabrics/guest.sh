#!/bin/busybox sh
# shellcheck shell=dash
# The first process of the machines that rdma.sh starts. `host` is 0 or 1 on the two that share a
# link, and empty on the one that runs alone.

/bin/busybox --install -s /bin
export PATH=/bin:/usr/bin:/usr/sbin
{ read -r build && read -r libraries && read -r only_fabric && read -r only_suite && read -r host; } </task

add_adapter() {
  ip link set "$1" up
  ip address add "$2/24" dev "$1"
  rdma link add "$3" type rxe netdev "$1"
}

prepare() (
  set -e
  mkdir -p /proc /sys /dev /tmp
  mount -t proc none /proc
  mount -t sysfs none /sys
  mount -t devtmpfs none /dev
  mkdir /dev/shm
  while read -r module; do insmod "/modules/$module"; done </modules/order
  rmmod dummy
  insmod /modules/dummy.ko numdummies=2
  for each in usr=/usr verbs=/etc/libibverbs.d links=/etc/alternatives "build=$build" \
    "libraries=$libraries"; do
    mkdir -p "${each#*=}"
    mount -t 9p -o ro,trans=virtio,cache=loose,msize=512000 "${each%%=*}" "${each#*=}"
  done
  # libfabric's verbs provider looks this name up.
  echo "127.0.0.1 localhost" >/etc/hosts
  echo "hosts: files" >/etc/nsswitch.conf
  ln -s usr/lib usr/lib64 /
  ip link set lo up
  if [ -n "$host" ]; then
    hostname "host$host"
    add_adapter eth0 "10.0.0.$((host + 1))" rxe0
  else
    for i in 0 1; do add_adapter "dummy$i" "10.0.$i.1" "rxe$i"; done
  fi
)

ran=0 failed=
suite() {
  local name=$1 program=$2 filter=$3
  shift 3
  [ "${only_fabric:-$fabric}" = "$fabric" ] && [ "${only_suite:-$name}" = "$name" ] || return 0
  echo "rdma: $fabric, $name"
  ran=$((ran + 1))
  env "TEST_FABRIC=$fabric" TUTTI_ADAPTERS=rxe0:1 "$@" "$build/tests/$program" \
    --gtest_color=no "--gtest_filter=$filter"
  [ $? = "${expected:-0}" ] || failed="$failed $fabric.$name"
}

# Each host is one rank of a job, which has the port $2.
as_a_rank() {
  suite hosts test_system "over_a_fabric.$1" "TUTTI_RANK=$host" TUTTI_SIZE=2 \
    "TUTTI_ADDRESS=10.0.0.1:$2" TUTTI_SECRET=only-these-two-machines-can-reach-each-other \
    "TUTTI_TRANSPORTS=tcp,$fabric" TUTTI_START_TIMEOUT=5min TUTTI_CONNECT_TIMEOUT=5min \
    TUTTI_LIVENESS_TIMEOUT=5min TUTTI_STALL_LIMIT=1min
}

# Nothing names a plug-in here, so the adapters must call for one.
detection() {
  [ -z "$only_fabric$only_suite" ] || [ "$only_suite" = detection ] || return 0
  ran=$((ran + 1))
  "$build/bin/tutti" info | grep -E '^  (ucx|ofi) ' | tee /tmp/info
  grep -q 'ucx  *usable: .*rc_verbs/rxe0:1.*rc_verbs/rxe1:1' /tmp/info &&
    grep -q 'ofi  *usable: .*verbs;ofi_rxm on rxe0.*verbs;ofi_rxm on rxe1' /tmp/info ||
    failed="$failed detection"
}

prepare
prepared=$?
ulimit -l unlimited
export TEST_EMULATED=1 LD_LIBRARY_PATH="$libraries/lib"
# With these, neither library can fall back on anything else.
export UCX_TLS=rc_verbs,ud_verbs FI_PROVIDER=verbs,ofi_rxm
# Soft-RoCE's addresses and queues are not what the libraries expect of an adapter.
export UCX_UD_VERBS_ETH_DGID_CHECK=n FI_UNIVERSE_SIZE=16
if [ $prepared = 0 ] && [ -n "$host" ]; then
  port=7000
  for fabric in ucx ofi; do
    as_a_rank 'collectives*' $((port += 1))
    expected=$((host * 137))
    as_a_rank '*killed*' $((port += 1))
    expected=0
  done
elif [ $prepared = 0 ]; then
  detection
  for fabric in ucx ofi; do
    suite conformance test_conformance '*'
    suite zero_copy test_fabrics 'zero_copy.*'
    suite two_adapters test_conformance 'native.*rails/*' TUTTI_ADAPTERS=rxe0:1,rxe1:1
    # The machine has no 4 GiB to pin, and is too slow for a liveness timeout of a second.
    suite one_sided test_system 'one_sided.*:-*4_GiB*:*frozen*'
    suite messages test_system 'messages.of_every_size*:messages.are_fresh*'
  done
  fabric=ucx
  suite rings test_fabrics 'ucx_rings.*'
fi
if [ $ran -gt 0 ] && [ -z "$failed" ]; then
  echo "rdma: all passed"
else
  echo "rdma: failed:${failed:- nothing ran}"
fi
poweroff -f
