"""Detect secrets by what surrounds a value: its table column, its sibling fields or its URL."""

import re
from collections.abc import Iterator
from functools import cached_property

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
_CARRIERS = frozenset({"authorization", "proxy-authorization", "cookie", "set-cookie", "basic"})
_WRAPPERS = frozenset({
    "s", "n", "b", "string", "stringvalue", "string_value", "old", "new", "current", "first", "second", "confirm",
    "confirmation", "plain", "plaintext", "raw", "hash",
})  # fmt: skip
_PARTS = frozenset({"number", "line", "line1", "line2", "line_1", "line_2", "lines"})
_VALUES = frozenset({"value", "@value", "attributevalue"})
_DESCRIBERS = ("type", "@type", "path", "field", "label", "@Name", "@FriendlyName")
_OF_A_GRANT = frozenset({"grant_type", "redirect_uri", "code_verifier", "session_state"})
_OF_A_PERSON = frozenset({"email", "emailaddress", "phone", "firstname", "lastname", "givenname", "familyname"})
_FULL_NAMES = frozenset({"name", "displayname", "display_name"})
_PRIVATE_IN_A_JWK = frozenset({"d", "p", "q", "dp", "dq", "qi", "k"})
_MINTED = frozenset({"key", "apikey", "token"})
_HEADINGS = ("columns", "fields", "headers", "header", "cols", "column_names", "columnNames")
_HEADING = re.compile(r"[A-Za-z_][A-Za-z_ .-]{0,60}\d?")


def key_suggests_secret(key: str) -> bool:
    """Whether a field's name alone can make what lies below it a secret, or can open it as a document."""
    lower = key.lower()
    by_context = lower in _CARRIERS or lower in _VALUES or lower in ("key", "content", "query", "variables", "link")
    return (
        by_context
        or detect_by_name.is_secret_store(key)
        or detect_by_name.hint_for_name(key) is not None
        or lower in _PARTS
    )


def key_suggests_secret_siblings(key: str) -> bool:
    return key in _OF_A_GRANT or key == "kty" or _is_personal(key)


class ContextDetector:
    def __init__(self, sheet: LeafIndex, request: Request) -> None:
        self._sheet, self._request = sheet, request
        self._in_store = is_secret_store_request(request)
        self._variables: dict[ValuePath, dict[str, tuple[str, str]]] = {}
        self._persons: dict[ValuePath, bool] = {}

    def naming(self, leaf: Leaf) -> SecretHint | None:
        path, label = leaf.path, leaf.label
        if label.lower() in _CARRIERS:
            by_name = (
                detect_by_name.hint_for_header(label) if path[0] == "header" else detect_by_name.hint_for_name(label)
            )
            return (
                None
                if leaf.holds_document
                else CREDENTIAL
                if label == "basic" and "authorization" in leaf.labels
                else by_name
            )
        if path[-1] == "value" and any(step in _COOKIE_LAYERS for step in path[-3:-1]):
            return detect_by_name.hint_for_cookie(label, leaf.value)
        if in_url_path(path):
            return self._in_url_path(path)
        if path[0] in ("header", "query") and (named := detect_by_name.hint_for_header(label)):
            return named
        return (
            detect_by_name.hint_for_name(label) or self._by_label(leaf) or self._by_place(leaf) or self._by_store(leaf)
        )

    def _in_url_path(self, path: ValuePath) -> SecretHint | None:
        """`/token/X` holds one. `/tokens/X` and `/session/X` give an id."""
        before = self._sheet.node((*path[:-1], path[-1] - 1)) if isinstance(path[-1], int) and path[-1] else ""
        named = detect_by_name.hint_for_name(before) if not before.endswith(("s", "session", "ticket")) else None
        return CREDENTIAL_IF_GENERATED if named and named.kind == "credential" else None

    def _by_label(self, leaf: Leaf) -> SecretHint | None:
        label, outer = leaf.label.lower(), "".join(leaf.labels[-2:-1])
        if label in _WRAPPERS:
            return detect_by_name.hint_for_name(outer)
        if label in _PARTS:
            return detect_by_name.hint_for_name(f"{outer} {label.removesuffix('s')}")
        if label in ("key", "code"):
            return self._key_or_code(leaf, outer)
        if label in _PRIVATE_IN_A_JWK and "kty" in self._siblings(leaf.path):
            return CREDENTIAL
        return FULL_NAME if label in _FULL_NAMES and self._is_of_a_person(leaf.path) else None

    def _key_or_code(self, leaf: Leaf, outer: str) -> SecretHint | None:
        if leaf.label == "code" and not _OF_A_GRANT.isdisjoint(self._siblings(leaf.path)):
            return CREDENTIAL
        body = self._sheet.view.body
        in_a_form = leaf.path[-1] == "@value" or (len(leaf.path) == 2 and body and body.format.name == "form")
        in_a_url = leaf.path[0] == "query" or outer in ("query", "fragment")
        minted = leaf.label.lower() == "key" and (detect_by_name.hint_for_name(outer) or self._resource in _MINTED)
        return CREDENTIAL_IF_GENERATED if in_a_form or in_a_url or minted else None

    def _by_place(self, leaf: Leaf) -> SecretHint | None:
        path = leaf.path
        field = path[:-3] if path[-2:-1] == ("text()",) else path
        if field and isinstance(field[-1], str) and field[-1].lower() in _VALUES:
            said = (self._siblings(field).get(key) for key in _DESCRIBERS)
            return next(
                filter(None, (detect_by_name.hint_for_name(name) for name in said if isinstance(name, str))), None
            )
        if path[-2:-1] == ("variables",) and (use := self._variable_uses(path[:-2]).get(str(path[-1]))):
            return detect_by_name.hint_for_name(use[1])
        return detect_by_name.hint_for_name(find_column_name(self._sheet, path)) if isinstance(path[-1], int) else None

    def _by_store(self, leaf: Leaf) -> SecretHint | None:
        inside = self._in_store or any(map(detect_by_name.is_secret_store, leaf.labels[-2:-1]))
        if inside and leaf.path[0] in BODY_ROOTS and not leaf.holds_document and leaf.path[:2] != ("/", "html"):
            return detect_by_name.hint_in_secret_store(leaf.label)
        return None

    @cached_property
    def _resource(self) -> str:
        return resource_of_route(self._request.target)

    def _siblings(self, path: ValuePath) -> dict[str, object]:
        holder = self._sheet.node(path[:-4] if path[-2:-1] == ("text()",) else path[:-1])
        return holder if isinstance(holder, dict) else {}

    def _is_of_a_person(self, path: ValuePath) -> bool:
        if path[:-1] not in self._persons:
            self._persons[path[:-1]] = any(map(_is_personal, self._siblings(path)))
        return self._persons[path[:-1]]

    def _variable_uses(self, holder: ValuePath) -> dict[str, tuple[str, str]]:
        if holder not in self._variables:
            query = self._sheet.node((*holder, "query"))
            self._variables[holder] = graphql.variable_uses(query) if isinstance(query, str) else {}
        return self._variables[holder]


def is_secret_store_request(request: Request) -> bool:
    return any(map(detect_by_name.is_secret_store, request.target.partition("?")[0].split("/")[:-1]))


def _is_personal(key: str) -> bool:
    return "".join(split_words(key)) in _OF_A_PERSON


def find_column_name(sheet: LeafIndex, path: ValuePath) -> str:
    if path[0] == "/":
        return _in_html(sheet, path) if "td" in path else ""
    if len(path) < 3 or not isinstance(row := path[-2], int) or not isinstance(column := path[-1], int):
        return ""
    holder, rows = sheet.node(path[:-3]), sheet.node(path[:-2])
    described = (holder[key] for key in _HEADINGS if isinstance(holder, dict) and holder.get(key, rows) is not rows)
    if headings := next((each for each in described if isinstance(each, list)), None):
        return _heading(headings, column)
    first = rows[0] if isinstance(rows[0], list) else []
    headed = len(rows) > 1 and all(_HEADING.fullmatch(_heading(first, n)) for n in range(min(len(first), 8)))
    if headed and (not row or hint_for_name(_heading(first, column))):
        return _heading(first, column) if row else ""
    return _heading(rows[row], 0) if column == 1 and len(rows[row]) == 2 else ""  # a name and its value


def find_csv_cells(sheet: LeafIndex) -> Iterator[tuple[int, int, int, str]]:
    """The leaf, start, end and column of each cell of a CSV export that is not labelled as one."""
    first = sheet.view.tree.get("line", [""])[0].strip("\ufeff\r")
    delimiter = max(",;\t|", key=first.count)
    headings = [heading.strip('" ') for heading in first.split(delimiter)]
    if len(headings) < 2 or not all(map(_HEADING.fullmatch, headings)):
        return
    cell = re.compile(rf'(?:^|[{delimiter}])(?:"((?:[^"]|"")*+)"|([^{delimiter}\r]*+))')
    for number, leaf in enumerate(sheet.leaves):
        is_row = leaf.path[0] == "line" and len(leaf.path) == 2 and leaf.path[1]
        cells = list(cell.finditer(leaf.value)) if is_row else []
        for match, heading in zip(cells, headings, strict=True) if len(cells) == len(headings) else ():
            yield number, *match.span(match.lastindex or 0), heading


def _heading(headings: list[Value], column: int) -> str:
    heading = headings[column] if column < len(headings) else ""
    heading = heading.get("name", "") if isinstance(heading, dict) else heading
    return heading if isinstance(heading, str) else ""


def _in_html(sheet: LeafIndex, path: ValuePath) -> str:
    at = len(path) - 1 - path[::-1].index("td")
    column = path[at + 1]
    if path[at - 2] != "tr" or path[-2] != "text()" or not isinstance(column, int):
        return ""
    if not {"a", "button", "form"}.isdisjoint(path[at:]):
        return ""
    rows = (path[:at], (*path[: at - 2], "tr", 0), (*path[: at - 4], "thead", 0, "tr", 0))
    heading = next((cell for row in rows if isinstance(cell := sheet.node((*row, "th", column)), dict)), {})
    return " ".join(text for steps, text in flatten(heading) if "text()" in steps)
