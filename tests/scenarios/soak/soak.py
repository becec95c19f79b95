#!/usr/bin/env python3
"""Injects random network cuts into many jobs of real processes, under default settings.

short:   one cut of 1 to 7.5 s. Nobody may be told anything, and no operation may fail.
lasting: a partition that lasts. At most one side may go on, and only after the others have been
         told to stop. A side with a majority must go on.
"""

import argparse
import concurrent.futures
import dataclasses
import os
import pathlib
import random
import re
import subprocess
import sys
import time
from typing import Optional

ROOT = pathlib.Path(__file__).resolve().parents[3]
# A rank's line, as `tutti script --verbose` shows it.
LINE = re.compile(r"^ *[\d.]+s  \[(\d+)\] (.*)$", re.MULTILINE)
ASK = ['signal = { rank = "all", signal = "SIGUSR1" }',
       'wait = { rank = "all", output = "^reaches", within = "60s" }',
       'kill = { rank = "all" }']


@dataclasses.dataclass
class Run:
    name: str
    hosts: int
    ranks: int
    pause_ms: int
    steps: list[str]
    # The ranks on each side of a lasting partition.
    sides: Optional[list[set[int]]] = None

    def scenario(self) -> str:
        steps = ['wait = { rank = "all", output = "^ready$", within = "60s" }', *self.steps, *ASK]
        return (f'name = "{self.name}"\ntimeout = "3min"\n\n'
                f'[job]\nranks = {self.ranks}\nhosts = {self.hosts}\non_failure = "continue"\n'
                f'command = ["soak-rank", {self.pause_ms}]\n\n'
                + "".join(f"[[step]]\n{step}\n\n" for step in steps)
                + '[expect]\nexit = "SIGKILL"\n')

    def ranks_on(self, hosts: list[int]) -> set[int]:
        block, longer = divmod(self.ranks, self.hosts)
        firsts = [host * block + min(host, longer) for host in range(self.hosts + 1)]
        return {rank for host in hosts for rank in range(firsts[host], firsts[host + 1])}


@dataclasses.dataclass
class RankLog:
    """What one rank has printed. The times are those of the first such line."""
    lines: list[str] = dataclasses.field(default_factory=list)
    stopped_at: Optional[int] = None
    went_on_at: Optional[int] = None
    lost: set[int] = dataclasses.field(default_factory=set)
    reached: set[int] = dataclasses.field(default_factory=set)

    def add_line(self, line: str) -> None:
        self.lines.append(line)
        words = line.split()
        if line.startswith("reaches"):
            self.reached = set(map(int, words[1:]))
        elif line.startswith("told") and line.endswith("to stop"):
            self.stopped_at = self.stopped_at or int(words[2])
        elif line.startswith("told"):
            self.went_on_at = self.went_on_at or int(words[2])
            self.lost.add(int(words[-1]))


def sleep(milliseconds: int) -> str:
    return f'sleep = "{milliseconds}ms"'


def begin(name: str, rng: random.Random, least_hosts: int) -> Run:
    """A job that is busy, or mostly idle, and a random moment in it."""
    hosts = rng.randint(least_hosts, 6)
    return Run(name, hosts, hosts + rng.choice([0, 0, 1, 2]), rng.choice([50, 300, 5000]),
               [sleep(rng.randint(0, 3000))])


def random_sides(hosts: list[int], count: int, rng: random.Random) -> list[list[int]]:
    hosts = rng.sample(hosts, len(hosts))
    borders = [0, *sorted(rng.sample(range(1, len(hosts)), count - 1)), len(hosts)]
    return [sorted(hosts[first:end]) for first, end in zip(borders, borders[1:])]


def partition(where: str, rng: random.Random) -> str:
    answer = rng.choice(["", "", ', reject = "reset"', ', reject = "icmp"'])
    return f"partition = {{ {where}{answer} }}"


def short_cut(name: str, rng: random.Random) -> Run:
    run = begin(name, rng, 2)
    one, other = random_sides(rng.sample(range(run.hosts), rng.randint(2, run.hosts)), 2, rng)
    where = rng.choice([f"hosts = {[one, other]}", f"from = {one}, to = {other}"])
    # A wrong verdict may come until a liveness timeout after the healing.
    run.steps += [partition(where, rng), sleep(rng.randint(1000, 7500)), "heal = {}", sleep(9000)]
    return run


def lasting_partition(name: str, rng: random.Random) -> Run:
    run = begin(name, rng, 3)
    sides = random_sides(list(range(run.hosts)), rng.choice([2, 2, 3]), rng)
    run.sides = [run.ranks_on(side) for side in sides]
    run.steps += [partition(f"hosts = {sides}", rng),
                  'wait = { rank = "all", output = "^told", within = "60s" }', sleep(10_000)]
    if rng.random() < 0.5:
        run.steps += ["heal = {}", sleep(3000)]
    return run


def check_short(logs: list[RankLog]) -> Optional[str]:
    for rank, log in enumerate(logs):
        for line in log.lines:
            if line != "ready" and not line.startswith("reaches"):
                return f"rank {rank} said '{line}'"
        if len(log.reached) != len(logs):
            return f"rank {rank} reaches only {sorted(log.reached)}"
    return None


def check_lasting(logs: list[RankLog], sides: list[set[int]]) -> Optional[str]:
    if any(line.startswith("failed: a wrong") for log in logs for line in log.lines):
        return "a wrong result"
    going_on = [side for side in sides if any(logs[rank].lost for rank in side)]
    if len(going_on) > 1:
        return f"several sides went on: {going_on}"
    if any(2 * len(side) > len(logs) and side not in going_on for side in sides):
        return "the majority did not go on"
    winners = going_on[0] if going_on else set()
    losers = set(range(len(logs))) - winners
    for rank in winners:
        log = logs[rank]
        if log.lost != losers or log.reached != winners:
            return f"rank {rank} lost {sorted(log.lost)} and reaches {sorted(log.reached)}"
    first_to_go_on = min((logs[rank].went_on_at or 0 for rank in winners), default=sys.maxsize)
    for rank in losers:
        if (logs[rank].stopped_at or sys.maxsize) >= first_to_go_on:
            return f"rank {rank} was not told to stop in time"
    return None


def execute(run: Run, tutti: pathlib.Path, folder: pathlib.Path) -> Optional[str]:
    """Returns what went wrong, if anything."""
    file = folder / f"{run.name}.toml"
    file.write_text(run.scenario())
    defaults = {name: value for name, value in os.environ.items() if not name.startswith("TUTTI_")}
    ended = subprocess.run([tutti, "script", "--verbose", file], env=defaults, capture_output=True,
                           text=True, errors="replace", check=False)
    file.with_suffix(".log").write_text(ended.stderr + ended.stdout)
    if ended.returncode != 0:
        return " ".join((ended.stdout or ended.stderr).splitlines()[:2])
    logs = [RankLog() for _ in range(run.ranks)]
    for rank, line in LINE.findall(ended.stderr):
        logs[int(rank)].add_line(line)
    return check_lasting(logs, run.sides) if run.sides else check_short(logs)


def main() -> int:
    kinds = {"short": short_cut, "lasting": lasting_partition}
    parser = argparse.ArgumentParser(description=__doc__,
                                     formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--kind", choices=kinds, help="only runs of this kind")
    parser.add_argument("--runs", type=int, default=100, help="of each kind (default: 100)")
    parser.add_argument("--seed", type=int, default=1, help="of the first run (default: 1)")
    parser.add_argument("--jobs", type=int, default=24, help="runs at a time (default: 24)")
    parser.add_argument("--build", type=pathlib.Path, default=ROOT / "build/release",
                        help="has bin/tutti and bin/soak-rank, and gets the files in soak/")
    given = parser.parse_args()
    if given.runs < 1 or given.jobs < 1:
        parser.error("--runs and --jobs must be at least 1")
    for program in ["tutti", "soak-rank"]:
        if not (given.build / "bin" / program).exists():
            parser.error(f"there is no {given.build}/bin/{program}; ./dev soak builds it")
    folder = given.build / "soak"
    folder.mkdir(exist_ok=True)

    runs = [make(f"{kind}-{seed}", random.Random(f"{kind} {seed}"))
            for kind, make in kinds.items() if given.kind in (None, kind)
            for seed in range(given.seed, given.seed + given.runs)]
    pool = concurrent.futures.ThreadPoolExecutor(given.jobs)
    failures = 0
    try:
        outcomes = []
        for run in runs:
            outcomes.append(pool.submit(execute, run, given.build / "bin/tutti", folder))
            # Starting costs the most, so the first ones do not all start at once.
            time.sleep(0.5 if len(outcomes) < given.jobs else 0)
        for run, outcome in zip(runs, outcomes):
            if trouble := outcome.result():
                failures += 1
                print(f"FAIL {folder / run.name}.log: {trouble}", flush=True)
    finally:
        pool.shutdown(cancel_futures=True)
    print(f"{len(runs) - failures} of {len(runs)} runs held")
    return 1 if failures else 0


if __name__ == "__main__":
    sys.exit(main())
