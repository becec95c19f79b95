"""What a comparison runs on, in which order, and how its times become a ratio."""

import os
import time
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from statistics import geometric_mean, median, median_low
from typing import Protocol

from jobs import Figures, Job, JobFailed
from report import report_failure

TRIES = 3  # consecutive failures, after which a contender is left out of a row
REPEATS = 8  # with --same-distance, how often a round may repeat the runs that are outliers
SAME_DISTANCE = 1.8  # one core, one cache and two caches are each over twice as far as the last
MOST_IN_MEAN = 4  # so that one row far ahead cannot hide several that are behind

Times = dict[int, float]  # nanoseconds by round


def is_start_row(row: str) -> bool:
    """A row start_N times a whole job of N ranks with one barrier, from its command to its exit."""
    return row.startswith("start_")


def is_window_row(row: str) -> bool:
    return row.startswith(("put_", "get_", "fence_", "lock_", "fetch_", "compare_", "accumulate_"))


@dataclass
class Group:
    """Rows that run under the same conditions, and make one table."""

    title: str
    transport: str
    ranks: int
    # By row, the required ratio and the goal: the fastest peer's time over Tutti's.
    targets: Mapping[str, tuple[float | None, float | None]]
    cores: int = 0  # how many the ranks are confined to, unless it is 0
    actors: bool = False  # the peer is CAF's I/O module
    patterns: bool = False  # the rows are those of patterns/, and Tutti runs them through its MPI
    server: bool = False  # a row names the clients, which share a core; rank 0 has the other
    options: tuple[str, ...] = ()  # for the program
    must: tuple[float | None, float | None] = (None, None)  # of the mean, and of the worst row

    def cpus(self) -> list[int]:
        return sorted(os.sched_getaffinity(0))[:self.cores]

    def choose(self, asked: list[str]) -> list[str]:
        """The rows to run: the group's own, or those asked for that its peers have."""
        if not asked:
            return list(self.targets)
        if self.patterns:
            return [row for row in asked if row.startswith("server_") == self.server]
        return [row for row in asked if row.startswith("actor_") == self.actors
                and not row.startswith("actor_shared_")
                and is_start_row(row) == any(map(is_start_row, self.targets))]

    def jobs(self, rows: list[str]) -> Iterator[tuple["Group", list[str]]]:
        """Yields the rows that share a job, each time with the conditions of that job."""
        if self.server:
            for row in rows:
                clients = row.removeprefix("server_")
                # The program tells of a misspelt row.
                yield replace(self, ranks=1 + (int(clients) if clients.isdecimal() else 1)), [row]
        elif self.patterns:
            # MPI_THREAD_MULTIPLE holds for a whole job, and would slow the other rows.
            for threads in (False, True):
                if together := [row for row in rows if row.startswith("threads_") == threads]:
                    yield self, together
        else:
            yield from ((self, [row]) for row in rows)


class Contender(Protocol):
    """A library under test: Tutti, or a peer that it is compared with."""

    name: str

    def job(self, group: Group, rows: list[str]) -> Job: ...


def _time_start(contender: Contender, group: Group, row: str, seconds: float) -> Figures:
    job = contender.job(replace(group, ranks=int(row.removeprefix("start_"))), ["--one-barrier"])
    began = time.perf_counter_ns()
    job.run(seconds)
    return {row: time.perf_counter_ns() - began}


def _outliers(distances: dict[Contender, float]) -> list[Contender]:
    """Those whose cores were much nearer or farther than the median run's, whatever their times."""
    usual = median_low(distances.values() or [0])
    return [each for each, distance in distances.items()
            if not usual / SAME_DISTANCE <= distance <= usual * SAME_DISTANCE]


def time_rows(group: Group, rows: list[str], contenders: list[Contender], rounds: int,
              same_distance: bool, seconds: float) -> dict[str, dict[Contender, Times]]:
    """Returns the nanoseconds by row, contender and round. A run that failed is left out.

    One job runs all the rows that are due, but a start row must be the only one.
    """
    times: dict[str, dict[Contender, Times]] = {
        row: {each: {} for each in contenders} for row in rows}
    failures = dict.fromkeys(contenders, 0)
    gauged = same_distance and not group.actors and not group.cores
    for turn in range(rounds):
        first = turn % len(contenders)
        due = {each: rows for each in contenders[first:] + contenders[:first]
               if failures[each] < TRIES}
        distances: dict[str, dict[Contender, float]] = {row: {} for row in rows}
        for _ in range(1 + REPEATS):
            for each, asked in due.items():
                try:
                    result = (_time_start(each, group, asked[0], seconds) if is_start_row(asked[0])
                              else each.job(group, asked + ["--distance"] * gauged).run(seconds))
                except JobFailed as why:
                    failures[each] += 1
                    for row in asked:
                        times[row][each].pop(turn, None)
                        distances[row].pop(each, None)
                    what = asked[0] + (f" and {len(asked) - 1} more" if asked[1:] else "")
                    report_failure(f"{each.name}, {what}, round {turn + 1}", why)
                    continue
                failures[each] = 0
                for row in asked:
                    times[row][each][turn] = result[row]
                    distances[row][each] = result.get(f"{row}_distance", 0)
            due = {each: asked for each in contenders
                   if (asked := [row for row in rows if each in _outliers(distances[row])])}
    return times


def median_ratio(ours: Times, peers: Sequence[Times]) -> float | None:
    """The median over the rounds of the fastest peer's time over ours, or None."""
    ratios = [min(rivals) / taken for turn, taken in ours.items()
              if (rivals := [peer[turn] for peer in peers if turn in peer])]
    return median(ratios) if ratios else None


def summarise(ratios: Mapping[str, float | None],
              must: tuple[float | None, float | None]) -> tuple[str, bool]:
    """Returns a line with the mean and the worst of the rows' ratios, and whether the musts hold.

    A row without a ratio is left out of both, and the group then does not hold.
    """
    known = {row: ratio for row, ratio in ratios.items() if ratio is not None}
    if not known:
        return "no row could be compared", False
    mean = geometric_mean(min(ratio, MOST_IN_MEAN) for ratio in known.values())
    worst = min(known, key=known.__getitem__)
    holds = len(known) == len(ratios) and mean >= (must[0] or 0) and known[worst] >= (must[1] or 0)
    of_mean, of_worst = (f" (must {least})" if least else "" for least in must)
    line = f"geometric mean {mean:.2f}{of_mean}, worst row {worst} {known[worst]:.2f}{of_worst}"
    if len(known) < len(ratios):
        line += f", {len(ratios) - len(known)} of {len(ratios)} rows not compared"
    return line + (": DOES NOT HOLD" if not holds else ": holds" if any(must) else ""), holds
