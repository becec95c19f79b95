#!/usr/bin/python3
"""Sets Tutti's times beside those of each installed MPI and of CAF's I/O module, and its costs
beside their limits.

The exit status is 1 if a must or a limit is missed, or if a row could not be compared.
"""

import argparse
import sys
from collections.abc import Iterator, Sequence
from pathlib import Path
from statistics import median

# Keeps __pycache__ out of the source tree, so it must come before the imports from there.
sys.dont_write_bytecode = True

from contenders import MPI_BENCH, Lineup, Tutti, TuttiMpi  # noqa: E402
from fabrics import compare_fabrics  # noqa: E402
from groups import GROUPS  # noqa: E402
from growth import compare_growth  # noqa: E402
from jobs import Command, Job, JobFailed  # noqa: E402
from method import (Contender, Group, Times, is_window_row, median_ratio,  # noqa: E402
                    summarise, time_rows)
from report import format_time, print_line, report_failure  # noqa: E402
from sweep import sweep  # noqa: E402

ROW_SECONDS = 30
FURTHER_ROW_SECONDS = 2  # what a job may take for each row after its first
COSTS_SECONDS = 120
MPI_OVERHEAD = 1.15  # the most that a row may take through Tutti's MPI, over its native time

WITHOUT_ROWS = ["fabrics", "costs", "growth", "sweep"]

# The key that tutti-costs prints, its label, and what to stay under. A limit of 0 allows only 0.
COSTS = [
    ("waiting_cpu_percent", "CPU while waiting (% of a core)", 1),
    ("allocations_per_message", "allocations for a small message", 0),
    ("allocations_per_barrier", "allocations for a barrier", 0),
    ("allocations_per_allreduce", "allocations for a small allreduce", 0),
    ("idle_resident_mib", "idle process, resident (MiB)", 24),
    ("flood_sender_growth_mib", "flood, sender's growth (MiB)", 64),
    ("flood_receiver_growth_mib", "flood, receiver's growth (MiB)", 64),
]


def time_limit(rows: list[str]) -> float:
    return ROW_SECONDS + FURTHER_ROW_SECONDS * (len(rows) - 1)


def uses_tcp(group: Group, contender: Contender, in_windows: bool = False) -> bool:
    """Whether its messages, or its accesses to windows, really cross the loopback interface."""
    if in_windows:
        row, step_mib = ("fence_put_1MiB", 2) if group.patterns else ("put_1MiB", 1)
    else:
        row, step_mib = "halo_1MiB" if group.patterns else "stream_64KiB", 4
    try:
        # At least ten steps: two checked whole, one to warm up and seven timed.
        contender.job(group, [row]).verify_tcp(ROW_SECONDS, least_bytes=10 * step_mib << 20)
        return True
    except JobFailed as why:
        report_failure(f"{contender.name} is left out{' of rows on windows' * in_windows}", why)
        return False


def judge_tutti_mpi(ours: Times, native: Times, peers: list[Times], rounds: int) -> list[str]:
    """Returns the cells for Tutti's MPI: its time over the native one, its ratio, and a verdict."""
    speed = median_ratio(ours, [native])
    ratio = median_ratio(ours, peers)
    if len(ours) < rounds or speed is None:
        return ["-", "-", "FAILED"]
    holds = 1 / speed <= MPI_OVERHEAD and (ratio is None or ratio >= 1)
    return [f"{1 / speed:.2f}", f"{ratio:.2f}" if ratio else "-", "yes" if holds else "NO"]


def time_group(group: Group, rows: list[str], contenders: list[Contender], rounds: int,
               same_distance: bool) -> Iterator[tuple[str, dict[Contender, Times]]]:
    """Yields each row with its times, as soon as its jobs have run."""
    for conditions, together in group.jobs(rows):
        yield from time_rows(conditions, together, contenders, rounds, same_distance,
                             time_limit(together)).items()


def compare_group(group: Group, rows: list[str], tutti: Tutti, tutti_mpi: TuttiMpi | None,
                  peers: Sequence[Contender], rounds: int, same_distance: bool) -> bool:
    """Prints the group's table, and returns whether all of it holds."""
    print(f"\n{group.title}", flush=True)
    window_peers = peers
    if group.transport == "tcp":
        if not uses_tcp(group, tutti):
            return False
        window_peers = peers = [peer for peer in peers if group.actors or uses_tcp(group, peer)]
        if any(map(is_window_row, rows)):
            if not uses_tcp(group, tutti, in_windows=True):
                return False
            # Open MPI 5 shares a window's memory within a host, whatever it is told.
            window_peers = [peer for peer in peers if uses_tcp(group, peer, in_windows=True)]
    contenders: list[Contender] = [tutti, *([tutti_mpi] if tutti_mpi else []), *peers]
    more = ["MPI/native", "MPI ratio", "MPI holds"] if tutti_mpi else []
    widths = [max(map(len, rows)), *(max(10, len(each.name)) for each in contenders), 7, 4, 4, 7,
              *map(len, more)]
    names = [each.name for each in contenders]
    print_line(["row", *names, "ratio", "must", "goal", "holds", *more], widths)
    all_hold = True
    ratios = {}
    for row, times in time_group(group, rows, contenders, rounds, same_distance):
        rivals = [times[peer] for peer in (window_peers if is_window_row(row) else peers)]
        ratios[row] = ratio = median_ratio(times[tutti], rivals)
        must, goal = group.targets.get(row, (None, None))
        if len(times[tutti]) < rounds:
            verdict = "FAILED"
        elif ratio is None:
            verdict = "NO PEER"
        else:
            verdict = "-" if must is None else "yes" if ratio >= must else "NO"
        all_hold &= verdict in ("yes", "-")
        if tutti_mpi:
            more = judge_tutti_mpi(times[tutti_mpi], times[tutti], rivals, rounds)
            all_hold &= more[-1] == "yes"
        medians = [format_time(median(t.values())) if t else "failed" for t in times.values()]
        print_line([row, *medians, f"{ratio:.2f}" if ratio else "-", str(must or "-"),
                    str(goal or "-"), verdict, *more], widths)
    if not group.actors:
        # A group's musts are for its own rows, and say nothing of a few chosen ones.
        line, holds = summarise(ratios, group.must if rows == list(group.targets) else (None, None))
        print(line, flush=True)
        all_hold &= holds
    return all_hold


def compare_costs(build: Path) -> bool:
    """Prints the table of costs, and returns whether all are within their limits."""
    print("\nCosts, 2 ranks", flush=True)
    command: Command = [build / "bin/tutti", "run", "-n", "2", build / "bin/tutti-costs"]
    results = {}
    for transport in ("shm", "tcp"):
        try:
            results[transport] = Job(command, {"TUTTI_TRANSPORTS": transport}).run(COSTS_SECONDS)
        except JobFailed as why:
            results[transport] = {}
            report_failure(f"tutti-costs over {transport}", why)
    widths = [max(len(label) for _, label, _ in COSTS), 8, 8, 8, 7]
    print_line(["cost", *results, "limit", "holds"], widths)
    all_hold = True
    for key, label, limit in COSTS:
        values = [result.get(key) for result in results.values()]
        holds = all(value is not None and (value < limit or value == 0) for value in values)
        all_hold &= holds
        print_line([label, *("failed" if value is None else f"{value:.3g}" for value in values),
                    f"under {limit}" if limit else "0", "yes" if holds else "NO"], widths)
    return all_hold


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--build", type=Path, required=True, help="such as build/release")
    parser.add_argument("--rounds", type=int, default=7, metavar="N", help="7 by default")
    parser.add_argument("--only", choices=[*GROUPS, *WITHOUT_ROWS], help="run one group")
    parser.add_argument("--mpi", type=Path, action="append", default=[], metavar="PREFIX",
                        help="also compare with the MPI that has PREFIX/bin/mpicxx")
    parser.add_argument("--same-distance", action="store_true",
                        help="repeat a run whose two cores were nearer or farther than the others'")
    parser.add_argument("--ranks", type=int, action="append", metavar="N",
                        help="sweep on that many ranks, and not on 2, 3, 4 and 8")
    parser.add_argument("--factor", type=int, choices=[2, 4], default=4,
                        help="from one size of the sweep to the next; 4 by default")
    parser.add_argument("rows", nargs="*", metavar="ROW",
                        help="rows of `tutti bench`, or with --only those of a group of patterns, "
                             "in place of each group's own and the costs")
    arguments = parser.parse_intermixed_args()
    arguments.build = arguments.build.resolve()
    if arguments.rounds < 1:
        parser.error("--rounds must be at least 1")
    if min(arguments.ranks or [2]) < 2:
        parser.error("--ranks must be at least 2")
    if arguments.rows and arguments.only in WITHOUT_ROWS:
        parser.error(f"--only {arguments.only} takes no rows")
    if arguments.only in GROUPS and not GROUPS[arguments.only].choose(arguments.rows):
        parser.error(f"none of these rows can run in the group {arguments.only}")
    needed = [arguments.build / "bin/tutti", *(prefix / "bin/mpicxx" for prefix in arguments.mpi)]
    for program in needed:
        if not program.exists():
            parser.error(f"there is no {program}")
    return arguments


def try_rows(lineup: Lineup, group: Group, rows: list[str]) -> None:
    """Runs the rows briefly on Tutti, so that a misspelt one is told once, not in every round."""
    for conditions, together in group.jobs(rows) if group.patterns else [(group, rows)]:
        lineup.tutti(group).job(conditions, ["--once", *together]).run(ROW_SECONDS * len(together))


def main() -> int:
    arguments = parse_arguments()
    lineup = Lineup(arguments.build, arguments.mpi)
    # The two programs have some names in common, so chosen rows are patterns only with --only.
    work = [(group, rows) for name, group in GROUPS.items()
            if arguments.only == name or not (arguments.only or arguments.rows and group.patterns)
            if (rows := group.choose(arguments.rows))]
    others = [name for name in WITHOUT_ROWS
              if arguments.only in (None, name) and not arguments.rows]
    try:
        if arguments.rows:
            only = GROUPS[arguments.only or "shm"]
            try_rows(lineup, only if only.patterns else GROUPS["shm"], arguments.rows)
        held = [compare_group(group, rows, lineup.tutti(group), lineup.tutti_mpi(group),
                              lineup.peers(group), arguments.rounds, arguments.same_distance)
                for group, rows in work]
    except JobFailed as why:
        report_failure(Tutti.name, why)
        return 1
    if "fabrics" in others:
        held.append(compare_fabrics(arguments.build, arguments.rounds))
    if "costs" in others:
        held.append(compare_costs(arguments.build))
    if "growth" in others:
        held.append(compare_growth(arguments.build, arguments.rounds))
    if "sweep" in others:
        held += [sweep(ranks, Tutti(arguments.build), lineup.mpis(MPI_BENCH), arguments)
                 for ranks in arguments.ranks or (2, 3, 4, 8)]
    return 0 if all(held) else 1


if __name__ == "__main__":
    try:
        sys.exit(main())
    except KeyboardInterrupt:
        sys.exit(130)
