"""A partial GraphQL parser that finds a document's operations and the literal arguments of each field."""

import json
import re
from collections.abc import Iterator
from typing import NamedTuple

from tapedeck.content.formats.json import write_ascii
from tapedeck.content.value_tree import ContentFormat, ParsedText, Span, Value, group_fields

_START = re.compile(r"(?:\s++|#[^\n]*+)*+(?:\{\s*+[A-Za-z_.]|(?:query|mutation|subscription|fragment)\b[^{]*+\{)")
_TOKEN = re.compile(r'#[^\n]*|"""(?s:.*?)(?:"""|\Z)|"(?:[^"\\\n]|\\.)*+"?|-?\d[\w.+-]*|[$@]?\w+|[(){}:]')
_ANY_TOKEN = re.compile(_TOKEN.pattern + r"|\S")
_OUTSIDE_ARGUMENTS = re.compile(r"#.*|@?[A-Za-z_]\w*|[){}:,.]")
_BLOCK_QUOTE = '"""'
_OPERATION_KINDS = ("query", "mutation", "subscription")


class Definition(NamedTuple):
    """One of the operations that a document defines."""

    kind: str
    name: str


def is_document(text: str) -> bool:
    """Whether the text starts and ends like a GraphQL document."""
    if not _START.match(text):
        return False
    if text.rstrip().endswith("}"):
        return True
    return "#" in text and _without_comments(_ANY_TOKEN.findall(text))[-1] == "}"


def _without_comments(tokens: list[str]) -> list[str]:
    return [token for token in tokens if not token.startswith("#")]


def is_well_formed(text: str) -> bool:
    """Whether the text has only GraphQL's punctuation. Other languages use braces too, as in `{app="web"}`."""
    depth = 0
    for token in _ANY_TOKEN.findall(text):
        if token == "(":
            depth += 1
        elif token == ")":
            depth -= 1
        if not depth and not _OUTSIDE_ARGUMENTS.fullmatch(token):
            return False
    return is_document(text) and not depth


def operation(document: str, wanted: str = "") -> Definition:
    """The operation that a request runs. An anonymous one is named after its first field."""
    tokens = _without_comments(_TOKEN.findall(document))
    definitions = list(_definitions(tokens))
    for definition in definitions:
        if definition.name == wanted:
            return definition
    if definitions:
        return definitions[0]
    return Definition("query", "")


def _definitions(tokens: list[str]) -> Iterator[Definition]:
    depth = 0
    start = 0
    for at, token in enumerate(tokens):
        if token == "{" and depth == 0 and tokens[start] != "fragment":
            yield _read_definition(tokens, start, at)
        if token in ("(", "{"):
            depth += 1
        elif token in (")", "}"):
            depth -= 1
        if token == "}" and depth == 0:
            start = at + 1


def _read_definition(tokens: list[str], start: int, brace: int) -> Definition:
    """Read the operation whose first token is at `start`, and whose fields follow the brace at `brace`."""
    kind = tokens[start] if tokens[start] in _OPERATION_KINDS else "query"
    if start + 1 < brace and tokens[start + 1].isidentifier():
        return Definition(kind, tokens[start + 1])
    match tokens[brace + 1 : brace + 4]:
        case [_alias, ":", field]:
            return Definition(kind, field)
        case [field, *_]:
            return Definition(kind, field)
    return Definition(kind, "")


def variable_uses(document: str) -> dict[str, tuple[str, str]]:
    """Map each variable to the field and the argument that it is passed to."""
    uses = {}
    for field, argument, match in _arguments(document):
        token = match[0]
        if token.startswith("$"):
            uses[token.removeprefix("$")] = (field, argument)
    return uses


def _read(text: str) -> ParsedText:
    """Put each literal at `field.argument`, so that both names serve as its labels."""
    if not is_document(text):
        raise ValueError("not GraphQL")
    return group_fields(_literals(text))


def _literals(text: str) -> Iterator[tuple[str, Value, Span]]:
    for field, name, match in _arguments(text):
        token = match[0]
        if token.startswith(_BLOCK_QUOTE):
            start = match.start() + len(_BLOCK_QUOTE)
            end = match.end() - len(_BLOCK_QUOTE)
            yield field, {name: text[start:end]}, Span((name,), start, end)
        elif token.isdigit() or token.startswith('"'):
            yield field, {name: json.loads(token)}, Span((name,), *match.span(), write_ascii)


def _arguments(text: str) -> Iterator[tuple[str, str, re.Match[str]]]:
    """Each token, with the field and the argument that were last named before it."""
    field = name = previous = ""
    for match in _TOKEN.finditer(text):
        if match[0] == "(":
            field = previous
        elif match[0] == ":":
            name = previous
        yield field, name, match
        previous = match[0]


GRAPHQL = ContentFormat("graphql", _read)
