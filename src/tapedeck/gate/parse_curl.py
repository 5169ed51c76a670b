"""A request from the words of a curl command. Its host is dropped, since cases go only to the target."""

import base64
import re
import shlex
from argparse import ArgumentParser, Namespace
from collections.abc import Sequence
from os import fsencode
from pathlib import Path
from typing import NoReturn
from urllib.parse import quote, urlsplit

from tapedeck.errors import UsageError
from tapedeck.model.exchange import Request

_HINT = "give a URL or a path, with any of -X, -H, -d, --data-raw, --data-urlencode, --json, -u, -b, -A, -G and -I"
_TOKEN = re.compile(r"[\w!#$%&'*+.^`|~-]+", re.ASCII)
_WITHOUT_EFFECT = ("-s", "--silent", "-S", "--show-error", "-i", "--include", "-v", "--verbose", "-k", "--insecure",
                   "-g", "--globoff", "-f", "--fail", "--path-as-is", "--compressed")  # fmt: skip
_DATA = ("--data", "--data-raw", "--data-binary", "--data-urlencode", "--json")


class _Parser(ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise UsageError(f"the request: {message.partition(': ')[0]}", _HINT)  # the rest may quote a secret


def read_curl(words: Sequence[str]) -> Request:
    """The command may be one word, as it was pasted, or many."""
    given = _parser().parse_args(_split(words))
    if len(urls := [*given.urls, *given.url]) != 1:
        raise UsageError(f"the request needs one URL, and has {len(urls)}", _HINT)
    body, target = b"&".join(_data(*each) for each in given.data), _target(urls[0])
    if given.get and body:
        body, target = b"", target + ("&" if "?" in target else "?") + quote(body, safe="%&=+")
    method = given.request or ("HEAD" if given.head else "POST" if given.data and not given.get else "GET")
    if not _TOKEN.fullmatch(method):
        raise UsageError("the request: its method is not one word", _HINT)
    return Request(method=method.upper(), target=target, headers=_headers(given), body=body)


def _parser() -> _Parser:
    parser = _Parser(add_help=False, allow_abbrev=False)
    parser.set_defaults(data=[])
    parser.add_argument("urls", nargs="*")
    parser.add_argument("--url", action="append", default=[])
    parser.add_argument("-H", "--header", action="append", default=[])
    for flags in (("-X", "--request"), ("-u", "--user"), ("-b", "--cookie"), ("-A", "--user-agent")):
        parser.add_argument(*flags)
    for flag in _DATA:
        flags_of_data = (flag, *["-d"] * (flag == "--data"))
        parser.add_argument(*flags_of_data, dest="data", action="append", type=lambda text, flag=flag: (flag, text))  # type: ignore[misc]
    parser.add_argument("-G", "--get", action="store_true")
    parser.add_argument("-I", "--head", action="store_true")
    parser.add_argument(*_WITHOUT_EFFECT, action="store_true")
    return parser


def _split(words: Sequence[str]) -> list[str]:
    try:
        split = shlex.split(re.sub(r"\\\r?\n", " ", words[0])) if len(words) == 1 else list(words)
    except ValueError as error:
        raise UsageError(f"the request: {str(error).lower()}", _HINT) from None
    return split[1:] if split[:1] == ["curl"] else split


def _target(url: str) -> str:
    try:
        parts = urlsplit(url if "://" in url.partition("?")[0] else f"//{'host' * url.startswith('/')}{url}")
    except ValueError:
        raise UsageError("the request: its URL does not parse", _HINT) from None
    if parts.username:
        raise UsageError("the request: its URL holds a login", "give it with -u USER:PASSWORD")
    target = (parts.path or "/") + (f"?{parts.query}" if parts.query else "")
    return re.sub(r"[^!-~]+", lambda odd: quote(fsencode(odd[0])), target)


def _data(flag: str, text: str) -> bytes:
    if flag == "--data-urlencode":
        name, equals, value = text.partition("=") if "=" in text else ("", "", text)
        return fsencode(name + equals * bool(name) + quote(fsencode(value), safe=""))
    if flag == "--data-raw" or not text.startswith("@"):
        return fsencode(text)
    data = Path(text[1:]).read_bytes()
    return re.sub(rb"[\r\n]", b"", data) if flag == "--data" else data


def _headers(given: Namespace) -> tuple[tuple[str, str], ...]:
    is_json = any(flag == "--json" for flag, _ in given.data)
    form = "application/x-www-form-urlencoded" if given.data and not given.get else None
    implied = {
        "Content-Type": "application/json" if is_json else form,
        "Accept": "application/json" if is_json else None,
        "Authorization": given.user and "Basic " + base64.b64encode(fsencode(given.user)).decode(),
        "Cookie": given.cookie,
        "User-Agent": given.user_agent,
    }
    own = list(map(_header, given.header))
    named = {name.lower() for name, _ in own} | {"host", "content-length"}
    lines = [
        *own,
        *(_header(f"{name}: {value}") for name, value in implied.items() if value and name.lower() not in named),
    ]
    return tuple((name, value) for name, value in lines if value and name.lower() not in ("host", "content-length"))


def _header(line: str) -> tuple[str, str]:
    name, colon, value = fsencode(line).decode("latin-1").partition(":")
    if not colon or not _TOKEN.fullmatch(name) or re.search(r"[\r\n\0]", value):
        raise UsageError('the request: a header must read "Name: value", on one line', _HINT)
    return name, value.strip(" \t")
