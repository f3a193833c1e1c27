#!/usr/bin/env python3
"""Usage: extract_snippets.py FOLDER PAGE...  Joins each page's ```cpp blocks into one source in FOLDER."""

import re
import sys
from pathlib import Path

BLOCK = re.compile(r"^[ \t]*```(?:cpp|c\+\+)[ \t]*\n(.*?)^[ \t]*```", re.MULTILINE | re.DOTALL)


def main(folder: Path, pages: list[str]) -> None:
    for page in pages:
        text = Path(page).read_text()
        blocks = []
        for block in BLOCK.finditer(text):
            line = text.count("\n", 0, block.start(1)) + 1
            blocks.append(f'#line {line} "{page}"\n{block[1]}')
        if blocks:
            source = folder / f"{page.replace('/', '-')}.cpp"
            source.write_text("#include <weft/weft.hpp>\nusing namespace weft;\n" + "".join(blocks))


if __name__ == "__main__":
    main(Path(sys.argv[1]), sys.argv[2:])
