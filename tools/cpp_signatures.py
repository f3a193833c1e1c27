"""Spells declarations as the reference shows them: short, and with nothing from weft::detail."""

import re
from collections.abc import Container
from dataclasses import replace
from itertools import takewhile

from cpp_declarations import Declaration, Token, after_group, outermost, spell, tokenize

WIDTH = 120
UNSPECIFIED = "/*unspecified*/"

# What is written in place of some names of weft::detail, and what that means.
STAND_INS = {
    "dense": ("`channels_last` if the input is, else `contiguous`. A wrapper stays a wrapper", ["DenseOf"]),
    "view": ("`strided`. A wrapper stays a wrapper", ["ViewOf"]),
    "computed type": ("`float` for the 16-bit types, else the element type itself", ["Compute"]),
    "integer": ("any integer type", ["Whole"]),
    "tensor or number": ("either", ["TensorOrScalar"]),
    "tensor": ("a tensor of any layout", ["MixedPart"]),
    "tensors": ("a `std::vector` or `std::tuple` of tensors", ["TensorList"]),
    "path": ("a string or a `std::filesystem::path`", ["FileName"]),
    "text": ("a string literal", ["Literal"]),
    "padding": ("a number, one for each axis, or `same_padding`", ["ConvPadding"]),
    "factors": ("a number, or one for each axis", ["ScaleFactors"]),
    "axis size": ('the result of `axis<"name">(size)`', ["AxisSize"]),
    "BatchNorm": ("an `nn::BatchNorm1d`, `2d` or `3d`", ["ChannelNormLayer"]),
    "function": ("anything that can be called as the comment says", ["RangeTask", "Rename"]),
    "unspecified": ("a type that programs need not name", []),
}
WORDS_FOR = {name: f"/*{words}*/" for words, (_, names) in STAND_INS.items() for name in names}
NOISE = {"inline", "friend", "virtual", "override", "final", "noexcept"}
USUAL_CONSTRAINTS = {"class", "typename", "Element", "LayoutPolicy", UNSPECIFIED}


def words(tokens: list[Token]) -> list[str]:
    return [token.text for token in tokens]


def split(tokens: list[Token], mark: str) -> list[list[Token]]:
    cuts = [at for at in outermost(tokens) if tokens[at].text == mark]
    return [tokens[start + 1 : end] for start, end in zip([-1, *cuts], [*cuts, len(tokens)], strict=True)]


def class_path(spelled: list[Token]) -> list[Token]:
    """`a::B<C>` gives `a::B`."""
    return list(takewhile(lambda token: token.text != "<", spelled))


def public_bases(found: Declaration) -> list[list[Token]]:
    bases = [base for part in split(found.head, ":")[1:] for base in split(part, ",")]
    is_struct = found.head[0].text == "struct"
    return [base[base[0].text == "public" :] for base in bases if base[0].text == "public" or is_struct]


def template_parameters(found: Declaration) -> list[tuple[str, str, str]]:
    """The constraint, name and default of each."""
    parameters = []
    for parameter in split(found.template[2:-1], ",") if found.template[2:-1] else []:
        declared, *default = split(parameter, "=")
        parameters.append((spell(declared[:-1]), declared[-1].text, spell(default[0]) if default else ""))
    return parameters


def substituted(found: Declaration, values: dict[str, str]) -> Declaration:
    def change(tokens: list[Token]) -> list[Token]:
        return tokenize(re.sub(r"(?<![\w.:])\w+", lambda word: values.get(word[0], word[0]), spell(tokens)))

    return replace(
        found,
        name=values.get(found.name, found.name),
        template=change(found.template),
        head=change(found.head),
        members=[substituted(member, values) for member in found.members],
    )


def wrapped(template: str, line: str, indent: str) -> list[str]:
    if len(indent + template + line) <= WIDTH:
        return [indent + template + line]
    lines, rest = [indent + template.strip()] if template else [], indent + line
    while len(rest) > WIDTH:
        cuts = [comma.start() for comma in re.finditer(r", (?![^<]*>)", rest) if comma.start() < WIDTH]
        if not cuts:
            break
        lines.append(rest[: cuts[-1] + 1])
        rest = indent + "    " + rest[cuts[-1] + 2 :]
    return [*lines, rest]


class Signatures:
    def __init__(self, public: list[Declaration], internal: list[Declaration]) -> None:
        if gone := WORDS_FOR.keys() - {found.name for found in internal}:
            raise ValueError(f"STAND_INS names what weft::detail no longer has: {', '.join(sorted(gone))}")
        self.classes = {found.name: found for found in internal if found.kind == "class" and found.members}
        variables = [found for found in internal if found.kind == "variable"]
        self.constants = {found.name: spell(split(found.head, "=")[-1]) for found in variables}
        self.internal_types = {found.name for found in internal if found.name[:1].isupper()}
        self.public_names = {found.name for found in public}
        self.internal_types -= self.public_names
        self.defined = {found.name for found in public if found.has_body}
        self.forward = {found.name: found for found in public if found.kind == "class" and not found.has_body}

    def internal_names_in(self, found: Declaration) -> set[str]:
        """What may stand in it without `detail::` in front."""
        return self.internal_types - set(words(found.template)) if found.is_in_detail else set()

    def public_text(self, tokens: list[Token], internal: Container[str] = ()) -> str:
        text, at = "", 0
        while at < len(tokens):
            token, end = tokens[at], at + 1
            is_internal = token.text in internal and tokens[at - 1].text != "::"
            piece = "" if token.text in NOISE else token.text
            if token.text == "detail" or is_internal:
                while words(tokens[end : end + 1]) == ["::"]:
                    end += 2
                name, arguments = tokens[end - 1].text, end
                while words(tokens[end : end + 1]) in (["<"], ["::"]):
                    end = after_group(tokens, end) if tokens[end].text == "<" else end + 2
                piece = WORDS_FOR.get(name, UNSPECIFIED)
                if name == "Flat":  # the same parameters, less a layout that means nothing for them
                    piece = spell(tokens[arguments + 1 : end - 1])
                elif re.fullmatch(r"[\d.e-]+", self.constants.get(name, "")):
                    piece = self.constants[name]
            text += (" " if token.gap and piece and not text.endswith(("(", " ")) else "") + piece
            at = end
        return text.strip().replace("typename /*", "/*")

    def template_head(self, found: Declaration, deduced: list[str]) -> str:
        kept = []
        for constraint, name, default in template_parameters(found):
            constraint, default = (self.public_text(tokenize(text)) for text in (constraint, default))
            default = "" if default == UNSPECIFIED else default
            if name not in deduced or constraint.removesuffix("...") not in USUAL_CONSTRAINTS:
                kept.append(f"{constraint} {name} = {default}" if default else f"{constraint} {name}")
        return f"template <{', '.join(kept)}> " if kept else ""

    def function(self, found: Declaration, name: str, indent: str) -> list[str]:
        opener = next(at for at in outermost(found.head) if words(found.head[at - 1 : at + 1]) == [found.name, "("])
        deduced = words(found.head[opener:])
        if words(found.head[: opener - 1])[-1:] in (["::"], ["~"]) or "->" in deduced:
            return []  # defined outside its class, a destructor or a deduction guide
        # A parameter of this kind only puts off compiling the body.
        delaying = {n: d for c, n, d in template_parameters(found) if c == "class" and d and n not in (*deduced, "T")}
        result, rest = (
            self.public_text(substituted(replace(found, head=part), delaying).head, self.internal_names_in(found))
            for part in (found.head[: opener - 1], found.head[opener:])
        )
        is_friend = "friend" in words(found.head)
        is_copy = found.name == "operator=" or re.match(rf"\((const )?{re.escape(found.name)}&", rest)
        is_refused = {"delete", "unavailable"} & set(words(found.head))
        if is_copy or is_refused or (indent and UNSPECIFIED in (result + rest if is_friend else rest)):
            return []
        result = "auto" if UNSPECIFIED in result else result
        rest = re.sub(r" = (default|0)$", "", rest)
        line = "friend " * is_friend + f"{result} {name}{rest};".strip()
        return wrapped(self.template_head(found, [*deduced, *delaying]), line, indent)

    def instance(self, spelled: list[Token], name: str) -> Declaration:
        """A class of weft::detail with its arguments filled in, under a public `name`."""
        path = class_path(spelled)
        template = self.classes[path[-1].text]
        given = [spell(argument) for argument in split(spelled[len(path) + 1 : -1], ",") if argument]
        values = {template.name: name}
        for at, (_, parameter, default) in enumerate(template_parameters(template)):
            values[parameter] = given[at] if at < len(given) else default
        filled = substituted(template, values)
        return replace(filled, members=[replace(member, is_in_detail=True) for member in filled.members])

    def names_class(self, spelled: list[Token]) -> bool:
        path = words(class_path(spelled))
        return path[:1] == ["detail"] and path[-1] in self.classes

    def class_lines(self, found: Declaration, name: str, indent: str) -> list[str]:
        members, bases = found.members, []
        for base in public_bases(found):
            if self.names_class(base):
                inner = self.instance(base, found.name)
                members = members + [member for member in inner.members if member.name != found.name]
                bases += [self.public_text(further) for further in public_bases(inner)]
            else:
                bases.append(self.public_text(base))
        head = self.template_head(self.forward.get(found.name, found), []) + f"{found.head[0].text} {name}"
        head += " : public " + ", public ".join(bases) if bases else ""
        body: list[str] = []
        for member in members:
            lines = self.lines(member, member.name, {}, indent + "  ")
            body += lines if lines[-1:] != body[-1:] else []
        one_line = f"{indent}{head} {{ {' '.join(line.strip() for line in body)} }};".replace("{  }", "{}")
        if len(one_line) <= WIDTH and "//" not in one_line:
            return [one_line]
        return [f"{indent}{head} {{", *body, f"{indent}}};"]

    def alias_lines(self, found: Declaration, name: str, shown: dict[str, str]) -> list[str]:
        """An alias of a class of weft::detail is shown as that class, or as like the one before."""
        target = split(found.head, "=")[1]
        key = re.sub(r"\b\d\b", "", spell(target))  # those that differ in their rank alone are alike
        if key in shown:
            return [f"{self.template_head(found, [])}struct {name};  // like {shown[key]}"]
        shown[key] = found.name
        members = self.instance(target, found.name).members
        if f"{found.name}Options" in self.public_names:
            options = tokenize(f"using Options = {found.name}Options")
            members = [replace(member, head=options) if member.name == "Options" else member for member in members]
        return self.class_lines(replace(found, head=tokenize(f"struct {found.name}"), members=members), name, "")

    def lines(self, found: Declaration, name: str, shown: dict[str, str], indent: str = "") -> list[str]:
        """The declaration under `name`, with its comment. It is empty if it is not for users."""
        is_member, parts = bool(indent), split(found.head, "=")
        is_declared_only = not is_member and not found.has_body and found.name in self.defined
        if "::" in found.name or (is_declared_only and found.kind in ("class", "function")):
            return []
        if found.kind == "class":
            lines = self.class_lines(found, name, indent)
        elif found.kind == "alias" and not is_member and self.names_class(parts[-1]):
            lines = self.alias_lines(found, name, shown)
        elif found.kind == "macro":
            lines = [f"#define {spell(found.head)}"]
        elif found.kind == "function":
            lines = self.function(found, name, indent)
        else:
            text = self.public_text(found.head, self.internal_names_in(found)).replace(found.name, name, 1)
            if found.kind == "enum":
                text = re.sub(r" : \S+|,(?= ?\})", "", text)
            elif found.kind == "alias" and UNSPECIFIED in text:
                text = f"using {name} = {UNSPECIFIED}"
            elif choice := re.fullmatch(r"(.* = )std::conditional_t<(true|false), (\S+), (\S+)>", text):
                text = choice[1] + choice[3 if choice[2] == "true" else 4]
            elif found.template and (len(text) > WIDTH or UNSPECIFIED in text):
                text = text.split(" = ")[0]
            lines = wrapped(self.template_head(found, []), text + ";", indent)
        return [f"{indent}// {line}".rstrip() for line in found.comment] + lines if lines else []
