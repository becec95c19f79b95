"""Sets Tutti's latency over each plug-in beside that of its library's own tool."""

import re
import shutil
import subprocess
from dataclasses import dataclass
from pathlib import Path
from statistics import median

from jobs import Job, JobFailed
from report import format_time, print_line, report_failure

SECONDS = 30
ALLOWED_NANOSECONDS = 150
ALLOWED_SHARE = 0.1

# The tools listen on every address, so each run gets a network that has only loopback.
ISOLATED = ["unshare", "--map-root-user", "--net", "--pid", "--fork", "--kill-child",
            "--mount-proc", "sh", "-c", 'ip link set lo up && eval "$0"']

# Starts the server, and then the client with the server's address as its last argument.
SERVER_AND_CLIENT = """
"$@" >/dev/null &
until ss -Hltn | grep -q .; do kill -0 $! || exit; sleep 0.05; done
"$@" 127.0.0.1 && wait $!"""


@dataclass
class Provider:
    name: str
    plugin: str
    variables: dict[str, str]
    tool: list[str]
    mean_microseconds: str  # a pattern for half a round trip in the client's output


def ucx(name: str, transports: str, count: int) -> Provider:
    return Provider(f"ucx, {name}", "ucx", {"UCX_TLS": transports},
                    ["ucx_perftest", "-t", "tag_lat", "-s", "8", "-n", str(count)],
                    r"Final: +\d+ +\S+ +\S+ +(\S+)")


def ofi(name: str, provider: str, count: int) -> Provider:
    return Provider(f"ofi, {name}", "ofi", {},
                    ["fi_pingpong", "-p", provider, "-e", "rdm", "-S", "8", "-I", str(count)],
                    r"(?m)^8 .* (\S+) +\S+ *$")


PROVIDERS = [ucx("shared memory", "sm", 500_000), ucx("TCP", "tcp", 30_000),
             ofi("shared memory", "shm", 200_000), ofi("TCP", "tcp", 30_000)]


def time_tool(provider: Provider) -> float:
    variables = [f"{name}={value}" for name, value in provider.variables.items()]
    try:
        ended = subprocess.run([*ISOLATED, SERVER_AND_CLIENT, "env", *variables, *provider.tool],
                               capture_output=True, text=True, timeout=SECONDS, check=False)
    except subprocess.TimeoutExpired as why:
        raise JobFailed(f"timed out after {SECONDS} s") from why
    if not (found := re.search(provider.mean_microseconds, ended.stdout)):
        raise JobFailed(f"printed no result\n{(ended.stderr + ended.stdout).strip()[:2000]}")
    return 1000 * float(found[1])


def time_tutti(provider: Provider, build: Path) -> float:
    variables = {"TUTTI_TRANSPORTS": provider.plugin, **provider.variables}
    if provider.plugin == "ofi":
        variables["FI_PROVIDER"] = f"{provider.tool[2]},ofi_rxm"
    job = Job([*ISOLATED, '"$@"', build / "bin/tutti", "run", "-n", "2", build / "bin/tutti-bench",
               "--json", "latency_8B"], variables)
    return job.run(SECONDS)["latency_8B"]


def compare_fabrics(build: Path, rounds: int) -> bool:
    """Prints the table, and returns whether all of it holds."""
    print("\nlatency_8B over the plug-ins, beside each library's own tool", flush=True)
    widths = [max(len(each.name) for each in PROVIDERS), 12, 10, 10, 10, 10, 7]
    print_line(["provider", "tool", "its time", "Tutti", "more", "allowed", "holds"], widths)
    all_hold = True
    for provider in PROVIDERS:
        try:
            if not shutil.which(provider.tool[0]):
                raise JobFailed(f"{provider.tool[0]} is not installed")
            pairs = [(time_tool(provider), time_tutti(provider, build)) for _ in range(rounds)]
        except JobFailed as why:
            report_failure(provider.name, why)
            all_hold = False
            continue
        theirs, ours = (median(times) for times in zip(*pairs))
        more = median(tutti - tool for tool, tutti in pairs)
        allowed = max(ALLOWED_NANOSECONDS, ALLOWED_SHARE * theirs)
        all_hold &= more <= allowed
        print_line([provider.name, provider.tool[0], format_time(theirs), format_time(ours),
                    f"{more:+.0f} ns", f"{allowed:.0f} ns", "yes" if more <= allowed else "NO"],
                   widths)
    return all_hold
