"""Find the template of a path: from an OpenAPI file if that declares one, and otherwise inferred from the tape.

An id is recognized by its format, or because a write returned it. A slug looks like any other word, so it is recognized
by its siblings: several words at one position that each name a resource, or more words than any service has routes.

That takes five words that an answer gives as values, that a PUT creates, that hold digits or that only ever get 404, or
else more than 100 words of any kind.
"""

import re
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Sequence
from functools import lru_cache
from urllib.parse import unquote

from tapedeck.content.names_and_ids import is_id_name, looks_generated, singular
from tapedeck.content.value_tree import Value
from tapedeck.content.view import View
from tapedeck.model.exchange import Exchange
from tapedeck.model.suite import Case

_ID = "{id}"

_MIN_SLUGS = 5
_MAX_ROUTE_WORDS = 100
_MOST_RECENT = 2000
_MAX_DEPTH = 24  # segments; the rest of a longer path counts as one id

_SEGMENT = re.compile(r"(.*?)(\.[a-z]{2,5})?", re.DOTALL)
_PARAMETER = re.compile(r"\{[^{}/]*\}")
_PLAIN = re.compile(r"[a-z_-]*|v\d")
_WORD = re.compile(r"[A-Za-z_-]*|v\d\w*")

_FOUND = 1  # some response was not 404
_NAMED = 2  # a response gave the word as a value, or a PUT created it


class _Node:
    __slots__ = ("children", "flags", "slugs")

    def __init__(self) -> None:
        self.children: defaultdict[str, _Node] = defaultdict(_Node)
        self.flags = 0
        self.slugs: Collection[str] = ()

    def merge(self, other: "_Node") -> None:
        self.flags |= other.flags
        for segment, child in other.children.items():
            self.children[segment].merge(child)

    def collapse_slugs(self) -> None:
        self.slugs = _find_slugs({word: child.flags for word, child in self.children.items() if _ID not in word})
        for slug in self.slugs:
            self.children[_as_id(slug)].merge(self.children.pop(slug))
        for child in self.children.values():
            child.collapse_slugs()


class RouteTemplates:
    """Learns route templates. Call `observe` for every exchange, then `infer_templates`, and then `template`."""

    def __init__(self, declared: Iterable[str] = ()) -> None:
        self._root = _Node()
        self._returned_ids: set[str] = set()
        self._recent: dict[str, str] = {}
        self._declared: defaultdict[int, list[tuple[re.Pattern[str], str]]] = defaultdict(list)
        for template in sorted(declared, key=_specificity_key):
            pattern = "[^/]+".join(map(re.escape, _PARAMETER.split(template)))
            self._declared[template.count("/")].append((re.compile(pattern), template.replace(" ", "%20")))

    def observe(self, exchange: Exchange) -> None:
        node, segments = self._root, self._segments(exchange.request.target)
        found = 0 if exchange.response.status == 404 else _FOUND
        for number, segment in enumerate(segments, 1):
            node = node.children[segment]
            node.flags |= found
            if _ID not in segment and _is_named(segment, exchange, last=number == len(segments)):
                node.flags |= _NAMED
        if exchange.request.method == "POST" and exchange.response.status < 400:
            self._returned_ids.update(_new_ids(exchange))

    def infer_templates(self) -> None:
        self._root.collapse_slugs()
        self._recent.clear()

    def template(self, path: str) -> str:
        if path not in self._recent:
            if len(self._recent) > _MOST_RECENT:
                self._recent.clear()
            self._recent[path] = self._find_template(path)
        return self._recent[path]

    def _find_template(self, path: str) -> str:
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
        segments = target.partition("?")[0].split("/", _MAX_DEPTH)
        known = [_ID if each in self._returned_ids else _mask_id(each) for each in segments[:_MAX_DEPTH]]
        return [*known, _ID] if len(segments) > _MAX_DEPTH else known


def _specificity_key(template: str) -> list[tuple[bool, int]]:
    """A sort key that puts `/users/me` before `/users/{name}.json`, and that before `/users/{name}`."""
    return [("{" in segment, -len(_PARAMETER.sub("", segment))) for segment in template.split("/")]


def _new_ids(exchange: Exchange) -> Iterator[str]:
    """The ids that a write returned and that do not look like ids. A plain word is skipped, as it may be a route."""
    request = exchange.request
    location = exchange.response.header("location") if exchange.response.status == 201 else ""
    ids = _id_fields(View(exchange.response).tree.get("$"), levels=2)
    for text in (*ids, location.rstrip("/").rpartition("/")[2]):
        sent = text in request.target or text.encode(errors="replace") in request.body
        if not sent and not _PLAIN.fullmatch(text) and _mask_id(text) == text:
            yield text


def _id_fields(node: Value, levels: int) -> Iterator[str]:
    fields = node.items() if isinstance(node, dict) else enumerate(node) if isinstance(node, list) else ()
    for name, value in fields:
        if isinstance(value, str) and is_id_name(str(name)):
            yield value
        elif levels > 1 and isinstance(value, dict | list):
            yield from _id_fields(value, levels - 1)


def _split_extension(segment: str) -> tuple[str, str]:
    """The stem, and the extension with its dot."""
    parts = _SEGMENT.fullmatch(segment)
    assert parts
    return unquote(parts[1]), parts[2] or ""


def _as_id(segment: str) -> str:
    return _ID + _split_extension(segment)[1]


@lru_cache(maxsize=4096)
def _mask_id(segment: str) -> str:
    if "@" in unquote(segment):
        return _ID
    stem, extension = _split_extension(segment)
    varies = re.fullmatch(r"[.:_-]*\d[\d.:_-]*", stem) or (looks_generated(stem) and not re.match(r"v\d+[a-z]", stem))
    return _ID + extension if varies else segment


def _is_named(segment: str, exchange: Exchange, last: bool) -> bool:
    method, response = exchange.request.method, exchange.response
    if response.status >= 300 or not (name := _name_in_body(segment)):
        return False
    if last and (method, response.status) == ("PUT", 201):
        return True
    at = response.body.find(b'"%s"' % name)
    return (at >= 0 and not response.body.startswith(b":", at + len(name) + 2)) or b">%s<" % name in response.body


@lru_cache(maxsize=4096)
def _name_in_body(segment: str) -> bytes:
    """The segment as a response would write it. It is empty for a plural, which may be a collection's type name."""
    stem = _split_extension(segment)[0]
    return b"" if stem.isalpha() and singular(stem) != stem else stem.encode(errors="replace")


def _find_slugs(flags: dict[str, int]) -> set[str]:
    """The sibling path words that name resources. A word such as `search` among product names is not one."""
    named = {word for word, flag in flags.items() if flag & _NAMED}
    missing = {word for word, flag in flags.items() if not flag & _FOUND}
    odd = {word for word in flags if not _WORD.fullmatch(_split_extension(word)[0]) and re.search(r"[\d%]", word)}
    slugs = named | odd if len(named | odd) >= _MIN_SLUGS else set()
    slugs |= missing if slugs or len(missing) >= _MIN_SLUGS else set()
    return (set(flags) if len(flags) - len(slugs) > _MAX_ROUTE_WORDS else slugs) - {""}


def path_templates_of(cases: Sequence[Case]) -> list[str]:
    """The path templates that the cases have, so that new ones get the same routes."""
    return list(dict.fromkeys(case.route.split(" ")[1] for case in cases))
