"""What a comparison runs on, in which order, and how its times become a ratio."""

import os
from dataclasses import dataclass
from statistics import median

import start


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


def in_turn(contenders, turn):
    """Each round starts with the next one."""
    first = turn % len(contenders)
    return contenders[first:] + contenders[:first]


def median_ratio(ours, peers):
    """The median over the rounds of the fastest peer's time over ours, or None."""
    ratios = [min(rivals) / time for turn, time in ours.items()
              if (rivals := [peer[turn] for peer in peers if turn in peer])]
    return median(ratios) if ratios else None
