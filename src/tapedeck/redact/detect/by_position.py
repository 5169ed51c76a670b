"""Name a positional parameter: of a remote procedure call, an SQL statement or a command line."""

import re
from collections.abc import Callable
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
    r"""'[^']*+'|(?:\b(?P<column>\w++)["`\]]? ?(?:=|<>|!=|(?i:like)|(?<=(?i:password) )) ?)?"""
    r"(?P<placeholder>\?\d*|\$\d+|%s|:\d+)"
)
_INSERT = re.compile(r"\((?P<columns>[^()]*+)\)\s*+values\s*+\(", re.IGNORECASE)
_ODOO_EXECUTE_TYPES = [str, int, str, str, str]
"""Odoo's older call starts with a database, a user's id, the password, a model and a method."""
_ODOO_PASSWORD_POSITION = 2
_USER_NAME = re.compile(r"[A-Za-z._-]+")
_USER_NAME_OR_ID = re.compile(rf"{_USER_NAME.pattern}|\d+")
_NUMBERED_ELEMENT = re.compile(r"(?:.*[:}])?(?:arg|in|param)(?P<position>\d\d?)")
"""What Java's SOAP libraries call a parameter that was given no name."""
_MOST_PARAMETERS = 64
"""Only this many parameters are labelled, which bounds the cost of a long list."""
_XML_RPC_LIST_STEPS = 6
"""The path of the parameters of an XML-RPC call is `/`, `methodCall`, 0, `params`, 0, `param`."""


class PositionLabels:
    """Finds what a call says that one of its positional parameters is."""

    def __init__(self, index: LeafIndex, request: Request) -> None:
        self._index = index
        self._request = request
        self._labels: dict[ValuePath, dict[int, str]] = {}

    def label(self, path: ValuePath) -> str:
        """The name that a parameter would have if it had one, or the empty string."""
        if path[0] == "/" and _is_xml_rpc_parameter(path):
            listed = path[:_XML_RPC_LIST_STEPS]
            read = self._read_xml_rpc
        elif path[0] == "/" and len(path) > 6 and (numbered := _NUMBERED_ELEMENT.fullmatch(str(path[-4]))):
            return self._label_at(path[:-4], int(numbered["position"]), self._read_soap)
        elif len(path) > 2 and path[-2] in PARAMETER_LISTS:
            listed = path[:-1]
            read = self._read_json
        elif path[:-1] == ("$",) and self._index.view.message is self._request:
            listed = path[:-1]
            read = self._read_bare_list
        else:
            return ""
        position = path[len(listed)]
        if not isinstance(position, int):
            return ""
        return self._label_at(listed, position, read)

    def _label_at(self, listed: ValuePath, position: int, read: Callable[[ValuePath], dict[int, str]]) -> str:
        if listed not in self._labels:
            self._labels[listed] = read(listed)
        return self._labels[listed].get(position, "")

    def _read_soap(self, call: ValuePath) -> dict[int, str]:
        """Label the numbered parameters in the element of a call, whose tag is the name of the method."""
        texts = {}
        for name in self._index.node(call):
            if numbered := _NUMBERED_ELEMENT.fullmatch(name):
                texts[int(numbered["position"])] = self._index.node((*call, name, 0, "text()", 0))
        return _label_arguments(str(call[-2]), [texts.get(position) for position in range(max(texts) + 1)])

    def _read_xml_rpc(self, listed: ValuePath) -> dict[int, str]:
        call = listed[: listed.index("params")]
        method = self._index.node((*call, "methodName", 0, "text()", 0))
        if not isinstance(method, str):
            return {}
        parameters = self._index.node(listed)[:_MOST_PARAMETERS]
        values = [_xml_rpc_string(parameter) for parameter in parameters]
        return _label_arguments(method.strip(), values)

    def _read_json(self, listed: ValuePath) -> dict[int, str]:
        call = self._index.node(listed[:-1])
        values = self._index.node(listed)[:_MOST_PARAMETERS]
        labels = _label_options(values)
        for key in _STATEMENT_KEYS:
            statement = call.get(key)
            if isinstance(statement, str):
                labels |= _label_placeholders(statement)
        methods = [call[key] for key in _METHOD_KEYS if isinstance(call.get(key), str)]
        if not methods and self._index.view.message is self._request:
            methods = [self._method_in_path()]
        for method in methods:
            labels = _label_arguments(method, values) | labels
        return labels

    def _read_bare_list(self, listed: ValuePath) -> dict[int, str]:
        """A body that is only a list has its method in the path, or in its first value."""
        values = self._index.node(listed)[:_MOST_PARAMETERS]
        labels = _label_options(values) | _label_arguments(self._method_in_path(), values)
        first, *rest = values
        if isinstance(first, str):
            for position, label in _label_arguments(first, rest).items():
                labels[position + 1] = label
        return labels

    def _method_in_path(self) -> str:
        return self._request.path.rpartition("/")[2]


def _is_xml_rpc_parameter(path: ValuePath) -> bool:
    """Whether a path leads into a parameter of a call. The members of a struct have names of their own."""
    match path:
        case ("/", "methodCall", _, "params", _, "param", *_):
            return "struct" not in path
    return False


def _xml_rpc_string(parameter: Value) -> Value:
    """The text of a parameter that is a string, which is the type of a bare value too."""
    for steps, text in flatten(parameter):
        type_steps = steps[2:-2]  # what lies between the `value` element and the text
        if type_steps in ((), ("string", 0)) and "text()" in steps and str(text).strip():
            return text
    return None


def _label_arguments(method: str, values: list[Value]) -> dict[int, str]:
    """The passwords among the arguments of a method."""
    position = _fixed_position(method, values)
    if position is not None:
        return {position: "password"}
    candidates = {}
    for position, value in enumerate(values):
        if isinstance(value, str) and not _NO_PASSWORD.fullmatch(value):
            candidates[position] = value
    words = split_words(method)
    phrase = " ".join(words)
    if not _ONLY_ASKS.search(phrase):
        if any(hint_for_name(word) is PASSCODE for word in words):
            return dict.fromkeys(_old_and_new_passwords(candidates), "password")
        if _LOGS_IN.search(phrase):
            if len(values) == 1:
                return dict.fromkeys(candidates, "token")
            return dict.fromkeys(_login_passwords(candidates), "password")
    return {position: "password" for position, text in candidates.items() if _ONLY_A_PASSWORD.fullmatch(text)}


def _fixed_position(method: str, values: list[Value]) -> int | None:
    """Where the password stands, if the method is of an API that always has it in one place."""
    for pattern, position in _FIXED_POSITIONS:
        if pattern.fullmatch(method):
            return position
    if method == "execute":
        types = [type(value) for value in values[: len(_ODOO_EXECUTE_TYPES)]]
        if types == _ODOO_EXECUTE_TYPES:
            return _ODOO_PASSWORD_POSITION
    return None


def _old_and_new_passwords(candidates: dict[int, str]) -> list[int]:
    """Where the passwords stand for a method that is named after them. They may follow the user."""
    starts_with_user = len(candidates) > 1 and _USER_NAME_OR_ID.fullmatch(candidates.get(0, ""))
    if starts_with_user:
        return [position for position in candidates if position > 0]
    return list(candidates)


def _login_passwords(candidates: dict[int, str]) -> list[int]:
    """Where the password of a login stands. A weak one follows the user, who is first or else follows a database."""
    after_first = [position for position in candidates if position > 0]
    strong = [position for position in after_first if _STRONG.fullmatch(candidates[position])]
    if strong:
        return strong
    after_user = [position for position in candidates if position in (1, 2)]
    unlike_a_user = [position for position in after_user if not _USER_NAME.fullmatch(candidates[position])]
    return unlike_a_user or after_user[-1:]


def _label_placeholders(statement: str) -> dict[int, str]:
    """The column of each placeholder in an SQL statement, by the position of its value."""
    insert = _INSERT.search(statement)
    columns = []
    if insert:
        columns = [column.strip(' \n"`[]') for column in insert["columns"].split(",")]
    labels: dict[int, str] = {}
    placeholders = (match for match in _PLACEHOLDER.finditer(statement) if match["placeholder"])
    for count, match in enumerate(islice(placeholders, _MOST_PARAMETERS)):
        number = match["placeholder"][1:]
        position = int(number) - 1 if number.isdigit() else count
        if match["column"]:
            labels[position] = match["column"]
        elif insert and match.start() >= insert.end():
            values_before = statement.count(",", insert.end(), match.start())
            labels[position] = columns[values_before % len(columns)]
    return labels


def _label_options(values: list[Value]) -> dict[int, str]:
    """The long option before each argument of a command line."""
    labels = {}
    for position, (option, value) in enumerate(pairwise(values), 1):
        awaits_value = isinstance(option, str) and option.startswith("--") and "=" not in option
        if awaits_value and not str(value).startswith("-"):
            labels[position] = option
    return labels
