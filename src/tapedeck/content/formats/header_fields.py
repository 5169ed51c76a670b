"""Header values that have a structure of their own."""

import re
from collections.abc import Iterator

from tapedeck.content.value_tree import ContentFormat, ParsedText, Span, Value, group_fields

_PAIR = re.compile(r'\s*+(?:((?:\s*+[^=;\s]++)*+)\s*+=\s*+)?(?:"([^";]*)"\s*(?=;|$)|([^;]*[^;\s])?)\s*(?:;|$)')
_PARAMETER = re.compile(r';\s*([^=;,\s]+)(?:\s*=\s*(?:"((?:[^"\\]|\\.)*)"|([^;]*[^;\s])?))?')
_LINK = re.compile(r'<([^<>]*)>((?:[^,"<]|"[^"]*")*)')
_ITEM = re.compile(r'(?=[^,\s])(?:[^,"]|"[^"]*")+')
_SPACED_SIGN = re.compile(r"(?:(?<!\s)\s++)?([;=])\s*+")
_AUTH_PARAMETER = re.compile(r'([\w-]++)=(?:"([^"]*+)"|([^\s,"=][^\s,"]*+))')
_AUTH_PARAMETERS = re.compile(rf"(?:{_AUTH_PARAMETER.pattern}(?:, *+|$))++")
_DESCRIBES_A_SIGNATURE = frozenset({
    "algorithm", "created", "expires", "headers", "nc", "qop", "realm", "signedheaders", "ts", "uri", "username",
    "oauth_callback", "oauth_signature_method", "oauth_timestamp", "oauth_version",
})  # fmt: skip
_CASELESS_PARAMETERS = ("charset", "samesite", "domain")


def _inner(match: re.Match[str]) -> tuple[str, int, int]:
    """The value in groups 2 (quoted) or 3 (bare), and where it lies."""
    group = 2 if match[2] is not None else 3
    start, end = match.span(group) if match[group] is not None else (match.end(), match.end())
    return match[group] or "", start, end


def _cookie(match: re.Match[str], steps: tuple[int, ...], spans: list[Span]) -> dict[str, Value]:
    value, start, end = _inner(match)
    if match[1] is not None:
        spans.append(Span((*steps, "name"), *match.span(1)))
    if value:
        spans.append(Span((*steps, "value"), start, end, _write_bare_cookie if match[2] is None else str))
    return {"name": match[1] or "", "value": value}


def _write_bare_cookie(value: Value) -> str:
    """A value that needs quotes gets them, as it had when the service set it."""
    return f'"{value}"' if re.search(r"[\s,]", str(value)) else str(value)


def _read_cookies(text: str) -> ParsedText:
    spans: list[Span] = []
    pairs = (match for match in _PAIR.finditer(text) if match[0].strip("; "))
    return ParsedText([_cookie(match, (n,), spans) for n, match in enumerate(pairs)], lambda: spans)


def _parameters(text: str, start: int, end: int, steps: tuple[int, ...], spans: list[Span]) -> dict[str, Value]:
    found = {}
    for match in _PARAMETER.finditer(text, start, end):
        name, (value, *where) = match[1].lower(), _inner(match)
        found[name] = value.lower() if name in _CASELESS_PARAMETERS else value
        spans.append(Span((*steps, name), where[0], where[1]))
    return found


def _read_set_cookie(text: str) -> ParsedText:
    spans: list[Span] = []
    pair = _PAIR.match(text)
    assert pair  # every part is optional
    cookie = _cookie(pair, (), spans)
    return ParsedText(_parameters(text, max(pair.end() - 1, 0), len(text), (), spans) | cookie, lambda: spans)


def _read_parameters(text: str) -> ParsedText:
    """`Content-Type` and its like. A multipart boundary is framing, and no part of the meaning."""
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


def _read_set(text: str) -> ParsedText:
    """A comma-separated list whose order, letter case and repeats mean nothing."""
    return ParsedText(sorted({_SPACED_SIGN.sub(r"\1", item.strip().lower()) for item in _ITEM.findall(text)}), list)


def _read_authorization(text: str) -> ParsedText:
    match = re.fullmatch(r"([A-Za-z][\w-]*) +(\S.*)", text)
    if not match:
        raise ValueError("no scheme")
    if _AUTH_PARAMETERS.fullmatch(match[2]):
        return group_fields(
            [("scheme", match[1].lower(), Span((), *match.span(1))), *_auth_fields(text, match.start(2))]
        )
    name = "basic" if match[1].lower() == "basic" else "token"
    return ParsedText({"scheme": match[1].lower(), name: match[2]}, lambda: [Span((name,), *match.span(2))])


def _auth_fields(text: str, start: int) -> Iterator[tuple[str, Value, Span]]:
    """A parameter is a `token` unless it is known to describe one. A server must still be able to read those."""
    for match in _AUTH_PARAMETER.finditer(text, start):
        name, (value, *where) = match[1].lower(), _inner(match)
        if name == "credential" and (cut := value.find("/")) > 0:  # a key's id, and then its scope
            yield "token", value[:cut], Span((), where[0], where[0] + cut)
            yield "scope", value[cut:], Span((), where[0] + cut, where[1])
        else:
            yield name if name in _DESCRIBES_A_SIGNATURE else "token", value, Span((), where[0], where[1])


def _read_login(text: str) -> ParsedText:
    user, colon, password = text.partition(":")
    if not colon:
        raise ValueError("no colon")
    name = "user" if password not in ("", "x", "X") else "token"  # an API key often takes the user's place

    def spans() -> Iterator[Span]:
        yield Span((name,), 0, len(user))
        yield Span(("password" if name == "user" else "filler",), len(user) + 1, len(text))

    return ParsedText({name: user, "password" if name == "user" else "filler": password}, spans)


COOKIES = ContentFormat("cookies", _read_cookies)
SET_COOKIE = ContentFormat("cookie", _read_set_cookie)
PARAMETERS = ContentFormat("parameters", _read_parameters)
LINKS = ContentFormat("links", _read_links)
UNORDERED_LIST = ContentFormat("set", _read_set)
AUTHORIZATION = ContentFormat("auth", _read_authorization)
BASIC_CREDENTIALS = ContentFormat("login", _read_login)
