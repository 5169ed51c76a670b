"""Name a positional parameter: of a remote procedure call, an SQL statement or a command line."""

import re
from itertools import islice, pairwise

from tapedeck.content.address import ValuePath
from tapedeck.content.names_and_ids import split_words
from tapedeck.content.value_tree import Value
from tapedeck.content.view import flatten
from tapedeck.model.exchange import Request
from tapedeck.redact.detect.by_name import PASSCODE, hint_for_name
from tapedeck.redact.detect.by_shape import EMAIL
from tapedeck.redact.text.leaf_index import LeafIndex

PARAMETER_LISTS = frozenset(
    {"params", "parameters", "args", "arguments", "argv", "bindings", "values", "command", "cmd"}
)

_METHOD_KEYS = ("method", "methodName", "function", "procedure", "action", "target", "op")
_STATEMENT_KEYS = ("sql", "query", "statement", "stmt", "text")
_LOGS_IN = re.compile(
    r"\b(?:log ?[io]n|sign ?(?:in|up)|authenticate|register|auth|(?:create|add|new|unlock)(?= ))(?: user| account)?$"
)
_ONLY_ASKS = re.compile(r"\b(?:get|list|forgot|request|send|is|has)\b")
_FIXED_POSITIONS = (
    (re.compile(r"wp\.getUsersBlogs"), 1),
    (re.compile(r"(?:wp|metaWeblog)\.\w+|execute_kw"), 2),
)
"""The APIs of WordPress and Odoo, which take the password in every call."""
_STRONG = re.compile(r"(?=.*\d)(?=.*[a-z])(?=.*[A-Z!#$%&*?@^]).{8,}")
_ONLY_A_PASSWORD = re.compile(r"(?=.*\d)(?=.*[a-z])(?=.*[A-Z])(?=.*[!#$&*^])[\w!#$%&*?@^.-]{8,40}")
"""With all four kinds of character, a value is a password whatever the method is called."""
_NO_PASSWORD = re.compile(
    rf"{EMAIL.pattern}|\w+://.*|0x[\da-fA-F]{{40}}|[\d.]{{1,3}}|[\w .-]+/\d[\w.]*|[a-z]{{2}}(?:[_-][A-Z]{{2}})?|"
)
"""An e-mail address, a URL, a wallet's address, a version, a client, a locale, or nothing."""
_PLACEHOLDER = re.compile(
    r"""'[^']*+'|(?:\b(\w++)["`\]]? ?(?:=|<>|!=|(?i:like)|(?<=(?i:password) )) ?)?(\?\d*|\$\d+|%s|:\d+)"""
)
_INSERT = re.compile(r"\(([^()]*+)\)\s*+values\s*+\(", re.IGNORECASE)
_MOST_PARAMETERS = 64


class PositionLabels:
    """Finds what a call says that one of its positional parameters is."""

    def __init__(self, index: LeafIndex, request: Request) -> None:
        self._index, self._request = index, request
        self._labels: dict[ValuePath, dict[int, str]] = {}

    def label(self, path: ValuePath) -> str:
        """The name that a parameter would have if it had one, or the empty string."""
        if path[:2] == ("/", "methodCall") and path[3:6:2] == ("params", "param") and "struct" not in path:
            listed, position, read = path[:6], path[6], self._read_xml_rpc
        elif len(path) > 2 and path[-2] in PARAMETER_LISTS:
            listed, position, read = path[:-1], path[-1], self._read_json
        else:
            return ""
        if not isinstance(position, int):
            return ""
        if listed not in self._labels:
            self._labels[listed] = read(listed)
        return self._labels[listed].get(position, "")

    def _read_xml_rpc(self, listed: ValuePath) -> dict[int, str]:
        method = self._index.node((*listed[:3], "methodName", 0, "text()", 0))
        values = [_xml_rpc_string(each) for each in self._index.node(listed)[:_MOST_PARAMETERS]]
        return _label_arguments(method.strip(), values) if isinstance(method, str) else {}

    def _read_json(self, listed: ValuePath) -> dict[int, str]:
        call, values = self._index.node(listed[:-1]), self._index.node(listed)[:_MOST_PARAMETERS]
        labels = _label_options(values)
        for key in _STATEMENT_KEYS:
            if isinstance(statement := call.get(key), str):
                labels |= _label_placeholders(statement)
        methods = [call[key] for key in _METHOD_KEYS if isinstance(call.get(key), str)]
        if not methods and self._index.view.message is self._request:
            methods = [self._request.path.rpartition("/")[2]]
        for method in methods:
            labels = _label_arguments(method, values) | labels
        return labels


def _xml_rpc_string(parameter: Value) -> Value:
    """The text of a parameter that is a string, which is the type of a bare value too."""
    for steps, text in flatten(parameter):
        if steps[2:-2] in ((), ("string", 0)) and "text()" in steps and str(text).strip():
            return text
    return None


def _label_arguments(method: str, values: list[Value]) -> dict[int, str]:
    """The passwords among the arguments of a method."""
    for pattern, position in _FIXED_POSITIONS:
        if pattern.fullmatch(method):
            return {position: "password"}
    if method == "execute" and list(map(type, values[:5])) == [str, int, str, str, str]:  # Odoo's older call
        return {2: "password"}
    texts = {at: text for at, text in enumerate(values) if isinstance(text, str) and not _NO_PASSWORD.fullmatch(text)}
    words = split_words(method)
    names_password = any(hint_for_name(word) is PASSCODE for word in words)
    if not (names_password or _LOGS_IN.search(" ".join(words))) or _ONLY_ASKS.search(" ".join(words)):
        return {at: "password" for at, text in texts.items() if _ONLY_A_PASSWORD.fullmatch(text)}
    if names_password:  # the old and the new one, which may follow the user
        starts_with_user = len(texts) > 1 and re.fullmatch(r"[A-Za-z._-]+|\d+", texts.get(0, ""))
        return {at: "password" for at in texts if at or not starts_with_user}
    if len(values) == 1:
        return dict.fromkeys(texts, "token")
    after_first = [at for at in texts if at]
    return dict.fromkeys([at for at in after_first if _STRONG.fullmatch(texts[at])] or _guess(texts), "password")


def _guess(texts: dict[int, str]) -> list[int]:
    """Where a weak password stands. It follows the user, who is first or else follows a database."""
    candidates = [at for at in texts if at in (1, 2)]
    return [at for at in candidates if not re.fullmatch(r"[A-Za-z._-]+", texts[at])] or candidates[-1:]


def _label_placeholders(statement: str) -> dict[int, str]:
    """The column of each placeholder in an SQL statement, by the position of its value."""
    insert = _INSERT.search(statement)
    columns = [each.strip(' \n"`[]') for each in insert[1].split(",")] if insert else []
    labels: dict[int, str] = {}
    placeholders = (match for match in _PLACEHOLDER.finditer(statement) if match[2])
    for count, match in enumerate(islice(placeholders, _MOST_PARAMETERS)):
        position = int(match[2][1:]) - 1 if match[2][1:].isdigit() else count
        if match[1]:
            labels[position] = match[1]
        elif insert and match.start() >= insert.end():
            labels[position] = columns[statement.count(",", insert.end(), match.start()) % len(columns)]
    return labels


def _label_options(values: list[Value]) -> dict[int, str]:
    """The long option before each argument of a command line."""
    labels = {}
    for at, (option, value) in enumerate(pairwise(values), 1):
        if isinstance(option, str) and option.startswith("--") and "=" not in option and str(value)[:1] != "-":
            labels[at] = option
    return labels
