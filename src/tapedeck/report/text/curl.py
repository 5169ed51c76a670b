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
from tapedeck.redact.replace.replace_values import SurrogateReplacer

_MARK = f"slot{secrets.token_hex(8)}"  # surrounds a variable's name; random, so that no recorded text has it
_VARIABLE = re.compile(rf"{_MARK}(\w+?){_MARK}")
_QUOTED_PART = re.compile(r"""'[^']*'|"'"|"\$(\w+)\"""")
_BASIC_LOGIN_PATH = ("header", "authorization", Layer("auth"), "basic", Layer("base64"))
_LEFT_TO_CURL = frozenset({"content-length", "content-encoding"})
_GLOB_OR_DOT_SEGMENT = re.compile(r"[\[\]{}]|/\.")  # curl would expand the one, and resolve the other
_COMPRESSION = re.compile("gzip|deflate|br|zstd")


def curl_line(live: Sanitized) -> str:
    marked = {text: _MARK + name + _MARK for text, name in _variable_names(live).items()}
    request = SurrogateReplacer(marked).replace_surrogates(live.request)
    login = _secret_login(request)
    target, query_flags = _split_query(request.target)
    argv = ["curl", *_method_flags(request)]
    if login:
        argv += ["-u", login]
    argv += _header_flags(request, has_login=bool(login))
    argv += query_flags
    if _GLOB_OR_DOT_SEGMENT.search(target):
        argv += ["-g", "--path-as-is"]
    pipe = ""
    if b"\0" in request.body or not _is_utf8(request.body):
        pipe = f"echo {base64.b64encode(request.body).decode()} | base64 -d | "
        argv += ["--data-binary", "@-"]
    else:
        argv += _body_flags(request)
    argv.append(live.origin + target)
    return pipe + " ".join(_quote_word(word) for word in argv)


def variables_in(line: str) -> list[str]:
    """The shell variables that a curl line needs."""
    names = [name for name in _QUOTED_PART.findall(line) if name]
    return list(dict.fromkeys(names))


def _variable_names(live: Sanitized) -> dict[str, str]:
    """The variable for each surrogate in the request. A value that the service handed out in this run is `LIVE_…`."""
    labels = {leaf.path: leaf.label for leaf in View(live.request).leaves}
    names: dict[str, str] = {}
    for surrogate in live.surrogates:
        if surrogate.side != "request" or surrogate.text in names:
            continue
        if surrogate.name:
            name = SECRET_PREFIX + surrogate.name
        else:
            label = labels.get(parse_address(surrogate.address), "") if surrogate.address else ""
            name = "_".join(["LIVE", *split_words(label)]).upper()
        if name in names.values():
            names[surrogate.text] = f"{name}_{len(names)}"
        else:
            names[surrogate.text] = re.sub(r"\W", "_", name)
    return names


def _secret_login(request: Request) -> str:
    """The `user:password` of Basic authentication if it holds a variable, which curl must then encode itself."""
    login = View(request).get(_BASIC_LOGIN_PATH)
    if isinstance(login, str) and _VARIABLE.search(login):
        return login
    return ""


def _method_flags(request: Request) -> list[str]:
    if request.method == "HEAD":
        return ["-I"]
    implied_method = "POST" if request.body else "GET"
    if request.method == implied_method:
        return []
    return ["-X", request.method]


def _header_flags(request: Request, *, has_login: bool) -> list[str]:
    argv = []
    if _COMPRESSION.search(request.header("accept-encoding")):
        argv.append("--compressed")
    for name, value in join_cookies(request.headers):
        if name.lower() in _LEFT_TO_CURL:
            continue
        if has_login and name.lower() == "authorization":
            continue
        if value:
            argv += ["-H", f"{name}: {_header_as_utf8(value)}"]
        else:
            argv += ["-H", f"{name};"]  # this is how curl is told to send an empty header
    if request.body and not request.header("content-type"):
        argv += ["-H", "Content-Type:"]  # otherwise curl would add that of a form
    return argv


def _split_query(target: str) -> tuple[str, list[str]]:
    """Move the parameters that hold a variable into `--url-query` flags, so that curl escapes their values."""
    path, _, query = target.partition("?")
    plain_fields = []
    flags = []
    for field in query.split("&"):
        if _value_is_variable(field):
            flags += ["--url-query", field]
        else:
            plain_fields.append(field)
    plain_query = "&".join(plain_fields)
    if plain_query:
        return f"{path}?{plain_query}", flags
    return path, flags


def _body_flags(request: Request) -> list[str]:
    text = request.body.decode()
    if not text:
        return []
    body = View(request).body
    is_form = body and body.format is FORM
    if not is_form or not _VARIABLE.search(text):
        return ["--data-raw", text]
    argv = []
    for field in text.split("&"):
        flag = "--data-urlencode" if _value_is_variable(field) else "--data-raw"
        argv += [flag, field]
    return argv


def _value_is_variable(field: str) -> bool:
    _, _, value = field.partition("=")
    return bool(_VARIABLE.fullmatch(value))


def _header_as_utf8(header: str) -> str:
    """Decode a header's bytes, which are held as Latin-1, as the UTF-8 that a shell passes on."""
    return header.encode("latin-1", "replace").decode(errors="surrogateescape")


def _is_utf8(data: bytes) -> bool:
    return data.decode(errors="ignore").encode() == data


def _quote_word(word: str) -> str:
    if not word:
        return "''"
    quoted = ""
    for position, piece in enumerate(_VARIABLE.split(word)):
        is_variable = position % 2 == 1  # the split gives text and names in turn
        if is_variable:
            quoted += f'"${piece}"'
        elif piece:
            quoted += _quote_text(piece)
    return quoted


def _quote_text(text: str) -> str:
    if text.isprintable():
        return shlex.quote(text)
    escaped = []
    for character in text:
        if character.isprintable() and character not in "\\'":
            escaped.append(character)
        else:
            escaped.append(_hex_escape(character))
    return f"$'{''.join(escaped)}'"


def _hex_escape(character: str) -> str:
    return "".join(f"\\x{byte:02x}" for byte in character.encode(errors="surrogateescape"))
