"""The rows start_N: a whole job of N ranks with one barrier, from its command to its exit."""

import time
from dataclasses import replace


def is_row(row):
    return row.startswith("start_")


def measure(contender, group, row, seconds):
    """Returns the row's nanoseconds as the benchmark would print them."""
    job = contender.job(replace(group, ranks=int(row.removeprefix("start_"))), ["--one-barrier"])
    began = time.perf_counter_ns()
    job.run(seconds)
    return {row: time.perf_counter_ns() - began}
