"""Flow files, as `mitmdump -w` writes them. Each flow is read alone, so that a bad one costs no other.

Importing this module imports mitmproxy, which is slow: do so only once a flow file has turned up.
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
    while prefix := _length_prefix(file):
        if not prefix.removesuffix(b":").isdigit():
            raise FileError(
                "no flow starts here", "a flow file is binary: an editor or a change of line ends breaks it"
            )
        length = int(prefix.removesuffix(b":")) + 1  # a type mark follows the data
        data = file.read(min(length, ENTRY_BYTES + 1))
        yield _entry(prefix + data) if len(data) == length else CUT_SHORT


def _length_prefix(file: BinaryIO) -> bytes:
    prefix = b""
    while len(prefix) < 13 and not prefix.endswith(b":") and (byte := file.read(1)):
        prefix = (prefix + byte).lstrip()
    return prefix


def _entry(record: bytes) -> ImportEntry:
    try:
        state: Any = tnetstring.loads(record)
        _check_version(state.get("version", state.get(b"version")))
        return _exchange(Flow.from_state(compat.migrate_flow(state)))
    except FileError:
        raise
    except Exception:  # mitmproxy raises whatever a bad value happens to cause, and quotes the value
        return SkippedEntry("a damaged flow")


def _check_version(found: int | list[int]) -> None:
    """Early formats took the number of the release that wrote them."""
    key = found if isinstance(found, int) else (int(found[0]), int(found[1]))
    if key == version.FLOW_FORMAT_VERSION or key in compat.converters:
        return
    ours = f"mitmproxy {version.VERSION}, which tapedeck uses, writes format {version.FLOW_FORMAT_VERSION}"
    if isinstance(key, int) and key > version.FLOW_FORMAT_VERSION:
        hint = "convert it with the mitmproxy that wrote it: mitmdump -n -r FILE --set hardump=flows.har"
        raise FileError(f"flow format {key} is too new: {ours}", hint)
    name = key if isinstance(key, int) else f"{key[0]}.{key[1]}"
    raise FileError(f"flow format {name} is too old: {ours} and cannot read it", "record the traffic again")


def _exchange(flow: Flow) -> ImportEntry:
    if not isinstance(flow, http.HTTPFlow):
        return NOT_HTTP
    request, response = flow.request, flow.response
    if response is None:
        return NO_RESPONSE
    reverse = isinstance(flow.client_conn.proxy_mode, ReverseMode)
    return Exchange(
        origin=_origin(request.scheme, request.host if reverse else request.pretty_host, request.port),
        request=decompress_message(Request(method=request.method, target=request.path, **_message(request))),
        response=decompress_message(Response(status=response.status_code, **_message(response))),
        started=float(request.timestamp_start),
        ended=float(response.timestamp_end or response.timestamp_start),
        via=_origin("https" if flow.client_conn.tls else "http", *flow.client_conn.sockname[:2]) if reverse else "",
    )


def _message(message: http.Message) -> dict[str, Any]:
    """mitmproxy keeps no content of a message that it streamed, or that broke off."""
    return {
        "headers": tuple((name.decode("latin-1"), value.decode("latin-1")) for name, value in message.headers.fields),
        "body": message.raw_content or b"",
        "flaw": "unknown" if message.raw_content is None else None,
    }


def _origin(scheme: str, host: str, port: int) -> str:
    host = host.removeprefix("::ffff:")
    return f"{scheme}://[{host}]:{port}" if ":" in host else f"{scheme}://{host}:{port}"
