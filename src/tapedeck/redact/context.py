"""What a value's surroundings say of it, when its own name does not: its column, its siblings, its URL."""

from functools import cached_property

from tapedeck.content.address import BODY_ROOTS, Layer, Path
from tapedeck.content.formats import graphql
from tapedeck.content.resources import in_url_path
from tapedeck.content.view import Leaf
from tapedeck.content.words import resource_of, words
from tapedeck.model.exchange import Request
from tapedeck.redact import names
from tapedeck.redact.names import CREDENTIAL, FULL_NAME, IF_GENERATED, Naming
from tapedeck.redact.sheet import Sheet
from tapedeck.redact.tables import column_of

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


def is_telling(key: str) -> bool:
    """Whether a field's name alone can make what lies below it a secret, or can open it as a document."""
    lower = key.lower()
    by_context = lower in _CARRIERS or lower in _VALUES or lower in ("key", "content", "query", "variables", "link")
    return by_context or names.is_store(key) or names.naming(key) is not None or lower in _PARTS


def tells_of_siblings(key: str) -> bool:
    return key in _OF_A_GRANT or key == "kty" or _is_personal(key)


class Context:
    def __init__(self, sheet: Sheet, request: Request) -> None:
        self._sheet, self._request = sheet, request
        self._in_store = is_store_request(request)
        self._variables: dict[Path, dict[str, tuple[str, str]]] = {}
        self._persons: dict[Path, bool] = {}

    def naming(self, leaf: Leaf) -> Naming | None:
        path, label = leaf.path, leaf.label
        if label.lower() in _CARRIERS:
            by_name = names.naming_of_header(label) if path[0] == "header" else names.naming(label)
            return (
                None if leaf.opens else CREDENTIAL if label == "basic" and "authorization" in leaf.labels else by_name
            )
        if path[-1] == "value" and any(step in _COOKIE_LAYERS for step in path[-3:-1]):
            return names.naming_of_cookie(label, leaf.value)
        if in_url_path(path):
            return self._in_url_path(path)
        if path[0] in ("header", "query") and (named := names.naming_of_header(label)):
            return named
        return names.naming(label) or self._by_label(leaf) or self._by_place(leaf) or self._by_store(leaf)

    def _in_url_path(self, path: Path) -> Naming | None:
        """`/token/X` holds one. `/tokens/X` and `/session/X` give an id."""
        before = self._sheet.node((*path[:-1], path[-1] - 1)) if isinstance(path[-1], int) and path[-1] else ""
        named = names.naming(before) if not before.endswith(("s", "session", "ticket")) else None
        return IF_GENERATED if named and named.kind == "credential" else None

    def _by_label(self, leaf: Leaf) -> Naming | None:
        label, outer = leaf.label.lower(), "".join(leaf.labels[-2:-1])
        if label in _WRAPPERS:
            return names.naming(outer)
        if label in _PARTS:
            return names.naming(f"{outer} {label.removesuffix('s')}")
        if label in ("key", "code"):
            return self._key_or_code(leaf, outer)
        if label in _PRIVATE_IN_A_JWK and "kty" in self._siblings(leaf.path):
            return CREDENTIAL
        return FULL_NAME if label in _FULL_NAMES and self._is_of_a_person(leaf.path) else None

    def _key_or_code(self, leaf: Leaf, outer: str) -> Naming | None:
        if leaf.label == "code" and not _OF_A_GRANT.isdisjoint(self._siblings(leaf.path)):
            return CREDENTIAL
        body = self._sheet.view.body
        in_a_form = leaf.path[-1] == "@value" or (len(leaf.path) == 2 and body and body.format.name == "form")
        in_a_url = leaf.path[0] == "query" or outer in ("query", "fragment")
        minted = leaf.label.lower() == "key" and (names.naming(outer) or self._resource in _MINTED)
        return IF_GENERATED if in_a_form or in_a_url or minted else None

    def _by_place(self, leaf: Leaf) -> Naming | None:
        path = leaf.path
        field = path[:-3] if path[-2:-1] == ("text()",) else path
        if field and isinstance(field[-1], str) and field[-1].lower() in _VALUES:
            said = (self._siblings(field).get(key) for key in _DESCRIBERS)
            return next(filter(None, (names.naming(name) for name in said if isinstance(name, str))), None)
        if path[-2:-1] == ("variables",) and (use := self._variable_uses(path[:-2]).get(str(path[-1]))):
            return names.naming(use[1])
        return names.naming(column_of(self._sheet, path)) if isinstance(path[-1], int) else None

    def _by_store(self, leaf: Leaf) -> Naming | None:
        inside = self._in_store or any(map(names.is_store, leaf.labels[-2:-1]))
        if inside and leaf.path[0] in BODY_ROOTS and not leaf.opens and leaf.path[:2] != ("/", "html"):
            return names.naming_in_store(leaf.label)
        return None

    @cached_property
    def _resource(self) -> str:
        return resource_of(self._request.target)

    def _siblings(self, path: Path) -> dict[str, object]:
        holder = self._sheet.node(path[:-4] if path[-2:-1] == ("text()",) else path[:-1])
        return holder if isinstance(holder, dict) else {}

    def _is_of_a_person(self, path: Path) -> bool:
        if path[:-1] not in self._persons:
            self._persons[path[:-1]] = any(map(_is_personal, self._siblings(path)))
        return self._persons[path[:-1]]

    def _variable_uses(self, holder: Path) -> dict[str, tuple[str, str]]:
        if holder not in self._variables:
            query = self._sheet.node((*holder, "query"))
            self._variables[holder] = graphql.variable_uses(query) if isinstance(query, str) else {}
        return self._variables[holder]


def is_store_request(request: Request) -> bool:
    return any(map(names.is_store, request.target.partition("?")[0].split("/")[:-1]))


def _is_personal(key: str) -> bool:
    return "".join(words(key)) in _OF_A_PERSON
