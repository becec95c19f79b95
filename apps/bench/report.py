"""Prints tables and failures."""

import textwrap
from collections.abc import Sequence


def report_failure(who: str, why: Exception) -> None:
    print(f"! {who}: {textwrap.indent(str(why), '    ').lstrip()}", flush=True)


def print_line(cells: Sequence[str], widths: Sequence[int]) -> None:
    rest = (cell.rjust(width) for cell, width in zip(cells[1:], widths[1:]))
    print(cells[0].ljust(widths[0]), *rest, sep="  ", flush=True)


def format_time(nanoseconds: float) -> str:
    if nanoseconds < 1e3:
        return f"{nanoseconds:.1f} ns"
    return f"{nanoseconds / 1e3:.2f} us" if nanoseconds < 1e6 else f"{nanoseconds / 1e6:.2f} ms"


def format_size(count: int) -> str:
    """Writes a number of bytes as the name of a row does."""
    for unit, shift in (("MiB", 20), ("KiB", 10)):
        if count % (1 << shift) == 0:
            return f"{count >> shift}{unit}"
    return f"{count}B"
