"""Compile a rule's path (JSONPath, XPath, header or line) into a function that selects values."""

import re
from collections.abc import Callable, Iterable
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
    is_xpath = path.startswith("/") and not _XPATH_STEP.sub("", path)
    if is_xpath:
        jsonpath = "$" + _XPATH_STEP.sub(_step_to_jsonpath, path)
        if isinstance(rule, Unordered):  # it names the list, and not each element
            jsonpath = jsonpath.removesuffix("[*]")
        return _compile_jsonpath(rule, jsonpath, "/")
    if selector := _compile_address(path):
        return selector
    raise ConfigError(f"{rule}: this path cannot be read", _HINT)


def _compile_address(address: str) -> Selector | None:
    """Compile the address of a header, a parameter, a line, a path segment or the body. Return None for any other."""
    try:
        steps = parse_address(address.lower())
        if steps[0] == "query":
            steps = ("query", *parse_address(address)[1:])  # the letter case of a parameter counts
    except ValueError:
        return None
    root = str(steps[0])
    last = steps[-1]
    if root in ("header", "query") and len(steps) == 2:
        return lambda tree: [steps] if last in tree.get(root, ()) else []
    if root in ("line", "path") and isinstance(last, int):
        return lambda tree: [steps] if 0 <= last < len(tree.get(root, ())) else []
    if root in ("line", "body") and len(steps) == 1:
        return _select_body
    return None


def _step_to_jsonpath(step: re.Match[str]) -> str:
    axis, name, position = step.groups()
    is_attribute = name.lstrip("[\"'").startswith("@")
    if name.startswith("["):
        selector = name
    elif name == "*":
        selector = "[*]"
    elif is_attribute:
        selector = f"['{name}']"
    else:
        _, _, local_name = name.rpartition(":")
        selector = f"['{local_name}']"
    if axis == "//":
        selector = ".." + selector
    if is_attribute:
        return selector
    if position in (None, "*"):
        return f"{selector}[*]"
    return f"{selector}[{int(position) - 1}]"


def _bracket_dashed_name(match: re.Match[str]) -> str:
    quoted_text, dashed_name = match.groups()
    return quoted_text or f"['{dashed_name}']"


def _compile_jsonpath(rule: PathRule, path: str, root: str) -> Selector:
    import jsonpath_rfc9535  # only runs with rules pay for the import

    try:
        query = jsonpath_rfc9535.compile(_DASHED_NAME.sub(_bracket_dashed_name, path))
    except jsonpath_rfc9535.JSONPathError as error:
        raise ConfigError(f"{rule}: {str(error).splitlines()[0]}", _HINT) from error

    def select(tree: dict[str, Value]) -> Iterable[ValuePath]:
        if path == "$":
            return _select_body(tree)
        body_root = root
        if root not in tree and ".." in path:  # `$..price` also matches XML
            body_root = "/"
        body = tree.get(body_root)
        if not isinstance(body, dict | list):
            return []
        if "?" in path:
            body = _with_floats(body)
        return [(body_root, *node.location) for node in query.finditer(body)]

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
