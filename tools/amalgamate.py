#!/usr/bin/env python3
"""Joins include/weft/ into single_include/weft/weft.hpp, and writes its forward declarations beside that."""

import argparse
import re
import sys
from collections.abc import Iterator
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
OUTPUT = ROOT / "single_include/weft/weft.hpp"
FORWARD = "weft/fwd.hpp"
OWN_INCLUDE = re.compile(r'\s*#\s*include\s*["<](weft/[^">]+)[">]')


def expand(name: str, seen: set[str]) -> Iterator[str]:
    """A header's lines, with weft's headers in place of their first include. Other includes stay as they are."""
    if name in seen:
        return
    seen.add(name)
    if name == FORWARD:  # Both files have its text, and a source may include both.
        yield "\n#ifndef WEFT_FWD_HPP\n#define WEFT_FWD_HPP"
    depth = 0
    announced = False
    for number, line in enumerate((ROOT / "include" / name).read_text().splitlines(), start=1):
        if re.match(r"\s*#\s*if", line):
            depth += 1
        elif re.match(r"\s*#\s*endif", line):
            depth -= 1
        if included := OWN_INCLUDE.match(line):
            # A header is pasted in once, so every later include of it would depend on this condition too.
            if depth > 0 and included[1] not in seen:
                sys.exit(f"include/{name}:{number}: include {included[1]} outside the #if, and put the #if inside it.")
            yield from expand(included[1], seen)
            announced = False
        elif line.strip() != "#pragma once":
            if line and not announced:
                yield f"\n// ---- {name}"
                announced = True
            yield line
    if name == FORWARD:
        yield "\n#endif  // WEFT_FWD_HPP"


def single_header(name: str) -> str:
    licence = [f"// {line}".rstrip() for line in (ROOT / "LICENSE").read_text().splitlines()]
    top = [f"// {name} in one file. Made by tools/amalgamate.py from include/weft/: edit that instead.", "//", *licence]
    text = "\n".join([*top, "", "#pragma once", *expand(name, set())])
    return re.sub(r"\n{3,}", "\n\n", text).strip() + "\n"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--check", action="store_true", help="write nothing, and fail if the file is out of date")
    parser.add_argument("--output", type=Path, default=OUTPUT, help="another place for the file")
    args = parser.parse_args()
    for name, output in (("weft/weft.hpp", args.output), (FORWARD, args.output.with_name("fwd.hpp"))):
        text = single_header(name)
        if not args.check:
            output.parent.mkdir(parents=True, exist_ok=True)
            output.write_text(text)
        elif not output.exists() or output.read_text() != text:
            sys.exit(f"{output} is out of date. Run tools/amalgamate.py.")


if __name__ == "__main__":
    main()
