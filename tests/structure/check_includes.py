"""Checks that includes run one way: between the layers, and between the folders of a layer."""

import graphlib
import re
import sys
from collections.abc import Iterator
from pathlib import Path

PUBLIC = ("runtime", "transports", "actors", "collectives", "apps/testing")
LAYERS = ("runtime", "transports", "actors", "collectives", "apps")
INCLUDE = re.compile(r'^#include (?:"([^"]+)"|<(tutti/[^>]+)>)', re.MULTILINE)

Include = tuple[Path, Path]


def includes(root: Path) -> Iterator[Include]:
    """Yields each file of the layers with each file of the layers that it includes."""
    for layer in LAYERS:
        for file in sorted((root / layer).rglob("*.[ch]pp")):
            for quoted, public in INCLUDE.findall(file.read_text(encoding="utf-8")):
                places = ([root / quoted, file.parent / quoted] if quoted else
                          [root / each / "include" / public for each in PUBLIC])
                for place in places:
                    if place.is_file():
                        yield file.relative_to(root), place.resolve().relative_to(root)
                        break


def is_public(file: Path) -> bool:
    return "include" in file.parts


def misplaced(found: list[Include]) -> Iterator[str]:
    for file, header in found:
        if header.parts[0] not in LAYERS[:LAYERS.index(file.parts[0]) + 1]:
            yield f"{file} includes {header}, which is in a higher layer"
        elif is_public(file) and not is_public(header):
            yield f"{file} is installed, but includes {header}, which is not"


def cycles(found: list[Include]) -> Iterator[str]:
    """Yields one cycle at a time, with the includes that make its thinnest link."""
    links: dict[Include, list[Include]] = {}
    for file, header in found:
        if file.parent != header.parent and not is_public(header):
            links.setdefault((file.parent, header.parent), []).append((file, header))
    while True:
        sorter: graphlib.TopologicalSorter[Path] = graphlib.TopologicalSorter()
        for user, used in links:
            sorter.add(used, user)
        try:
            sorter.prepare()
            return
        except graphlib.CycleError as error:
            ring = error.args[1]
        thinnest = min(zip(ring, ring[1:]), key=lambda link: len(links[link]))
        causes = "".join(f"\n  {file} includes {header}" for file, header in links.pop(thinnest))
        yield f"these folders include each other: {' -> '.join(map(str, ring))}{causes}"


def problems(root: Path) -> list[str]:
    found = list(includes(root.resolve()))
    return [*misplaced(found), *cycles(found)]


if __name__ == "__main__":
    sys.exit("\n".join(problems(Path(sys.argv[1]))) or 0)
