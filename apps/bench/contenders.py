"""How to build and launch the benchmark over Tutti and over each peer."""

import os
import re
import shutil
import subprocess
from collections.abc import Iterator, Sequence
from functools import cached_property
from pathlib import Path

from jobs import Command, Job, JobFailed
from method import Contender, Group
from report import report_failure

SOURCES = Path(__file__).resolve().parent
MPI_BENCH = SOURCES / "mpi_bench.cpp"
PATTERNS = SOURCES / "patterns/main.cpp"

# By Tutti's plug-in: what its library runs on, and what makes Open MPI use that library alone.
FABRICS = {
    "ucx": ({"UCX_TLS": "sm,self"},
            {"OMPI_MCA_pml": "ucx", "OMPI_MCA_osc": "ucx", "OMPI_MCA_btl": "self",
             "OMPI_MCA_pml_ucx_tls": "any", "OMPI_MCA_pml_ucx_devices": "any"}),
    "ofi": ({"FI_PROVIDER": "tcp,ofi_rxm", "FI_TCP_IFACE": "lo"},
            {"OMPI_MCA_pml": "cm", "OMPI_MCA_mtl": "ofi", "OMPI_MCA_btl": "self",
             "OMPI_MCA_mtl_ofi_provider_include": "tcp;ofi_rxm", "OMPI_MCA_osc": "^sm,ucx"}),
}


class Tutti:
    name = "Tutti"

    def __init__(self, build: Path) -> None:
        self.bin = build / "bin"
        self.program = self.bin / "tutti-bench"

    def job(self, group: Group, rows: list[str]) -> Job:
        of_library = FABRICS[group.transport][0] if group.transport in FABRICS else {}
        return Job([self.bin / "tutti", "run", *_ranks(group, self.program, rows)],
                   {"TUTTI_TRANSPORTS": group.transport, **of_library}, group.cpus())


class TuttiMpi(Tutti):
    """A program of the peers', built against Tutti's own MPI library."""

    def __init__(self, build: Path, source: Path, name: str) -> None:
        super().__init__(build)
        self.name = name
        self.program = _build_with(self.bin / "tutti-mpicxx", source, build)


class CafIo:
    """CAF's own I/O module, which has only TCP."""

    name = "CAF I/O"

    def __init__(self, build: Path) -> None:
        self.program = build / "bin/caf-bench"
        _output(["cmake", "--build", build, "--target", "caf-bench"])

    def job(self, group: Group, rows: list[str]) -> Job:
        return Job([self.program, *rows], cpus=group.cpus())


class Mpi:
    """One installation of Open MPI or MPICH, with a program built against it."""

    def __init__(self, compiler: Path, launcher: Path, source: Path, build: Path,
                 label: str = "") -> None:
        self.launcher = launcher
        banner = _output([launcher, "--version"])
        version = re.search(r"\d+\.\d+(\.\d+)?", banner)
        if not version or not re.search("HYDRA|Open ?MPI|OpenRTE", banner):
            raise JobFailed(f"{launcher} is neither Open MPI's launcher nor MPICH's")
        self.is_mpich = "HYDRA" in banner
        self.name = f"{'MPICH' if self.is_mpich else 'Open MPI'} {version[0]}{label}"
        self.program = _build_with(compiler, source, build)

    def suits(self, group: Group) -> bool:
        """MPICH never yields, so with too few cores each of its calls takes whole time slices.

        A server's clients sleep outside the library, so there it does not matter.
        """
        return not (self.is_mpich and 0 < group.cores < group.ranks and not group.server)

    def job(self, group: Group, rows: list[str]) -> Job:
        variables = {"UCX_NET_DEVICES": "lo", "FI_TCP_IFACE": "lo", "FI_SOCKETS_IFACE": "lo"}
        if self.is_mpich:
            options = ["-launcher", "fork", "-hosts", "127.0.0.1", "-localhost", "127.0.0.1"]
            if group.transport == "tcp":
                # NOLOCAL turns off MPICH's own shared memory; the others, that of UCX or libfabric.
                variables.update(MPIR_CVAR_NOLOCAL="1", UCX_TLS="tcp,self", FI_PROVIDER="tcp")
        else:
            options = ["--allow-run-as-root"]
            # Version 5's launcher refuses its own counterpart of the second setting.
            variables.update(OMPI_MCA_btl_tcp_if_include="lo", OMPI_MCA_oob_tcp_if_include="lo")
            if group.transport == "tcp":
                variables.update(OMPI_MCA_pml="ob1", OMPI_MCA_btl="tcp,self",
                                 OMPI_MCA_coll="^sm,han,xhc,ucc,hcoll", OMPI_MCA_osc="^sm,ucx")
            for more in FABRICS.get(group.transport, ()):
                variables.update(more, OMPI_MCA_coll="^sm,han,xhc,ucc,hcoll")
            if group.cores:
                # Open MPI counts the host's cores, not those it may use, so say whether to yield.
                options += ["--oversubscribe", "--bind-to", "none"]
                variables.update(OMPI_MCA_mpi_yield_when_idle="0" if group.server else "1")
        return Job([self.launcher, *options, *_ranks(group, self.program, rows)], variables,
                   group.cpus())


class Lineup:
    """Who runs each group. A program is built when it is first needed."""

    def __init__(self, build: Path, prefixes: list[Path]) -> None:
        self.build, self.prefixes = build, prefixes
        self.built: dict[Path, list[Mpi]] = {}

    def tutti(self, group: Group) -> Tutti:
        return TuttiMpi(self.build, PATTERNS, "Tutti") if group.patterns else Tutti(self.build)

    def tutti_mpi(self, group: Group) -> TuttiMpi | None:
        """Tutti's MPI library, where it runs beside the native API."""
        beside = not group.actors and not group.patterns and group.transport not in FABRICS
        return TuttiMpi(self.build, MPI_BENCH, "Tutti MPI") if beside else None

    def peers(self, group: Group) -> Sequence[Contender]:
        if group.patterns:
            return [each for each in self.mpis(PATTERNS) if each.suits(group)]
        if group.transport in FABRICS:
            # Another installation would bring a library of its own.
            return [each for each in self.mpis(MPI_BENCH) if each.launcher.name.endswith("openmpi")]
        return self.caf_io if group.actors else self.mpis(MPI_BENCH)

    @cached_property
    def caf_io(self) -> Sequence[Contender]:
        try:
            return [CafIo(self.build)]
        except JobFailed as why:
            report_failure(f"{CafIo.name} is left out", why)
            return []

    def mpis(self, source: Path) -> list[Mpi]:
        if source not in self.built:
            peers = self.built[source] = []
            for compiler, launcher, label in installations(self.prefixes):
                try:
                    peers.append(Mpi(compiler, launcher, source, self.build, label))
                except JobFailed as why:
                    report_failure(f"{compiler} is left out", why)
            if not peers:
                print("No MPI to compare with: install libopenmpi-dev or libmpich-dev, "
                      "or give --mpi.")
        return self.built[source]


def installations(prefixes: list[Path]) -> Iterator[tuple[Path, Path, str]]:
    """Yields (compiler, launcher, label) for Debian's MPIs and for those under the prefixes."""
    for flavour in ("openmpi", "mpich"):
        if compiler := shutil.which(f"mpicxx.{flavour}"):
            yield Path(compiler), Path(f"mpiexec.{flavour}"), ""
    for prefix in (each.resolve() for each in prefixes):
        yield prefix / "bin/mpicxx", prefix / "bin/mpiexec", f" ({prefix.name})"


def _ranks(group: Group, program: Path, rows: list[str]) -> Command:
    """The end of every launcher's command: how many ranks there are, and what they run."""
    bind: Command = []
    if group.server:
        if len(group.cpus()) < 2:
            raise JobFailed("a server and its clients need two CPUs")
        bind = [PATTERNS.with_name("bind.sh"), *map(str, group.cpus())]
    return ["-n", str(group.ranks), *bind, program, "--json", *group.options, *rows]


def _build_with(compiler: Path, source: Path, build: Path) -> Path:
    """Builds a program with that compiler wrapper unless it is up to date. Returns its path."""
    name = f"{compiler} {source.relative_to(SOURCES).with_suffix('')}"
    program = build / "peers" / re.sub(r"\W+", "-", name).strip("-")
    inputs = [compiler, Path(__file__), *SOURCES.rglob("*.[ch]pp")]
    if program.exists() and all(each.stat().st_mtime < program.stat().st_mtime for each in inputs):
        return program
    program.parent.mkdir(exist_ok=True)
    # The compiler and optimisation of Tutti's release build, so the shared loops are alike.
    cache = build / "CMakeCache.txt"
    found = cache.exists() and re.search(r"(?m)^CMAKE_CXX_COMPILER:\w+=(.+)", cache.read_text())
    cxx = found[1] if found else "c++"
    libraries = compiler.parent.parent / "lib"
    _output([compiler, "-std=c++20", "-O3", "-DNDEBUG", "-pthread", source,
             f"-Wl,-rpath,{libraries}", "-o", program], OMPI_CXX=cxx, MPICH_CXX=cxx, MPI_CXX=cxx)
    return program


def _output(command: Command, **variables: str) -> str:
    try:
        done = subprocess.run(command, env={**os.environ, **variables}, text=True, timeout=300,
                              stdout=subprocess.PIPE, stderr=subprocess.STDOUT, check=False)
    except (OSError, subprocess.TimeoutExpired) as why:
        raise JobFailed(str(why)) from why
    if done.returncode != 0:
        raise JobFailed(f"{command[0]}: exit status {done.returncode}\n{done.stdout[:2000]}")
    return done.stdout
