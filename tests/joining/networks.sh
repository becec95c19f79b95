#!/bin/sh
# Usage: unshare -rnm networks.sh KIND COMMAND...
# Makes the hosts h0, h1 and h2 on a bridge with no way out, and runs the command beside them. Host N
# is reached at 10.88.0.N+1. KIND is one of:
#   crowded  Sixty interfaces that swallow what is sent to them come before the one that works.
#   nat      Each host knows itself only as 172.17.0.2, and its port 7000 is published as $PUBLISHED.
set -eu
kind=$1
shift
PATH=$PATH:/usr/sbin:/sbin

mount -t tmpfs tmpfs /run
ip link add switch type bridge
ip link set switch up

add_decoys() {
  for decoy in $(seq 60); do
    echo "link add near$decoy up type veth peer name far$decoy"
    echo "link set far$decoy up"
    echo "address add 172.20.$decoy.$2/24 dev near$decoy"
  done | ip -n "$1" -batch -
}

hide_behind_nat() {
  ip -n "$1" address add 172.17.0.2/16 dev eth0
  ip -n "$1" route add 10.88.0.0/24 dev eth0
  ip netns exec "$1" nft -f - <<RULES
table ip nat {
  chain published {
    type nat hook prerouting priority dstnat;
    ip daddr 10.88.0.$2 tcp dport $PUBLISHED dnat to 172.17.0.2:7000
  }
  chain leaving {
    type nat hook postrouting priority srcnat;
    oifname eth0 snat to 10.88.0.$2
  }
}
RULES
  # No host has these addresses, so none would answer for them.
  for other in 1 2 3; do
    ip -n "$1" neighbour add "10.88.0.$other" lladdr "02:88:00:00:00:0$other" dev eth0
  done
}

for number in 1 2 3; do
  host=h$((number - 1))
  ip netns add "$host"
  ip -n "$host" link set lo up
  if [ "$kind" = crowded ]; then add_decoys "$host" "$number"; fi
  ip -n "$host" link add eth0 up address "02:88:00:00:00:0$number" type veth \
    peer name "port$number" netns $$
  ip link set "port$number" master switch up
  if [ "$kind" = nat ]; then
    hide_behind_nat "$host" "$number"
  else
    ip -n "$host" address add "10.88.0.$number/24" dev eth0
  fi
done
exec "$@"
