#!/usr/bin/env bash
# Usage: cluster.sh DAEMONS COMMAND...
# Runs the command on the head of a cluster with no way out: node01 to node16, each with an sshd, and
# Slurm on the first two. DAEMONS is where Debian's packages of those are unpacked. It needs root.
# Every process and file of the cluster is in namespaces that end with the command.
set -euo pipefail

if [[ ${CLUSTER_INSIDE-} != yes || $PPID != 1 ]]; then
  exec unshare --net --mount --uts --ipc --pid --fork --mount-proc --kill-child \
    timeout --foreground -k 5 300 \
    env -i PATH=/usr/sbin:/usr/bin:/sbin:/bin CLUSTER_INSIDE=yes "$0" "$@"
fi
daemons=$1
shift
lab=/run/lab
slurm_libraries=$(echo "$daemons"/usr/lib/*/slurm-wlm)
export PATH=$daemons/usr/sbin:$daemons/usr/bin:$PATH LD_LIBRARY_PATH=$slurm_libraries
export HOME=$lab/home TMPDIR=$lab/tmp SLURM_CONF=$lab/slurm.conf
nodes=(node{01..16})

# Puts standard input in the place of a file in /etc.
replace() {
  cat >"$lab/$1"
  mount --bind "$lab/$1" "/etc/$1"
}

# Runs a command as a process of that node.
on() {
  # shellcheck disable=SC2016
  nsenter "--net=/run/netns/$1" unshare --uts sh -c 'hostname "$0" && exec "$@"' "$@"
}

make_network() {
  hostname head
  ip link set lo up
  ip link add switch type bridge
  ip address add 10.77.0.100/24 dev switch
  ip link set switch up
  local node hosts=$'127.0.0.1 localhost\n10.77.0.100 head' number=0
  for node in "${nodes[@]}"; do
    hosts+=$'\n'"10.77.0.$((++number)) $node"
    ip netns add "$node"
    ip link add "$node" up master switch type veth peer name eth0 netns "$node"
    ip -n "$node" -batch - <<END
link set lo up
address add 10.77.0.$number/24 dev eth0
link set eth0 up
END
  done
  replace hosts <<<"$hosts"
}

start_ssh() {
  replace passwd <<END
root:x:0:0::$HOME:/bin/sh
sshd:*:100:65534::/run/sshd:/bin/false
nobody:*:65534:65534::/:/bin/false
END
  replace shadow <<<'root:*:1::::::'
  ssh-keygen -q -t ed25519 -N '' -f "$lab/host_key"
  ssh-keygen -q -t ed25519 -N '' -f "$HOME/.ssh/id_ed25519"
  cp "$HOME/.ssh/id_ed25519.pub" "$HOME/.ssh/authorized_keys"
  echo "* $(cat "$lab/host_key.pub")" >"$HOME/.ssh/known_hosts"
  echo "KexAlgorithms curve25519-sha256" >"$HOME/.ssh/config" # The default takes ten times as long.
  local node
  for node in "${nodes[@]}"; do
    on "$node" "$daemons/usr/sbin/sshd" -f /dev/null -h "$lab/host_key" -E "$lab/sshd.log" \
      -o "AuthenticationMethods publickey" -o "PidFile $lab/$node.pid"
  done
}

start_slurm() {
  mungekey -k "$lab/munge.key"
  munged --key-file "$lab/munge.key" --socket "$lab/munge" --pid-file "$lab/munged.pid" \
    --log-file "$lab/munged.log" --seed-file "$lab/munged.seed"
  cat >"$SLURM_CONF" <<END
ClusterName=lab
SlurmctldHost=head
AuthInfo=socket=$lab/munge
PluginDir=$slurm_libraries
StateSaveLocation=$lab/state
SlurmctldPidFile=$lab/slurmctld.pid
SlurmctldLogFile=$lab/slurmctld.log
SlurmdPidFile=$lab/slurmd-%n.pid
SlurmdLogFile=$lab/slurmd-%n.log
SlurmdSpoolDir=$lab/%n/spool
TmpFS=$lab/%n
MailProg=/bin/true
ProctrackType=proctrack/linuxproc
TaskPlugin=task/none
SlurmdParameters=config_overrides
SchedulerParameters=batch_sched_delay=0
NodeName=node[01-02] CPUs=8
PartitionName=all Nodes=ALL Default=YES
END
  # Even unused, the plug-in for version 2 would want a scope from the machine's systemd.
  echo CgroupPlugin=cgroup/v1 >"$lab/cgroup.conf"
  mkdir -p "$lab"/{state,node01/spool,node02/spool}
  slurmctld-wlm
  on node01 slurmd-wlm -d "$daemons/usr/sbin/slurmstepd-wlm"
  on node02 slurmd-wlm -d "$daemons/usr/sbin/slurmstepd-wlm"
}

await_cluster() {
  local tries
  for ((tries = 0; tries < 300; ++tries)); do
    [[ $(sinfo -h -t idle -o '%D %T') == '2 idle' && $(cat "$lab"/node??.pid | wc -l) == 16 ]] &&
      ssh node16 true && return
    sleep 0.1
  done
  tail "$lab"/*.log >&2
  echo "the cluster did not come up" >&2
  return 1
}

mount -t tmpfs -o mode=755 tmpfs /run
mount -t tmpfs tmpfs /dev/shm
mkdir -p /run/sshd "$HOME/.ssh" "$TMPDIR"
cd "$HOME"
make_network
start_ssh
start_slurm
await_cluster
"$@"
