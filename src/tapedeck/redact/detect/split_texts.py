"""Join a text that a message holds in pieces: the deltas of a stream, or the lines of wrapped base64.

A value may be cut anywhere, so the whole text is searched. Its surrogate is cut at the same places.
"""

import base64
import re
from bisect import bisect_right
from collections import defaultdict
from collections.abc import Hashable, Iterator
from itertools import accumulate, groupby

from tapedeck.content.address import Layer, ValuePath
from tapedeck.content.value_tree import replace_ranges
from tapedeck.content.view import Leaf
from tapedeck.model.exchange import Message, Request, Response
from tapedeck.redact.detect.by_shape import TextDetection, detect_by_shape
from tapedeck.redact.detect.by_wording import detect_by_wording
from tapedeck.redact.text.leaf_index import LeafIndex
from tapedeck.redact.text.spelling_search import Hit

_STREAM_FORMATS = ("sse", "jsonl")
_POSITION_KEYS = ("index", "output_index", "content_index", "contentBlockIndex")
"""The fields by which a stream tells apart texts that it sends side by side."""
_RECORD_STEPS = 2
"""The path of a record is `$` and its position in the stream."""
_USUAL_PIECE = 8
"""Pieces that are no longer than this on average are taken to be cut from one text."""
_BASE64_LINE = re.compile(r"(?:[A-Za-z0-9+/]{4})*+(?:[A-Za-z0-9+/]{2}==|[A-Za-z0-9+/]{3}=)?(?<=.)\r?")
_QUOTED_RECORD = re.compile(r'(?P<lead>(?:\w:)?")(?:[^"\\]|\\.)++"')
_WRAPPED = re.compile(r"\n[A-Za-z0-9+/]{60,76}+\r?\n")


class SplitText:
    """The pieces of one field of a stream, as one text."""

    def __init__(self, index: LeafIndex, leaves: list[int], pieces: list[str]) -> None:
        self.leaves = leaves
        self._pieces = pieces
        self.first = index.leaves[leaves[0]]
        self.text = "".join(pieces)
        self._starts = [0, *accumulate(map(len, pieces))]

    def is_cut_anywhere(self) -> bool:
        """Whether the pieces are plainly cut from one text. Otherwise they may as well be whole values."""
        if "delta" in self.first.labels or len(self.text) <= _USUAL_PIECE * len(self._pieces):
            return True
        return any(piece.startswith(" ") or piece.endswith(" ") for piece in self._pieces)

    def detect(self) -> list[TextDetection]:
        """Find the secrets that the text shows by their shape or by the words before them."""
        if not self.is_cut_anywhere():
            return []
        return [*detect_by_shape(self.text), *detect_by_wording(self.text)]

    def leaf_at(self, start: int) -> int:
        return self.leaves[self._piece_at(start)]

    def _piece_at(self, position: int) -> int:
        return bisect_right(self._starts, position) - 1

    def cut[T](self, hits: list[Hit[T]]) -> Iterator[tuple[int, Hit[T]]]:
        """Turn disjoint hits in the text into hits in its leaves. The last piece makes up for another length."""
        for start, end, new, tag in hits:
            for number in range(self._piece_at(start), self._piece_at(end - 1) + 1):
                offset = self._starts[number]
                low = max(start, offset)
                high = min(end, self._starts[number + 1])
                if high < end:
                    part = new[low - start : high - start]
                else:
                    part = new[low - start :]
                if part != self.text[low:high]:
                    yield self.leaves[number], Hit(low - offset, high - offset, part, tag)


class QuotedPieces(SplitText):
    """Records that are each one quoted piece, perhaps after a tag, as in `0:"Hel"` and `0:"lo"`."""

    def __init__(self, index: LeafIndex, leaves: list[int], lead: str) -> None:
        self._lead = len(lead)
        super().__init__(index, leaves, [index.texts[number][self._lead : -1] for number in leaves])

    def cut[T](self, hits: list[Hit[T]]) -> Iterator[tuple[int, Hit[T]]]:
        for leaf, hit in super().cut(hits):
            yield leaf, hit._replace(start=hit.start + self._lead, end=hit.end + self._lead)


class WrappedBase64(SplitText):
    """Lines of base64, as in a mail. Its text is what they encode."""

    def __init__(self, index: LeafIndex, leaves: list[int]) -> None:
        self._lines = [index.texts[number] for number in leaves]
        super().__init__(index, leaves, [line.rstrip() for line in self._lines])
        self.text = base64.b64decode(self.text + "==").decode(errors="surrogateescape")

    def is_cut_anywhere(self) -> bool:
        return "\0" not in self.text and not re.search("[\udc80-\udcff]", self.text)

    def leaf_at(self, start: int) -> int:
        return self.leaves[0]

    def cut[T](self, hits: list[Hit[T]]) -> Iterator[tuple[int, Hit[T]]]:
        text = replace_ranges(self.text, [(hit.start, hit.end, hit.new) for hit in hits])
        encoded = base64.b64encode(text.encode(errors="surrogateescape")).decode()
        ends = [*self._starts[1:-1], len(encoded)]
        for number, leaf in enumerate(self.leaves):
            old = self._pieces[number]
            new = encoded[self._starts[number] : ends[number]]
            if new != old:
                line = self._lines[number]
                line_end = line.removeprefix(old)
                yield leaf, Hit(0, len(line), new + line_end, hits[0].tag)


def may_stream_a_list(message: Message, request: Request) -> bool:
    """Whether a message is a JSON list that may be a stream, as Google's `:streamGenerateContent` sends it."""
    return message.body.startswith(b"[") and "stream" in request.path.lower()


def find_split_texts(index: LeafIndex, request: Request) -> list[SplitText]:
    return [*_stream_fields(index, request), *_quoted_records(index), *_wrapped_blocks(index)]


def _stream_fields(index: LeafIndex, request: Request) -> Iterator[SplitText]:
    message = index.view.message
    if index.is_prefiltered or not isinstance(message, Response):
        return
    body = index.view.body
    if not body:
        return
    if body.format.name not in _STREAM_FORMATS and not may_stream_a_list(message, request):
        return
    fields: defaultdict[Hashable, list[int]] = defaultdict(list)
    for number, leaf in enumerate(index.leaves):
        if isinstance(leaf.value, str) and leaf.value and _is_field_of_a_record(index, leaf):
            path_in_record = leaf.path[_RECORD_STEPS:]
            fields[path_in_record, _position_in_stream(index, leaf.path)].append(number)
    for leaves in fields.values():
        pieces = [index.texts[number] for number in leaves]
        if len(set(pieces)) > 1:
            yield SplitText(index, leaves, pieces)


def _quoted_records(index: LeafIndex) -> Iterator[SplitText]:
    body = index.view.body
    if index.is_prefiltered or not body or body.format.name not in ("sse", "lines"):
        return
    by_lead: defaultdict[str, list[int]] = defaultdict(list)
    for number, leaf in enumerate(index.leaves):
        is_record = leaf.path[:-1] == ("line",) or leaf.path[_RECORD_STEPS:] == ("data",)
        if is_record and (quoted := _QUOTED_RECORD.fullmatch(index.texts[number])):
            by_lead[quoted["lead"]].append(number)
    for lead, leaves in by_lead.items():
        if len(leaves) > 1:
            yield QuotedPieces(index, leaves, lead)


def _is_field_of_a_record(index: LeafIndex, leaf: Leaf) -> bool:
    """Whether a leaf is a field of an event or of its JSON. What a piece happens to read as does not count."""
    if leaf.path[0] != "$" or len(leaf.path) < _RECORD_STEPS:
        return False
    inside = leaf.path[_RECORD_STEPS:]
    if inside == ("data",):
        return not isinstance(index.node((*leaf.path, Layer("json"))), dict | list)
    if inside[:2] == ("data", Layer("json")):
        inside = inside[2:]
    return not any(isinstance(step, Layer) for step in inside)


def _position_in_stream(index: LeafIndex, path: ValuePath) -> tuple[int, ...]:
    positions = []
    for depth in range(_RECORD_STEPS, len(path)):
        holder = index.node(path[:depth])
        if not isinstance(holder, dict):
            continue
        for key in _POSITION_KEYS:
            if isinstance(holder.get(key), int):
                positions.append(holder[key])
    return tuple(positions)


def _wrapped_blocks(index: LeafIndex) -> Iterator[SplitText]:
    if not _WRAPPED.search(index.text):
        return
    texts: defaultdict[ValuePath, list[int]] = defaultdict(list)
    for number, leaf in enumerate(index.leaves):
        if leaf.path[:-1] == ("line",) or leaf.path[-2:-1] == (Layer("lines"),):
            texts[leaf.path[:-1]].append(number)
    for lines in texts.values():
        for is_base64, run in groupby(lines, lambda number: bool(_BASE64_LINE.fullmatch(index.texts[number]))):
            block = list(run)
            if is_base64 and _is_wrapped([index.texts[number] for number in block]):
                yield WrappedBase64(index, block)


def _is_wrapped(lines: list[str]) -> bool:
    """Whether there are several lines, and all but the last have the width at which base64 is wrapped."""
    return len(lines) > 1 and all(_WRAPPED.match(f"\n{line}\n") for line in lines[:-1])
