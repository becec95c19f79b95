"""Times each pattern over all sizes, beside the peers, and draws the result."""

import argparse
import os
from collections.abc import Iterator
from statistics import median

from contenders import Mpi, Tutti
from groups import TIE
from method import Contender, Group, median_ratio, time_rows
from report import format_size, print_line

LARGEST = 64 << 20
MOST_ROUNDS = 3
CURVE_SECONDS = 300


def _patterns(ranks: int) -> Iterator[tuple[str, int, int]]:
    """Yields (pattern, least size, greatest size). No rank has much over 256 MiB of buffers."""
    if ranks == 2:
        yield "latency", 1, LARGEST
        yield "stream", 1, LARGEST // 16
    yield "allreduce", 4, LARGEST
    yield "bcast", 1, LARGEST
    yield "alltoall", 1, 2 * LARGEST // ranks


def sweep(ranks: int, tutti: Tutti, mpis: list[Mpi], arguments: argparse.Namespace) -> bool:
    """Prints the ratios, writes sweep-<ranks>.svg, and returns whether no peer wins anywhere."""
    from plot import draw  # here, so that only a sweep needs matplotlib

    factor, folder = arguments.factor, arguments.build / "plots"
    cores = len(os.sched_getaffinity(0))
    group = Group(f"{ranks} ranks on {cores} cores, shared memory", "shm", ranks, {},
                  cores=cores if ranks > cores else 0)
    peers = [each for each in mpis if each.suits(group)]
    contenders: list[Contender] = [tutti, *peers]
    sizes = [factor**power for power in range(LARGEST.bit_length()) if factor**power <= LARGEST]
    widths = [15] + [6] * len(sizes)
    print(f"\nSweep, {group.title}: ratios, with * for a loss", flush=True)
    print_line(["pattern", *map(format_size, sizes)], widths)
    curves, all_hold = {}, True
    for pattern, least, greatest in _patterns(ranks):
        for suffix in ("", "_fresh"):
            rows = {size: f"{pattern}_{format_size(size)}{suffix}"
                    for size in sizes if least <= size <= greatest}
            times = time_rows(group, list(rows.values()), contenders,
                              min(arguments.rounds, MOST_ROUNDS), arguments.same_distance,
                              CURVE_SECONDS)
            ratios = {size: ratio for size, row in rows.items()
                      if (ratio := median_ratio(times[row][tutti], [times[row][p] for p in peers]))}
            all_hold &= len(ratios) == len(rows) and min(ratios.values()) >= TIE
            print_line([pattern + suffix, *(f"{'*' * (ratios[size] < TIE)}{ratios[size]:.2f}"
                                            if size in ratios else "-" for size in sizes)], widths)
            medians = {each.name: {size: median(times[row][each].values())
                                   for size, row in rows.items() if times[row][each]}
                       for each in contenders}
            if medians[tutti.name]:
                curves[pattern + suffix] = medians, ratios
    folder.mkdir(parents=True, exist_ok=True)
    picture = folder / f"sweep-{ranks}.svg"
    draw(picture, group.title, curves)
    print(f"Drawn in {picture}", flush=True)
    return all_hold
