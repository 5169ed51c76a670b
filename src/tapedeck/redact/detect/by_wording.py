"""Detect secrets in any text by the words before them, as in `password: x` and `lastName eq 'x'`."""

import re
from collections.abc import Iterator

from tapedeck.content.names_and_ids import looks_generated, split_words
from tapedeck.redact.detect.by_name import CREDENTIAL_IF_GENERATED, PASSCODE, SecretHint, hint_for_name
from tapedeck.redact.detect.by_role import hint_in_path
from tapedeck.redact.detect.by_shape import USERINFO, TextDetection
from tapedeck.redact.detect.people import belongs_to_a_thing, detect_people_in_text
from tapedeck.redact.text.everyday_words import EVERYDAY_WORDS
from tapedeck.redact.text.ip_addresses import find_public_addresses

_SCHEME = re.compile(r"(?:Bearer|Basic|Token) ([\w.~+/-]{12,}=*)")
_LINK_PATH = re.compile(r"https?://[^\s/]++(/[\w./~=-]{16,400}+)")
_OPERATOR = r"(?i:eq|ne|co|sw|ew|[gl][te]|(?:not )?(?:i?like|in)|contains|equals)"
_NAME = re.compile(
    r"""(?<![\w.-])(?:(?P<option>--[a-z][\w-]{1,60}+) (?!-)|(?P<name>-{0,2}[^\W\d][\w.-]{1,60}+)(?:(?P<tag>>)"""
    rf"""|(?P<filter>[`")]?(?: {_OPERATOR}\b ?[(\[]?(?=\\?["'\d])|(?:=|\|\|\$?|[,:]){_OPERATOR}(?:=\(?|\|\||[,:])"""
    r"""| ?(?:===?|!==?|<>|=~|~) ?)|(?P<argument>, ?)(?=\\?'))"""
    r"""|\\?["']?[ \t]{0,8}+(?:=>|:=|[:=])[ \t]{0,8}+(?P<block>[|>][+-]?\r?\n[ \t]++)?))"""
)
_FILTER_FUNCTION = re.compile(rf"(?i:\b(?:{_OPERATOR}|startswith|endswith|tolower)\()\Z")
_WORDS_BEFORE = re.compile(r"(?:[A-Za-z'’]++ ){1,3}\Z")
_VALUE = re.compile(
    r"""\\?"(?P<double>[^"\n]{1,4096}?)\\?(?:"|$)|'(?P<single>[^'\n]{1,4096}+)'|(?P<bare>[^\s"'&<>,;]{1,4096}+)""",
    re.MULTILINE,
)
_NEXT_IN_LIST = re.compile(r""", ?(?=\\?["'])""")
_CAPITALIZED_WORDS = re.compile(
    r"(?P<words>[^\Wa-z_][\w'’/-]*+(?: (?!AND\b|OR\b|NOT\b)[^\Wa-z_][\w'’/-]*+(?![:=])){0,4})(?![(\[@=]|\.\w)"
)
_ELEMENT_TEXT = re.compile(r"(?P<text>[^<>\n]{1,4096}+)</")
_LINE_START = re.compile(r"(?:^|\n)[ \t]*(?:- |export )?\Z")
_LINE_END = re.compile(r"[ \t]*\r?(?:\n|\Z)| +#")
_CODE = re.compile(r"[A-Za-z_$.]*(?:[({\[].*)?[)}\]!]*|\w+(?:\.\w+)+\(.*|\$.*|%.*")
_MEMBER = re.compile(r"[A-Za-z_$]\w*(?:\.[A-Za-z_$]\w*)+[)}\]]*")
_PROGRAM_SYNTAX = re.compile(
    r"\bfunction\b ?\w*\(|\b(?:var|let|const) [\w$]+ ?=|\)\s?=>|\b(?:this|self)\.\w+ ?=|\b(?:def \w+|if ?)\("
)
_BETWEEN_STRINGS = re.compile(r"\s*[+,;:)\]}]|\.concat\(|.*\$\{")
_NEARBY = 200
_PASSWORD_IN_SENTENCE = re.compile(
    r"""[Pp]assword (?:is |was )?(?:['"`“‘]([^\s'"`”’]{3,200}+)['"`”’]"""
    r"""|(?=\S{0,64}\d)(?=\S{0,64}[a-z])(?=\S{0,64}[A-Z!#$%&*])(\w[^\s'"`<>=/()]{6,62}[\w!#$%&*]))"""
)
"""A password in quotes, or one with a digit, a small letter, and a capital or a symbol."""
_REST_OF_LIST = re.compile(r"""[\w.:\[\]"]*+(?:, ?[\w.:\[\]"]++){0,32}""")
_CURL_LOGIN = re.compile(r"""\bcurl [^\n|;&]{0,500}?(?<= )(?:-u ?|--user[ =])["']?[^\s:"']++:([^\s"'$][^\s"']*+)""")


def detect_by_wording(text: str, *, is_program: bool = False) -> Iterator[TextDetection]:
    """Find the values that the text before them names as secrets. In a program, only literals count."""
    if "@" in text:
        yield from (TextDetection(*match.span(1), "credential") for match in USERINFO.finditer(text))
    if "Bearer " in text or "Basic " in text or "Token " in text:
        schemes = (m for m in _SCHEME.finditer(text) if looks_generated(m[1]) or _is_a_header_value(m))
        yield from (TextDetection(*match.span(1), "credential") for match in schemes)
    if "curl " in text:
        logins = (match for match in _CURL_LOGIN.finditer(text) if PASSCODE.fits(match[1]))
        yield from (TextDetection(*match.span(1), "credential") for match in logins)
    if "assword " in text and not is_program:
        yield from _find_passwords_in_sentences(text)
    yield from detect_people_in_text(text)
    if "://" in text:
        yield from _find_tokens_in_links(text)
    if any(sign in text for sign in (":", "=", ">", "--", "'", '"', "||", "~", " eq ", ",eq,")):
        yield from _find_named_values(text, is_program)


def _is_a_header_value(scheme: re.Match[str]) -> bool:
    """Whether the line is only a scheme and a token with a digit. That is no sentence, so it need not look random."""
    text, (start, end) = scheme.string, scheme.span()
    return text[start - 1 : start] in "\n" and text[end : end + 1] in "\n" and any(map(str.isdigit, scheme[1]))


def _find_passwords_in_sentences(text: str) -> Iterator[TextDetection]:
    for match in _PASSWORD_IN_SENTENCE.finditer(text):
        group = match.lastindex or 0
        is_a_word = match[group].lower() in EVERYDAY_WORDS or (group == 1 and hint_for_name(match[group]))
        if PASSCODE.fits(match[group]) and not is_a_word:
            yield TextDetection(*match.span(group), "credential")


def _find_tokens_in_links(text: str) -> Iterator[TextDetection]:
    for link in _LINK_PATH.finditer(text):
        segments, at = link[1].rstrip(".").split("/"), link.start(1)
        for number, segment in enumerate(segments):
            if len(segment) >= 16 and (hint := hint_in_path(segments[:number])) and hint.fits(segment):
                yield TextDetection(at, at + len(segment), hint.kind)
            at += len(segment) + 1


def _find_named_values(text: str, is_program: bool) -> Iterator[TextDetection]:
    searched_to = 0
    for name in _NAME.finditer(text):
        if name.start() < searched_to or not (hint := _hint_for_wording(name)):
            continue
        if hint.only_of_people and (is_program or belongs_to_a_thing((name["name"] or name["option"],))):
            continue
        if hint.form == "ip":
            yield from _find_listed_addresses(text, name.end())
            continue
        in_program = is_program or _PROGRAM_SYNTAX.search(_line_around(name))
        for value in _values_after(name, hint):
            searched_to = value.end() if value.end() - name.end() > 256 else searched_to
            word = value[value.lastgroup or 0]
            word = word.strip("%*") if name["filter"] else word
            is_literal = _is_literal_in_program(name, value, hint) if in_program else _is_literal(name, value)
            if word and hint.fits(word) and is_literal:
                start = text.index(word, value.start())
                yield TextDetection(start, start + len(word), hint.kind, hint.form)


def _find_listed_addresses(text: str, at: int) -> Iterator[TextDetection]:
    listed = _REST_OF_LIST.match(text, at)
    for start, end in find_public_addresses(listed[0] if listed else ""):
        yield TextDetection(at + start, at + end, "personal", "ip")


def _hint_for_wording(name: re.Match[str]) -> SecretHint | None:
    """The hint of a name, which may be several words, as in `Date of birth:`."""
    text, start, label = name.string, name.start(), name["name"] or name["option"]
    if name["argument"] and not _FILTER_FUNCTION.search(text, max(start - 16, 0), start):
        return None
    before = _WORDS_BEFORE.search(text, max(start - 30, 0), start) if text[start - 1 : start] == " " else None
    return hint_for_name(label) or (hint_for_name(before[0] + label) if before else None)


def _values_after(name: re.Match[str], hint: SecretHint) -> Iterator[re.Match[str]]:
    """The value after a name, or each value of a list, as in `IN ('a', 'b')`."""
    text, at = name.string, name.end()
    words = _CAPITALIZED_WORDS.match(text, at) if hint.kind == "personal" else None
    value = _ELEMENT_TEXT.match(text, at) if name["tag"] else words or _VALUE.match(text, at)
    while value:
        yield value
        separator = _NEXT_IN_LIST.match(text, value.end()) if name[0].endswith(("(", "[")) else None
        value = _VALUE.match(text, separator.end()) if separator else None


def _line_around(name: re.Match[str]) -> str:
    text, at = name.string, name.start()
    return text[max(at - _NEARBY, 0) : at].rpartition("\n")[2] + text[at : at + _NEARBY].partition("\n")[0]


def _is_literal_in_program(name: re.Match[str], value: re.Match[str], hint: SecretHint) -> bool:
    """Whether a name is followed by a secret, and not by an expression, a constant's own name or a caption."""
    text, word = name.string, value[value.lastgroup or 0]
    before = text[max(name.start() - 8, 0) : name.start()]
    if value.lastgroup in ("bare", "words"):
        in_a_url = before.endswith(("?", "&")) and not before.endswith("&&") and name[0].endswith("=")
        is_value = (
            any(map(str.isdigit, word)) if in_a_url else CREDENTIAL_IF_GENERATED.fits(word) and not word.isalpha()
        )
        return bool(is_value and re.fullmatch(r"[\w+/=%-]+", word))
    if _BETWEEN_STRINGS.match(word) or re.search(r"""(?:\?|case) ?["']\Z""", before):
        return False
    if any(map(str.isdigit, word)) or looks_generated(word):
        return " " not in word or hint.kind == "personal"
    repeats_name = set(split_words(name[0])) & set(split_words(word))
    return not repeats_name and (word.istitle() if hint.kind == "personal" else hint is PASSCODE and " " not in word)


def _is_literal(name: re.Match[str], value: re.Match[str]) -> bool:
    """Whether a name is followed by a value, and not by code (`password: form.password`) or prose."""
    text, word, label = name.string, value[0], name["name"] or ""
    if value.lastgroup != "bare":
        return True
    if text[value.start() - 1] == ":" and text[name.start() - 1 : name.start()] in (":", "/"):
        return False  # a part of a URN, a host and its port, or an image and its tag
    if looks_generated(word) and "(" not in word:
        return True
    if _MEMBER.fullmatch(word) and ("." in label or text[value.end() : value.end() + 1] in (";", ",")):
        return False
    starts_line = _LINE_START.search(text, max(name.start() - 40, 0), name.start())
    is_whole_line = label and starts_line and _LINE_END.match(text, value.end())
    setting = label.isupper() or text[value.start() - 1] in "=|" or is_whole_line
    return not _CODE.fullmatch(word) or bool(setting and word.isalpha() and len(word) > 3)
