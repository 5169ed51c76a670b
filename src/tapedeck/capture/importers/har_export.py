"""Write a tape as HAR 1.2, one entry at a time.

A response body that is not UTF-8 text is base64. HAR has no base64 for requests, so there it is Latin-1 text with
`"_encoding": "latin-1"`. The mark of a body that is not whole is in `_flaw`. Import reads both fields back. Client
labels, a reverse proxy's address, and a `Content-Encoding` that mitmproxy cannot apply are left out.
"""

import base64
from datetime import UTC, datetime
from http.client import responses
from importlib.metadata import version
from pathlib import Path
from typing import Any
from urllib.parse import parse_qsl

import msgspec

from tapedeck.errors import FileError
from tapedeck.files import atomic_write
from tapedeck.model.exchange import Message, Request, Response, Sanitized
from tapedeck.model.progress import Progress, Work
from tapedeck.results.tapes import HarExportResult
from tapedeck.storage.tape.file import Tape

_PORTABLE_CODINGS = ("identity", "gzip", "deflate", "br", "zstd")


def export_har(tape: Tape, path: Path, *, force: bool = False) -> Work[HarExportResult]:
    if path.resolve() == tape.path.resolve():
        raise FileError(f"{path}: this is the tape itself", "give the HAR another name")
    if path.is_file() and not force:
        raise FileError(f"{path}: this file exists", "pass --force to replace it")
    creator = msgspec.json.encode({"name": "tapedeck", "version": version("tapedeck-http")})
    exported = 0
    withheld = 0
    with atomic_write(path) as file:
        file.write(b'{"log":{"version":"1.2","creator":%s,"entries":[' % creator)
        for exchange in tape:
            if exchange.response.status == 0:
                withheld += 1
                continue
            separator = b",\n" if exported else b"\n"
            file.write(separator + msgspec.json.encode(_har_entry(exchange)))
            exported += 1
            yield Progress("exporting", exported)
        file.write(b"\n]}}\n")
    return HarExportResult(exported, withheld)


def _har_entry(exchange: Sanitized) -> dict[str, Any]:
    seconds = max(exchange.ended - exchange.started, 0)
    milliseconds = round(seconds * 1000, 3)
    return {
        "startedDateTime": datetime.fromtimestamp(exchange.started, UTC).isoformat(timespec="microseconds"),
        "time": milliseconds,
        "request": _har_request(exchange.request, exchange.origin),
        "response": _har_response(exchange.response),
        "cache": {},
        "timings": {"send": 0, "wait": milliseconds, "receive": 0},
    }


def _har_request(request: Request, origin: str) -> dict[str, Any]:
    target = "/"
    if request.target.startswith("/"):
        target = _utf8_if_valid(request.target)
    _path, _, query = target.partition("?")
    parameters = parse_qsl(query, keep_blank_values=True)
    har = _common_fields(request) | {
        "method": request.method,
        "url": origin + target,
        "queryString": [{"name": name, "value": value} for name, value in parameters],
    }
    if request.body or request.flaw:
        # HAR has no base64 for a request. Latin-1 loses no byte, and is how mitmproxy reads a text without a charset.
        encoding = "utf-8" if _is_plain_text(request) else "latin-1"
        har["postData"] = _content_fields(request) | {"text": request.body.decode(encoding), "_encoding": encoding}
    return har


def _har_response(response: Response) -> dict[str, Any]:
    content = _content_fields(response) | {"size": len(response.body)}
    if _is_plain_text(response):
        content["text"] = response.body.decode()
    else:
        content["text"] = base64.b64encode(response.body).decode()
        content["encoding"] = "base64"
    return _common_fields(response) | {
        "status": response.status,
        "statusText": responses.get(response.status, ""),
        "content": content,
        "redirectURL": _utf8_if_valid(response.header("location")),
    }


def _common_fields(message: Message) -> dict[str, Any]:
    """The HAR fields that requests and responses share."""
    return {
        "httpVersion": "HTTP/1.1",
        "cookies": [],
        "headers": _har_headers(message),
        "headersSize": -1,
        "bodySize": len(message.body),
    }


def _har_headers(message: Message) -> list[dict[str, str]]:
    """A `Content-Encoding` that mitmproxy cannot apply to the text is dropped, since it would refuse the whole file."""
    codings = [value.lower() for name, value in message.headers if name.lower() == "content-encoding"]
    is_portable = len(codings) == 1 and codings[0] in _PORTABLE_CODINGS
    headers = []
    for name, value in message.headers:
        if is_portable or name.lower() != "content-encoding":
            headers.append({"name": name, "value": _utf8_if_valid(value)})
    return headers


def _content_fields(message: Message) -> dict[str, Any]:
    fields = {"mimeType": _utf8_if_valid(message.header("content-type"))}
    if message.flaw:
        fields["_flaw"] = message.flaw
        fields["comment"] = f"The body is {message.flaw}."
    return fields


def _is_plain_text(message: Message) -> bool:
    """Whether every reader will turn the text back into the same bytes."""
    content_type = message.header("content-type").lower()
    text = message.body.decode(errors="replace")
    if "\0" in text or "\ufffd" in text:
        return False
    if "charset" in content_type and "utf-8" not in content_type:
        return False
    return text.isascii() or "json" in content_type or "utf-8" in content_type


def _utf8_if_valid(latin1: str) -> str:
    """Reinterpret bytes that are held as Latin-1 text as UTF-8, if they are valid UTF-8."""
    try:
        return latin1.encode("latin-1").decode()
    except UnicodeError:
        return latin1
