"""Parse a curl command into a request. Its host is dropped, since cases go only to the target."""

import re
import shlex
from argparse import ArgumentParser, Namespace
from collections.abc import Sequence
from functools import partial
from os import fsencode
from pathlib import Path
from typing import NamedTuple, NoReturn
from urllib.parse import quote, urlsplit

from tapedeck.content.headers import HTTP_TOKEN, basic_authorization
from tapedeck.errors import UsageError
from tapedeck.model.exchange import Request

_HINT = "give a URL or a path, with any of -X, -H, -d, --data-raw, --data-urlencode, --json, -u, -b, -A, -G and -I"
_IGNORED_FLAGS = ("-s", "--silent", "-S", "--show-error", "-i", "--include", "-v", "--verbose", "-k", "--insecure",
                   "-g", "--globoff", "-f", "--fail", "--path-as-is", "--compressed")  # fmt: skip
_DATA_FLAGS = ("--data", "--data-raw", "--data-binary", "--data-urlencode", "--json")


class _DataPiece(NamedTuple):
    flag: str
    text: str


class _Parser(ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise UsageError(f"the request: {message.partition(': ')[0]}", _HINT)  # the rest may quote a secret


def read_curl(words: Sequence[str]) -> Request:
    """Parse a command that is given as one pasted string, or as separate words."""
    given = _make_parser().parse_args(_split_words(words))
    urls = [*given.urls, *given.url]
    if len(urls) != 1:
        raise UsageError(f"the request needs one URL, and has {len(urls)}", _HINT)
    if given.cookie and "=" not in given.cookie:
        raise UsageError("the request: -b names a file of cookies", "give the cookies themselves: -b 'NAME=VALUE'")
    body = _join_data(given.data)
    target = _request_target(urls[0])
    if given.get and body:
        separator = "&" if "?" in target else "?"
        target += separator + quote(body, safe="%&=+")
        body = b""
    method = given.request or _implied_method(given)
    if not re.fullmatch(HTTP_TOKEN, method):
        raise UsageError("the request: its method is not one word", _HINT)
    return Request(method=method.upper(), target=target, headers=_request_headers(given), body=body)


def _implied_method(given: Namespace) -> str:
    if given.head:
        return "HEAD"
    if given.data and not given.get:
        return "POST"
    return "GET"


def _make_parser() -> _Parser:
    parser = _Parser(add_help=False, allow_abbrev=False)
    parser.set_defaults(data=[])
    parser.add_argument("urls", nargs="*")
    parser.add_argument("--url", action="append", default=[])
    parser.add_argument("-H", "--header", action="append", default=[])
    for flags in (("-X", "--request"), ("-u", "--user"), ("-b", "--cookie"), ("-A", "--user-agent")):
        parser.add_argument(*flags)
    for flag in _DATA_FLAGS:
        names = (flag, "-d") if flag == "--data" else (flag,)
        parser.add_argument(*names, dest="data", action="append", type=partial(_DataPiece, flag))
    parser.add_argument("-G", "--get", action="store_true")
    parser.add_argument("-I", "--head", action="store_true")
    parser.add_argument(*_IGNORED_FLAGS, action="store_true")
    return parser


def _split_words(words: Sequence[str]) -> list[str]:
    if len(words) == 1:
        one_line = re.sub(r"\\\r?\n", " ", words[0])
        try:
            words = shlex.split(one_line)
        except ValueError as error:
            raise UsageError(f"the request: {str(error).lower()}", _HINT) from None
    if words and words[0] == "curl":
        words = words[1:]
    return list(words)


def _request_target(url: str) -> str:
    before_query = url.partition("?")[0]
    if "://" not in before_query:
        url = f"//host{url}" if url.startswith("/") else f"//{url}"
    try:
        parts = urlsplit(url)
    except ValueError:
        raise UsageError("the request: its URL does not parse", _HINT) from None
    if parts.username:
        raise UsageError("the request: its URL holds a login", "give it with -u USER:PASSWORD")
    target = parts.path or "/"
    if parts.query:
        target += f"?{parts.query}"
    return re.sub(r"[^!-~]+", lambda unsafe: quote(fsencode(unsafe[0])), target)


def _join_data(pieces: Sequence[_DataPiece]) -> bytes:
    """Join the values of the data flags as curl does: with `&`, except that `--json` continues the piece before."""
    body = b""
    for piece in pieces:
        if body and piece.flag != "--json":
            body += b"&"
        body += _encode_data(piece.flag, piece.text)
    return body


def _encode_data(flag: str, text: str) -> bytes:
    if flag == "--data-urlencode":
        return _urlencode_data(text)
    if flag == "--data-raw" or not text.startswith("@"):
        return fsencode(text)
    data = Path(text.removeprefix("@")).read_bytes()
    if flag == "--data":
        return re.sub(rb"[\r\n]", b"", data)
    return data


def _urlencode_data(text: str) -> bytes:
    """Encode `NAME=CONTENT`, `NAME@FILE` or bare content. The name may be empty."""
    if "=" in text:
        name, content = text.split("=", 1)
        data = fsencode(content)
    elif "@" in text:
        name, file = text.split("@", 1)
        data = Path(file).read_bytes()
    else:
        name = ""
        data = fsencode(text)
    encoded = quote(data, safe="")
    if name:
        encoded = f"{name}={encoded}"
    return fsencode(encoded)


def _request_headers(given: Namespace) -> tuple[tuple[str, str], ...]:
    """The headers of `-H`, and then those that other flags imply. An empty value removes a header."""
    headers = [_parse_header(line) for line in given.header]
    named = {name.lower() for name, _ in headers}
    for name, value in _implied_headers(given).items():
        if name.lower() not in named:
            headers.append(_parse_header(f"{name}: {value}"))
    kept = []
    for name, value in headers:
        if value and name.lower() not in ("host", "content-length"):
            kept.append((name, value))
    return tuple(kept)


def _implied_headers(given: Namespace) -> dict[str, str]:
    headers = {}
    if any(piece.flag == "--json" for piece in given.data):
        headers["Content-Type"] = "application/json"
        headers["Accept"] = "application/json"
    elif given.data and not given.get:
        headers["Content-Type"] = "application/x-www-form-urlencoded"
    if given.user:
        headers["Authorization"] = basic_authorization(fsencode(given.user))
    if given.cookie:
        headers["Cookie"] = given.cookie
    if given.user_agent:
        headers["User-Agent"] = given.user_agent
    return headers


def _parse_header(line: str) -> tuple[str, str]:
    name, colon, value = fsencode(line).decode("latin-1").partition(":")
    if not colon or not re.fullmatch(HTTP_TOKEN, name) or re.search(r"[\r\n\0]", value):
        raise UsageError('the request: a header must read "Name: value", on one line', _HINT)
    return name, value.strip(" \t")
