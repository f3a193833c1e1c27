"""Usage: tools/python tools/make_bert_characters.py

Writes examples/bert/characters.hpp, by asking Hugging Face's tokenizer what it does with each code point.
"""

import textwrap
from collections.abc import Callable
from pathlib import Path

from tokenizers.normalizers import BertNormalizer
from tokenizers.pre_tokenizers import BertPreTokenizer

ROOT = Path(__file__).resolve().parent.parent
HEAD = """#pragma once

// Made by tools/make_bert_characters.py. Hugging Face's tokenizer sorts characters by an old release of Unicode, so
// the categories of a current Unicode library would give other ids.
namespace examples::bert::characters {

struct Range {
  char32_t first, last;
};

// clang-format off
"""
TAIL = """// clang-format on

}  // namespace examples::bert::characters
"""


def only(step: str) -> Callable[[str], str]:
    steps = dict.fromkeys(["clean_text", "handle_chinese_chars", "strip_accents", "lowercase"], False)
    normalise: Callable[[str], str] = BertNormalizer(**steps | {step: True}).normalize_str
    return normalise


def table(name: str, belongs: Callable[[str], bool]) -> str:
    ranges: list[list[int]] = []
    for point in [*range(0xD800), *range(0xE000, 0x110000)]:
        if not belongs(chr(point)):
            continue
        if ranges and ranges[-1][1] == point - 1:
            ranges[-1][1] = point
        else:
            ranges.append([point, point])
    entries = " ".join(f"{{{first:#x},{last:#x}}}," for first, last in ranges)
    lines = textwrap.fill(entries, 120, initial_indent="  ", subsequent_indent="  ")
    return f"inline constexpr Range {name}[] = {{\n{lines}\n}};\n"


def main() -> None:
    clean, pad, strip = only("clean_text"), only("handle_chinese_chars"), only("strip_accents")
    split = BertPreTokenizer().pre_tokenize_str
    tables = [
        table("controls", lambda c: clean(c) == ""),
        table("spaces", lambda c: clean(c) == " "),
        table("ideographs", lambda c: pad(c) != c),
        table("accents", lambda c: strip(c) == ""),
        table("punctuation", lambda c: len(split(f"a{c}a")) == 3),
    ]
    (ROOT / "examples/bert/characters.hpp").write_text(HEAD + "".join(tables) + TAIL)


if __name__ == "__main__":
    main()
