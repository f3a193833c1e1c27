"""Lists what a C++ header declares. It relies on weft's own style, and raises ValueError where it loses its way."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field

TOKEN = re.compile(
    r"""(?P<comment>//[^\n]*|/\*.*?\*/)
      | (?P<directive>\#(?:\\\n|[^\n])*)
      | (?P<literal>R"\(.*?\)"|"(?:\\.|[^"\\])*"|'(?:\\.|[^'\\])')
      | (?P<word>operator\s*(?:\(\)|\[\]|[-+*/%^&|~!=<>]+)|\d[\w.']*|\w+)
      | (?P<mark>::|->|<<|<=|==|&&|\|\||\S)""",
    re.VERBOSE | re.DOTALL,
)
SPECIFIERS = {"decltype", "alignas", "explicit", "__attribute__"}
CLOSERS = {"(": ")", "[": "]", "{": "}", "<": ">"}


@dataclass(frozen=True)
class Token:
    kind: str
    text: str
    #: The white space in front of it.
    gap: str


@dataclass
class Declaration:
    #: namespace, class, enum, concept, alias, variable, function or macro
    kind: str
    name: str
    comment: list[str]
    follows_blank_line: bool
    #: Its `template <...>`, and then the rest up to any body, less attributes and a leading `requires` clause.
    template: list[Token] = field(default_factory=list)
    head: list[Token] = field(default_factory=list)
    has_body: bool = False
    #: Those of a class are its public ones.
    members: list["Declaration"] = field(default_factory=list)
    is_in_detail: bool = False


def tokenize(source: str) -> list[Token]:
    tokens, end = [], 0
    for match in TOKEN.finditer(source):
        tokens.append(Token(match.lastgroup or "", match[0], source[end : match.start()]))
        end = match.end()
    return tokens


def spell(tokens: list[Token]) -> str:
    """The tokens as they were written, on one line."""
    return "".join((" " if token.gap else "") + token.text for token in tokens).strip()


def after_group(tokens: list[Token], start: int) -> int:
    """The position past the bracket that closes the one at `start`."""
    opener, at = tokens[start].text, start + 1
    while at < len(tokens):
        text = tokens[at].text
        if text == CLOSERS[opener]:
            return at + 1
        at = after_group(tokens, at) if text in ("(", "[", "{") or text == opener else at + 1
    raise ValueError(f"nothing closes '{spell(tokens[start : start + 12])}'")


def outermost(tokens: list[Token], start: int = 0) -> Iterator[int]:
    """The positions of the tokens that no bracket encloses, with those of the opening brackets."""
    at = start
    while at < len(tokens):
        yield at
        opens = tokens[at].text in ("(", "[", "{") or (tokens[at].text == "<" and not tokens[at].gap)
        at = after_group(tokens, at) if opens else at + 1


def after_constraint(tokens: list[Token], at: int) -> int:
    """The position past the `requires` clause that starts at `at`."""
    at += 1
    while True:
        if tokens[at].text == "requires":
            at = after_group(tokens, at + 1) if tokens[at + 1].text == "(" else at + 1
        if tokens[at].text in ("(", "{"):
            at = after_group(tokens, at)
        else:
            at += 1
            while tokens[at].text in ("::", "<"):
                at = at + 2 if tokens[at].text == "::" else after_group(tokens, at)
        if tokens[at].text not in ("&&", "||"):
            return at
        at += 1


def without_asides(tokens: list[Token]) -> list[Token]:
    kept, at = [], 0
    while at < len(tokens):
        if tokens[at].text == "[" and tokens[at + 1].text == "[":
            at = after_group(tokens, at)
        else:
            kept += [tokens[at]] if tokens[at].kind != "comment" else []
            at += 1
    return kept


def read_declaration(tokens: list[Token], at: int, found: Declaration) -> int:
    """Fills in `found` from the tokens at `at`, and returns the position past them."""
    while tokens[at].text == "template" and tokens[at + 1].text == "<":
        end = after_group(tokens, at + 1)
        found.template, at = found.template + tokens[at:end], end
    if tokens[at].text == "requires":
        at = after_constraint(tokens, at)

    keyword = tokens[at + 1 if tokens[at + 1].text == "namespace" else at].text
    kinds = {"struct": "class", "union": "class", "using": "alias"}
    if keyword in ("namespace", "class", "enum", "concept", *kinds):
        found.kind = kinds.get(keyword, keyword)
    has_value, head_end, previous = keyword in ("using", "concept"), None, ""
    for position in outermost(tokens, at):
        text = tokens[position].text
        if text == ";":
            found.head = tokens[at:position]
            end = position + 1
            break
        has_value = has_value or text == "="
        if text == "(" and found.kind == "variable" and not has_value and previous not in SPECIFIERS:
            found.kind, found.name = "function", previous
        if text in (":", "try") and found.kind == "function":
            head_end = head_end or position
        is_initialiser = has_value or found.kind in ("variable", "enum") or (head_end and not tokens[position].gap)
        if text == "{" and not is_initialiser:
            found.head, end = tokens[at : head_end or position], after_group(tokens, position)
            found.has_body = True
            if found.kind != "function":
                found.members = read_scope(tokens[position + 1 : end - 1], is_public=keyword != "class")
            break
        previous = text
    else:
        raise ValueError(f"no end to '{spell(tokens[at : at + 12])}'")
    found.head = without_asides(found.head)
    found.name = found.name or name_of(found)
    return end


def name_of(found: Declaration) -> str:
    """The last word before any value, base or body: for `int a = 1, b = 2` that is the first variable."""
    name = ""
    for at in outermost(found.head):
        token = found.head[at]
        if token.text in ("=", "{", ":", ",", "[", "final"):
            break
        if token.kind == "word" and token.text not in ("namespace", "inline"):
            is_qualified = found.head[at - 1].text == "::" and found.kind in ("namespace", "class")
            name = f"{name}::{token.text}" if is_qualified else token.text
    return "" if found.kind == "namespace" and found.head[0].text == "inline" else name


def read_scope(tokens: list[Token], is_public: bool = True) -> list[Declaration]:
    declarations: list[Declaration] = []
    comment: list[str] = []
    at = 0
    while at < len(tokens):
        token = tokens[at]
        follows_blank_line = token.gap.count("\n") > 1
        comment = [] if follows_blank_line else comment
        found = Declaration("variable", "", comment, follows_blank_line)
        if token.kind == "comment":
            # A header introduces itself in plain comments, above its namespace.
            following = next((later.text for later in tokens[at:] if later.kind != "comment"), "")
            if "\n" in token.gap and (token.text.startswith("///") or following == "namespace"):
                comment += [re.sub(r"^/+ ?", "", token.text)]
            at += 1
        elif token.text in ("public", "protected", "private"):
            is_public, at = token.text == "public", at + 2
        elif token.text == "static_assert" or token.text.startswith("WEFT_"):
            at = after_group(tokens, at + 1) if tokens[at + 1].text == "(" else at + 1
        elif token.kind == "directive" or token.text == ";":
            if comment and (macro := re.match(r"#define ((\w+)(\(.*?\))?)", token.text)):
                found.kind, found.name, found.head = "macro", macro[2], tokenize(macro[1])
                declarations.append(found)
            comment, at = [], at + 1
        else:
            at = read_declaration(tokens, at, found)
            declarations += [found] if is_public else []
            comment = []
    return declarations


def read_header(source: str) -> list[Declaration]:
    return read_scope(tokenize(source))
