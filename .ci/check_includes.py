#!/usr/bin/env python3
"""Checks that each folder of include/weft/ includes only those above it, and that weft.hpp reaches every header."""

import re
import sys
from collections.abc import Iterator
from pathlib import Path

INCLUDE = Path(__file__).resolve().parent.parent / "include"
ROWS = [
    ["core"],
    ["fwd.hpp", "cpu", "gpu"],
    ["tensor"],
    ["ops"],
    ["nn"],
    ["optim", "io", "data", "float8"],
    ["distributed"],
    ["compile"],
    ["portable"],
    ["weft.hpp"],
]
ROW_OF = {folder: row for row, folders in enumerate(ROWS) for folder in folders}


def includes_of(path: Path) -> list[str]:
    """All that is included with quotes or from weft/."""
    return re.findall(r'^\s*#\s*include\s*(?:"|<(?=weft/))([^">]+)', path.read_text(), re.MULTILINE)


def folder_of(header: str) -> str:
    return header.split("/")[1]


def misplaced(graph: dict[str, list[str]]) -> Iterator[str]:
    for header, includes in graph.items():
        own = folder_of(header)
        if own not in ROW_OF:
            yield f"{header}: its folder has no row in {Path(__file__).name} and docs/architecture.md"
            continue
        for included in includes:
            if included not in graph:
                yield f'{header}: includes "{included}", expected the path of a header, as in "weft/core/shape.hpp"'
            elif folder_of(included) != own and ROW_OF.get(folder_of(included), len(ROWS)) >= ROW_OF[own]:
                yield f"{header}: includes {included}, which is not in a row above {own}/"


def unreached(graph: dict[str, list[str]]) -> Iterator[str]:
    left, waiting = dict(graph), ["weft/weft.hpp"]
    while waiting:
        waiting += left.pop(waiting.pop(), [])
    return (f"{header}: weft/weft.hpp does not reach it" for header in left)


def main() -> None:
    graph = {path.relative_to(INCLUDE).as_posix(): includes_of(path) for path in sorted(INCLUDE.rglob("*.hpp"))}
    if faults := [*misplaced(graph), *unreached(graph)]:
        sys.exit("\n".join(faults))


if __name__ == "__main__":
    main()
