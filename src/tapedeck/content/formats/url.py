"""URLs, their paths and queries, and URL-encoded forms."""

import re
from collections.abc import Iterator
from functools import lru_cache, partial
from urllib.parse import quote, quote_plus, unquote, unquote_plus

from tapedeck.content.value_tree import ContentFormat, ParsedText, Span, Value, group_fields, offset_spans

_URL = re.compile(
    r"(?:(?P<scheme>[A-Za-z][A-Za-z0-9+.-]*://)(?:(?P<user>[^:/?#@]*)(?::(?P<password>[^/?#]*))?@)?(?P<host>[^/?#]*))?"
    r"(?P<path>[^?#]*)(?:\?(?P<query>[^#]*))?(?:#(?P<fragment>.*))?",
    re.DOTALL,
)
_FIELD = re.compile(r"(?P<name>[^&=]*)=(?P<value>[^&]*)|[^&]+")
_SEGMENT = re.compile(r"/([^/]*)")
_CACHED_BELOW = 1024  # the cache takes only short targets, which bounds its memory


def _write_field(like: str, value: Value) -> str:
    """Escape a form value. Punctuation that was unescaped in the old text stays unescaped."""
    safe = "".join(char for char in "!$'()*,/:;=?@" if char in like)
    if "%20" in like:
        return quote(str(value), safe=safe, errors="surrogateescape")
    return quote_plus(str(value), safe=safe, errors="surrogateescape")


def _write_segment(like: str, value: Value) -> str:
    """Escape a path segment. Punctuation that was escaped in the old text stays escaped."""
    punctuation = "!$&'()*+,=:@"
    if ";" in like:
        punctuation += ";"
    safe = "".join(char for char in punctuation if f"%{ord(char):X}" not in like.upper())
    return quote(str(value), safe=safe, errors="surrogateescape")


def _write_userinfo(value: Value) -> str:
    return quote(str(value), safe="", errors="surrogateescape")


def _write_host(origin: Value) -> str:
    _, _, host = str(origin).rpartition("//")
    return host


def _read_form(text: str) -> ParsedText:
    return group_fields(map(_read_field, _FIELD.finditer(text)))


def _read_field(match: re.Match[str]) -> tuple[str, Value, Span]:
    raw_name, raw_value = match.groups()
    if raw_value is None:  # `?flag` is not `?flag=`
        return unquote_plus(match[0]), None, Span((), match.end(), match.end(), lambda _: "")
    value = unquote_plus(raw_value, errors="surrogateescape")
    span = Span((), *match.span("value"), partial(_write_field, raw_value))
    return unquote_plus(raw_name), value, span


def _read_path(text: str) -> ParsedText:
    def spans() -> Iterator[Span]:
        for number, segment in enumerate(_SEGMENT.finditer(text)):
            yield Span((number,), *segment.span(1), partial(_write_segment, segment[1]))

    segments = text.split("/")[1:]
    if "%" in text:
        segments = [unquote(segment, errors="surrogateescape") for segment in segments]
    return ParsedText(segments, spans)


def _read_verbatim(text: str) -> ParsedText:
    return ParsedText(text, lambda: [Span((), 0, len(text))])


def _read_userinfo(text: str) -> ParsedText:
    return ParsedText(unquote(text), lambda: [Span((), 0, len(text), _write_userinfo)])


def _read_url(text: str) -> ParsedText:
    url = _URL.fullmatch(text)
    assert url  # every part is optional
    readers = {
        "user": _read_userinfo,
        "password": _read_userinfo,
        "host": _read_verbatim,
        "path": _read_path if url["path"].startswith("/") else _read_verbatim,
        "query": _read_form,
        "fragment": _read_form if "=" in (url["fragment"] or "") else _read_verbatim,
    }
    parts = {}
    for name, read in readers.items():
        if url[name] is not None:
            parts[name] = read(url[name])
    tree = {name: parsed.tree for name, parsed in parts.items()}
    if "host" in tree:  # the scheme and the host are one value, the origin
        origin = url["scheme"] + tree.pop("host")
        tree = {"origin": origin, **tree}

    def spans() -> Iterator[Span]:
        for name, parsed in parts.items():
            if name == "host":
                yield Span(("origin",), *url.span(name), _write_host)
            else:
                yield from offset_spans(parsed, (name,), url.start(name))

    return ParsedText(tree, spans)


def read_target(target: str) -> dict[str, Value]:
    """The tree of a request's target."""
    read = _read_url_cached if len(target) < _CACHED_BELOW else _read_url
    tree: dict[str, Value] = read(target).tree
    return tree


_read_url_cached = lru_cache(maxsize=1024)(_read_url)

FORM = ContentFormat("form", _read_form)
URL = ContentFormat("url", _read_url)
