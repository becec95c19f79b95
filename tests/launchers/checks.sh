#!/usr/bin/env bash
# Usage: cluster.sh DAEMONS checks.sh BUILD
# Runs the programs of that build under every launcher, on two nodes or more.
# shellcheck disable=SC2016,SC2317
set -uo pipefail

bin=$1/bin
exchanging_rank=$1/tests/exchanging_rank
scripted_rank=$1/tests/scripted_rank
docs=$(dirname "$0")/../../docs
demo=("$bin/tutti-kmeans" --points 20000)
over_ssh=("$bin/tutti" run --hosts 'node[01-02]:2')
failed=0

# check NAME COMMAND...: the command passes if it runs to its end under `set -e`.
check() {
  local start=$SECONDS
  (
    set -e
    "${@:2}"
  ) >log 2>&1 </dev/null
  local status=$?
  echo "$( ((status == 0)) && echo ok || echo FAILED) $1 ($((SECONDS - start)) s)"
  if ((status != 0)); then
    failed=1
    tail -n 30 log out err 2>/dev/null
  fi
}

# Runs a command for 30 s at most, into the files `out` and `err`. Its status must be $1.
ends_with() {
  local status=0
  timeout -k 5 30 "${@:2}" >out 2>err || status=$?
  [[ $status == "$1" ]] || { echo "the status is $status, not $1" && false; }
}

soon() {
  local tries
  for ((tries = 0; tries < 600; ++tries)); do
    "$@" && return
    sleep 0.05
  done
  echo "never came true: $*" && false
}

clusters() { sed 's/, in [0-9.]* s$//' out; }

runs_the_demo() {
  ends_with 0 "$@" "${demo[@]}"
  clusters | diff expected -
}

# Five starts in each process, with address records that PMI-1 has to split, and one secret.
starts_again() {
  ends_with 0 "$@" "$exchanging_rank" 5 2 3000 30000
  [[ $(sort out | uniq -c) =~ ^\ *4\ [0-9a-f]{64}$ ]]
}

# Rank 3 never starts a node.
gives_up() {
  timeout -k 5 30 "$@" sh -c '[ "${PMIX_RANK-$PMI_RANK}" = 3 ] && exec sleep 100; exec "$0" 1 1 1 300' \
    "$exchanging_rank" >out 2>&1 && return 1
  grep 'not all of the 4 ranks arrived within start_timeout' out
}

# Rank 3 aborts, and itself exits with 0, while the others would run on.
aborts() {
  local status=0
  timeout -k 5 30 "$@" "$scripted_rank" join meet 3:abort=7 serve=100000 >out 2>err || status=$?
  ((status != 0 && status != 124))
}

children_run_alone() {
  ends_with 0 "$@" "$scripted_rank" join "shell=$scripted_rank join" meet
  [[ $(grep -c 'of 4$' out) == 4 && $(grep -c 'rank 0 of 1$' out) == 4 ]]
}

# $1 is that MPI's compiler, $2 a word of the cause, and the rest its own launcher.
refuses_another_mpi() {
  cat >size.c <<END
#include <mpi.h>
#include <stdio.h>
int main(void) {
  int size;
  MPI_Init(0, 0);
  MPI_Comm_size(MPI_COMM_WORLD, &size);
  printf("size %d\\n", size);
  return MPI_Finalize();
}
END
  "$1" size.c -o size
  ends_with 1 "$bin/tutti" run -n 2 sh -c './size || exit 1'
  grep "program of $2" err
  ends_with 0 "$bin/tutti" run -n 2 sh -c '[ $TUTTI_RANK = 1 ] || exec "$@"' sh "${@:3}" ./size
  [[ $(grep -c 'size 4' out) == 4 ]]
}

check_launcher() {
  check "$1: the demo" runs_the_demo "${@:2}"
  check "$1: several starts" starts_again "${@:2}"
  check "$1: an abort" aborts "${@:2}"
  check "$1: children" children_run_alone "${@:2}"
}

srun_without_pmi() {
  ends_with 1 srun -N 2 -n 4 --mpi=none "${demo[@]}"
  grep -- '--mpi=pmix or --mpi=pmi2' err
}

tutti_run_inside_srun() {
  runs_the_demo srun -N 1 -n 1 --mpi=pmix "$bin/tutti" run -n 4
}

batch_script() {
  sed -n '/^#!\/bin\/sh/,/^```/p' "$docs/operations/clusters.md" | sed '/^```/,$d' >job.sh
  ln -s "$bin/tutti-hello" my_program
  ends_with 0 sbatch --output=batch.out job.sh
  summed() { [[ $(grep -sc 'sum 28$' batch.out) == 8 ]]; }
  soon summed
}

# Four nodes get the variables of the Job's pods. As in Kubernetes, pod 0 has its name only later.
indexed_job() {
  local variables index pods=()
  variables=$(sed -n 's/.*{ name: \(TUTTI_[A-Z_]*\), value: "\?\([^" ]*\)"\? }/\1=\2/p' \
    <(sed '/^### A service/,$d' "$docs/operations/clusters.md") | sed "s|/etc/tutti|$PWD|" | xargs)
  od -An -N32 -tx1 /dev/urandom | tr -d ' \n' >secret
  for index in 3 2 1 0; do
    # shellcheck disable=SC2086
    timeout 30 nsenter "--net=/run/netns/node0$((index + 3))" env $variables "TUTTI_RANK=$index" \
      "$bin/tutti-hello" >"pod$index" &
    pods+=($!)
  done
  sleep 0.5
  echo 10.77.0.3 my-job-0.ranks >>/etc/hosts
  for index in "${pods[@]}"; do wait "$index"; done
  [[ $(cat pod? | grep -c 'sum 6$') == 4 ]]
}

many_hosts() {
  printf '\xef\xbb\xbf# all of them\r\nnode[01-16] slots=4\r\n' >hosts
  ends_with 0 "$bin/tutti" run --hostfile hosts sh -c 'uname -n; exec "$0"' "$bin/tutti-hello"
  [[ $(grep -c 'sum 2016$' out) == 64 && $(grep ^node out | sort -u | wc -l) == 16 ]]
}

exact_words() {
  local word=$'it\'s "$(false)" `false` \\ * ~ ;\n\t\xff'
  echo typed | V=$word ends_with 0 "$bin/tutti" run --hosts node02 \
    sh -c 'printf "<%s>" "$@" "$V" "$(pwd)"; cat' sh "$word" ''
  printf '<%s><><%s><%s>typed\n' "$word" "$word" "$PWD" | cmp - out
}

failures() {
  ends_with 3 "${over_ssh[@]}" sh -c '[ $TUTTI_RANK = 2 ] && exit 3; sleep 100'
  grep 'rank 2 exited with status 3 on host node02' err
  ends_with 127 "${over_ssh[@]}" no-such-program
  ends_with 1 "$bin/tutti" run --hosts node01,node99 echo started
  grep 'node99: ssh: Could not resolve' err
  ! grep started out
}

# Starts a job whose processes all hold the file `lock`, and sets $job.
start_family() {
  : >out
  : >lock
  "${over_ssh[@]}" "$@" sh -c 'exec 3<lock; flock -s 3; setsid sleep 100 & echo ready; wait' \
    >out 2>err &
  job=$!
  all_ready() { [[ $(grep -c ready out) == 4 ]]; }
  soon all_ready
}

family_ends_with() {
  local status=0
  wait "$job" || status=$?
  [[ $status == "$1" ]] || { echo "the status is $status, not $1" && false; }
  flock -w 30 lock true
}

children_of() { cat /proc/"$1"/task/*/children; }

no_orphans() {
  local signal shells
  for signal in INT TERM KILL; do
    start_family
    kill -s "$signal" "$job"
    family_ends_with $((128 + $(kill -l "$signal")))
  done
  start_family
  read -r -a shells <<<"$(children_of "$(children_of "$job" | tr -d ' ')")"
  kill -s KILL "${shells[1]}"
  family_ends_with 1
  grep 'rank 2 was lost with host node02' err
}

cut_link() {
  start_family --host-timeout 2
  ip link set node02 down
  trap 'ip link set node02 up' EXIT
  family_ends_with 1
  grep 'lost with host node02: no answer for 2 s' err
}

hidden_secret() {
  TUTTI_SECRET=$(od -An -N16 -tx1 /dev/urandom | tr -d ' ')
  export TUTTI_SECRET
  start_family
  cat /proc/[0-9]*/cmdline >command_lines 2>/dev/null || true
  kill "$job"
  family_ends_with 143
  grep -qa 'agent' command_lines
  ! grep -qa "$TUTTI_SECRET" command_lines
}

check "tutti run: the demo" ends_with 0 "$bin/tutti" run -n 4 "${demo[@]}"
clusters >expected

mpirun=(mpirun.openmpi --allow-run-as-root --bind-to none --host 'node01:2,node02:2' -n 4)
mpiexec=(mpiexec.mpich -hosts 'node01:2,node02:2' -n 4)
check_launcher "srun --mpi=pmix" srun -N 2 -n 4 --mpi=pmix
check_launcher "srun --mpi=pmi2" srun -N 2 -n 4 --mpi=pmi2
check "srun --mpi=none: refused" srun_without_pmi
check "srun: tutti run inside" tutti_run_inside_srun
check "sbatch: the script in the docs" batch_script
check "Kubernetes: the variables in the docs" indexed_job
check_launcher mpirun "${mpirun[@]}"
check "mpirun: a rank is missing" gives_up "${mpirun[@]}"
check_launcher mpiexec "${mpiexec[@]}"
check "mpiexec: a rank is missing" gives_up "${mpiexec[@]}"
check "tutti run: Open MPI's programs" refuses_another_mpi mpicc.openmpi 'Open MPI' "${mpirun[@]}"
check "tutti run: MPICH's programs" refuses_another_mpi mpicc.mpich MPICH "${mpiexec[@]}"
check_launcher ssh "${over_ssh[@]}"
check "ssh: 64 ranks on 16 hosts" many_hosts
check "ssh: arguments, variables and input" exact_words
check "ssh: failures" failures
check "ssh: no orphans" no_orphans
check "ssh: the secret is on no command line" hidden_secret
check "ssh: a cut link" cut_link
exit $failed
