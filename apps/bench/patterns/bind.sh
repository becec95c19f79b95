#!/bin/sh
# Usage: bind.sh SERVER_CPU CLIENTS_CPU PROGRAM [ARGUMENT...]
# Runs rank 0 of a job on the first CPU, and any other rank on the second. The program cannot do this
# itself: it learns its rank only after the library has counted its CPUs and started its threads.
set -eu

rank=${TUTTI_RANK:-${OMPI_COMM_WORLD_RANK:-${PMI_RANK:?no launcher has given this process a rank}}}
if [ "$rank" = 0 ]; then cpu=$1; else cpu=$2; fi
shift 2
exec taskset -c "$cpu" "$@"
