"""Structured header values: cookies, parameters, links, comma-separated lists and credentials."""

import re
from collections.abc import Iterator
from functools import partial

from tapedeck.content.formats import base64
from tapedeck.content.value_tree import ContentFormat, ParsedText, Span, Value, group_fields

_COOKIE_PAIR = re.compile(r'\s*+(?:((?:\s*+[^=;\s]++)*+)\s*+=\s*+)?(?:"([^";]*)"\s*(?=;|$)|([^;]*[^;\s])?)\s*(?:;|$)')
_PARAMETER = re.compile(r';\s*([^=;,\s]+)(?:\s*=\s*(?:"((?:[^"\\]|\\.)*)"|([^;]*[^;\s])?))?')
_LINK = re.compile(r'<([^<>]*)>((?:[^,"<]|"[^"]*")*)')
_ITEM = re.compile(r'(?=[^,\s])(?:[^,"]|"[^"]*")+')
_SPACED_SEPARATOR = re.compile(r"(?:(?<!\s)\s++)?([;=])\s*+")
_AUTH_PARAMETER = re.compile(r'([\w-]++)=(?:"([^"]*+)"|([^\s,"=][^\s,"]*+))')
_AUTH_PARAMETERS = re.compile(rf"(?:{_AUTH_PARAMETER.pattern}(?:, *+|$))++")
_SIGNATURE_METADATA = frozenset({
    "algorithm", "created", "expires", "headers", "nc", "qop", "realm", "signedheaders", "ts", "uri", "username",
    "oauth_callback", "oauth_signature_method", "oauth_timestamp", "oauth_version",
})  # fmt: skip
_CASELESS_PARAMETERS = ("charset", "samesite", "domain", "no-cache", "private")


def _matched_value(match: re.Match[str]) -> tuple[str, int, int]:
    """The value in group 2 (quoted) or 3 (bare), with its start and end."""
    group = 2 if match[2] is not None else 3
    start, end = match.span(group) if match[group] is not None else (match.end(), match.end())
    return match[group] or "", start, end


def _cookie(match: re.Match[str], steps: tuple[int, ...], spans: list[Span]) -> dict[str, Value]:
    value, start, end = _matched_value(match)
    if match[1] is not None:
        spans.append(Span((*steps, "name"), *match.span(1)))
    if value:
        spans.append(Span((*steps, "value"), start, end, _write_bare_cookie if match[2] is None else str))
    return {"name": match[1] or "", "value": value}


def _write_bare_cookie(value: Value) -> str:
    """Quote a value that needs it, as the service did when it set the cookie."""
    return f'"{value}"' if re.search(r"[\s,]", str(value)) else str(value)


def _read_cookies(text: str) -> ParsedText:
    spans: list[Span] = []
    pairs = (match for match in _COOKIE_PAIR.finditer(text) if match[0].strip("; "))
    return ParsedText([_cookie(match, (n,), spans) for n, match in enumerate(pairs)], lambda: spans)


def _parameters(text: str, start: int, end: int, steps: tuple[int, ...], spans: list[Span]) -> dict[str, Value]:
    found = {}
    for match in _PARAMETER.finditer(text, start, end):
        name, (value, value_start, value_end) = match[1].lower(), _matched_value(match)
        found[name] = value.lower() if name in _CASELESS_PARAMETERS else value
        spans.append(Span((*steps, name), value_start, value_end))
    return found


def _read_set_cookie(text: str) -> ParsedText:
    spans: list[Span] = []
    pair = _COOKIE_PAIR.match(text)
    assert pair  # every part is optional
    cookie = _cookie(pair, (), spans)
    return ParsedText(_parameters(text, max(pair.end() - 1, 0), len(text), (), spans) | cookie, lambda: spans)


def _read_parameters(text: str) -> ParsedText:
    """Parse a header such as `Content-Type`. A multipart boundary is only framing, so it is left out."""
    head = text.partition(";")[0]
    spans = [Span(("value",), 0, len(head))]
    tree = _parameters(text, len(head), len(text), (), spans) | {"value": head.strip().lower()}
    tree.pop("boundary", None)
    return ParsedText(tree, lambda: spans)


def _read_links(text: str) -> ParsedText:
    links: list[Value] = []
    spans: list[Span] = []
    for n, match in enumerate(_LINK.finditer(text)):
        spans.append(Span((n, "url"), *match.span(1)))
        links.append(_parameters(text, *match.span(2), (n,), spans) | {"url": match[1]})
    if not links:
        raise ValueError("no link")
    return ParsedText(links, lambda: spans)


def _read_set(text: str, caseless: bool = True) -> ParsedText:
    """Parse a comma-separated list, ignoring order and repeats."""
    found = [(_SPACED_SEPARATOR.sub(r"\1", match[0].rstrip()), match) for match in _ITEM.finditer(text)]
    found = [(_fold_case(item) if caseless else item, match) for item, match in found]
    items = sorted({item for item, _ in found}, key=lambda item: (item.lower(), item))
    positions = {item: n for n, item in enumerate(items)}
    return ParsedText(items, lambda: [Span((positions[item],), *match.span()) for item, match in found])


def _fold_case(item: str) -> str:
    """Put an item in lower case, except for the values of its parameters in which case has meaning."""
    if len(item) >= 16 and base64.decode(item):  # the sanitizer must be able to decode it
        return item
    pairs = (part.partition("=") for part in item.split(";"))
    return ";".join(
        name.lower() + sign + (value.lower() if name.lower() in _CASELESS_PARAMETERS else value)
        for name, sign, value in pairs
    )


def _read_authorization(text: str) -> ParsedText:
    match = re.fullmatch(r"([A-Za-z][\w-]*) +(\S.*)", text)
    if not match:
        raise ValueError("no scheme")
    scheme = match[1].lower()
    if _AUTH_PARAMETERS.fullmatch(match[2]):
        return group_fields([("scheme", scheme, Span((), *match.span(1))), *_auth_fields(text, match.start(2))])
    name = "basic" if scheme == "basic" else "token"
    return ParsedText({"scheme": scheme, name: match[2]}, lambda: [Span((name,), *match.span(2))])


def _auth_fields(text: str, offset: int) -> Iterator[tuple[str, Value, Span]]:
    """Label each parameter `token`, except those that describe the signature, which a server must be able to read."""
    for match in _AUTH_PARAMETER.finditer(text, offset):
        name, (value, start, end) = match[1].lower(), _matched_value(match)
        if name == "credential" and (cut := value.find("/")) > 0:  # a key's id, and then its scope
            yield "token", value[:cut], Span((), start, start + cut)
            yield "scope", value[cut:], Span((), start + cut, end)
        else:
            yield name if name in _SIGNATURE_METADATA else "token", value, Span((), start, end)


def _read_basic_credentials(text: str) -> ParsedText:
    user, colon, password = text.partition(":")
    if not colon:
        raise ValueError("no colon")
    is_api_key = password in ("", "x", "X")  # an API key is often sent as the user name, with a dummy password
    first, second = ("token", "filler") if is_api_key else ("user", "password")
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
