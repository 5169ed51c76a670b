"""MessagePack, in JSON's data model: floats become exact decimals, and keys become text."""

from decimal import Decimal

import msgpack

from tapedeck.content.address import ValuePath
from tapedeck.content.value_tree import Blob, ContentFormat, ParsedText, Span, Value
from tapedeck.model.limits import DEPTH

_MAP_MARKERS = frozenset([*range(0x80, 0x90), 0xDE, 0xDF])
_ARRAY_MARKERS = frozenset([*range(0x90, 0xA0), 0xDC, 0xDD])


def _read(text: str) -> ParsedText:
    data = text.encode("latin-1")
    stream = msgpack.Unpacker(max_buffer_size=len(data), unicode_errors="surrogateescape", strict_map_key=False)
    stream.feed(data)
    spans: list[Span] = []

    def read_value(path: ValuePath) -> Value:
        start = stream.tell()
        if len(path) > DEPTH:
            raise ValueError("nested too deeply")
        if data[start] in _ARRAY_MARKERS:
            return [read_value((*path, index)) for index in range(stream.read_array_header())]
        if data[start] in _MAP_MARKERS:
            fields = {}
            for _ in range(stream.read_map_header()):
                key = str(stream.unpack())
                fields[key] = read_value((*path, key))
            return fields
        leaf = stream.unpack()
        if not isinstance(leaf, msgpack.Timestamp | msgpack.ExtType):
            write = _write_bytes if isinstance(leaf, bytes) else _write
            spans.append(Span(path, start, stream.tell(), write))
        return _to_value(leaf)

    try:
        tree = read_value(())
    except (IndexError, TypeError, OverflowError, msgpack.UnpackException) as error:
        raise ValueError("not msgpack") from error
    if stream.tell() < len(data):
        raise ValueError("bytes after the end")
    return ParsedText(tree, lambda: spans)


def _to_value(leaf: object) -> Value:
    match leaf:
        case float():
            number = Decimal(repr(leaf))
            return number if number.is_finite() else str(leaf)
        case bytes():
            return Blob(leaf.decode("latin-1"))
        case msgpack.Timestamp():
            return leaf.to_datetime().isoformat(timespec="microseconds")
        case msgpack.ExtType():
            return Blob((bytes([leaf.code]) + leaf.data).decode("latin-1"))
    return leaf


def _write(value: Value) -> str:
    packed: bytes = msgpack.packb(value, default=float, unicode_errors="surrogateescape")
    return packed.decode("latin-1")


def _write_bytes(value: Value) -> str:
    return _write(str(value).encode("latin-1"))


MSGPACK = ContentFormat("msgpack", _read, binary=True)
