"""A partial GraphQL parser that finds a document's operations and the literal arguments of each field."""

import json
import re
from collections.abc import Iterator

from tapedeck.content.formats.json import write_ascii
from tapedeck.content.value_tree import ContentFormat, ParsedText, Span, Value, group_fields

_START = re.compile(r"(?:\s++|#[^\n]*+)*+(?:\{\s*+[A-Za-z_.]|(?:query|mutation|subscription|fragment)\b[^{]*+\{)")
_TOKEN = re.compile(r'#[^\n]*|"""(?s:.*?)(?:"""|\Z)|"(?:[^"\\\n]|\\.)*+"?|-?\d[\w.+-]*|[$@]?\w+|[(){}:]')
_ANY_TOKEN = re.compile(_TOKEN.pattern + r"|\S")
_OUTSIDE_ARGUMENTS = re.compile(r"#.*|@?[A-Za-z_]\w*|[){}:,.]")
_OPERATION_KINDS = ("query", "mutation", "subscription")


def is_document(text: str) -> bool:
    """Whether the text starts and ends like a GraphQL document."""
    return _START.match(text) is not None and (text.rstrip().endswith("}") or _ends_before_comments(text))


def _ends_before_comments(text: str) -> bool:
    return "#" in text and [token for token in _ANY_TOKEN.findall(text) if not token.startswith("#")][-1] == "}"


def is_well_formed(text: str) -> bool:
    """Whether the text has only GraphQL's punctuation. Other languages use braces too, as in `{app="web"}`."""
    depth = 0
    for token in _ANY_TOKEN.findall(text):
        depth += (token == "(") - (token == ")")
        if not depth and not _OUTSIDE_ARGUMENTS.fullmatch(token):
            return False
    return is_document(text) and not depth


def operation(document: str, wanted: str = "") -> tuple[str, str]:
    """The kind and name of the operation that a request runs. An anonymous one is named after its first field."""
    found = list(_operations([token for token in _TOKEN.findall(document) if not token.startswith("#")]))
    return next((entry for entry in found if entry[1] == wanted), found[0] if found else ("query", ""))


def _operations(tokens: list[str]) -> Iterator[tuple[str, str]]:
    depth, head = 0, 0
    for at, token in enumerate(tokens):
        if token == "{" and depth == 0 and tokens[head] != "fragment":
            kind = tokens[head] if tokens[head] in _OPERATION_KINDS else "query"
            named = at > head + 1 and tokens[head + 1].isidentifier()
            yield kind, tokens[head + 1] if named else _first_field(tokens[at + 1 : at + 4])
        depth += (token in "({") - (token in ")}")
        if token == "}" and depth == 0:
            head = at + 1


def _first_field(tokens: list[str]) -> str:
    return tokens[2] if tokens[1:2] == [":"] and len(tokens) > 2 else "".join(tokens[:1])


def variable_uses(document: str) -> dict[str, tuple[str, str]]:
    """Map each variable to the field and the argument that it is passed to."""
    return {match[0][1:]: (field, name) for field, name, match in _arguments(document) if match[0].startswith("$")}


def _read(text: str) -> ParsedText:
    """Put each literal at `field.argument`, so that both names serve as its labels."""
    if not is_document(text):
        raise ValueError("not GraphQL")
    return group_fields(_literals(text))


def _literals(text: str) -> Iterator[tuple[str, Value, Span]]:
    for field, name, match in _arguments(text):
        token = match[0]
        if token.startswith('"""'):
            yield field, {name: token[3:-3]}, Span((name,), match.start() + 3, match.end() - 3)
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
