#!/bin/sh
# Usage: unshare -rnm hosts.sh FAMILY COMMAND...
# Makes the hosts h0, h1 and h2 on a bridge with no way out, and runs the command beside them. FAMILY
# is that of the addresses by which they reach each other: 4, 6, or none. With two, they have the
# links eth0, which has three addresses, and eth1.
set -eu
family=$1
shift
PATH=$PATH:/usr/sbin:/sbin

mount -t tmpfs tmpfs /run
echo "127.0.1.1 $(uname -n)" >/run/hosts
mount --bind /run/hosts /etc/hosts
ip link add switch type bridge
ip link set switch up
if [ "$family" = two ]; then
  ip link add switch1 type bridge
  ip link set switch1 up
fi

for i in 0 1 2; do
  ip netns add "h$i"
  ip -n "h$i" link set lo up
  # Two decoys come first: an address that every host has, and one that swallows what is sent to it.
  ip -n "h$i" link add docker0 type bridge
  ip -n "h$i" address add 172.17.0.1/16 dev docker0
  ip -n "h$i" address add "172.18.0.$((i + 1))/24" dev docker0
  ip -n "h$i" link set docker0 up
  ip link add "port$i" type veth peer name eth0 netns "h$i"
  ip link set "port$i" master switch up
  case $family in
  4) ip -n "h$i" address add "10.77.0.$((i + 1))/24" dev eth0 ;;
  6) ip -n "h$i" address add "fd77::$((i + 1))/64" dev eth0 nodad ;;
  two)
    ip -n "h$i" address add "10.77.0.$((i + 1))/24" dev eth0
    ip -n "h$i" address add "10.79.0.$((i + 1))/24" dev eth0 label eth0:1
    ip -n "h$i" address add "fd77::$((i + 1))/64" dev eth0 nodad
    ip link add "second$i" type veth peer name eth1 netns "h$i"
    ip link set "second$i" master switch1 up
    ip -n "h$i" address add "10.78.0.$((i + 1))/24" dev eth1
    ip -n "h$i" link set eth1 up
    ;;
  none) ip -n "h$i" address delete "172.18.0.$((i + 1))/24" dev docker0 ;;
  esac
  ip -n "h$i" link set eth0 up
done

# The kernel takes up to a second to call a link running, and UCX ignores it until then.
for i in 0 1 2; do
  until ip -n "h$i" link show eth0 | grep -q 'state UP'; do sleep 0.01; done
done
exec "$@"
