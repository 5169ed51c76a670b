"""Values that free text introduces as secret: `password: x`, `<token>x<`, `--secret x`, `Bearer x`, `://user:x@`."""

import re
from collections.abc import Iterator

from tapedeck.content.words import looks_generated
from tapedeck.redact.names import naming
from tapedeck.redact.shapes import USERINFO, Sighting

_SCHEME = re.compile(r"(?:Bearer|Basic|Token) ([\w.~+/-]{12,}=*)")
_NAME = re.compile(
    r"""(?<![\w.-])(?:(?P<option>--[a-z][\w-]{1,60}+) (?!-)|(?P<name>-{0,2}[A-Za-z_][\w.-]{1,60}+)"""
    r"""(?:(?P<tag>>)|\\?["']?[ \t]{0,8}+(?:=>|:=|[:=])[ \t]{0,8}+(?P<block>[|>][+-]?\r?\n[ \t]++)?))"""
)
_VALUE = re.compile(
    r"""\\?"(?P<double>[^"\n]{1,4096}?)\\?(?:"|$)|'(?P<single>[^'\n]{1,4096}+)'|(?P<bare>[^\s"'&<>,;]{1,4096}+)""",
    re.MULTILINE,
)
_ELEMENT_TEXT = re.compile(r"(?P<text>[^<>\n]{1,4096}+)</")
_LINE_START = re.compile(r"(?:^|\n)[ \t]*(?:- |export )?\Z")
_LINE_END = re.compile(r"[ \t]*\r?(?:\n|\Z)| +#")
_CODE = re.compile(r"[A-Za-z_$.]*(?:[({\[].*)?[)}\]!]*|\$.*|%.*")
_MEMBER = re.compile(r"[A-Za-z_$]\w*(?:\.[A-Za-z_$]\w*)+[)}\]]*")


def by_wording(text: str) -> Iterator[Sighting]:
    if "@" in text:
        yield from (Sighting(*match.span(1), "credential") for match in USERINFO.finditer(text))
    if "Bearer " in text or "Basic " in text or "Token " in text:
        yield from (Sighting(*m.span(1), "credential") for m in _SCHEME.finditer(text) if looks_generated(m[1]))
    if ":" in text or "=" in text or ">" in text or "--" in text:
        yield from _assigned(text)


def _assigned(text: str) -> Iterator[Sighting]:
    done = 0
    for name in _NAME.finditer(text):
        named = naming(name["name"] or name["option"]) if name.start() >= done else None
        value = named and (_ELEMENT_TEXT if name["tag"] else _VALUE).match(text, name.end())
        if named and value and (group := value.lastgroup):
            done = value.end() if len(value[0]) > 256 else done
            if named.fits(value[group]) and (group != "bare" or _is_literal(name, value)):
                yield Sighting(*value.span(group), named.kind)


def _is_literal(name: re.Match[str], value: re.Match[str]) -> bool:
    """In `password: form.password` or `Invalid token: expired`, what follows the name is code or prose."""
    text, word, label = name.string, value[0], name["name"] or ""
    if text[value.start() - 1] == ":" and text[name.start() - 1 : name.start()] in (":", "/"):
        return False  # a part of a URN, a host and its port, or an image and its tag
    if looks_generated(word) and "(" not in word:
        return True
    if _MEMBER.fullmatch(word) and ("." in label or text[value.end() : value.end() + 1] in (";", ",")):
        return False
    whole_line = _LINE_START.search(text, max(name.start() - 40, 0), name.start()) and _LINE_END.match(
        text, value.end()
    )
    setting = label.isupper() or text[value.start() - 1] == "=" or (whole_line and label)
    return not _CODE.fullmatch(word) or bool(setting and word.isalpha() and len(word) > 3)
