#!/usr/bin/env python3
"""Usage: check_links.py PAGE...  Checks that each link in Markdown pages leads to a file, and to a heading in it."""

import re
import sys
from pathlib import Path

FENCED = re.compile(r"^[ \t]*```.*?^[ \t]*```", re.MULTILINE | re.DOTALL)
LINK = re.compile(r"\]\(([^)\s]+)\)")


def prose(page: Path) -> str:
    return FENCED.sub("", page.read_text())


def anchors(page: Path) -> set[str]:
    """Those that GitHub makes of its headings."""
    headings = re.findall(r"^#+ (.*)", LINK.sub("", prose(page)), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.strip().lower()).replace(" ", "-") for heading in headings}


def faults_of(page: Path) -> list[str]:
    faults = []
    for link in LINK.findall(re.sub(r"`[^`]*`", "", prose(page))):
        path, _, anchor = link.partition("#")
        target = page.parent / path if path else page
        if re.match(r"\w+:", link):
            continue
        if not target.exists():
            faults.append(f"{page}: '{link}' leads to no file.")
        elif anchor and target.suffix == ".md" and anchor not in anchors(target):
            faults.append(f"{page}: '{link}' leads to no heading.")
    return faults


if __name__ == "__main__":
    sys.exit("\n".join(fault for page in sys.argv[1:] for fault in faults_of(Path(page))) or None)
