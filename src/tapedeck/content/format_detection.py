"""Detect the format of a body, and of a document nested in a string. New formats are registered here."""

import re
from collections.abc import Iterable, Iterator, Mapping
from functools import lru_cache
from typing import NamedTuple

from tapedeck.content.address import Layer, ValuePath
from tapedeck.content.formats import header_fields
from tapedeck.content.formats.archive import ARCHIVE_MAGIC, ARCHIVES
from tapedeck.content.formats.base64 import BASE64, BASE64_RUNS
from tapedeck.content.formats.csv import CSV
from tapedeck.content.formats.graphql import GRAPHQL
from tapedeck.content.formats.json import JSON, JSON_LINES
from tapedeck.content.formats.msgpack import MSGPACK
from tapedeck.content.formats.multipart import MULTIPART, MULTIPART_TEXT
from tapedeck.content.formats.sse import SSE
from tapedeck.content.formats.text import BINARY, LINES, NOT_TEXT, charset_of_byte_order_mark
from tapedeck.content.formats.url import FORM, URL
from tapedeck.content.formats.xml_html import HTML, XHTML, XML, starts_like_xml
from tapedeck.content.names_and_ids import UUID
from tapedeck.content.times import ISO_TIME
from tapedeck.content.value_tree import Blob, ContentFormat, ParsedText, Value, splice

_BY_MEDIA_TYPE = [
    (re.compile(pattern), formats)
    for pattern, formats in (
        (r"ndjson|jsonl|json-seq|jsonlines", (JSON_LINES,)),
        (r"json", (JSON,)),
        (r"xml$", (XML,)),
        (r"html", (HTML,)),
        (r"form-urlencoded", (FORM,)),
        (r"^multipart/", (MULTIPART,)),
        (r"csv|tab-separated", (CSV,)),
        (r"event-stream", (SSE,)),
        (r"msgpack|messagepack", (MSGPACK,)),
    )
]
_BY_EXTENSION = {"csv": (CSV,), "tsv": (CSV,), "html": (HTML,), "json": (JSON,), "xml": (XML,), "rels": (XML,)}
_LIST_HEADERS = (
    "accept-ch", "accept-encoding", "accept-patch", "accept-post", "accept-ranges", "cache-control",
    "access-control-allow-headers", "access-control-expose-headers", "access-control-request-headers",
    "content-language", "dav", "pragma", "vary",
)  # fmt: skip
_BY_NAME = {
    "cookie": header_fields.COOKIES,
    "set-cookie": header_fields.SET_COOKIE,
    "authorization": header_fields.AUTHORIZATION,
    "proxy-authorization": header_fields.AUTHORIZATION,
    "content-type": header_fields.PARAMETERS,
    "content-disposition": header_fields.PARAMETERS,
    "link": header_fields.LINKS,
    **dict.fromkeys(_LIST_HEADERS, header_fields.UNORDERED_LIST),
    **dict.fromkeys(("allow", "access-control-allow-methods", "clear-site-data"), header_fields.CASE_SENSITIVE_LIST),
}
_LONGEST_CACHED = 1024
_ORIGIN = (Layer("url"), "origin")  # an origin is a URL too, so parsing it would never end
_CHARSET = re.compile(r"""charset\s*=\s*["']?([\w-]+)""", re.IGNORECASE)
_MARKUP_CHARSET = re.compile(rb"""<(?:\?xml[^>]*encoding|meta[^>]*charset)\s*=\s*["']?([\w-]+)""", re.IGNORECASE)
_PART_START = re.compile(r"^--\S++\r?\ncontent-", re.IGNORECASE | re.MULTILINE)
_URL_LIKE = re.compile(r"(?:[A-Za-z][A-Za-z0-9+.-]{0,30}://|/|[\w./-]*+\?[\w%\[\].-]++=)\S*+")
_ID_OR_TIME = re.compile(rf"{UUID.pattern}|{ISO_TIME}", re.ASCII)
_FORM_LIKE = re.compile(r"[\w%\[\].-]++=[^&\s=][^&\s]*+(?:&[\w%\[\].-]++=[^&\s]*+)*+")


class Document(NamedTuple):
    """A parsed text. Recent ones are cached, since traffic repeats them, so a tree must never be changed."""

    format: ContentFormat
    text: str
    parsed: ParsedText

    def splice(self, edits: Mapping[ValuePath, Value]) -> str:
        """The text with new leaves at these paths."""
        return self.parsed.rebuild(edits) if self.parsed.rebuild else splice(self.text, self.parsed.spans(), edits)


def read_body(body: bytes, content_type: str) -> tuple[Document, str]:
    """Parse a body, by its content if the media type is wrong. Also return the charset that restores its bytes."""
    return (_read_short_body if len(body) <= _LONGEST_CACHED else _read_long_body)(body, content_type)


def _read_body(body: bytes, content_type: str) -> tuple[Document, str]:
    if body.startswith(ARCHIVE_MAGIC):
        return _parse(BINARY, body.decode("latin-1")), "latin-1"
    media_type = content_type.partition(";")[0].strip().lower()
    labelled = next((formats for pattern, formats in _BY_MEDIA_TYPE if pattern.search(media_type)), ())
    if labelled and labelled[0].binary and (document := _parse_first(labelled, body.decode("latin-1"))):
        return document, "latin-1"
    text, charset = _decode(body, content_type)
    formats = (f for f in (*_by_first_character(text, labelled), *labelled) if not f.binary)
    if document := _parse_first(formats, text):
        return document, charset
    if NOT_TEXT.search(text):
        return _parse(BINARY, body.decode("latin-1")), "latin-1"
    return _parse(LINES, text), charset


_read_short_body, _read_long_body = lru_cache(maxsize=512)(_read_body), lru_cache(maxsize=2)(_read_body)


def read_nested(text: str, path: ValuePath) -> Document | None:
    """Parse the string at this path as a nested document, if it is one."""
    if len(text) < 2 or path[-2:] == _ORIGIN:
        return None
    if isinstance(text, Blob):
        return _parse_first(_binary_formats(text, path), text)
    if _holds_parts(text, path) and (parts := _parse_first([MULTIPART_TEXT], text)):
        return parts
    by_place, may_be_graphql, may_be_form = _formats_by_place(path[-4:])
    if by_place and (document := _parse_first(by_place, text)):
        return document
    if _ID_OR_TIME.fullmatch(text):  # these seldom repeat, so the cache would not help
        return None
    read = _read_by_content_cached if len(text) <= _LONGEST_CACHED else _read_by_content
    return read(text, may_be_graphql, may_be_form)


def _decode(body: bytes, content_type: str) -> tuple[str, str]:
    if marked := charset_of_byte_order_mark(body):
        charset = marked
    elif declared := _CHARSET.search(content_type):
        charset = declared[1]
    else:
        inside = _MARKUP_CHARSET.search(body, 0, 1024) if body.lstrip()[:1] == b"<" else None
        charset = inside[1].decode() if inside else "utf-8"
    try:
        return body.decode(charset, "surrogateescape"), charset
    except (LookupError, ValueError):
        return body.decode("utf-8", "surrogateescape"), "utf-8"


def _by_first_character(text: str, labelled: tuple[ContentFormat, ...]) -> tuple[ContentFormat, ...]:
    """The formats that the start of the text suggests. JSON and markup often have a wrong label, or none."""
    start = text[:64].lstrip("\ufeff \t\r\n").lower()
    if start.startswith(("{", "[")) and JSON_LINES not in labelled:
        return JSON, JSON_LINES
    if start.startswith("<") and HTML not in labelled:
        if start.startswith(("<!doctype html", "<html")):
            return (XHTML,) if XML in labelled else (HTML,)
        return (XML,)
    if start.startswith("<") and starts_like_xml(text):
        return (XML,)
    return ()


def _holds_parts(text: str, path: ValuePath) -> bool:
    return path[-1] == "content" and _PART_START.search(text, 0, 1024) is not None


def _binary_formats(data: Blob, path: ValuePath) -> Iterator[ContentFormat]:
    yield from (format for magic, format in ARCHIVES.items() if data.startswith(magic))
    if _holds_parts(data, path):
        yield MULTIPART


@lru_cache(maxsize=4096)
def _formats_by_place(path: ValuePath) -> tuple[list[ContentFormat], bool, bool]:
    """The formats that the end of a path suggests, and whether GraphQL and a form may stand there."""
    formats: list[ContentFormat] = []
    if path[-3:-2] == (Layer("zip"),) and path[-1] == "data":
        formats += _BY_EXTENSION.get(str(path[-2]).rpartition(".")[2].lower(), ())
    name = path[-1] if isinstance(path[-1], str) else path[-2] if len(path) > 1 else ""
    if isinstance(name, str) and (named := _BY_NAME.get(name.lower())):
        formats.append(named)
    if path[-2:-1] == ("basic",):
        formats.append(header_fields.BASIC_CREDENTIALS)
    return formats, name in ("query", "mutation"), path[-4:-3] != ("script",)  # there, `a="b+c";` is code


def _read_by_content(text: str, may_be_graphql: bool, may_be_form: bool) -> Document | None:
    return _parse_first(_formats_by_content(text, may_be_graphql, may_be_form), text)


_read_by_content_cached = lru_cache(maxsize=2048)(_read_by_content)


def _formats_by_content(text: str, may_be_graphql: bool, may_be_form: bool) -> Iterator[ContentFormat]:
    if len(text) > 5 and not text.isalnum():
        start = text.lstrip()[:1]
        if start in ("{", "["):
            yield JSON
        if start == "<":
            yield XML
        if may_be_graphql:
            yield GRAPHQL
        if _URL_LIKE.fullmatch(text):
            yield URL
        elif may_be_form and "=" in text and _FORM_LIKE.fullmatch(text):
            yield FORM
    elif text.startswith("/"):
        yield URL
    if len(text) > 5 and " " not in text:
        yield BASE64
    if "\n" in text:
        yield LINES
    elif len(text) > 16:
        yield BASE64_RUNS


def _parse(format: ContentFormat, text: str) -> Document:
    return Document(format, text, format.read(text))


def _parse_first(formats: Iterable[ContentFormat], text: str) -> Document | None:
    for format in formats:
        try:
            return _parse(format, text)
        except ValueError:
            continue
    return None
