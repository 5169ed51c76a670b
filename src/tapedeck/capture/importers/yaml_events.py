"""Parse YAML into events. Scalars other than null stay text.

Every tag but `!!binary` is ignored, so a file cannot construct an object.
"""

import binascii
from collections.abc import Iterator
from typing import BinaryIO, NamedTuple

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
_NULL_SPELLINGS = ("", "~", "null", "Null", "NULL")
_EVENT_BYTES = 64
"""What an event counts for besides its text, so that aliases of empty values reach the limit too."""
_DAMAGE_HINT = "mend the cassette, or record it again"


def yaml_events(file: BinaryIO) -> Iterator[ParseEvent]:
    loader = getattr(yaml, "CSafeLoader", yaml.SafeLoader)
    aliases = _Aliases()
    has_document = False
    try:
        for parsed in yaml.parse(file, Loader=loader):
            if isinstance(parsed, yaml.DocumentStartEvent):
                if has_document:
                    raise FileError("a second YAML document begins", "keep one cassette in each file")
                has_document = True
            elif isinstance(parsed, yaml.AliasEvent):
                yield from aliases.expand(parsed.anchor)
            elif event := _yaml_event(parsed):
                aliases.remember(event, getattr(parsed, "anchor", None))
                yield event
    except yaml.YAMLError as error:
        raise _to_file_error(error) from None


def _to_file_error(error: yaml.YAMLError) -> FileError:
    """Say what is wrong in other words than the parser's, which quote the file."""
    if "nesting depth" in getattr(error, "problem", ""):  # libyaml has the same limit, and no error class for it
        return too_deep_error()
    if mark := getattr(error, "problem_mark", None):
        return FileError(f"its YAML is damaged at line {mark.line + 1}", _DAMAGE_HINT)
    return FileError("its YAML holds bytes that are not UTF-8 text", _DAMAGE_HINT)


def _yaml_event(parsed: yaml.Event) -> ParseEvent | None:
    if isinstance(parsed, yaml.ScalarEvent):
        return "value", _scalar_value(parsed)
    if kind := _YAML_KINDS.get(type(parsed)):
        return kind, None
    return None


def _scalar_value(scalar: yaml.ScalarEvent) -> str | bytes | bool | None:
    if scalar.tag and scalar.tag.endswith("binary"):
        try:
            return binascii.a2b_base64(scalar.value)
        except ValueError:
            return False  # no field takes this, so the entry is skipped
    is_plain, _ = scalar.implicit
    if is_plain and scalar.value in _NULL_SPELLINGS:
        return None
    text: str = scalar.value
    return text


class _OpenAnchor(NamedTuple):
    name: str
    start: int
    """The position of its first event among the anchored events."""
    depth: int


class _Aliases:
    """Stores the events of anchored values, and expands aliases up to the size limit."""

    def __init__(self) -> None:
        self._anchored_events: list[ParseEvent] = []
        self._spans: dict[str | None, slice] = {}
        self._open_anchors: list[_OpenAnchor] = []
        self._depth = 0
        self._expanded_bytes = 0

    def remember(self, event: ParseEvent, anchor: str | None) -> None:
        if anchor:
            self._open_anchors.append(_OpenAnchor(anchor, len(self._anchored_events), self._depth))
        kind, _ = event
        self._depth += DEPTH_CHANGE.get(kind, 0)
        if not self._open_anchors:
            return
        self._anchored_events.append(event)
        if self._open_anchors[-1].depth == self._depth:
            finished = self._open_anchors.pop()
            self._spans[finished.name] = slice(finished.start, len(self._anchored_events))

    def expand(self, anchor: str | None) -> list[ParseEvent]:
        if anchor not in self._spans:
            raise FileError("a YAML alias names no finished anchor", _DAMAGE_HINT)
        events = self._anchored_events[self._spans[anchor]]
        for _, value in events:
            self._expanded_bytes += _EVENT_BYTES + len(value or "")
        if self._expanded_bytes > ALIAS_BYTES:
            limit = f"{ALIAS_BYTES >> 20} MiB"
            raise FileError(f"its YAML aliases repeat more than the limit of {limit}", "split the cassette")
        if self._open_anchors:
            self._anchored_events += events
        return events
