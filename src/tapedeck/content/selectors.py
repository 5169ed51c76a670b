"""Compile a rule's path (JSONPath, XPath, header or line) into a function that selects values."""

import re
from collections.abc import Callable, Iterable
from contextlib import suppress
from decimal import Decimal

from tapedeck.content.address import BODY_ROOTS, ValuePath, parse_address
from tapedeck.content.value_tree import Value
from tapedeck.errors import ConfigError
from tapedeck.model.rules import PathRule, Unordered

type Selector = Callable[[dict[str, Value]], Iterable[ValuePath]]
_QUOTED = r"""(?:"(?:[^"\\]|\\.)*"|'(?:[^'\\]|\\.)*')"""
_XPATH_STEP = re.compile(rf"(//?)(@?[\w:.*-]+(?:\(\))?|\[{_QUOTED}\])(?:\[([1-9]\d*|\*)\])?")
_DASHED_NAME = re.compile(rf"({_QUOTED})|(?:(?<=[^.])\.|(?<=\.\.))(\w+(?:-\w+)+)")
"""Reports write `$.content-type`, but JSONPath needs such a name in brackets. Quoted text stays as it is."""
_HINT = "a path is a JSONPath ($..total), an XPath of names (//item/@price), header.NAME, query.NAME, or line N"


def compile_selector(rule: PathRule, path: str = "") -> Selector:
    """Compile the rule's path, or `path` if only that part of it is wanted. Raises ConfigError if it is invalid."""
    path = (path or rule.path).strip()
    if path.startswith("$"):
        return _compile_jsonpath(rule, path, "$")
    if path.startswith("/") and not _XPATH_STEP.sub("", path):
        jsonpath = "$" + _XPATH_STEP.sub(_step_to_jsonpath, path)
        return _compile_jsonpath(rule, jsonpath.removesuffix("[*]") if isinstance(rule, Unordered) else jsonpath, "/")
    with suppress(ValueError):
        steps = parse_address(path.lower())
        if steps[0] == "header" and len(steps) == 2:
            return lambda tree: [steps] if steps[1] in tree["header"] else []
        if steps[0] == "query" and len(steps) == 2:
            parameter = ("query", parse_address(path)[1])  # its letter case counts
            return lambda tree: [parameter] if parameter[1] in tree.get("query", ()) else []
        if steps[0] in ("line", "path") and isinstance(steps[-1], int):
            root, position = str(steps[0]), steps[-1]
            return lambda tree: [steps] if 0 <= position < len(tree.get(root, ())) else []
        if steps in (("line",), ("body",)):
            return _select_body
    raise ConfigError(f"{rule}: this path cannot be read", _HINT)


def _step_to_jsonpath(step: re.Match[str]) -> str:
    axis, name, position = step.groups()
    is_attribute = name.lstrip("[\"'").startswith("@")
    key = name if is_attribute else name.rpartition(":")[2]  # an element goes by its local name
    selector = (".." if axis == "//" else "") + (name if name[0] == "[" else "[*]" if name == "*" else f"['{key}']")
    if is_attribute:
        return selector
    return selector + ("[*]" if position in (None, "*") else f"[{int(position) - 1}]")


def _compile_jsonpath(rule: PathRule, path: str, root: str) -> Selector:
    import jsonpath_rfc9535  # only runs with rules pay for the import

    try:
        query = jsonpath_rfc9535.compile(_DASHED_NAME.sub(lambda match: match[1] or f"['{match[2]}']", path))
    except jsonpath_rfc9535.JSONPathError as error:
        raise ConfigError(f"{rule}: {str(error).splitlines()[0]}", _HINT) from error

    def select(tree: dict[str, Value]) -> Iterable[ValuePath]:
        if path == "$":
            return _select_body(tree)
        body = tree.get(root, tree.get("/") if ".." in path else None)  # `$..price` also matches XML
        key = root if root in tree else "/"
        body = _with_floats(body) if "?" in path else body
        return [(key, *node.location) for node in query.finditer(body)] if isinstance(body, dict | list) else []

    return select


def _with_floats(value: Value) -> Value:
    """Copy a tree with floats for decimals, which the library's filters need. The copy is used only to find paths."""
    if isinstance(value, dict):
        return {key: _with_floats(child) for key, child in value.items()}
    if isinstance(value, list):
        return [_with_floats(child) for child in value]
    return float(value) if isinstance(value, Decimal) else value


def _select_body(tree: dict[str, Value]) -> list[ValuePath]:
    return [(root,) for root in tree if root in BODY_ROOTS]
