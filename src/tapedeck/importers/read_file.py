"""Open a file, tell its format by its content, and read its entries within the limits."""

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

from tapedeck.errors import FileError
from tapedeck.importers.goreplay import GOREPLAY_HEADER, read_goreplay
from tapedeck.importers.har import read_har
from tapedeck.importers.json_yaml_stream import ParseEvent, find_list, json_events, read_list_items, yaml_events
from tapedeck.importers.normalize import normalize_exchange
from tapedeck.importers.vcr import read_cassette
from tapedeck.model.import_entry import ImportEntry, SkippedEntry
from tapedeck.model.limits import ENTRY_BYTES, IMPORT_BYTES

_READERS = {("log", "entries"): read_har, ("interactions",): read_cassette, (): read_cassette}
"""By where a JSON or YAML document keeps its list of entries."""

_FLOW_START = re.compile(rb"\d{1,12}:\d{1,12}:")
_SPLIT_ADVICE = "split the capture into smaller files"


class _Metered(io.RawIOBase):
    """Counts what is read, so that no reader needs a size check of its own."""

    def __init__(self, file: io.BufferedIOBase) -> None:
        self._file = file
        self._total = 0
        self.since_entry = 0

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        count = self._file.readinto1(buffer)
        self._total += count
        self.since_entry += count
        if self._total > IMPORT_BYTES:
            raise FileError(f"the file inflates past the limit of {IMPORT_BYTES >> 30} GiB", _SPLIT_ADVICE)
        if self.since_entry > ENTRY_BYTES:
            raise FileError(f"the entry is over the limit of {ENTRY_BYTES >> 20} MiB", "save the file without it")
        return count


def read_entries(path: Path) -> Generator[ImportEntry]:
    """Each entry of the file, in the file's order. An error names the file, and how far the reading got."""
    count = 0
    try:
        with ExitStack() as stack:
            meter = _Metered(_open(path, stack))
            for entry in _read(io.BufferedReader(meter, 2**16)):
                count += 1
                meter.since_entry = 0
                yield entry if isinstance(entry, SkippedEntry) else normalize_exchange(entry)
    except FileError as error:
        raise FileError(f"{_place(path, count)}: {error.message}", error.hint) from None
    except (EOFError, zlib.error, gzip.BadGzipFile):
        hint = "`gzip -dc FILE > OUT` gives the part that is intact"
        raise FileError(f"{_place(path, count)}: its gzip is damaged or cut short", hint) from None
    except OSError as error:
        raise FileError(f"{path}: {error.strerror}", "check the path and its permissions") from None


def _place(path: Path, count: int) -> str:
    return f"{path}, after entry {count}" if count else str(path)


def _open(path: Path, stack: ExitStack) -> io.BufferedIOBase:
    if path.stat().st_size > IMPORT_BYTES:
        raise FileError(f"the file is over the limit of {IMPORT_BYTES >> 30} GiB", _SPLIT_ADVICE)
    if not path.is_file():
        raise FileError("not a regular file", "name the files in a folder, and save a pipe to a file first")
    file = stack.enter_context(path.open("rb"))
    return stack.enter_context(gzip.GzipFile(fileobj=file)) if file.peek(2).startswith(b"\x1f\x8b") else file


def _read(file: "io.BufferedReader[_Metered]") -> Iterator[ImportEntry]:
    head = file.peek()
    if _FLOW_START.match(head):
        from tapedeck.mitm.flow_files import read_flows

        return read_flows(file)
    if GOREPLAY_HEADER.match(head):
        return read_goreplay(file)
    events = _events(file, head)
    place = find_list(events, _READERS)
    entries = read_list_items(events)
    first = [] if place else [next(entries, None)]  # a bare list could be anything
    if place is None or not all(isinstance(entry, dict) and "request" in entry for entry in first):
        hint = "import reads HAR, mitmproxy flow files, VCR.py cassettes and GoReplay files"
        raise FileError("not in a format that can be imported" if head.strip() else "the file is empty", hint)
    return _READERS[place](chain(first, entries))


def _events(file: BinaryIO, head: bytes) -> Iterator[ParseEvent]:
    encoding = json.detect_encoding(head)
    start = head.decode(encoding, "replace").lstrip()
    if start.startswith(("{", "[")):
        return json_events(io.TextIOWrapper(file, encoding, "surrogateescape"))
    return (
        yaml_events(file)
        if re.search(r"(?:^|\r)[- ]*[\"']?(interactions|request|response)\b", start, re.M)
        else iter(())
    )
