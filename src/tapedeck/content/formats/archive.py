"""Zip files, such as xlsx and docx, and gzip files. Their times, order and compression are only framing."""

import gzip
import re
import zipfile
import zlib
from collections.abc import Mapping
from functools import partial
from io import BytesIO

from tapedeck.content.address import ValuePath
from tapedeck.content.formats.text import NOT_TEXT, charset_of_byte_order_mark
from tapedeck.content.value_tree import Blob, ContentFormat, ParsedText, Value
from tapedeck.model.limits import BODY_BYTES, LAYERS

_ZIP_MAGIC = b"PK\x03\x04"
_GZIP_MAGIC = b"\x1f\x8b\x08"
ARCHIVE_MAGIC = (_ZIP_MAGIC, _GZIP_MAGIC)
_COMPRESSED_MEMBER = re.compile(rb"PK\x03\x04.{4}[^\0]\0", re.DOTALL)
"""The header of a zip member whose compression method is not 0, which means stored."""
_COMMENT = "comment()"
type _Edits = Mapping[ValuePath, Value]


def is_unreadable_archive(data: bytes) -> bool:
    """Whether this is an archive with compressed content that is cut short, encrypted or too large to read."""
    if not data.startswith(ARCHIVE_MAGIC):
        return False
    if data.startswith(_ZIP_MAGIC) and not _COMPRESSED_MEMBER.search(data):
        return False
    try:
        _Unpacker().unpack(data)
    except ValueError:
        return True
    return False


class _Unpacker:
    """Unpacks an archive. It and the archives inside it share one limit on size."""

    def __init__(self) -> None:
        self._room = BODY_BYTES

    def unpack(self, data: bytes, depth: int = 0) -> dict[str, bytes]:
        """The members by name. The one member of a gzip file has an empty name."""
        try:
            members = self._unzip(data) if data.startswith(_ZIP_MAGIC) else self._gunzip(data)
        except (zipfile.BadZipFile, zlib.error, OSError, EOFError, RuntimeError, OverflowError) as error:
            raise ValueError("damaged or encrypted") from error
        for member in members.values():
            if member.startswith(ARCHIVE_MAGIC):
                if depth == LAYERS:
                    raise ValueError("nested too deeply")
                self.unpack(member, depth + 1)
        return members

    def _gunzip(self, data: bytes) -> dict[str, bytes]:
        with gzip.GzipFile(fileobj=BytesIO(data)) as file:
            return {"": self._count(file.read(self._room + 1))}

    def _unzip(self, data: bytes) -> dict[str, bytes]:
        members = {}
        with zipfile.ZipFile(BytesIO(data)) as archive:
            for info in archive.infolist():
                if info.filename in members or info.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
                    raise ValueError("a repeated name, or a compression whose output cannot be limited")
                with archive.open(info) as file:
                    members[info.filename] = self._count(file.read(self._room + 1))
        return members

    def _count(self, member: bytes) -> bytes:
        self._room -= len(member)
        if self._room < 0:
            raise ValueError("too large")
        return member


def _charset(member: bytes) -> str:
    return charset_of_byte_order_mark(member) or "utf-8"


def _decode(member: bytes) -> str:
    text = member.decode(_charset(member), "surrogateescape")
    if NOT_TEXT.search(text):
        return Blob(member.decode("latin-1"))
    return text


def _encode(value: Value, like: bytes) -> bytes:
    charset = "latin-1" if isinstance(_decode(like), Blob) else _charset(like)
    return str(value).encode(charset, "surrogateescape")


def _read_zip(text: str) -> ParsedText:
    """Read each member under its name. The name is also a value, so that it can be replaced."""
    data = text.encode("latin-1")
    members = _Unpacker().unpack(data)
    tree: dict[str, Value] = {}
    for name, member in members.items():
        if not name.endswith("/"):
            tree[name] = {"filename": name, "data": _decode(member)}
    with zipfile.ZipFile(BytesIO(data)) as archive:
        if archive.comment:
            tree[_COMMENT] = _decode(archive.comment)
    return ParsedText(tree, list, partial(_rebuild_zip, data, members))


def _rebuild_zip(data: bytes, members: dict[str, bytes], edits: _Edits) -> str:
    """Write the zip again with the edits. Directory entries are left out, as their names may hold a replaced value."""
    if not edits:
        return Blob(data.decode("latin-1"))
    out = BytesIO()
    with zipfile.ZipFile(BytesIO(data)) as old, zipfile.ZipFile(out, "w") as new:
        new.comment = _edited(old.comment, (_COMMENT,), edits)
        for info in old.infolist():
            name = info.filename
            if name.endswith("/"):
                continue
            new_name = edits.get((name, "filename"), name)
            copy = zipfile.ZipInfo(new_name, info.date_time)
            copy.compress_type = info.compress_type
            copy.external_attr = info.external_attr
            new.writestr(copy, _edited(members[name], (name, "data"), edits))
    return Blob(out.getvalue().decode("latin-1"))


def _edited(content: bytes, path: ValuePath, edits: _Edits) -> bytes:
    if path in edits:
        return _encode(edits[path], like=content)
    return content


def _read_gzip(text: str) -> ParsedText:
    member = _Unpacker().unpack(text.encode("latin-1"))[""]

    def rebuild(edits: _Edits) -> str:
        if not edits:
            return text
        compressed = gzip.compress(_encode(edits[()], like=member), mtime=0)
        return Blob(compressed.decode("latin-1"))

    return ParsedText(_decode(member), list, rebuild)


ARCHIVES = {
    _ZIP_MAGIC.decode("latin-1"): ContentFormat("zip", _read_zip, binary=True),
    _GZIP_MAGIC.decode("latin-1"): ContentFormat("gzip", _read_gzip, binary=True),
}
"""The formats by their first bytes."""
