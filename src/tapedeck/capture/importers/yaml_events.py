"""Parse YAML into events. Scalars other than null stay text.

Every tag but `!!binary` is ignored, so a file cannot construct an object.
"""

import binascii
from collections.abc import Iterator
from typing import BinaryIO

import yaml

from tapedeck.capture.importers.stream_list_items import DEPTH_CHANGE, ParseEvent, too_deep_error
from tapedeck.errors import FileError
from tapedeck.model.limits import ALIAS_BYTES

_YAML_KINDS = {
    yaml.MappingStartEvent: "start_map",
    yaml.MappingEndEvent: "end_map",
    yaml.SequenceStartEvent: "start_array",
    yaml.SequenceEndEvent: "end_array",
}


def yaml_events(file: BinaryIO) -> Iterator[ParseEvent]:
    aliases, documents = _Aliases(), 0
    try:
        for parsed in yaml.parse(file, Loader=getattr(yaml, "CSafeLoader", yaml.SafeLoader)):
            documents += isinstance(parsed, yaml.DocumentStartEvent)
            if documents > 1:
                raise FileError("a second YAML document begins", "keep one cassette in each file")
            if isinstance(parsed, yaml.AliasEvent):
                yield from aliases.expand(parsed.anchor)
            elif event := _yaml_event(parsed):
                aliases.remember(event, getattr(parsed, "anchor", None))
                yield event
    except yaml.YAMLError as error:  # its message quotes the file
        if "nesting depth" in getattr(error, "problem", ""):  # libyaml has the same limit
            raise too_deep_error() from None
        mark = getattr(error, "problem_mark", None)
        fault = f"is damaged at line {mark.line + 1}" if mark else "holds bytes that are not UTF-8 text"
        raise FileError(f"its YAML {fault}", "mend the cassette, or record it again") from None


def _yaml_event(parsed: yaml.Event) -> ParseEvent | None:
    if not isinstance(parsed, yaml.ScalarEvent):
        return (_YAML_KINDS[type(parsed)], None) if type(parsed) in _YAML_KINDS else None
    if (parsed.tag or "").endswith("binary"):
        try:
            return "value", binascii.a2b_base64(parsed.value)
        except ValueError:
            return "value", False  # no field takes this, so the entry is skipped
    is_null = parsed.implicit[0] and parsed.value in ("", "~", "null", "Null", "NULL")
    return "value", None if is_null else parsed.value


class _Aliases:
    """Stores the events of anchored values, and expands aliases up to the size limit."""

    def __init__(self) -> None:
        self._anchored_events: list[ParseEvent] = []
        self._spans: dict[str | None, slice] = {}
        self._open_anchors: list[tuple[str, int, int]] = []
        self._depth = 0
        self._expanded_bytes = 0

    def remember(self, event: ParseEvent, anchor: str | None) -> None:
        if anchor:
            self._open_anchors.append((anchor, len(self._anchored_events), self._depth))
        self._depth += DEPTH_CHANGE.get(event[0], 0)
        if self._open_anchors:
            self._anchored_events.append(event)
            if self._open_anchors[-1][2] == self._depth:
                name, start, _ = self._open_anchors.pop()
                self._spans[name] = slice(start, len(self._anchored_events))

    def expand(self, anchor: str | None) -> list[ParseEvent]:
        if anchor not in self._spans:
            raise FileError("a YAML alias names no finished anchor", "mend the cassette, or record it again")
        events = self._anchored_events[self._spans[anchor]]
        self._expanded_bytes += sum(64 + len(value or "") for _, value in events)
        if self._expanded_bytes > ALIAS_BYTES:
            limit = f"{ALIAS_BYTES >> 20} MiB"
            raise FileError(f"its YAML aliases repeat more than the limit of {limit}", "split the cassette")
        if self._open_anchors:
            self._anchored_events += events
        return events
