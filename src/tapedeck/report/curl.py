"""A curl line for a live request. Its secrets are shell variables, and all else is quoted text."""

import base64
import re
import secrets
import shlex

from tapedeck.content.address import Layer, parse_address
from tapedeck.content.formats.url import FORM
from tapedeck.content.headers import join_cookies
from tapedeck.content.names_and_ids import split_words
from tapedeck.content.view import View
from tapedeck.model.exchange import Request, Sanitized
from tapedeck.model.suite import SECRET_PREFIX
from tapedeck.redact.replace_values import SurrogateReplacer

_MARK = f"slot{secrets.token_hex(8)}"  # surrounds a variable's name; random, so that no recorded text has it
_VARIABLE = re.compile(rf"{_MARK}(\w+?){_MARK}")
_QUOTED_PART = re.compile(r"""'[^']*'|"'"|"\$(\w+)\"""")
_BASIC_LOGIN_PATH = ("header", "authorization", Layer("auth"), "basic", Layer("base64"))
_LEFT_TO_CURL = frozenset({"content-length", "content-encoding"})


def curl_line(live: Sanitized) -> str:
    marked = {text: _MARK + name + _MARK for text, name in _variable_names(live).items()}
    request = SurrogateReplacer(marked).replace_surrogates(live.request)
    login = View(request).get(_BASIC_LOGIN_PATH)
    has_login = isinstance(login, str) and bool(_VARIABLE.search(login))
    target, fields = _split_query(request.target)
    argv = [
        "curl",
        *_method_flags(request),
        *(["-u", login] if has_login else []),
        *_header_flags(request, has_login),
        *fields,
    ]
    argv += ["-g", "--path-as-is"] if re.search(r"[\[\]{}]|/\.", target) else []
    if b"\0" in request.body or not _is_utf8(request.body):
        pipe = f"echo {base64.b64encode(request.body).decode()} | base64 -d | "
        return pipe + " ".join(map(_quote_word, [*argv, "--data-binary", "@-", live.origin + target]))
    return " ".join(map(_quote_word, [*argv, *_body_flags(request), live.origin + target]))


def variables_in(line: str) -> list[str]:
    """The shell variables that a curl line needs."""
    return list(dict.fromkeys(filter(None, _QUOTED_PART.findall(line))))


def _variable_names(live: Sanitized) -> dict[str, str]:
    """The variable for each surrogate in the request. A value that the service handed out in this run is `LIVE_…`."""
    labels = {leaf.path: leaf.label for leaf in View(live.request).leaves}
    found: dict[str, str] = {}
    for each in live.surrogates:
        if each.side == "request" and each.text not in found:
            label = labels.get(parse_address(each.address), "") if each.address else ""
            name = SECRET_PREFIX + each.name if each.name else "_".join(["LIVE", *split_words(label)]).upper()
            found[each.text] = f"{name}_{len(found)}" if name in found.values() else re.sub(r"\W", "_", name)
    return found


def _method_flags(request: Request) -> list[str]:
    if request.method == "HEAD":
        return ["-I"]
    return [] if request.method == ("POST" if request.body else "GET") else ["-X", request.method]


def _header_flags(request: Request, has_login: bool) -> list[str]:
    argv = ["--compressed"] if re.search("gzip|deflate|br|zstd", request.header("accept-encoding")) else []
    for name, value in join_cookies(request.headers):
        if name.lower() not in _LEFT_TO_CURL and not (has_login and name.lower() == "authorization"):
            argv += ["-H", f"{name}: {_header_as_utf8(value)}" if value else f"{name};"]
    return argv + (["-H", "Content-Type:"] if request.body and not request.header("content-type") else [])


def _split_query(target: str) -> tuple[str, list[str]]:
    """Move the parameters that hold a variable into `--url-query` flags, so that curl escapes their values."""
    path, mark, query = target.partition("?")
    secret = [field for field in query.split("&") if _VARIABLE.fullmatch(field.partition("=")[2])]
    plain = "&".join(field for field in query.split("&") if field not in secret)
    return path + (mark + plain if plain else ""), [word for field in secret for word in ("--url-query", field)]


def _body_flags(request: Request) -> list[str]:
    body, text = View(request).body, request.body.decode()
    if body and body.format is FORM and _VARIABLE.search(text):
        flags = (
            ("--data-urlencode" if _VARIABLE.fullmatch(f.partition("=")[2]) else "--data-raw", f)
            for f in text.split("&")
        )
        return [word for pair in flags for word in pair]
    return ["--data-raw", text] if text else []


def _header_as_utf8(header: str) -> str:
    """Decode a header's bytes, which are held as Latin-1, as the UTF-8 that a shell passes on."""
    return header.encode("latin-1", "replace").decode(errors="surrogateescape")


def _is_utf8(data: bytes) -> bool:
    return data.decode(errors="ignore").encode() == data


def _quote_word(word: str) -> str:
    pieces = _VARIABLE.split(word)
    return "".join(f'"${piece}"' if n % 2 else _quote_text(piece) for n, piece in enumerate(pieces) if piece) or "''"


def _quote_text(text: str) -> str:
    if text.isprintable():
        return shlex.quote(text)
    escaped = (c if c.isprintable() and c not in "\\'" else _hex_escape(c) for c in text)
    return f"$'{''.join(escaped)}'"


def _hex_escape(character: str) -> str:
    return "".join(f"\\x{byte:02x}" for byte in character.encode(errors="surrogateescape"))
