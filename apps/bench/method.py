"""What a comparison runs on, in which order, and how its times become a ratio."""

import os
import time
from collections.abc import Sequence
from dataclasses import dataclass, replace
from statistics import median, median_low
from typing import Protocol

from jobs import Figures, Job, JobFailed
from report import report_failure

TRIES = 3  # consecutive failures, after which a contender is left out of a row
REPEATS = 8  # with --same-distance, how often a round may repeat the runs that are outliers
SAME_DISTANCE = 1.8  # one core, one cache and two caches are each over twice as far as the last

Times = dict[int, float]  # nanoseconds by round


def is_start_row(row: str) -> bool:
    """A row start_N times a whole job of N ranks with one barrier, from its command to its exit."""
    return row.startswith("start_")


@dataclass
class Group:
    """Rows that run under the same conditions, and make one table."""

    title: str
    transport: str
    ranks: int
    # By row, the required ratio and the goal: the fastest peer's time over Tutti's.
    targets: dict[str, tuple[float, float]]
    cores: int = 0  # how many the ranks are confined to, unless it is 0
    actors: bool = False  # the peer is CAF's I/O module

    def cpus(self) -> list[int]:
        return sorted(os.sched_getaffinity(0))[:self.cores]

    def choose(self, asked: list[str]) -> list[str]:
        """The rows to run: the group's own, or those asked for that its peers have."""
        if not asked:
            return list(self.targets)
        return [row for row in asked if row.startswith("actor_") == self.actors
                and is_start_row(row) == any(map(is_start_row, self.targets))]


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
                    report_failure(f"{each.name}, {asked[0]}, round {turn + 1}", why)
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
