"""Checks the Markdown pages of the repository at ROOT.

Usage: check_pages.py links|quotes ROOT

links   Every relative link leads to a file, and its anchor to a heading. Every path of the
        repository that a page names in backticks exists.
quotes  Every block of C++ or TOML in the README and the tutorials stands in a program under apps/
        that the page links to.
"""

import re
import sys
from collections import Counter
from collections.abc import Iterator
from pathlib import Path

BLOCK = re.compile(r"^```(\w*)\n(.*?)^```$", re.MULTILINE | re.DOTALL)
SOURCE_PATH = re.compile(
    r"(\.ci|actors|apps|cmake|collectives|docs|packaging|runtime|tests|transports)/[\w./-]*")


def prose(page: Path) -> str:
    return BLOCK.sub("", page.read_text(encoding="utf-8"))


def anchors(page: Path) -> set[str]:
    """The anchors that GitHub gives the page's headings."""
    seen: Counter[str] = Counter()
    found = set()
    for heading in re.findall(r"^#+ (.*)", prose(page), re.MULTILINE):
        name = re.sub(r"[^\w\- ]", "", heading.lower()).replace(" ", "-")
        found.add(f"{name}-{seen[name]}" if seen[name] else name)
        seen[name] += 1
    return found


def links(page: Path) -> Iterator[tuple[str, Path, str]]:
    """Each relative link as it is written, with its file and its anchor."""
    for link in re.findall(r"\]\(([^)\s]+)\)", re.sub(r"`[^`]*`", "", prose(page))):
        if not re.match(r"[a-z]+:", link):
            path, _, anchor = link.partition("#")
            yield link, (page.parent / path).resolve() if path else page, anchor


def named_paths(page: Path) -> Iterator[str]:
    """Each word in backticks that begins with a folder of the sources, and is no pattern."""
    for code in re.findall(r"`([^`]*)`", prose(page)):
        for word in code.split():
            if SOURCE_PATH.fullmatch(word) and not re.search(r"/[A-Z]{4,}(/|$)", word):
                yield word


def broken_links(root: Path) -> Iterator[str]:
    for page in [root / "README.md", root / "CHANGELOG.md", *sorted(root.glob("docs/**/*.md"))]:
        for link, file, anchor in links(page):
            if not file.exists():
                yield f"{page}: {link}: no such file"
            elif anchor and anchor not in anchors(file):
                yield f"{page}: {link}: no such heading"
        for path in named_paths(page):
            if not (root / path).exists():
                yield f"{page}: `{path}`: no such path"


def unindented(code: str) -> str:
    return "\n" + "".join(line.lstrip() + "\n" for line in code.splitlines())


def misquotes(root: Path) -> Iterator[str]:
    tutorials = sorted(root.glob("docs/tutorials/*.md"))
    if not tutorials:
        yield f"{root}: no tutorials"
    for page in [root / "README.md", *tutorials]:
        programs = [unindented(file.read_text(encoding="utf-8")) for _, file, _ in links(page)
                    if file.is_file() and file.is_relative_to(root / "apps")]
        for language, code in BLOCK.findall(page.read_text(encoding="utf-8")):
            if language in ("cpp", "toml") and all(unindented(code) not in p for p in programs):
                yield f"{page}: no program that the page links to has this:\n{code}"


if __name__ == "__main__":
    check = {"links": broken_links, "quotes": misquotes}[sys.argv[1]]
    sys.exit("\n".join(check(Path(sys.argv[2]).resolve())) or None)
