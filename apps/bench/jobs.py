"""Runs one benchmark job under a time limit, and watches which way its bytes go."""

import contextlib
import ipaddress
import json
import os
import re
import signal
import struct
import subprocess
import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path

Address = ipaddress.IPv4Address | ipaddress.IPv6Address
Command = Sequence[str | Path]
Figures = dict[str, float]  # what a job prints, by the name of the row or the cost
Watch = Callable[[int], None]


class JobFailed(Exception):
    """A job gave no result. The text says why."""


@dataclass
class Job:
    """A command, what it adds to the environment, and the CPUs that it is confined to, if any."""

    command: Command
    variables: dict[str, str] = field(default_factory=dict)
    cpus: list[int] = field(default_factory=list)

    def run(self, seconds: float, watch: Watch | None = None) -> Figures:
        """Returns the JSON object that the job prints. Calls watch(pid) often while it runs."""
        try:
            process = subprocess.Popen(
                self.command, env={**os.environ, **self.variables}, text=True, errors="replace",
                stdin=subprocess.DEVNULL, stdout=subprocess.PIPE, stderr=subprocess.PIPE,
                preexec_fn=(lambda: os.sched_setaffinity(0, self.cpus)) if self.cpus else None)
        except OSError as why:
            raise JobFailed(f"cannot start {self.command[0]}: {why.strerror}") from why
        with process:
            try:
                out, err = _finish(process, seconds, watch)
            finally:
                _stop(process)
        if process.returncode != 0:
            raise JobFailed(f"exit status {process.returncode}\n{(err + out).strip()[:2000]}")
        for line in out.splitlines():
            with contextlib.suppress(ValueError):
                if line.startswith("{"):
                    return dict(json.loads(line))
        raise JobFailed(f"printed no result\n{(err + out).strip()[:2000]}")

    def verify_tcp(self, seconds: float, least_bytes: int) -> None:
        """Runs the job, and fails unless it moves least_bytes by TCP, all on loopback addresses."""
        peers: set[Address] = set()
        before = _loopback_bytes()
        self.run(seconds, watch=lambda pid: peers.update(_tcp_peers(_process_tree(pid))))
        moved = _loopback_bytes() - before
        if not peers or moved < least_bytes:
            raise JobFailed(f"does not use TCP: {moved} bytes crossed the loopback interface")
        if outside := sorted(str(peer) for peer in peers if not peer.is_loopback):
            raise JobFailed(f"does not keep to loopback: it connects to {', '.join(outside)}")


def _finish(process: subprocess.Popen[str], seconds: float, watch: Watch | None) -> tuple[str, str]:
    limit = time.monotonic() + seconds
    while time.monotonic() < limit:
        with contextlib.suppress(subprocess.TimeoutExpired):
            return process.communicate(timeout=0.02 if watch else seconds)
        if watch:
            watch(process.pid)
    raise JobFailed(f"timed out after {seconds:g} s")


def _stop(process: subprocess.Popen[str]) -> None:
    """Ends a job that still runs. Ranks may have their own process groups, so walk the tree."""
    if process.poll() is not None:
        return
    process.terminate()
    with contextlib.suppress(subprocess.TimeoutExpired):
        process.wait(5)
        return
    for pid in _process_tree(process.pid):
        with contextlib.suppress(ProcessLookupError):
            os.kill(pid, signal.SIGKILL)


def _process_tree(root: int) -> list[int]:
    """The process root and its descendants."""
    children: dict[int, list[int]] = {}
    for entry in filter(str.isdigit, os.listdir("/proc")):
        with contextlib.suppress(OSError):
            parent = Path("/proc", entry, "stat").read_bytes().rpartition(b")")[2].split()[1]
            children.setdefault(int(parent), []).append(int(entry))
    tree = [root]
    for pid in tree:
        tree.extend(children.get(pid, []))
    return tree


def _tcp_peers(pids: list[int]) -> Iterator[Address]:
    """The addresses at the far end of these processes' established TCP connections."""
    descriptors: set[str] = set()
    for pid in pids:
        with contextlib.suppress(OSError):
            descriptors.update(os.readlink(fd) for fd in Path(f"/proc/{pid}/fd").iterdir())
    for table in filter(Path.exists, [Path("/proc/net/tcp"), Path("/proc/net/tcp6")]):
        for line in table.read_text().splitlines()[1:]:
            _, _, remote, state, *_, inode = line.split()[:10]
            if state == "01" and f"socket:[{inode}]" in descriptors:
                # The kernel prints each 32-bit word of the address in the host's byte order.
                words = struct.iter_unpack(">I", bytes.fromhex(remote.split(":")[0]))
                address = ipaddress.ip_address(b"".join(struct.pack("=I", *w) for w in words))
                yield getattr(address, "ipv4_mapped", None) or address


def _loopback_bytes() -> int:
    if found := re.search(r"(?m)^ *lo: *(\d+)", Path("/proc/net/dev").read_text()):
        return int(found[1])
    raise JobFailed("there is no loopback interface")
