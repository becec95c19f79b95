"""What a comparison runs on, in which order, and how its times become a ratio."""

import os
from dataclasses import dataclass
from statistics import median, median_low

import start
from jobs import JobFailed
from report import report_failure

TRIES = 3  # failures in a row, after which a contender is left out of that row
REPEATS = 8  # with --same-distance, how often a round may repeat the runs that stand apart
SAME_DISTANCE = 1.8  # one core, one cache and two caches are each over twice as far as the last


@dataclass
class Group:
    title: str
    transport: str
    ranks: int
    targets: dict  # row: (must, goal), as ratios of the fastest peer's time over Tutti's
    cores: int = None
    actors: bool = False  # the peer is CAF's I/O module

    def cpus(self):
        return self.cores and sorted(os.sched_getaffinity(0))[:self.cores]

    def choose(self, asked):
        """The rows to run: the group's own, or those asked for that its peers have."""
        if not asked:
            return list(self.targets)
        return [row for row in asked if row.startswith("actor_") == self.actors
                and start.is_row(row) == any(map(start.is_row, self.targets))]


def _stand_apart(distances):
    """Those whose cores were much nearer or farther than the median run's. Times play no part."""
    usual = median_low(distances.values() or [0])
    return [each for each, distance in distances.items()
            if not usual / SAME_DISTANCE <= distance <= usual * SAME_DISTANCE]


def time_rows(group, rows, contenders, rounds, same_distance, seconds):
    """Returns the nanoseconds by row, contender and round. A run that failed is left out.

    One job runs all the rows that are due, and a start row stands alone.
    """
    times = {row: {each: {} for each in contenders} for row in rows}
    failures = dict.fromkeys(contenders, 0)
    gauged = same_distance and not group.actors and not group.cores
    for turn in range(rounds):
        first = turn % len(contenders)
        due = {each: rows for each in contenders[first:] + contenders[:first]
               if failures[each] < TRIES}
        distances = {row: {} for row in rows}
        for _ in range(1 + REPEATS):
            for each, asked in due.items():
                try:
                    result = (start.measure(each, group, asked[0], seconds) if start.is_row(asked[0])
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
                   if (asked := [row for row in rows if each in _stand_apart(distances[row])])}
    return times


def median_ratio(ours, peers):
    """The median over the rounds of the fastest peer's time over ours, or None."""
    ratios = [min(rivals) / time for turn, time in ours.items()
              if (rivals := [peer[turn] for peer in peers if turn in peer])]
    return median(ratios) if ratios else None
