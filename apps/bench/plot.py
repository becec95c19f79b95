"""Draws a sweep as SVG: for each pattern, a panel of times over sizes and one of ratios."""

from html import escape
from math import ceil, floor, log2, log10

from report import format_size

COLOURS = ["#c1121f", "#1d70b8", "#2a9d8f", "#8e6bbf", "#b08900", "#666666"]
WIDTH, HEIGHT = 250, 140  # of the inside of a panel
LEFT, TOP, GAP = 55, 60, 55
TIMES = ["1 ns", "10 ns", "100 ns", "1 µs", "10 µs", "100 µs", "1 ms", "10 ms", "100 ms", "1 s",
         "10 s", "100 s"]


def _text(x, y, words, more=""):
    return f'<text x="{x:.0f}" y="{y:.0f}" {more}>{escape(words)}</text>'


def _panel(column, row, title, lines, ticks):
    """Both axes are logarithmic. lines has (colour, {size: value}), and ticks {value: label}."""
    left, top = LEFT + column * (WIDTH + GAP), TOP + row * (HEIGHT + GAP)
    sizes = sorted({size for _, points in lines for size in points})
    low, high = min(ticks), max(ticks)

    def x(size):
        return left + WIDTH * log2(size / sizes[0]) / max(1, log2(sizes[-1] / sizes[0]))

    def y(value):
        return top + HEIGHT * log2(high / value) / log2(high / low)

    yield _text(left, top - 8, title, 'font-weight="bold"')
    for value, label in ticks.items():
        shade = "#000" if label == "1" else "#ddd"
        yield f'<path d="M{left} {y(value):.0f}h{WIDTH}" stroke="{shade}"/>'
        yield _text(left - 5, y(value) + 4, label, 'text-anchor="end"')
    for size in sizes:
        if log2(size) % 6 == 2:
            yield _text(x(size), top + HEIGHT + 14, format_size(size), 'text-anchor="middle"')
    for colour, points in reversed(lines):
        path = " ".join(f"{x(size):.0f},{y(value):.0f}" for size, value in sorted(points.items()))
        yield f'<polyline points="{path}" fill="none" stroke="{colour}" stroke-width="1.5"/>'


def draw(title, names, curves):
    """curves maps a pattern to ({name: {size: nanoseconds}}, {size: ratio}). Tutti is names[0]."""
    parts = [_text(LEFT, 18, title, 'font-size="14" font-weight="bold"')]
    for index, (name, colour) in enumerate(zip(names, COLOURS)):
        parts.append(_text(LEFT + 160 * index, 34, name, f'fill="{colour}"'))
    for index, (pattern, (times, ratios)) in enumerate(curves.items()):
        column, row = 2 * (index % 2), index // 2
        values = [value for points in times.values() for value in points.values()]
        decades = range(floor(log10(min(values))), floor(log10(max(values))) + 2)
        parts += _panel(column, row, pattern, list(zip(COLOURS, map(times.get, names))),
                        {10**each: TIMES[each] for each in decades})
        if ratios:
            octaves = range(floor(log2(min(0.5, *ratios.values()))),
                            ceil(log2(max(2, *ratios.values()))) + 1)
            parts += _panel(column + 1, row, "fastest peer's time over Tutti's",
                            [(COLOURS[0], ratios)], {2**each: f"{2**each:g}" for each in octaves})
    width = LEFT + 4 * (WIDTH + GAP)
    height = TOP + ceil(len(curves) / 2) * (HEIGHT + GAP)
    return "\n".join([f'<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 {width} {height}" '
                      'font-family="sans-serif" font-size="11">',
                      '<rect width="100%" height="100%" fill="#fff"/>', *parts, "</svg>\n"])
