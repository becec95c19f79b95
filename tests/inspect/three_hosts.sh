#!/bin/sh
# Usage: hosts.sh 4 three_hosts.sh TUTTI RANK_PROGRAM
# Deadlocks a rank on each of three hosts, and prints the last line of a dump by each way in.
set -eu
tutti=$1
program=$2
PATH=$PATH:/usr/sbin:/sbin
address=10.77.0.1:7000
secret=the-secret-of-this-test

ranks=
trap 'kill $ranks' EXIT
for rank in 0 2 1; do
  TUTTI_ADDRESS=$address TUTTI_SECRET=$secret TUTTI_SIZE=3 TUTTI_RANK=$rank \
    ip netns exec "h$rank" "$program" deadlock >/dev/null 2>&1 &
  ranks="$ranks $!"
  last=$!
done

for _ in $(seq 200); do
  verdict=$(ip netns exec h1 "$tutti" dump --timeout 30 "$last" 2>&1 | tail -n 1)
  case $verdict in "Deadlock of ranks 0-2"*) break ;; esac
  sleep 0.1
done
echo "owner: $verdict"

by_address() {
  TUTTI_SECRET=$1 ip netns exec h2 "$tutti" dump --timeout 30 --address $address 2>&1 | tail -n 1
}
echo "secret: $(by_address $secret)"
echo "guess: $(by_address not-the-secret-of-this-test)"
