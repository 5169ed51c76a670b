"""Find the changes of syntax that leave a response's values equal, and still break a client that parses it."""

import re
from collections.abc import Container, Iterator
from itertools import islice

from tapedeck.content.address import Layer, ValuePath, format_address
from tapedeck.content.compared_messages import ComparedView
from tapedeck.content.format_detection import Document
from tapedeck.content.formats.json import may_repeat_keys, repeated_keys
from tapedeck.content.formats.sse import has_unfinished_event
from tapedeck.content.value_tree import Blob, Value, type_name
from tapedeck.content.view import flatten, open_nested
from tapedeck.model.exchange import Message
from tapedeck.model.verdict import Difference

_FIRST_CHARACTERS = {"\ufeff": "a byte order mark", "\x1e": "record separators"}
_WRONG_DECLARATION = re.compile(rb"(?:\xef\xbb\xbf)?(?:\s+<\?xml\s|<\?xml[^>]*utf-16)", re.IGNORECASE)
_BOUNDARY = re.compile(r""";\s*boundary="?([^";]*[^";\s])""", re.IGNORECASE)
_HEADERS_WITH_PARAMETERS = ("content-type", "content-disposition", "link")
_NEEDS_QUOTES = re.compile(r"[^\w!#$%&'*+./^`|~-]")


def syntax_differences(
    golden: ComparedView, live: ComparedView, found: list[Difference], ignored: Container[ValuePath]
) -> Iterator[Difference]:
    """The changes of syntax in those parts that no rule ignores and in which no difference was `found`.

    Accepting a change of syntax takes over the whole part, so it must not carry another change with it.
    """
    changed = {difference.path for difference in found}
    for path, ours, theirs in _header_pairs(golden, live):
        address = format_address(path)
        if path[:2] not in ignored and address not in changed and _quoting_differs(path, ours, theirs):
            yield Difference(address, "format", ours, theirs, "the quotes have meaning here")
    has_changed_values = any(not address.startswith(("header", "status")) for address in changed)
    if golden.body and (golden.body.format.root,) not in ignored and not has_changed_values:
        yield from _body_differences(golden, live)


def _body_differences(golden: ComparedView, live: ComparedView) -> Iterator[Difference]:
    labels = [view.message.header("content-type") for view in (golden, live)]
    if not (golden.body and live.body) or (golden.message.body == live.message.body and labels[0] == labels[1]):
        return
    same_media_type = len({label.partition(";")[0].strip().lower() for label in labels}) == 1
    if same_media_type and type_name(golden.body.parsed.tree) == type_name(live.body.parsed.tree):
        ours, theirs = _describe(golden.message, golden.body), _describe(live.message, live.body)
        if ours != theirs:
            yield Difference("body", "format", ours, theirs, "the values are the same, but their syntax is not")


def _describe(response: Message, body: Document) -> str:
    """Name the format and what a parser must cope with, as in `json, with a byte order mark`."""
    traits = {*_traits(body, (body.format.root,))}
    if body.text.startswith("\ufeff") and not response.body.startswith("\ufeff".encode()):
        traits.add("16-bit characters")
    if body.format.name == "xml" and _WRONG_DECLARATION.match(response.body):
        traits.add("a misplaced or untrue declaration")
    if body.format.name == "multipart":
        boundary = _BOUNDARY.search(response.header("content-type"))
        if not boundary or f"\n--{boundary[1]}--" not in body.text:
            traits.add("a boundary that the header does not give")
        elif f"\r\n--{boundary[1]}--" not in body.text:
            traits.add("bare line feeds")
    return ", with ".join([body.format.name, *sorted(traits)])


def _traits(document: Document, path: ValuePath) -> Iterator[str]:
    """The traits of a document, and of the JSON and the archives inside it."""
    name, text = document.format.name, document.text
    if text[:1] in _FIRST_CHARACTERS:
        yield _FIRST_CHARACTERS[text[0]]
    if name in ("json", "jsonl") and may_repeat_keys(text, document.parsed.tree):
        for part in [text] if name == "json" else text.split("\n"):
            yield from (f"the key {key!r} twice" for key in repeated_keys(part))
    elif name == "sse" and has_unfinished_event(text):
        yield "an unfinished last event"
    elif name == "csv":
        cells = list(islice((span for span in document.parsed.spans() if span.path[0] == "columns"), 2))
        if len(cells) == 2:
            yield f"the separator {text[cells[0].end]!r}"
    for at, value in flatten(document.parsed.tree, path) if name != "json" or '\\"' in text else ():
        may_hold = name == "zip" or isinstance(value, Blob) or (isinstance(value, str) and value.startswith(("{", "[")))
        if may_hold and (inner := open_nested(value, at)):
            yield from _traits(inner, (*at, Layer(inner.format.name)))


def _header_pairs(golden: ComparedView, live: ComparedView) -> Iterator[tuple[ValuePath, str, str]]:
    """The golden and live texts of the headers that can have quoted values. Cookies are paired by name and order."""
    ours, theirs = golden.tree["header"], live.tree["header"]
    for name in _HEADERS_WITH_PARAMETERS:
        if name in ours and name in theirs:
            yield ("header", name), ours[name], theirs[name]
    unpaired = list(theirs.get("set-cookie", ()))
    for number, cookie in enumerate(ours.get("set-cookie", ())):
        start = cookie.partition("=")[0] + "="
        if other := next((other for other in unpaired if other.startswith(start)), None):
            unpaired.remove(other)
            yield ("header", "set-cookie", number), cookie, other


def _quoting_differs(path: ValuePath, golden: str, live: str) -> bool:
    """Whether a header gained or lost quotes that matter.

    Quotes are part of a cookie's value (RFC 6265). In a parameter they matter if its value is not one token.
    """
    if golden == live or '"' not in golden + live:
        return False
    ours, theirs = _quoted_values(golden, path), _quoted_values(live, path)
    for field in ours.keys() & theirs.keys():
        (old, was_quoted), (new, is_quoted) = ours[field], theirs[field]
        if path[1] == "set-cookie":
            matters = old == new or field != ("value",)  # some servers quote only the values that need it
        else:
            matters = str(field[-1]).endswith("*") or all(map(_NEEDS_QUOTES.search, (old, new)))
        if matters and was_quoted != is_quoted and field != ("boundary",):
            return True
    return False


def _quoted_values(text: str, path: ValuePath) -> dict[ValuePath, tuple[Value, bool]]:
    """Each value in a header, and whether it stands in quotes."""
    document = open_nested(text, path)
    spans = document.parsed.spans() if document else ()
    return {span.path: (text[span.start : span.end], text.endswith('"', 0, span.start)) for span in spans}
