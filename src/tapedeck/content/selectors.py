"""Compile a rule's path (JSONPath, XPath, header or line) into a function that selects values."""

import re
from collections.abc import Callable, Iterable
from contextlib import suppress
from decimal import Decimal

from tapedeck.content.address import ValuePath, parse_address
from tapedeck.content.value_tree import Value
from tapedeck.errors import ConfigError
from tapedeck.model.rules import PathRule, Unordered

type _Selector = Callable[[dict[str, Value]], Iterable[ValuePath]]
_XPATH_STEP = re.compile(r"(//?)(@?[\w:.*-]+(?:\(\))?)(?:\[(\d+|\*)\])?")
_HINT = "a path is a JSONPath ($..total), an XPath of names (//item/@price), header.NAME, or line N"


def compile_selector(rule: PathRule) -> _Selector:
    path = rule.path.strip()
    if path.startswith("$"):
        return _jsonpath(rule, path, "$")
    if path.startswith("/") and not _XPATH_STEP.sub("", path):
        return _jsonpath(
            rule, "$" + _XPATH_STEP.sub(_as_jsonpath, path).removesuffix("[*]" * isinstance(rule, Unordered)), "/"
        )
    with suppress(ValueError):
        steps = parse_address(path.lower())
        if steps[0] == "header" and len(steps) == 2:
            return lambda tree: [steps] * (steps[1] in tree["header"])
        if steps[0] == "line" and isinstance(steps[-1], int):
            line = steps[-1]
            return lambda tree: [steps] * (0 <= line < len(tree.get("line", ())))
        if steps in (("line",), ("body",)):
            return lambda tree: [(root,) for root in tree if root not in ("status", "header")]
    raise ConfigError(f"{rule}: this path cannot be read", _HINT)


def _as_jsonpath(step: re.Match[str]) -> str:
    axis, name, position = step.groups()
    selector = ".." * (axis == "//") + ("[*]" if name == "*" else f"['{name.rpartition(':')[2]}']")
    if name.startswith("@"):
        return selector
    return selector + ("[*]" if position in (None, "*") else f"[{int(position) - 1}]")


def _jsonpath(rule: PathRule, path: str, root: str) -> _Selector:
    import jsonpath_rfc9535  # only runs with rules pay for the import

    try:
        query = jsonpath_rfc9535.compile(re.sub(r"(?<=[^.])\.(\w+(?:-\w+)+)|(?<=\.\.)(\w+(?:-\w+)+)", _quoted, path))
    except jsonpath_rfc9535.JSONPathError as error:
        raise ConfigError(f"{rule}: {str(error).splitlines()[0]}", _HINT) from error

    def select(tree: dict[str, Value]) -> Iterable[ValuePath]:
        if path == "$":
            return [(name,) for name in tree if name not in ("status", "header")]
        body = tree.get(root, tree.get("/") if ".." in path else None)  # `$..price` serves for XML too
        key = root if root in tree else "/"
        body = _for_filters(body) if "?" in path else body
        return [(key, *node.location) for node in query.finditer(body)] if isinstance(body, dict | list) else []

    return select


def _quoted(name: re.Match[str]) -> str:
    """Reports write `$.content-type`, which JSONPath wants in brackets."""
    return f"['{name[1] or name[2]}']"


def _for_filters(value: Value) -> Value:
    """The library's filters compare floats, not decimals. This copy only chooses places."""
    if isinstance(value, dict):
        return {key: _for_filters(child) for key, child in value.items()}
    if isinstance(value, list):
        return [_for_filters(child) for child in value]
    return float(value) if isinstance(value, Decimal) else value
