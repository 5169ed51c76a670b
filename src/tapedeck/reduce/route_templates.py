"""The template of a path: from an OpenAPI file if it names one, and else from what the tape shows.

An id is known by its look, or because a write handed it out. A slug looks like any other word, so it is known by its
siblings: several words in one place that are each the name of a thing, or more words than any service has routes.
"""

import re
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator
from functools import lru_cache
from urllib.parse import unquote

from tapedeck.content.names_and_ids import is_id_name, looks_generated, singular
from tapedeck.content.view import View, flatten
from tapedeck.model.exchange import Exchange

ID_PLACEHOLDER = "{id}"

_SEVERAL = 5
_TOO_MANY = 100
_DEEPEST = 24  # segments; the rest of a path is one more

_SEGMENT = re.compile(r"(.*?)(\.[a-z]{2,5})?", re.DOTALL)
_PARAMETER = re.compile(r"\{[^{}/]*\}")
_PLAIN = re.compile(r"[a-z_-]*|v\d")
_WORD = re.compile(r"[A-Za-z_-]*|v\d\w*")

_FOUND = 1  # some answer was not 404
_NAMED = 2  # an answer gave the word as a value, or a PUT created it


class _Node:
    __slots__ = ("children", "signs", "slugs")

    def __init__(self) -> None:
        self.children: defaultdict[str, _Node] = defaultdict(_Node)
        self.signs = 0
        self.slugs: Collection[str] = ()

    def absorb(self, other: "_Node") -> None:
        self.signs |= other.signs
        for segment, child in other.children.items():
            self.children[segment].absorb(child)

    def settle(self) -> None:
        self.slugs = _slugs({word: child.signs for word, child in self.children.items() if ID_PLACEHOLDER not in word})
        for slug in self.slugs:
            self.children[_as_id(slug)].absorb(self.children.pop(slug))
        for child in self.children.values():
            child.settle()


class RouteTemplates:
    """Show it every exchange, let it settle, and then ask for templates."""

    def __init__(self, declared: Iterable[str] = ()) -> None:
        self._root = _Node()
        self._handed_out: set[str] = set()
        self._declared: defaultdict[int, list[tuple[re.Pattern[str], str]]] = defaultdict(list)
        for template in sorted(declared, key=_looseness):
            pattern = "[^/]+".join(map(re.escape, _PARAMETER.split(template)))
            self._declared[template.count("/")].append((re.compile(pattern), template.replace(" ", "%20")))

    def see(self, exchange: Exchange) -> None:
        node, segments = self._root, self._segments(exchange.request.target)
        found = _FOUND * (exchange.response.status != 404)
        for number, segment in enumerate(segments, 1):
            node = node.children[segment]
            node.signs |= found
            if ID_PLACEHOLDER not in segment and _is_named(segment, exchange, last=number == len(segments)):
                node.signs |= _NAMED
        if exchange.request.method == "POST" and exchange.response.status < 400:
            self._handed_out.update(_new_ids(exchange))

    def settle(self) -> None:
        self._root.settle()

    def template(self, path: str) -> str:
        plain = "/".join(unquote(part).replace("/", "%2F") for part in path.split("/")) if "%" in path else path
        for pattern, template in self._declared.get(path.count("/"), ()):
            if pattern.fullmatch(plain):
                return template
        node, parts = self._root, []
        for segment in self._segments(path):
            parts.append(_as_id(segment) if segment in node.slugs else segment)
            node = node.children.get(parts[-1]) or _Node()
        return "/".join(parts)

    def _segments(self, target: str) -> list[str]:
        segments = target.partition("?")[0].split("/", _DEEPEST)
        known = [
            ID_PLACEHOLDER if segment in self._handed_out else _by_look(segment) for segment in segments[:_DEEPEST]
        ]
        return known + [ID_PLACEHOLDER] * len(segments[_DEEPEST:])


def _looseness(template: str) -> list[tuple[bool, int]]:
    """`/users/me` comes before `/users/{name}.json`, and that before `/users/{name}`."""
    return [("{" in segment, -len(_PARAMETER.sub("", segment))) for segment in template.split("/")]


def _new_ids(exchange: Exchange) -> Iterator[str]:
    """Those that would not be known by their look. A plain word may be a route as well."""
    request, location = exchange.request, exchange.response.header("location") * (exchange.response.status == 201)
    body = flatten(View(exchange.response).tree.get("$"), ("$",))
    ids = [value for path, value in body if len(path) < 4 and isinstance(value, str) and is_id_name(str(path[-1]))]
    for text in (*ids, location.rstrip("/").rpartition("/")[2]):
        sent = text in request.target or text.encode(errors="replace") in request.body
        if not sent and not _PLAIN.fullmatch(text) and _by_look(text) == text:
            yield text


def _split(segment: str) -> tuple[str, str]:
    """The stem, and the extension with its dot."""
    parts = _SEGMENT.fullmatch(segment)
    assert parts
    return unquote(parts[1]), parts[2] or ""


def _as_id(segment: str) -> str:
    return ID_PLACEHOLDER + _split(segment)[1]


@lru_cache(maxsize=4096)
def _by_look(segment: str) -> str:
    if "@" in unquote(segment):
        return ID_PLACEHOLDER
    stem, extension = _split(segment)
    varies = re.fullmatch(r"[.:_-]*\d[\d.:_-]*", stem) or (looks_generated(stem) and not re.match(r"v\d+[a-z]", stem))
    return ID_PLACEHOLDER + extension if varies else segment


def _is_named(segment: str, exchange: Exchange, last: bool) -> bool:
    method, response = exchange.request.method, exchange.response
    if response.status >= 300 or not (echo := _echo(segment)):
        return False
    if last and (method, response.status) == ("PUT", 201):
        return True
    at = response.body.find(b'"%s"' % echo)
    return (at >= 0 and not response.body.startswith(b":", at + len(echo) + 2)) or b">%s<" % echo in response.body


@lru_cache(maxsize=4096)
def _echo(segment: str) -> bytes:
    """How an answer would spell the name. A plural is taken for a collection, which may give its name as a type."""
    stem = _split(segment)[0]
    return b"" if stem.isalpha() and singular(stem) != stem else stem.encode(errors="replace")


def _slugs(signs: dict[str, int]) -> set[str]:
    """Those of the words in one place that stand for things. `search` stays a route among the names of products."""
    named = {word for word, sign in signs.items() if sign & _NAMED}
    missing = {word for word, sign in signs.items() if not sign & _FOUND}
    odd = {word for word in signs if not _WORD.fullmatch(_split(word)[0]) and re.search(r"[\d%]", word)}
    slugs = named | odd if len(named | odd) >= _SEVERAL else set()
    slugs |= missing if slugs or len(missing) >= _SEVERAL else set()
    return (set(signs) if len(signs) - len(slugs) > _TOO_MANY else slugs) - {""}
