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
"""Fewer sibling words that look like the names of resources may still be routes."""
_MAX_ROUTE_WORDS = 100
"""No service is taken to have more routes than this at one position."""
_MOST_RECENT = 2000
"""The paths whose templates are cached. A long tape has too many to keep them all."""
_MAX_DEPTH = 24
"""Past this many segments, the rest of a path counts as one id, which bounds the depth of the tree."""
_ID_LEVELS = 2
"""A new id is looked for at the top of a response and one level down, where a wrapper such as `data` puts it."""

_SEGMENT = re.compile(r"(.*?)(\.[a-z]{2,5})?", re.DOTALL)
_PARAMETER = re.compile(r"\{[^{}/]*\}")
_PLAIN = re.compile(r"[a-z_-]*|v\d")
_WORD = re.compile(r"[A-Za-z_-]*|v\d\w*")
_NUMERIC = re.compile(r"[.:_-]*\d[\d.:_-]*")
_VERSION = re.compile(r"v\d+[a-z]")


class _Node:
    """One segment in the tree of paths."""

    __slots__ = ("children", "is_found", "is_named", "slugs")

    def __init__(self) -> None:
        self.children: defaultdict[str, _Node] = defaultdict(_Node)
        self.is_found = False
        """Whether some response was not 404."""
        self.is_named = False
        """Whether a response gave the word as a value, or a PUT created it."""
        self.slugs: Collection[str] = ()

    def merge(self, other: "_Node") -> None:
        self.is_found |= other.is_found
        self.is_named |= other.is_named
        for segment, child in other.children.items():
            self.children[segment].merge(child)

    def collapse_slugs(self) -> None:
        words = {word: child for word, child in self.children.items() if _ID not in word}
        self.slugs = _find_slugs(words)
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
        segments = self._segments(exchange.request.target)
        node = self._root
        for number, segment in enumerate(segments, 1):
            node = node.children[segment]
            if exchange.response.status != 404:
                node.is_found = True
            if not node.is_named and _ID not in segment:
                node.is_named = _is_named(segment, exchange, last=number == len(segments))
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
        plain = _unquote_segments(path)
        for pattern, template in self._declared.get(path.count("/"), ()):
            if pattern.fullmatch(plain):
                return template
        node = self._root
        parts = []
        for segment in self._segments(path):
            part = _as_id(segment) if segment in node.slugs else segment
            parts.append(part)
            node = node.children.get(part) or _Node()
        return "/".join(parts)

    def _segments(self, target: str) -> list[str]:
        """The segments of a target's path, with the ids among them masked."""
        path, _, _ = target.partition("?")
        segments = []
        for depth, segment in enumerate(path.split("/", _MAX_DEPTH)):
            if depth == _MAX_DEPTH or segment in self._returned_ids:
                segments.append(_ID)
            else:
                segments.append(_mask_id(segment))
        return segments


def _unquote_segments(path: str) -> str:
    """Decode the escapes in a path, except that of a slash inside a segment."""
    if "%" not in path:
        return path
    return "/".join(unquote(segment).replace("/", "%2F") for segment in path.split("/"))


def _specificity_key(template: str) -> list[tuple[bool, int]]:
    """A sort key that puts `/users/me` before `/users/{name}.json`, and that before `/users/{name}`."""
    key = []
    for segment in template.split("/"):
        fixed_text = _PARAMETER.sub("", segment)
        key.append(("{" in segment, -len(fixed_text)))
    return key


def _new_ids(exchange: Exchange) -> Iterator[str]:
    """The ids that a write returned and that do not look like ids. A plain word is skipped, as it may be a route."""
    request = exchange.request
    ids = list(_id_fields(View(exchange.response).tree.get("$"), _ID_LEVELS))
    if exchange.response.status == 201:
        _, _, last_segment = exchange.response.header("location").rstrip("/").rpartition("/")
        ids.append(last_segment)
    for text in ids:
        sent = text in request.target or text.encode(errors="replace") in request.body
        if not sent and not _PLAIN.fullmatch(text) and _mask_id(text) == text:
            yield text


def _id_fields(node: Value, levels: int) -> Iterator[str]:
    fields: Iterable[tuple[str | int, Value]]
    if isinstance(node, dict):
        fields = node.items()
    elif isinstance(node, list):
        fields = enumerate(node)
    else:
        return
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
    _, extension = _split_extension(segment)
    return _ID + extension


@lru_cache(maxsize=4096)
def _mask_id(segment: str) -> str:
    if "@" in unquote(segment):
        return _ID
    stem, extension = _split_extension(segment)
    if _NUMERIC.fullmatch(stem):
        return _ID + extension
    if looks_generated(stem) and not _VERSION.match(stem):
        return _ID + extension
    return segment


def _is_named(segment: str, exchange: Exchange, last: bool) -> bool:
    """Whether a PUT created the segment, or the response gives it as a value in JSON or in markup."""
    response = exchange.response
    if response.status >= 300:
        return False
    name = _name_in_body(segment)
    if not name:
        return False
    if last and exchange.request.method == "PUT" and response.status == 201:
        return True
    quoted = b'"%s"' % name
    start = response.body.find(quoted)
    if start >= 0:
        is_key = response.body.startswith(b":", start + len(quoted))
        if not is_key:
            return True
    return b">%s<" % name in response.body


@lru_cache(maxsize=4096)
def _name_in_body(segment: str) -> bytes:
    """The segment as a response would write it. It is empty for a plural, which may be a collection's type name."""
    stem, _ = _split_extension(segment)
    if stem.isalpha() and singular(stem) != stem:
        return b""
    return stem.encode(errors="replace")


def _find_slugs(siblings: dict[str, _Node]) -> set[str]:
    """The sibling path words that name resources. A word such as `search` among product names is not one."""
    names = set()
    missing = set()
    for word, node in siblings.items():
        if node.is_named or _has_digits_or_escapes(word):
            names.add(word)
        if not node.is_found:
            missing.add(word)
    slugs: set[str] = set()
    if len(names) >= _MIN_SLUGS:
        slugs = names | missing
    elif len(missing) >= _MIN_SLUGS:
        slugs = missing
    if len(siblings) - len(slugs) > _MAX_ROUTE_WORDS:
        slugs = set(siblings)
    return slugs - {""}


def _has_digits_or_escapes(word: str) -> bool:
    """Whether it holds digits or escapes, and is neither a plain word nor a version such as `v2`."""
    stem, _ = _split_extension(word)
    return not _WORD.fullmatch(stem) and re.search(r"[\d%]", word) is not None


def path_templates_of(cases: Sequence[Case]) -> list[str]:
    """The path templates that the cases have, so that new ones get the same routes."""
    return list(dict.fromkeys(case.route.split(" ")[1] for case in cases))
