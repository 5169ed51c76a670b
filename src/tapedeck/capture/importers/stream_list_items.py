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


def find_list(events: Iterator[ParseEvent], list_paths: Container[KeyPath]) -> KeyPath | None:
    """Advance to the start of the first list at one of these key paths, and return its path."""
    kind, _ = next(events, ("value", None))
    if kind == "start_map":
        return _find_in_mapping(events, list_paths, ())
    return () if kind == "start_array" and () in list_paths else None


def _find_in_mapping(events: Iterator[ParseEvent], list_paths: Container[KeyPath], path: KeyPath) -> KeyPath | None:
    while (key := next(events))[0] != "end_map":
        here, first = (*path, str(_build_value(key, events))), next(events)
        if first[0] == "start_array" and here in list_paths:
            return here
        if first[0] != "start_map" or path:
            _build_value(first, events)
        elif found := _find_in_mapping(events, list_paths, here):
            return found
    return None


def read_list_items(events: Iterator[ParseEvent]) -> Iterator[Any]:
    """Yield the items of the list that has just begun, then check that the rest of the document is well formed."""
    for event in events:
        if event[0] == "end_array":
            break
        yield _build_value(event, events)
    for _ in events:
        pass


def _build_value(event: ParseEvent, events: Iterator[ParseEvent]) -> Any:
    stack: list[list[Any]] = []
    children: list[Any] = []
    for kind, value in chain([event], events):
        if kind not in DEPTH_CHANGE:
            children.append(value)
        elif DEPTH_CHANGE[kind] == 1:
            stack.append(children)
            children = []
            if len(stack) > IMPORT_DEPTH:
                raise too_deep_error()
        else:
            stack[-1].append(children if kind == "end_array" else _to_mapping(children))
            children = stack.pop()
        if not stack:
            break
    return children[0]


def too_deep_error() -> FileError:
    return FileError(f"nested past the limit of {IMPORT_DEPTH} levels", "save the file without that entry")


def _to_mapping(flat: list[Any]) -> dict[str, Any]:
    mapping, items = {}, iter(flat)
    for key in items:
        value = next(items)
        if isinstance(key, str):
            mapping[key] = value
        elif isinstance(key, bytes):  # as Ruby writes headers
            mapping[key.decode("latin-1")] = value
    merged = mapping.get("<<")  # YAML's merge key
    if isinstance(merged, dict):
        del mapping["<<"]
        return merged | mapping
    return mapping
