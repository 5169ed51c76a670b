"""Structured header values: cookies, parameters, links, comma-separated lists and credentials."""

import re
from collections.abc import Iterator
from functools import partial

from tapedeck.content.formats import base64
from tapedeck.content.value_tree import ContentFormat, ParsedText, Span, Value, group_fields

_COOKIE_PAIR = re.compile(r'\s*+(?:((?:\s*+[^=;\s]++)*+)\s*+=\s*+)?(?:"([^";]*)"\s*(?=;|$)|([^;]*[^;\s])?)\s*(?:;|$)')
_PARAMETER = re.compile(r';\s*([^=;,\s]+)(?:\s*=\s*(?:"((?:[^"\\]|\\.)*)"|([^;]*[^;\s])?))?')
_LINK = re.compile(r'<(?P<url>[^<>]*)>(?P<parameters>(?:[^,"<]|"[^"]*")*)')
_ITEM = re.compile(r'(?=[^,\s])(?:[^,"]|"[^"]*")+')
_SPACED_SEPARATOR = re.compile(r"(?:(?<!\s)\s++)?([;=])\s*+")
_AUTH_PARAMETER = re.compile(r'([\w-]++)=(?:"([^"]*+)"|([^\s,"=][^\s,"]*+))')
_AUTH_PARAMETERS = re.compile(rf"(?:{_AUTH_PARAMETER.pattern}(?:, *+|$))++")
_SIGNATURE_METADATA = frozenset({
    "algorithm", "created", "expires", "headers", "nc", "qop", "realm", "signedheaders", "ts", "uri", "username",
    "oauth_callback", "oauth_signature_method", "oauth_timestamp", "oauth_version",
})  # fmt: skip
_CASELESS_PARAMETERS = ("charset", "samesite", "domain", "no-cache", "private")

# The groups that the patterns for a cookie and for a parameter share.
_NAME = 1
_QUOTED_VALUE = 2
_BARE_VALUE = 3


def _matched_value(match: re.Match[str]) -> tuple[str, int, int]:
    """The quoted or bare value, with its start and end. A missing value is empty, and lies at the end of the match."""
    for group in (_QUOTED_VALUE, _BARE_VALUE):
        if match[group] is not None:
            return match[group], match.start(group), match.end(group)
    return "", match.end(), match.end()


def _cookie(match: re.Match[str], steps: tuple[int, ...], spans: list[Span]) -> dict[str, Value]:
    value, start, end = _matched_value(match)
    if match[_NAME] is not None:
        spans.append(Span((*steps, "name"), *match.span(_NAME)))
    if value:
        write = str if match[_QUOTED_VALUE] else _write_bare_cookie
        spans.append(Span((*steps, "value"), start, end, write))
    return {"name": match[_NAME] or "", "value": value}


def _write_bare_cookie(value: Value) -> str:
    """Quote a value that needs it, as the service did when it set the cookie."""
    return f'"{value}"' if re.search(r"[\s,]", str(value)) else str(value)


def _read_cookies(text: str) -> ParsedText:
    spans: list[Span] = []
    cookies: list[Value] = []
    for pair in _COOKIE_PAIR.finditer(text):
        if pair[0].strip("; "):
            cookies.append(_cookie(pair, (len(cookies),), spans))
    return ParsedText(cookies, lambda: spans)


def _parameters(text: str, start: int, end: int, steps: tuple[int, ...], spans: list[Span]) -> dict[str, Value]:
    parameters = {}
    for match in _PARAMETER.finditer(text, start, end):
        name = match[_NAME].lower()
        value, value_start, value_end = _matched_value(match)
        parameters[name] = value.lower() if name in _CASELESS_PARAMETERS else value
        spans.append(Span((*steps, name), value_start, value_end))
    return parameters


def _read_set_cookie(text: str) -> ParsedText:
    spans: list[Span] = []
    pair = _COOKIE_PAIR.match(text)
    assert pair  # every part is optional
    cookie = _cookie(pair, (), spans)
    first_semicolon = max(pair.end() - 1, 0)
    attributes = _parameters(text, first_semicolon, len(text), (), spans)
    return ParsedText(attributes | cookie, lambda: spans)


def _read_parameters(text: str) -> ParsedText:
    """Parse a header such as `Content-Type`. A multipart boundary is only framing, so it is left out."""
    head = text.partition(";")[0]
    spans = [Span(("value",), 0, len(head))]
    tree = _parameters(text, len(head), len(text), (), spans)
    tree["value"] = head.strip().lower()
    tree.pop("boundary", None)
    return ParsedText(tree, lambda: spans)


def _read_links(text: str) -> ParsedText:
    links: list[Value] = []
    spans: list[Span] = []
    for number, match in enumerate(_LINK.finditer(text)):
        spans.append(Span((number, "url"), *match.span("url")))
        link = _parameters(text, *match.span("parameters"), (number,), spans)
        link["url"] = match["url"]
        links.append(link)
    if not links:
        raise ValueError("no link")
    return ParsedText(links, lambda: spans)


def _read_set(text: str, caseless: bool = True) -> ParsedText:
    """Parse a comma-separated list, ignoring order and repeats."""
    written = []
    for match in _ITEM.finditer(text):
        item = _SPACED_SEPARATOR.sub(r"\1", match[0].rstrip())
        if caseless:
            item = _fold_case(item)
        written.append((item, match))
    distinct = {item for item, _ in written}
    items = sorted(distinct, key=lambda item: (item.lower(), item))

    def spans() -> Iterator[Span]:
        positions = {item: position for position, item in enumerate(items)}
        for item, match in written:
            yield Span((positions[item],), *match.span())

    return ParsedText(items, spans)


def _fold_case(item: str) -> str:
    """Put an item in lower case, except for the values of its parameters in which case has meaning."""
    if len(item) >= base64.SHORTEST_RUN and base64.decode(item):  # the sanitizer must be able to decode it
        return item
    parts = []
    for part in item.split(";"):
        name, sign, value = part.partition("=")
        name = name.lower()
        if name in _CASELESS_PARAMETERS:
            value = value.lower()
        parts.append(name + sign + value)
    return ";".join(parts)


def _read_authorization(text: str) -> ParsedText:
    match = re.fullmatch(r"(?P<scheme>[A-Za-z][\w-]*) +(?P<credentials>\S.*)", text)
    if not match:
        raise ValueError("no scheme")
    scheme = match["scheme"].lower()
    credentials = match["credentials"]
    if _AUTH_PARAMETERS.fullmatch(credentials):
        scheme_field = ("scheme", scheme, Span((), *match.span("scheme")))
        return group_fields([scheme_field, *_auth_fields(text, match.start("credentials"))])
    name = "basic" if scheme == "basic" else "token"
    return ParsedText({"scheme": scheme, name: credentials}, lambda: [Span((name,), *match.span("credentials"))])


def _auth_fields(text: str, offset: int) -> Iterator[tuple[str, Value, Span]]:
    """Label each parameter `token`, except those that describe the signature, which a server must be able to read."""
    for match in _AUTH_PARAMETER.finditer(text, offset):
        name = match[_NAME].lower()
        value, start, end = _matched_value(match)
        cut = value.find("/")
        if name == "credential" and cut > 0:  # a key's id, and then its scope
            yield "token", value[:cut], Span((), start, start + cut)
            yield "scope", value[cut:], Span((), start + cut, end)
        elif name in _SIGNATURE_METADATA:
            yield name, value, Span((), start, end)
        else:
            yield "token", value, Span((), start, end)


def _read_basic_credentials(text: str) -> ParsedText:
    user, colon, password = text.partition(":")
    if not colon:
        raise ValueError("no colon")
    if password in ("", "x", "X"):  # an API key is often sent as the user name, with a dummy password
        first, second = "token", "filler"
    else:
        first, second = "user", "password"
    spans = [Span((first,), 0, len(user)), Span((second,), len(user) + 1, len(text))]
    return ParsedText({first: user, second: password}, lambda: spans)


COOKIES = ContentFormat("cookies", _read_cookies)
SET_COOKIE = ContentFormat("cookie", _read_set_cookie)
PARAMETERS = ContentFormat("parameters", _read_parameters)
LINKS = ContentFormat("links", _read_links)
UNORDERED_LIST = ContentFormat("set", _read_set)
CASE_SENSITIVE_LIST = ContentFormat("set", partial(_read_set, caseless=False))
AUTHORIZATION = ContentFormat("auth", _read_authorization)
BASIC_CREDENTIALS = ContentFormat("login", _read_basic_credentials)
