"""The groups of rows that compare.py runs, and the ratios that they must reach."""

from method import Group

TIE = 0.9  # a ratio below this is a loss

REAL_PATTERNS = [
    "exchange_after_3ms_8B", "split_allreduce_free", "scan_8B", "bcast_8B", "reduce_8B",
    "reduce_200KiB", "alltoallv_100B", "alltoallv_40KiB", "probe_8B", "halo_2KiB", "halo_12KiB",
    "halo_100KiB", "halo_strided_4KiB", "halo_indexed_4KiB", "allgather_1KiB", "fence_put_1KiB",
]

# Ranks that share a core cannot all end their computing at one moment.
CROWDED_PATTERNS = [row for row in REAL_PATTERNS if not row.startswith("exchange_after_")]

COLLECTIVES = [
    "bcast", "reduce", "allreduce", "scan", "exscan", "gather", "scatter", "allgather", "alltoall",
    "reduce_scatter_block", "reduce_scatter", "gatherv", "scatterv", "allgatherv", "alltoallv",
]

AT_TWO_SIZES = [
    "overlap_send", "overlap_bcast", "overlap_allreduce", "overlap_alltoall", "sendrecv", "ssend",
    "persistent", "lock_put", "lock_get", "accumulate", "threads_sendrecv", "threads_allreduce",
    "fence_put_created",
]


def _more_patterns(large: str) -> list[str]:
    return [*(f"{name}_{size}" for name in COLLECTIVES for size in ("8B", "8KiB", large)),
            "barrier", "overlap_barrier", "lock_counter", "fetch_add", "compare_swap",
            *(f"{name}_{size}" for name in AT_TWO_SIZES for size in ("8B", large))]


BENCH_ROWS = {
    "latency_8B": (1.1, 2),
    "latency_4KiB": (1.0, 1.5),
    "latency_64KiB": (1.2, 2),
    "stream_8B": (1.3, 3),
    "stream_1MiB": (1.4, 2),
    "match_4096_deep": (10, 30),
    "barrier": (1.2, 2.5),
    "allreduce_8B": (1.2, 2.5),
    "allreduce_64KiB": (1.3, 3),
    "allreduce_4MiB": (1.3, 2),
    "bcast_1MiB": (1.2, 2),
    "alltoall_64KiB": (1.0, 1.5),
    "put_8B": (1.0, 1.5),
    "put_1MiB": (1.0, 1.2),
    "get_8B": (1.0, 1.5),
    "get_1MiB": (1.0, 1.2),
}

GROUPS = {
    "shm": Group("2 ranks, shared memory", "shm", 2, BENCH_ROWS, must=(1.4, TIE)),
    "ucx": Group("2 ranks over UCX's shared memory, beside Open MPI on the same", "ucx", 2,
                 dict.fromkeys(BENCH_ROWS, (0.8, 1.0)), must=(1.0, 0.8)),
    "ofi": Group("2 ranks over libfabric's TCP, beside Open MPI on the same", "ofi", 2,
                 dict.fromkeys(BENCH_ROWS, (None, 1.0))),
    "tcp": Group("2 ranks, TCP on loopback", "tcp", 2, {
        "latency_8B": (1.0, 1.5),
        "stream_8B": (8, 20),
        "stream_1MiB": (1.0, 1.3),
        "allreduce_4MiB": (1.0, 1.5),
    }, must=(1.2, TIE)),
    "crowded": Group("8 ranks on 2 cores, shared memory", "shm", 8, {
        "allreduce_8B": (1.0, 1.5),
        "allreduce_4MiB": (1.2, 2),
    }, cores=2, must=(1.3, TIE)),
    "actors": Group("CAF actors in 2 processes, Tutti over shared memory", "shm", 2, {
        "actor_latency_8B": (25, 100),
        "actor_stream_8B": (6, 25),
        "actor_latency_8B_scheduled": (1.5, 5),
        "actor_request": (15, 60),
        "actor_100_to_100": (5, 15),
        "actor_vector_64KiB": (2.5, 5),
        "actor_cpu_1000_a_second": (2, 8),
    }, actors=True),
    "actors-tcp": Group("CAF actors in 2 processes, TCP on loopback", "tcp", 2, {
        "actor_latency_8B": (3, 6),
        "actor_request": (3, 6),
        "actor_100_to_100": (3, 6),
    }, actors=True),
    "start": Group("From start to exit with one barrier, on 2 cores", "shm,tcp", 32, {
        "start_32": (3, 10),
    }, cores=2),
    "patterns": Group("Real patterns, 2 ranks, shared memory", "shm", 2,
                      dict.fromkeys(REAL_PATTERNS, (TIE, 1.2)), patterns=True, must=(1.3, TIE)),
    "patterns-tcp": Group("Real patterns, 2 ranks, TCP on loopback", "tcp", 2,
                          dict.fromkeys(REAL_PATTERNS, (TIE, 1.1)), patterns=True, must=(1.2, TIE)),
    "patterns-crowded": Group("Real patterns, 8 ranks on 2 cores, shared memory", "shm", 8,
                              dict.fromkeys(CROWDED_PATTERNS, (TIE, 1.2)), cores=2, patterns=True,
                              must=(1.2, TIE)),
    "server": Group("A server on one core, and its clients on another", "shm", 0,
                    {f"server_{clients}": (1.0, 2) for clients in (3, 7, 15, 31)}, cores=2,
                    patterns=True, server=True, must=(None, 1.0)),
    "more": Group("More patterns, 2 ranks, shared memory", "shm", 2,
                  dict.fromkeys(_more_patterns("1MiB"), (TIE, None)), patterns=True,
                  options=("--short",), must=(None, TIE)),
    "more-crowded": Group("More patterns, 8 ranks on 2 cores, shared memory", "shm", 8,
                          dict.fromkeys(_more_patterns("256KiB"), (TIE, None)), cores=2,
                          patterns=True, options=("--short",), must=(None, TIE)),
}
