"""Detect secrets in any text by the words before them, as in `password: x` and `lastName eq 'x'`."""

import re
from collections.abc import Iterator

from tapedeck.content.names_and_ids import looks_generated, split_words
from tapedeck.redact.detect.by_name import (
    CREDENTIAL_IF_GENERATED,
    PASSCODE,
    SHORTEST_TOKEN,
    SecretHint,
    has_digit,
    hint_for_name,
    names_a_secret,
)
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
_PASSWORD_IN_SENTENCE = re.compile(
    r"""[Pp]assword (?:is |was )?(?:['"`“‘](?P<quoted>[^\s'"`”’]{3,200}+)['"`”’]"""
    r"""|(?=\S{0,64}\d)(?=\S{0,64}[a-z])(?=\S{0,64}[A-Z!#$%&*])(?P<bare>\w[^\s'"`<>=/()]{6,62}[\w!#$%&*]))"""
)
"""A password in quotes, or one with a digit, a small letter, and a capital or a symbol."""
_REST_OF_LIST = re.compile(r"""[\w.:\[\]"']*+(?:, ?[\w.:\[\]"']++){0,32}""")
_CURL_LOGIN = re.compile(r"""\bcurl [^\n|;&]{0,500}?(?<= )(?:-u ?|--user[ =])["']?[^\s:"']++:([^\s"'$][^\s"']*+)""")
_SIGNS_OF_A_NAME = (":", "=", ">", "--", "'", '"', "||", "~", " eq ", ",eq,")
"""A text with none of these is not searched for named values."""
_LONGEST_SEARCHED_AGAIN = 256
"""Names inside a longer value are passed over, so that a long text is not read again for each of them."""
_SHORTEST_WORD_SETTING = 4
"""A shorter word after the name of a setting is not taken for its secret."""

# How many characters beside a name are searched for each thing. These bound the cost of a name in a long line.
_LINE_REACH = 200
_INDENT_REACH = 40
_WORDS_REACH = 30
_FUNCTION_REACH = 16
_OPERATOR_REACH = 8


def detect_by_wording(text: str, *, is_program: bool = False) -> Iterator[TextDetection]:
    """Find the values that the text before them names as secrets. In a program, only literals count."""
    if "@" in text:
        for userinfo in USERINFO.finditer(text):
            yield TextDetection(*userinfo.span(1), "credential")
    if "Bearer " in text or "Basic " in text or "Token " in text:
        for scheme in _SCHEME.finditer(text):
            if looks_generated(scheme[1]) or _is_a_header_value(scheme):
                yield TextDetection(*scheme.span(1), "credential")
    if "curl " in text:
        for login in _CURL_LOGIN.finditer(text):
            if PASSCODE.fits(login[1]):
                yield TextDetection(*login.span(1), "credential")
    if "assword " in text and not is_program:
        yield from _find_passwords_in_sentences(text)
    yield from detect_people_in_text(text)
    if "://" in text:
        yield from _find_tokens_in_links(text)
    if any(sign in text for sign in _SIGNS_OF_A_NAME):
        yield from _find_named_values(text, is_program)


def _is_a_header_value(scheme: re.Match[str]) -> bool:
    """Whether the line is only a scheme and a token with a digit. That is no sentence, so it need not look random."""
    text = scheme.string
    start, end = scheme.span()
    starts_line = start == 0 or text[start - 1] == "\n"
    ends_line = end == len(text) or text[end] == "\n"
    return starts_line and ends_line and has_digit(scheme[1])


def _find_passwords_in_sentences(text: str) -> Iterator[TextDetection]:
    for match in _PASSWORD_IN_SENTENCE.finditer(text):
        group = "quoted" if match["quoted"] else "bare"
        password = match[group]
        if password.lower() in EVERYDAY_WORDS:
            continue
        if group == "quoted" and names_a_secret(password):
            continue
        if PASSCODE.fits(password):
            yield TextDetection(*match.span(group), "credential")


def _find_tokens_in_links(text: str) -> Iterator[TextDetection]:
    for link in _LINK_PATH.finditer(text):
        segments = link[1].rstrip(".").split("/")
        start = link.start(1)
        for position, segment in enumerate(segments):
            if len(segment) >= SHORTEST_TOKEN:
                hint = hint_in_path(segments, position)
                if hint and hint.fits(segment):
                    yield TextDetection(start, start + len(segment), hint.kind)
            start += len(segment) + 1


def _find_named_values(text: str, is_program: bool) -> Iterator[TextDetection]:
    searched_to = 0
    for name in _NAME.finditer(text):
        if name.start() < searched_to:
            continue
        label = name["name"] or name["option"]
        hint = _hint_for_wording(name, label)
        if not hint:
            continue
        if hint.only_of_people and (is_program or belongs_to_a_thing((label,))):
            continue
        if hint.form == "ip":
            yield from _find_listed_addresses(text, name.end())
            continue
        in_program = is_program or _PROGRAM_SYNTAX.search(_line_around(name)) is not None
        for value in _values_after(name, hint):
            if value.end() - name.end() > _LONGEST_SEARCHED_AGAIN:
                searched_to = value.end()
            if detection := _detect_named_value(name, value, hint, in_program):
                yield detection


def _detect_named_value(
    name: re.Match[str], value: re.Match[str], hint: SecretHint, in_program: bool
) -> TextDetection | None:
    """Detect a value that fits the hint of its name and is a literal, less a filter's wildcards."""
    word = _without_delimiters(value)
    if name["filter"]:
        word = word.strip("%*")
    if not word or not hint.fits(word):
        return None
    if in_program:
        is_literal = _is_literal_in_program(name, value, hint)
    else:
        is_literal = _is_literal(name, value)
    if not is_literal:
        return None
    start = name.string.index(word, value.start())
    return TextDetection(start, start + len(word), hint.kind, hint.form)


def _without_delimiters(value: re.Match[str]) -> str:
    """The text of a value without its quotes or its closing tag, which is the one group that matched."""
    return value[value.lastgroup or 0]


def _find_listed_addresses(text: str, at: int) -> Iterator[TextDetection]:
    listed = _REST_OF_LIST.match(text, at)
    if not listed:
        return
    for start, end in find_public_addresses(listed[0]):
        yield TextDetection(at + start, at + end, "personal", "ip")


def _hint_for_wording(name: re.Match[str], label: str) -> SecretHint | None:
    """The hint of a name, which may be several words, as in `Date of birth:`."""
    text = name.string
    start = name.start()
    if name["argument"] and not _FILTER_FUNCTION.search(text, max(start - _FUNCTION_REACH, 0), start):
        return None
    if hint := hint_for_name(label):
        return hint
    if start == 0 or text[start - 1] != " ":
        return None
    words_before = _WORDS_BEFORE.search(text, max(start - _WORDS_REACH, 0), start)
    if not words_before:
        return None
    return hint_for_name(words_before[0] + label)


def _values_after(name: re.Match[str], hint: SecretHint) -> Iterator[re.Match[str]]:
    """The value after a name, or each value of a list, as in `IN ('a', 'b')`."""
    text = name.string
    opens_list = name[0].endswith(("(", "["))
    value = _first_value_after(name, hint)
    while value:
        yield value
        if not opens_list:
            return
        separator = _NEXT_IN_LIST.match(text, value.end())
        if not separator:
            return
        value = _VALUE.match(text, separator.end())


def _first_value_after(name: re.Match[str], hint: SecretHint) -> re.Match[str] | None:
    text = name.string
    if name["tag"]:
        return _ELEMENT_TEXT.match(text, name.end())
    if hint.kind == "personal" and (words := _CAPITALIZED_WORDS.match(text, name.end())):
        return words
    return _VALUE.match(text, name.end())


def _line_around(name: re.Match[str]) -> str:
    text = name.string
    start = name.start()
    _, _, before = text[max(start - _LINE_REACH, 0) : start].rpartition("\n")
    after, _, _ = text[start : start + _LINE_REACH].partition("\n")
    return before + after


def _is_literal_in_program(name: re.Match[str], value: re.Match[str], hint: SecretHint) -> bool:
    """Whether a name is followed by a secret, and not by an expression, a constant's own name or a caption."""
    word = _without_delimiters(value)
    before = name.string[max(name.start() - _OPERATOR_REACH, 0) : name.start()]
    if value.lastgroup in ("bare", "words"):
        in_a_url = before.endswith(("?", "&")) and not before.endswith("&&") and name[0].endswith("=")
        return _is_unquoted_secret(word, in_a_url)
    is_a_branch = re.search(r"""(?:\?|case) ?["']\Z""", before)
    if is_a_branch or _BETWEEN_STRINGS.match(word):
        return False
    if has_digit(word) or looks_generated(word):
        return " " not in word or hint.kind == "personal"
    repeats_name = set(split_words(name[0])) & set(split_words(word))
    if repeats_name:
        return False
    if hint.kind == "personal":
        return word.istitle()
    return hint is PASSCODE and " " not in word


def _is_unquoted_secret(word: str, in_a_url: bool) -> bool:
    """Whether a word of a program that has no quotes of its own is a secret, and not a variable."""
    if not re.fullmatch(r"[\w+/=%-]+", word):
        return False
    if in_a_url:
        return has_digit(word)
    return bool(CREDENTIAL_IF_GENERATED.fits(word)) and not word.isalpha()


def _is_literal(name: re.Match[str], value: re.Match[str]) -> bool:
    """Whether a name is followed by a value, and not by code (`password: form.password`) or prose."""
    if value.lastgroup != "bare":
        return True
    text = name.string
    word = value[0]
    label = name["name"] or ""
    if text[value.start() - 1] == ":" and text.endswith((":", "/"), 0, name.start()):
        return False  # a part of a URN, a host and its port, or an image and its tag
    if looks_generated(word) and "(" not in word:
        return True
    ends_expression = text.startswith((";", ","), value.end())
    if _MEMBER.fullmatch(word) and ("." in label or ends_expression):
        return False
    if not _CODE.fullmatch(word):
        return True
    return word.isalpha() and len(word) >= _SHORTEST_WORD_SETTING and _is_setting(name, value)


def _is_setting(name: re.Match[str], value: re.Match[str]) -> bool:
    """Whether a name and its value are written as a setting: in capitals, with `=` or `|`, or as a whole line."""
    text = name.string
    label = name["name"] or ""
    if label.isupper() or text[value.start() - 1] in "=|":
        return True
    starts_line = _LINE_START.search(text, max(name.start() - _INDENT_REACH, 0), name.start())
    ends_line = _LINE_END.match(text, value.end())
    return bool(label and starts_line and ends_line)
