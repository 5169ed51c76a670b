"""Read the flow files that `mitmdump -w` writes. Each flow is parsed separately, so a damaged one affects no other.

This module imports mitmproxy, which is slow, so import it only when there is a flow file to read.
"""

from collections.abc import Iterator
from typing import Any, BinaryIO

from mitmproxy import http, version
from mitmproxy.flow import Flow
from mitmproxy.io import compat, tnetstring
from mitmproxy.proxy.mode_specs import ReverseMode

from tapedeck.content.compression import decompress_message
from tapedeck.errors import FileError
from tapedeck.model.exchange import Exchange, Request, Response
from tapedeck.model.import_entry import CUT_SHORT, NO_RESPONSE, NOT_HTTP, ImportEntry, SkippedEntry
from tapedeck.model.limits import ENTRY_BYTES


def read_flows(file: BinaryIO) -> Iterator[ImportEntry]:
    while prefix := _read_length_prefix(file):
        if not prefix.removesuffix(b":").isdigit():
            hint = "a flow file is binary: an editor or a change of line ends breaks it"
            raise FileError("no flow starts here", hint)
        length = int(prefix.removesuffix(b":")) + 1  # a type mark follows the data
        data = file.read(min(length, ENTRY_BYTES + 1))
        yield _parse_flow(prefix + data) if len(data) == length else CUT_SHORT


def _read_length_prefix(file: BinaryIO) -> bytes:
    prefix = b""
    while len(prefix) < 13 and not prefix.endswith(b":") and (byte := file.read(1)):
        prefix = (prefix + byte).lstrip()
    return prefix


def _parse_flow(record: bytes) -> ImportEntry:
    try:
        state: Any = tnetstring.loads(record)
        _check_version(state.get("version", state.get(b"version")))
        return _to_exchange(Flow.from_state(compat.migrate_flow(state)))
    except FileError:
        raise
    except Exception:  # mitmproxy raises whatever a bad value happens to cause, and quotes the value
        return SkippedEntry("a damaged flow")


def _check_version(found: int | list[int]) -> None:
    """Refuse a format that mitmproxy cannot migrate. Early formats are numbered by the release that wrote them."""
    key = found if isinstance(found, int) else (int(found[0]), int(found[1]))
    if key == version.FLOW_FORMAT_VERSION or key in compat.converters:
        return
    supported = f"mitmproxy {version.VERSION}, which tapedeck uses, writes format {version.FLOW_FORMAT_VERSION}"
    if isinstance(key, int) and key > version.FLOW_FORMAT_VERSION:
        hint = "convert it with the mitmproxy that wrote it: mitmdump -n -r FILE --set hardump=flows.har"
        raise FileError(f"flow format {key} is too new: {supported}", hint)
    name = key if isinstance(key, int) else f"{key[0]}.{key[1]}"
    raise FileError(f"flow format {name} is too old: {supported} and cannot read it", "record the traffic again")


def _to_exchange(flow: Flow) -> ImportEntry:
    if not isinstance(flow, http.HTTPFlow):
        return NOT_HTTP
    request, response = flow.request, flow.response
    if response is None:
        return NO_RESPONSE
    reverse = isinstance(flow.client_conn.proxy_mode, ReverseMode)
    return Exchange(
        origin=_origin(request.scheme, request.host if reverse else request.pretty_host, request.port),
        request=decompress_message(Request(method=request.method, target=request.path, **_message_fields(request))),
        response=decompress_message(Response(status=response.status_code, **_message_fields(response))),
        started=float(request.timestamp_start),
        ended=float(response.timestamp_end or response.timestamp_start),
        via=_origin("https" if flow.client_conn.tls else "http", *flow.client_conn.sockname[:2]) if reverse else "",
    )


def _message_fields(message: http.Message) -> dict[str, Any]:
    """mitmproxy keeps no content of a message that it streamed, or that broke off."""
    return {
        "headers": tuple((name.decode("latin-1"), value.decode("latin-1")) for name, value in message.headers.fields),
        "body": message.raw_content or b"",
        "flaw": "unknown" if message.raw_content is None else None,
    }


def _origin(scheme: str, host: str, port: int) -> str:
    host = host.removeprefix("::ffff:")
    return f"{scheme}://[{host}]:{port}" if ":" in host else f"{scheme}://{host}:{port}"
