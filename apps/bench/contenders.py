"""How to build and launch the benchmark over Tutti and over each peer."""

import os
import re
import shutil
import subprocess
from collections.abc import Iterator
from pathlib import Path

from jobs import Command, Job, JobFailed
from method import Group

SOURCES = Path(__file__).resolve().parent


class Tutti:
    name = "Tutti"

    def __init__(self, build: Path) -> None:
        self.bin = build / "bin"
        self.program = self.bin / "tutti-bench"

    def job(self, group: Group, rows: list[str]) -> Job:
        return Job([self.bin / "tutti", "run", "-n", str(group.ranks), self.program, "--json",
                    *rows], {"TUTTI_TRANSPORTS": group.transport}, group.cpus())


class TuttiMpi(Tutti):
    """The peers' program, built against Tutti's own MPI library."""

    name = "Tutti MPI"

    def __init__(self, build: Path) -> None:
        super().__init__(build)
        self.program = _build_mpi_bench(self.bin / "tutti-mpicxx", build)


class CafIo:
    """CAF's own I/O module, which has only TCP."""

    name = "CAF I/O"

    def __init__(self, build: Path) -> None:
        self.program = build / "bin/caf-bench"
        _output(["cmake", "--build", build, "--target", "caf-bench"])

    def job(self, group: Group, rows: list[str]) -> Job:
        return Job([self.program, *rows], cpus=group.cpus())


class Mpi:
    """One installation of Open MPI or MPICH, with the benchmark built against it."""

    def __init__(self, compiler: Path, launcher: Path, build: Path, label: str = "") -> None:
        self.launcher = launcher
        banner = _output([launcher, "--version"])
        version = re.search(r"\d+\.\d+(\.\d+)?", banner)
        if not version or not re.search("HYDRA|Open ?MPI|OpenRTE", banner):
            raise JobFailed(f"{launcher} is neither Open MPI's launcher nor MPICH's")
        self.is_mpich = "HYDRA" in banner
        self.name = f"{'MPICH' if self.is_mpich else 'Open MPI'} {version[0]}{label}"
        self.program = _build_mpi_bench(compiler, build)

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
                                 OMPI_MCA_coll="^sm,han,xhc,ucc,hcoll")
            if group.cores:
                # Open MPI counts the host's cores, not those it may use, so tell it to yield.
                options += ["--oversubscribe", "--bind-to", "none"]
                variables.update(OMPI_MCA_mpi_yield_when_idle="1")
        return Job([self.launcher, *options, "-n", str(group.ranks), self.program, "--json", *rows],
                   variables, group.cpus())


def installations(prefixes: list[Path]) -> Iterator[tuple[Path, Path, str]]:
    """Yields (compiler, launcher, label) for Debian's MPIs and for those under the prefixes."""
    for flavour in ("openmpi", "mpich"):
        if compiler := shutil.which(f"mpicxx.{flavour}"):
            yield Path(compiler), Path(f"mpiexec.{flavour}"), ""
    for prefix in (each.resolve() for each in prefixes):
        yield prefix / "bin/mpicxx", prefix / "bin/mpiexec", f" ({prefix.name})"


def _build_mpi_bench(compiler: Path, build: Path) -> Path:
    """Builds mpi_bench.cpp with that compiler wrapper unless it is up to date. Returns its path."""
    program = build / "peers" / re.sub(r"\W+", "-", str(compiler)).strip("-")
    inputs = [compiler, Path(__file__), *SOURCES.glob("*.[ch]pp")]
    if program.exists() and all(each.stat().st_mtime < program.stat().st_mtime for each in inputs):
        return program
    program.parent.mkdir(exist_ok=True)
    # The compiler and optimisation of Tutti's release build, so the shared loops are alike.
    cache = build / "CMakeCache.txt"
    found = cache.exists() and re.search(r"(?m)^CMAKE_CXX_COMPILER:\w+=(.+)", cache.read_text())
    cxx = found[1] if found else "c++"
    libraries = compiler.parent.parent / "lib"
    _output([compiler, "-std=c++20", "-O3", "-DNDEBUG", SOURCES / "mpi_bench.cpp",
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
