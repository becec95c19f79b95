"""How time and memory grow with ten times the work. growth.cpp has the kinds of work."""

from pathlib import Path
from statistics import median

from jobs import Job, JobFailed
from report import print_line, report_failure

SECONDS = 120
ABOUT_TEN = 12  # the larger run fits in no cache, so a step costs it somewhat more
LEAST_MIB = 1  # less than this is the noise of the allocator

# The smaller count, and by how much time and memory may grow. An allreduce of n ranks has n log n
# messages, so "ranks" has no limit.
WORK: dict[str, tuple[int, int | None]] = {
    "messages": (1_000_000, ABOUT_TEN),
    "bytes": (65_536, ABOUT_TEN),
    "requests": (100_000, ABOUT_TEN),
    "communicators": (1_000, ABOUT_TEN),
    "actors": (5_000, ABOUT_TEN),
    "ranks": (50, None),
}


def _measure(build: Path, what: str, count: int) -> tuple[float, float]:
    job = Job([build / "bin/tutti", "run", "-n", "1" if what == "ranks" else "2",
               build / "bin/tutti-growth", what, str(count)])
    run = job.run(SECONDS)
    return run["seconds"], run["mib"]


def compare_growth(build: Path, rounds: int) -> bool:
    """Prints the table, and returns whether all of it holds."""
    print("\nGrowth at ten times the work", flush=True)
    widths = [13, 9, 9, 9, 6, 9, 9, 6, 6]
    print_line(["work", "count", "time", "at 10x", "grows", "MiB", "at 10x", "grows", "holds"],
               widths)
    all_hold = True
    for what, (count, limit) in WORK.items():
        try:
            runs = [(*_measure(build, what, count), *_measure(build, what, 10 * count))
                    for _ in range(rounds)]
        except JobFailed as why:
            report_failure(f"tutti-growth {what}", why)
            all_hold = False
            continue
        time, mib, more_time, more_mib = (median(run[i] for run in runs) for i in range(4))
        # The machine's speed drifts, so each run is compared with the one just before it.
        slower = median(long / short for short, _, long, _ in runs)
        larger = max(more_mib, LEAST_MIB) / max(mib, LEAST_MIB)
        holds = limit is None or max(slower, larger) <= limit
        all_hold &= holds
        print_line([what, str(count), f"{time:.3f} s", f"{more_time:.3f} s", f"{slower:.1f}",
                    f"{mib:.1f}", f"{more_mib:.1f}", f"{larger:.1f}",
                    "-" if limit is None else "yes" if holds else "NO"], widths)
    return all_hold
