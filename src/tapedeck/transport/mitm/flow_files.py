"""Read the flow files that `mitmdump -w` writes. Each flow is parsed separately, so a damaged one affects no other.

This module imports mitmproxy, which is slow, so import it only when there is a flow file to read.
"""

from collections.abc import Iterator
from typing import Any, BinaryIO

from mitmproxy import http, version
from mitmproxy.flow import Flow
from mitmproxy.io import compat, tnetstring
from msgspec.structs import replace

from tapedeck.content.compression import decompress_message
from tapedeck.errors import FileError
from tapedeck.model.capture_events import CUT_SHORT, NO_RESPONSE, NOT_HTTP, ImportEntry, SkippedEntry
from tapedeck.model.limits import ENTRY_BYTES
from tapedeck.transport.mitm.messages import exchange_of_saved_flow

_MAX_PREFIX_BYTES = 13
"""A flow begins with its length, for which mitmproxy allows twelve digits, and a colon."""


def read_flows(file: BinaryIO) -> Iterator[ImportEntry]:
    while prefix := _read_length_prefix(file):
        digits = prefix.removesuffix(b":")
        if not digits.isdigit():
            hint = "a flow file is binary: an editor or a change of line ends breaks it"
            raise FileError("no flow starts here", hint)
        length = int(digits) + 1  # a type mark follows the data
        data = file.read(min(length, ENTRY_BYTES + 1))
        if len(data) == length:
            yield _parse_flow(prefix + data)
        else:
            yield CUT_SHORT


def _read_length_prefix(file: BinaryIO) -> bytes:
    prefix = b""
    while len(prefix) < _MAX_PREFIX_BYTES and not prefix.endswith(b":"):
        byte = file.read(1)
        if not byte:
            break
        prefix = (prefix + byte).lstrip()
    return prefix


def _parse_flow(record: bytes) -> ImportEntry:
    try:
        state: Any = tnetstring.loads(record)
        _check_version(state.get("version", state.get(b"version")))
        flow = Flow.from_state(compat.migrate_flow(state))
        return _to_exchange(flow)
    except FileError:
        raise
    except Exception:  # mitmproxy raises whatever a bad value happens to cause, and quotes the value
        return SkippedEntry("a damaged flow")


def _check_version(stored: int | list[int]) -> None:
    """Refuse a format that mitmproxy cannot migrate. Early formats are numbered by the release that wrote them."""
    key: int | tuple[int, int]
    if isinstance(stored, int):
        key = stored
        name = str(stored)
    else:
        major = int(stored[0])
        minor = int(stored[1])
        key = (major, minor)
        name = f"{major}.{minor}"
    if key == version.FLOW_FORMAT_VERSION or key in compat.converters:
        return
    supported = f"mitmproxy {version.VERSION}, which tapedeck uses, writes format {version.FLOW_FORMAT_VERSION}"
    if isinstance(key, int) and key > version.FLOW_FORMAT_VERSION:
        hint = "convert it with the mitmproxy that wrote it: mitmdump -n -r FILE --set hardump=flows.har"
        raise FileError(f"flow format {name} is too new: {supported}", hint)
    raise FileError(f"flow format {name} is too old: {supported} and cannot read it", "record the traffic again")


def _to_exchange(flow: Flow) -> ImportEntry:
    if not isinstance(flow, http.HTTPFlow):
        return NOT_HTTP
    if flow.response is None:
        return NO_RESPONSE
    raw = exchange_of_saved_flow(flow)
    return replace(raw, request=decompress_message(raw.request), response=decompress_message(raw.response))
