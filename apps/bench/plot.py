"""Draws a sweep: for each pattern, a panel of times over sizes and one of ratios."""

from pathlib import Path

# Debian's matplotlib has no type annotations.
from matplotlib import rc_context, ticker  # type: ignore
from matplotlib.figure import Figure  # type: ignore

from report import format_size

Curve = dict[int, float]  # by the size in bytes

COLOURS = ["#c1121f", "#1d70b8", "#2a9d8f", "#8e6bbf", "#b08900", "#666666"]


def draw(file: Path, title: str, patterns: dict[str, tuple[dict[str, Curve], Curve]]) -> None:
    """Each pattern has the nanoseconds of each contender, with Tutti first, and the ratios."""
    rows = max(1, (len(patterns) + 1) // 2)
    figure = Figure(figsize=(13, 0.5 + 2.1 * rows), layout="constrained")
    figure.suptitle(title, fontweight="bold")
    for index, (pattern, (times, ratios)) in enumerate(patterns.items()):
        left, right = (figure.add_subplot(rows, 4, 2 * index + side) for side in (1, 2))
        for order, ((name, curve), colour) in enumerate(zip(times.items(), COLOURS)):
            left.plot(list(curve), [time / 1e9 for time in curve.values()], color=colour,
                      label=name, zorder=10 - order)
        left.set(title=pattern, yscale="log")
        left.yaxis.set_major_locator(ticker.LogLocator(numticks=12))
        left.yaxis.set_major_formatter(ticker.EngFormatter(unit="s"))
        if index == 0:
            left.legend(fontsize="small")
        right.plot(list(ratios), list(ratios.values()), color=COLOURS[0])
        right.axhline(1, color="black", linewidth=0.8)
        right.set_yscale("log", base=2)
        right.set(title="fastest peer's time over Tutti's", visible=bool(ratios),
                  ylim=(0.9 * min([0.5, *ratios.values()]), 1.1 * max([2, *ratios.values()])))
        right.yaxis.set_major_formatter("{x:g}")
        for panel in (left, right):
            panel.set_xscale("log", base=2)
            panel.xaxis.set_major_locator(ticker.FixedLocator([4 * 64**n for n in range(5)]))
            panel.xaxis.set_major_formatter(lambda size, _: format_size(int(size)))
            panel.minorticks_off()
            panel.grid(axis="y", color="#dddddd")
    # Text stays text, and the same figures give the same file, since plots are committed.
    with rc_context({"svg.fonttype": "none", "svg.hashsalt": "tutti"}):
        figure.savefig(file, metadata={"Date": None})
