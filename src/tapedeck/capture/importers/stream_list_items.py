"""Find a list in a JSON or YAML document that comes as a stream of events, and build its items one at a time."""

from collections.abc import Container, Iterator
from itertools import chain
from typing import Any

from tapedeck.errors import FileError
from tapedeck.model.limits import IMPORT_DEPTH

type KeyPath = tuple[str, ...]
type ParseEvent = tuple[str, Any]
"""The start or end of a mapping or a list, such as `("start_map", None)`, or else `("value", VALUE)`."""

DEPTH_CHANGE = {"start_map": 1, "start_array": 1, "end_map": -1, "end_array": -1}

_YAML_MERGE_KEY = "<<"


def find_list(events: Iterator[ParseEvent], list_paths: Container[KeyPath]) -> KeyPath | None:
    """Advance to the start of the first list at one of these key paths, and return its path."""
    kind, _ = next(events, ("value", None))
    if kind == "start_map":
        return _find_in_mapping(events, list_paths, ())
    if kind == "start_array" and () in list_paths:
        return ()
    return None


def _find_in_mapping(events: Iterator[ParseEvent], list_paths: Container[KeyPath], path: KeyPath) -> KeyPath | None:
    """Search the mapping that has just begun. If it is the outermost, search the mappings directly in it too."""
    while True:
        kind, value = next(events)
        if kind == "end_map":
            return None
        key = _build_value((kind, value), events)
        key_path = (*path, str(key))
        kind, value = next(events)
        if kind == "start_array" and key_path in list_paths:
            return key_path
        if kind == "start_map" and not path:
            if list_path := _find_in_mapping(events, list_paths, key_path):
                return list_path
        else:
            _build_value((kind, value), events)  # to get past it


def read_list_items(events: Iterator[ParseEvent]) -> Iterator[Any]:
    """Yield the items of the list that has just begun, then check that the rest of the document is well formed."""
    for kind, value in events:
        if kind == "end_array":
            break
        yield _build_value((kind, value), events)
    for _ in events:
        pass


def _build_value(first: ParseEvent, events: Iterator[ParseEvent]) -> Any:
    """Build the value that begins with `first`, and consume the rest of its events."""
    stack: list[list[Any]] = []
    children: list[Any] = []
    for kind, value in chain([first], events):
        if kind == "value":
            children.append(value)
        elif kind == "end_array":
            stack[-1].append(children)
            children = stack.pop()
        elif kind == "end_map":
            stack[-1].append(_to_mapping(children))
            children = stack.pop()
        else:  # a mapping or a list starts
            stack.append(children)
            children = []
            if len(stack) > IMPORT_DEPTH:
                raise too_deep_error()
        if not stack:
            break
    return children[0]


def too_deep_error() -> FileError:
    return FileError(f"nested past the limit of {IMPORT_DEPTH} levels", "save the file without that entry")


def _to_mapping(keys_and_values: list[Any]) -> dict[str, Any]:
    mapping = {}
    items = iter(keys_and_values)
    for key in items:
        value = next(items)
        if isinstance(key, str):
            mapping[key] = value
        elif isinstance(key, bytes):  # as Ruby writes headers
            mapping[key.decode("latin-1")] = value
    merged = mapping.get(_YAML_MERGE_KEY)
    if isinstance(merged, dict):
        del mapping[_YAML_MERGE_KEY]
        return merged | mapping
    return mapping
