"""Open a capture file, detect its format from its content, and read its entries within the size limits."""

import gzip
import io
import json
import re
import zlib
from collections.abc import Generator, Iterator
from contextlib import ExitStack
from itertools import chain
from pathlib import Path
from typing import Any, BinaryIO

from tapedeck.capture.importers.goreplay import GOREPLAY_HEADER, read_goreplay
from tapedeck.capture.importers.har import read_har
from tapedeck.capture.importers.json_events import json_events
from tapedeck.capture.importers.normalize import GZIP_MAGIC, normalize_exchange
from tapedeck.capture.importers.stream_list_items import ParseEvent, find_list, read_list_items
from tapedeck.capture.importers.vcr import read_cassette
from tapedeck.capture.importers.yaml_events import yaml_events
from tapedeck.errors import FileError
from tapedeck.model.capture_events import ImportEntry, SkippedEntry
from tapedeck.model.limits import ENTRY_BYTES, IMPORT_BYTES

_READERS = {
    ("log", "entries"): read_har,
    ("interactions",): read_cassette,
    ("http_interactions",): read_cassette,
    (): read_cassette,
}
"""The reader for each key path at which a JSON or YAML document may keep its list of entries."""
_POSTMAN_LISTS = (("item",), ("collection", "item"))
_POSTMAN_HINT = (
    "run it through the recorder, with its base URL set to the recorder's: tapedeck record --target URL --port 8080 "
    "-o TAPE -- newman run COLLECTION --env-var baseUrl=http://127.0.0.1:8080"
)

_FLOW_START = re.compile(rb"\d{1,12}:\d{1,12}:")
_CASSETTE_KEY = re.compile(r"(?:^|\r)[- ]*[\"']?((?:http_)?interactions|request|response)\b", re.MULTILINE)
_SPLIT_ADVICE = "split the capture into smaller files"
_BUFFER_BYTES = 2**16
"""A file's format is detected from the first buffer that is read."""


class _LimitedReader(io.RawIOBase):
    """Enforces the limits on the size of a file and of an entry, so that no format needs a check of its own."""

    def __init__(self, file: io.BufferedIOBase) -> None:
        self._file = file
        self._total = 0
        self.entry_bytes = 0

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        count = self._file.readinto1(buffer)
        self._total += count
        self.entry_bytes += count
        if self._total > IMPORT_BYTES:
            raise FileError(f"the file inflates past the limit of {IMPORT_BYTES >> 30} GiB", _SPLIT_ADVICE)
        if self.entry_bytes > ENTRY_BYTES:
            raise FileError(f"the entry is over the limit of {ENTRY_BYTES >> 20} MiB", "save the file without it")
        return count


def read_entries(path: Path) -> Generator[ImportEntry]:
    """Yield the entries in the file's order. An error names the file and the last entry that was read."""
    count = 0
    try:
        with ExitStack() as stack:
            reader = _LimitedReader(_open(path, stack))
            for entry in _read_any_format(io.BufferedReader(reader, _BUFFER_BYTES)):
                count += 1
                reader.entry_bytes = 0
                if isinstance(entry, SkippedEntry):
                    yield entry
                else:
                    yield normalize_exchange(entry)
    except FileError as error:
        raise FileError(f"{_describe_position(path, count)}: {error.message}", error.hint) from None
    except (EOFError, zlib.error, gzip.BadGzipFile):
        hint = "`gzip -dc FILE > OUT` gives the part that is intact"
        raise FileError(f"{_describe_position(path, count)}: its gzip is damaged or cut short", hint) from None
    except OSError as error:
        raise FileError(f"{path}: {error.strerror}", "check the path and its permissions") from None


def _describe_position(path: Path, count: int) -> str:
    return f"{path}, after entry {count}" if count else str(path)


def _open(path: Path, stack: ExitStack) -> io.BufferedIOBase:
    if path.stat().st_size > IMPORT_BYTES:
        raise FileError(f"the file is over the limit of {IMPORT_BYTES >> 30} GiB", _SPLIT_ADVICE)
    if not path.is_file():
        raise FileError("not a regular file", "name the files in a folder, and save a pipe to a file first")
    file = stack.enter_context(path.open("rb"))
    if file.peek(len(GZIP_MAGIC)).startswith(GZIP_MAGIC):
        return stack.enter_context(gzip.GzipFile(fileobj=file))
    return file


def _read_any_format(file: io.BufferedReader) -> Iterator[ImportEntry]:
    head = file.peek()
    if _FLOW_START.match(head):
        from tapedeck.transport.mitm.flow_files import read_flows  # importing mitmproxy is slow

        return read_flows(file)
    if GOREPLAY_HEADER.match(head):
        return read_goreplay(file)
    return _read_json_or_yaml(file, head)


def _read_json_or_yaml(file: BinaryIO, head: bytes) -> Iterator[ImportEntry]:
    events = _parse_events(file, head)
    list_path = find_list(events, (*_READERS, *_POSTMAN_LISTS))
    if list_path in _POSTMAN_LISTS:
        raise FileError("this looks like a Postman collection, which holds no recorded traffic", _POSTMAN_HINT)
    items = read_list_items(events)
    if list_path:
        return _READERS[list_path](items)
    first = next(items, None)  # a bare list could be anything, so its first item decides
    if list_path is None or not isinstance(first, dict) or "request" not in first:
        raise _unknown_format_error(head)
    return _READERS[list_path](chain([first], items))


def _unknown_format_error(head: bytes) -> FileError:
    hint = "import reads HAR, mitmproxy flow files, GoReplay files, and cassettes of VCR.py, Ruby VCR and go-vcr"
    if not head.strip():
        return FileError("the file is empty", hint)
    return FileError("not in a format that can be imported", hint)


def _parse_events(file: BinaryIO, head: bytes) -> Iterator[ParseEvent]:
    encoding = json.detect_encoding(head)
    start = head.decode(encoding, "replace").lstrip()
    if start.startswith(("{", "[")):
        return json_events(io.TextIOWrapper(file, encoding, "surrogateescape"))
    if _CASSETTE_KEY.search(start):
        return yaml_events(file)
    return iter(())
