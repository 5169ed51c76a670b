"""Parse a curl command into a request. Its host is dropped, since cases go only to the target."""

import re
import shlex
from argparse import ArgumentParser, Namespace
from collections.abc import Sequence
from os import fsencode
from pathlib import Path
from typing import NoReturn
from urllib.parse import quote, urlsplit

from tapedeck.content.headers import HTTP_TOKEN, basic_authorization
from tapedeck.errors import UsageError
from tapedeck.model.exchange import Request

_HINT = "give a URL or a path, with any of -X, -H, -d, --data-raw, --data-urlencode, --json, -u, -b, -A, -G and -I"
_IGNORED_FLAGS = ("-s", "--silent", "-S", "--show-error", "-i", "--include", "-v", "--verbose", "-k", "--insecure",
                   "-g", "--globoff", "-f", "--fail", "--path-as-is", "--compressed")  # fmt: skip
_DATA_FLAGS = ("--data", "--data-raw", "--data-binary", "--data-urlencode", "--json")


class _Parser(ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise UsageError(f"the request: {message.partition(': ')[0]}", _HINT)  # the rest may quote a secret


def read_curl(words: Sequence[str]) -> Request:
    """Parse a command that is given as one pasted string, or as separate words."""
    given = _make_parser().parse_args(_split_words(words))
    if len(urls := [*given.urls, *given.url]) != 1:
        raise UsageError(f"the request needs one URL, and has {len(urls)}", _HINT)
    if given.cookie and "=" not in given.cookie:
        raise UsageError("the request: -b names a file of cookies", "give the cookies themselves: -b 'NAME=VALUE'")
    body, target = _join_data(given.data), _request_target(urls[0])
    if given.get and body:
        body, target = b"", target + ("&" if "?" in target else "?") + quote(body, safe="%&=+")
    method = given.request or ("HEAD" if given.head else "POST" if given.data and not given.get else "GET")
    if not re.fullmatch(HTTP_TOKEN, method):
        raise UsageError("the request: its method is not one word", _HINT)
    return Request(method=method.upper(), target=target, headers=_request_headers(given), body=body)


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
        parser.add_argument(*names, dest="data", action="append", type=lambda text, flag=flag: (flag, text))  # type: ignore[misc]
    parser.add_argument("-G", "--get", action="store_true")
    parser.add_argument("-I", "--head", action="store_true")
    parser.add_argument(*_IGNORED_FLAGS, action="store_true")
    return parser


def _split_words(words: Sequence[str]) -> list[str]:
    try:
        split = shlex.split(re.sub(r"\\\r?\n", " ", words[0])) if len(words) == 1 else list(words)
    except ValueError as error:
        raise UsageError(f"the request: {str(error).lower()}", _HINT) from None
    return split[1:] if split[:1] == ["curl"] else split


def _request_target(url: str) -> str:
    if "://" not in url.partition("?")[0]:
        url = f"//host{url}" if url.startswith("/") else f"//{url}"
    try:
        parts = urlsplit(url)
    except ValueError:
        raise UsageError("the request: its URL does not parse", _HINT) from None
    if parts.username:
        raise UsageError("the request: its URL holds a login", "give it with -u USER:PASSWORD")
    target = (parts.path or "/") + (f"?{parts.query}" if parts.query else "")
    return re.sub(r"[^!-~]+", lambda unsafe: quote(fsencode(unsafe[0])), target)


def _join_data(pieces: Sequence[tuple[str, str]]) -> bytes:
    """Join the values of the data flags as curl does: with `&`, except that `--json` continues the piece before."""
    body = b""
    for flag, text in pieces:
        body += (b"&" if body and flag != "--json" else b"") + _encode_data(flag, text)
    return body


def _encode_data(flag: str, text: str) -> bytes:
    if flag == "--data-urlencode":
        sign = "=" if "=" in text else "@"
        name, value = text.split(sign, 1) if sign in text else ("", text)
        data = Path(value).read_bytes() if sign == "@" and sign in text else fsencode(value)
        return fsencode((f"{name}=" if name else "") + quote(data, safe=""))
    if flag == "--data-raw" or not text.startswith("@"):
        return fsencode(text)
    data = Path(text[1:]).read_bytes()
    return re.sub(rb"[\r\n]", b"", data) if flag == "--data" else data


def _request_headers(given: Namespace) -> tuple[tuple[str, str], ...]:
    is_json = any(flag == "--json" for flag, _ in given.data)
    form = "application/x-www-form-urlencoded" if given.data and not given.get else None
    implied = {
        "Content-Type": "application/json" if is_json else form,
        "Accept": "application/json" if is_json else None,
        "Authorization": given.user and basic_authorization(fsencode(given.user)),
        "Cookie": given.cookie,
        "User-Agent": given.user_agent,
    }
    own = list(map(_parse_header, given.header))
    named = {name.lower() for name, _ in own}
    lines = own + [_parse_header(f"{name}: {v}") for name, v in implied.items() if v and name.lower() not in named]
    return tuple((name, value) for name, value in lines if value and name.lower() not in ("host", "content-length"))


def _parse_header(line: str) -> tuple[str, str]:
    name, colon, value = fsencode(line).decode("latin-1").partition(":")
    if not colon or not re.fullmatch(HTTP_TOKEN, name) or re.search(r"[\r\n\0]", value):
        raise UsageError('the request: a header must read "Name: value", on one line', _HINT)
    return name, value.strip(" \t")
