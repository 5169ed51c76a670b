"""Detect secrets by what surrounds a value: its table column, its sibling fields or its URL."""

import re
from collections.abc import Callable, Iterable, Iterator
from functools import lru_cache

from tapedeck.content.address import BODY_ROOTS, Layer, ValuePath
from tapedeck.content.formats import graphql
from tapedeck.content.names_and_ids import in_url_path, resource_of_route, split_words
from tapedeck.content.value_tree import Value
from tapedeck.content.view import Leaf, flatten
from tapedeck.model.exchange import Request
from tapedeck.redact import detect_by_name
from tapedeck.redact.detect_by_name import CREDENTIAL, CREDENTIAL_IF_GENERATED, FULL_NAME, SecretHint, hint_for_name
from tapedeck.redact.leaf_index import LeafIndex

_COOKIE_LAYERS = (Layer("cookie"), Layer("cookies"))
_CREDENTIAL_CARRIERS = frozenset({"authorization", "proxy-authorization", "cookie", "set-cookie", "basic"})
_WRAPPERS = frozenset({
    "s", "n", "b", "string", "stringvalue", "string_value", "old", "new", "current", "first", "second", "confirm",
    "confirmation", "plain", "plaintext", "raw", "hash",
})  # fmt: skip
_PARTS = frozenset({"number", "line", "line1", "line2", "line_1", "line_2", "lines"})
_VALUE_LABELS = frozenset({"value", "@value", "attributevalue"})
_DESCRIBING_KEYS = ("type", "@type", "path", "field", "label", "@Name", "@FriendlyName")
_KEY_OR_CODE = frozenset({"key", "code"})
_VARIABLES = "variables"
_CONTEXT_LABELS = _CREDENTIAL_CARRIERS | _PARTS | _VALUE_LABELS | _KEY_OR_CODE | {_VARIABLES}
_GRANT_FIELDS = frozenset({"grant_type", "redirect_uri", "code_verifier", "session_state"})
_PERSON_FIELDS = frozenset({"email", "emailaddress", "phone", "firstname", "lastname", "givenname", "familyname"})
_SIBLING_RULES: tuple[tuple[set[str], Callable[[str], bool], SecretHint], ...] = (
    ({"code"}, lambda key: key in _GRANT_FIELDS, CREDENTIAL),
    ({"d", "p", "q", "dp", "dq", "qi", "k"}, lambda key: key == "kty", CREDENTIAL),  # the private parts of a JWK
    ({"name", "displayname", "display_name"}, lambda key: "".join(split_words(key)) in _PERSON_FIELDS, FULL_NAME),
)
"""Each rule has the labels that it applies to, a test that one sibling's key must pass, and the resulting hint."""
_KEY_RESOURCES = frozenset({"key", "apikey", "token"})
_HEADINGS = ("columns", "fields", "headers", "header", "cols", "column_names", "columnNames")
_HEADING = re.compile(r"[A-Za-z_][A-Za-z_ .-]{0,60}\d?")


class ContextDetector:
    """Tells what kind of secret each leaf of a message may be, from its name and its surroundings."""

    def __init__(self, index: LeafIndex, request: Request) -> None:
        self._index, self._request = index, request
        self._in_store = _is_store_request(request)
        self._variables: dict[ValuePath, dict[str, tuple[str, str]]] = {}

    def hint_for(self, leaf: Leaf) -> SecretHint | None:
        path, label = leaf.path, leaf.label
        if label.lower() in _CREDENTIAL_CARRIERS:
            if leaf.holds_document:
                return None
            if label == "basic" and "authorization" in leaf.labels:
                return CREDENTIAL
            return detect_by_name.hint_for_header(label) if path[0] == "header" else hint_for_name(label)
        if path[-1] == "value" and any(step in _COOKIE_LAYERS for step in path[-3:-1]):
            return detect_by_name.hint_for_cookie(label, leaf.value)
        if in_url_path(path):
            before = self._index.node((*path[:-1], path[-1] - 1)) if isinstance(path[-1], int) and path[-1] else ""
            return hint_after_segment(before)
        if path[0] in ("header", "query") and (hint := detect_by_name.hint_for_header(label)):
            return hint
        return hint_for_name(label) or self._by_label(leaf) or self._by_position(leaf) or self._by_store(leaf)

    def _by_label(self, leaf: Leaf) -> SecretHint | None:
        label, outer = leaf.label.lower(), "".join(leaf.labels[-2:-1])
        if label in _WRAPPERS:
            return hint_for_name(outer)
        if label in _PARTS:
            return hint_for_name(f"{outer} {label.removesuffix('s')}")
        hint = hint_by_siblings(label, self._siblings(leaf.path))
        return self._key_or_code(leaf, outer) if not hint and label in _KEY_OR_CODE else hint

    def _key_or_code(self, leaf: Leaf, outer: str) -> SecretHint | None:
        body = self._index.view.body
        in_a_form = leaf.path[-1] == "@value" or (len(leaf.path) == 2 and body and body.format.name == "form")
        in_a_url = leaf.path[0] == "query" or outer in ("query", "fragment")
        is_issued = leaf.label.lower() == "key" and (hint_for_name(outer) or _is_key_request(self._request))
        return CREDENTIAL_IF_GENERATED if in_a_form or in_a_url or is_issued else None

    def _by_position(self, leaf: Leaf) -> SecretHint | None:
        path = leaf.path
        field = path[:-3] if path[-2:-1] == ("text()",) else path
        if field and isinstance(field[-1], str) and field[-1].lower() in _VALUE_LABELS:
            descriptions = (self._siblings(field).get(key) for key in _DESCRIBING_KEYS)
            return next(filter(None, (hint_for_name(name) for name in descriptions if isinstance(name, str))), None)
        if path[-2:-1] == (_VARIABLES,) and (use := self._variable_uses(path[:-2]).get(str(path[-1]))):
            return hint_for_name(use[1])
        return hint_for_name(find_column_name(self._index, path)) if isinstance(path[-1], int) else None

    def _by_store(self, leaf: Leaf) -> SecretHint | None:
        inside = self._in_store or any(map(detect_by_name.is_secret_store, leaf.labels[-2:-1]))
        if inside and leaf.path[0] in BODY_ROOTS and not leaf.holds_document and leaf.path[:2] != ("/", "html"):
            return detect_by_name.hint_in_secret_store(leaf.label)
        return None

    def _siblings(self, path: ValuePath) -> dict[str, object]:
        holder = self._index.node(path[:-4] if path[-2:-1] == ("text()",) else path[:-1])
        return holder if isinstance(holder, dict) else {}

    def _variable_uses(self, holder: ValuePath) -> dict[str, tuple[str, str]]:
        if holder not in self._variables:
            query = self._index.node((*holder, "query"))
            self._variables[holder] = graphql.variable_uses(query) if isinstance(query, str) else {}
        return self._variables[holder]


@lru_cache(maxsize=16384)
def key_suggests_secret(key: str) -> bool:
    """Whether a field's name can give a hint to the values below it."""
    return key.lower() in _CONTEXT_LABELS or detect_by_name.is_secret_store(key) or hint_for_name(key) is not None


def request_suggests_secrets(request: Request) -> bool:
    """Whether the request's path can give a hint to values elsewhere in the exchange."""
    return _is_store_request(request) or _is_key_request(request)


def hint_by_siblings(label: str, keys: Iterable[str]) -> SecretHint | None:
    """The hint that a field with this lower-case label gets from the other keys of its object."""
    for labels, matches, hint in _SIBLING_RULES:
        if label in labels and any(map(matches, keys)):
            return hint
    return None


@lru_cache(maxsize=4096)
def hint_after_segment(segment: str) -> SecretHint | None:
    """The hint for the next segment of a path. X is a secret in `/token/X`, but an id in `/tokens/X`."""
    hint = None if segment.endswith(("s", "session", "ticket")) else hint_for_name(segment)
    return CREDENTIAL_IF_GENERATED if hint and hint.kind == "credential" else None


def find_column_name(index: LeafIndex, path: ValuePath) -> str:
    """The heading of the table column that a leaf is in, or the empty string."""
    if path[0] == "/":
        return _html_column_name(index, path) if "td" in path else ""
    if len(path) < 3 or not isinstance(row := path[-2], int) or not isinstance(column := path[-1], int):
        return ""
    holder, rows = index.node(path[:-3]), index.node(path[:-2])
    described = (holder[key] for key in _HEADINGS if isinstance(holder, dict) and holder.get(key, rows) is not rows)
    if headings := next((each for each in described if isinstance(each, list)), None):
        return _heading(headings, column)
    first = rows[0] if isinstance(rows[0], list) else []
    has_header_row = len(rows) > 1 and all(_HEADING.fullmatch(_heading(first, n)) for n in range(min(len(first), 8)))
    if has_header_row and (not row or hint_for_name(_heading(first, column))):
        return _heading(first, column) if row else ""
    return _heading(rows[row], 0) if column == 1 and len(rows[row]) == 2 else ""  # a name and its value


def find_csv_cells(index: LeafIndex) -> Iterator[tuple[int, int, int, str]]:
    """The leaf, start, end and column of each cell of a CSV export that is not labelled as one."""
    first = index.view.tree.get("line", [""])[0].strip("\ufeff\r")
    delimiter = max(",;\t|", key=first.count)
    headings = [heading.strip('" ') for heading in first.split(delimiter)]
    if len(headings) < 2 or not all(map(_HEADING.fullmatch, headings)):
        return
    cell = re.compile(rf'(?:^|[{delimiter}])(?:"((?:[^"]|"")*+)"|([^{delimiter}\r]*+))')
    for number, leaf in enumerate(index.leaves):
        is_row = leaf.path[0] == "line" and len(leaf.path) == 2 and leaf.path[1]
        cells = list(cell.finditer(leaf.value)) if is_row else []
        for match, heading in zip(cells, headings, strict=True) if len(cells) == len(headings) else ():
            yield number, *match.span(match.lastindex or 0), heading


def _is_store_request(request: Request) -> bool:
    return any(map(detect_by_name.is_secret_store, request.target.partition("?")[0].split("/")[:-1]))


def _is_key_request(request: Request) -> bool:
    return resource_of_route(request.target) in _KEY_RESOURCES


def _heading(headings: list[Value], column: int) -> str:
    heading = headings[column] if column < len(headings) else ""
    heading = heading.get("name", "") if isinstance(heading, dict) else heading
    return heading if isinstance(heading, str) else ""


def _html_column_name(index: LeafIndex, path: ValuePath) -> str:
    at = len(path) - 1 - path[::-1].index("td")
    column = path[at + 1]
    if path[at - 2] != "tr" or path[-2] != "text()" or not isinstance(column, int):
        return ""
    if not {"a", "button", "form"}.isdisjoint(path[at:]):
        return ""
    rows = (path[:at], (*path[: at - 2], "tr", 0), (*path[: at - 4], "thead", 0, "tr", 0))
    heading = next((cell for row in rows if isinstance(cell := index.node((*row, "th", column)), dict)), {})
    return " ".join(text for steps, text in flatten(heading) if "text()" in steps)
