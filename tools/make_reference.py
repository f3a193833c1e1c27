#!/usr/bin/env python3
"""Usage: make_reference.py [--check]  Writes docs/reference/ from the headers, or checks that it is fresh."""

import re
import sys
import textwrap
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

from cpp_declarations import Declaration, read_header
from cpp_signatures import STAND_INS, Signatures

ROOT = Path(__file__).resolve().parent.parent
HEADERS = ROOT / "include" / "weft"
FOLDER = ROOT / "docs" / "reference"
NOTICE = "<!-- Written by tools/make_reference.py from the /// comments in include/weft. Edit those. -->"

# Each page's title, and how the paths of its headers start. A header goes under the first that fits, in that order.
PAGES = {
    "tensors": ("Tensors and autograd", ["tensor/tensor", "tensor/"]),
    "ops": ("Ops", ["ops/"]),
    "nn": ("Modules and layers", ["nn/module", "nn/"]),
    "training": ("Optimizers, data and files", ["optim/", "data/", "io/", "float8/"]),
    "distributed": ("Distributed training", ["distributed/group", "core/collective", "distributed/"]),
    "compile": ("The compiler and the profiler", ["compile/"]),
    "core": ("Types, shapes, layouts and devices", ["core/", ""]),
}

INTRODUCTION = """\
Every public name, by the header that declares it. All are in `namespace weft`. An op, layer or option with no sentence
means what it does in PyTorch, but for [the differences](../from-pytorch.md#deliberate-differences).

Signatures are shortened. They leave out `requires` clauses, and the template parameters that a call deduces, unless a
concept limits them. `T` is an element type, `A` and `B` are tensors or numbers, `F` is a function, and `M` is a
[module](../modules.md). A comment stands in for what has no public name:
"""


def flatten(scope: list[Declaration], namespace: tuple[str, ...]) -> Iterator[tuple[tuple[str, ...], Declaration]]:
    for found in scope:
        if found.kind == "namespace":
            inner = (*namespace, *filter(None, found.name.split("::")))
            yield inner, replace(found, kind="introduction")
            yield from flatten(found.members, inner)
        else:
            yield namespace, found


def is_public(namespace: tuple[str, ...], found: Declaration) -> bool:
    return found.kind == "macro" or (namespace[:1] == ("weft",) and "detail" not in namespace)


def escaped(line: str) -> str:
    """A comment as Markdown, where a tag or a list could start by accident."""
    return re.sub(r"(`.*?`)|[<*]|^[-+]", lambda hit: hit[1] or "\\" + hit[0], line)


class Library:
    def __init__(self) -> None:
        self.headers: dict[str, list[tuple[tuple[str, ...], Declaration]]] = {}
        for path in sorted(HEADERS.rglob("*.hpp")):
            try:
                self.headers[path.relative_to(HEADERS).as_posix()] = list(flatten(read_header(path.read_text()), ()))
            except (ValueError, IndexError) as error:
                sys.exit(f"make_reference.py: cannot follow {path.relative_to(ROOT)}: {error}")
        self.umbrella = (HEADERS / "weft.hpp").read_text()
        everything = [item for items in self.headers.values() for item in items]
        self.signatures = Signatures(
            public=[found for namespace, found in everything if is_public(namespace, found)],
            internal=[found for namespace, found in everything if "detail" in namespace],
        )

    def section(self, header: str) -> tuple[list[str], list[str]]:
        """The header's part of a page, and the names in it."""
        prose: list[str] = []
        code: list[str] = []
        names: list[str] = []
        shown: dict[str, str] = {}
        is_under_comment = False
        for namespace, found in self.headers[header]:
            if not is_public(namespace, found):
                continue
            if found.kind == "introduction":
                # The other headers introduce their workings.
                if found.comment and f'"weft/{header}"' in self.umbrella:
                    prose += [*map(escaped, found.comment), ""]
                continue
            qualified = "::".join((*namespace[1:], found.name))
            lines = self.signatures.lines(found, qualified, shown)
            if lines and (len(lines) > 1 or lines[0] not in code):
                is_apart = bool(found.comment) or (found.follows_blank_line and is_under_comment)
                is_under_comment = bool(found.comment) or (is_under_comment and not is_apart)
                is_apart = is_apart or "};" in (*code[-1:], lines[-1])
                code += ["", *lines] if code and is_apart else lines
                names += [qualified] if found.name else []
        title = f"## [{header}](../../include/weft/{header})"
        # Not ```cpp, which CI compiles.
        return [title, "", *prose, "```hpp", *code, "```", ""], list(dict.fromkeys(names))


def place_of(header: str) -> tuple[str, int]:
    return next(
        (page, rank)
        for page, (_, starts) in PAGES.items()
        for rank, start in enumerate(starts)
        if header.startswith(start)
    )


def make_pages() -> dict[str, str]:
    library = Library()
    index = [NOTICE, "# API reference", "", INTRODUCTION, "| stand-in | meaning |", "| --- | --- |"]
    index += [f"| `/*{words}*/` | {meaning} |" for words, (meaning, _) in STAND_INS.items()]
    pages = {}
    for page, (title, _) in PAGES.items():
        lines = [NOTICE, f"# {title}", "", "[The index](README.md) lists all names, and explains the notation.", ""]
        index += ["", f"## [{title}]({page}.md)", ""]
        for header in sorted((header for header in library.headers if place_of(header)[0] == page), key=place_of):
            section, names = library.section(header)
            if names:
                lines += section
                link = f"[{header.removesuffix('.hpp')}]({page}.md#{re.sub(r'[/.]', '', header)})"
                entry = f"- {link}: " + ", ".join(f"`{name}`" for name in names)
                index += textwrap.wrap(entry, 120, subsequent_indent="  ", break_long_words=False)
        pages[f"{page}.md"] = "\n".join(lines)
    return {**pages, "README.md": "\n".join(index) + "\n"}


def main(arguments: list[str]) -> None:
    if arguments not in ([], ["--check"]):
        sys.exit(__doc__)
    pages = make_pages()
    stored = {path.name: path.read_text() for path in FOLDER.glob("*.md")}
    if arguments:
        stale = sorted(name for name in pages.keys() | stored.keys() if pages.get(name) != stored.get(name))
        if stale:
            sys.exit(f"docs/reference/ is stale ({', '.join(stale)}). Run tools/make_reference.py.")
        return
    FOLDER.mkdir(exist_ok=True)
    for name, text in pages.items():
        (FOLDER / name).write_text(text)


if __name__ == "__main__":
    main(sys.argv[1:])
