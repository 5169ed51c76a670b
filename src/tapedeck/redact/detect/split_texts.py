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
_USUAL_PIECE = 8
_BASE64_LINE = re.compile(r"(?:[A-Za-z0-9+/]{4})*+(?:[A-Za-z0-9+/]{2}==|[A-Za-z0-9+/]{3}=)?(?<=.)\r?")
_WRAPPED = re.compile(r"\n[A-Za-z0-9+/]{60,76}+\r?\n")


class SplitText:
    """The pieces of one field of a stream, as one text."""

    def __init__(self, index: LeafIndex, leaves: list[int], pieces: list[str]) -> None:
        self.leaves, self._pieces = leaves, pieces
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
        return [*detect_by_shape(self.text), *detect_by_wording(self.text)] if self.is_cut_anywhere() else []

    def leaf_at(self, start: int) -> int:
        return self.leaves[bisect_right(self._starts, start) - 1]

    def cut[T](self, hits: list[Hit[T]]) -> Iterator[tuple[int, Hit[T]]]:
        """Turn disjoint hits in the text into hits in its leaves. The last piece makes up for another length."""
        for start, end, new, tag in hits:
            for number in range(bisect_right(self._starts, start) - 1, bisect_right(self._starts, end - 1)):
                offset = self._starts[number]
                low, high = max(start, offset), min(end, self._starts[number + 1])
                part = new[low - start : high - start if high < end else None]
                if part != self.text[low:high]:
                    yield self.leaves[number], Hit(low - offset, high - offset, part, tag)


class WrappedBase64(SplitText):
    """Lines of base64, as in a mail. Its text is what they encode."""

    def __init__(self, index: LeafIndex, leaves: list[int]) -> None:
        super().__init__(index, leaves, [index.texts[number].rstrip() for number in leaves])
        self._line_ends = [
            index.texts[number][len(piece) :] for number, piece in zip(leaves, self._pieces, strict=True)
        ]
        self.text = base64.b64decode(self.text + "==").decode(errors="surrogateescape")

    def is_cut_anywhere(self) -> bool:
        return "\0" not in self.text and not re.search("[\udc80-\udcff]", self.text)

    def leaf_at(self, start: int) -> int:
        return self.leaves[0]

    def cut[T](self, hits: list[Hit[T]]) -> Iterator[tuple[int, Hit[T]]]:
        text = replace_ranges(self.text, (hit[:3] for hit in hits))
        encoded = base64.b64encode(text.encode(errors="surrogateescape")).decode()
        ends = [*self._starts[1:-1], len(encoded)]
        for number, leaf in enumerate(self.leaves):
            old, new, line_end = (
                self._pieces[number],
                encoded[self._starts[number] : ends[number]],
                self._line_ends[number],
            )
            if new != old:
                yield leaf, Hit(0, len(old + line_end), new + line_end, hits[0].tag)


def may_stream_a_list(message: Message, request: Request) -> bool:
    """Whether a message is a JSON list that may be a stream, as Google's `:streamGenerateContent` sends it."""
    return message.body.startswith(b"[") and "stream" in request.path.lower()


def find_split_texts(index: LeafIndex, request: Request) -> list[SplitText]:
    return [*_stream_fields(index, request), *_wrapped_blocks(index)]


def _stream_fields(index: LeafIndex, request: Request) -> Iterator[SplitText]:
    message = index.view.message
    if index.is_prefiltered or not isinstance(message, Response) or not (body := index.view.body):
        return
    if body.format.name not in _STREAM_FORMATS and not may_stream_a_list(message, request):
        return
    fields: defaultdict[Hashable, list[int]] = defaultdict(list)
    for number, leaf in enumerate(index.leaves):
        if isinstance(leaf.value, str) and leaf.value and _is_field_of_a_record(index, leaf):
            fields[leaf.path[2:], _position_in_stream(index, leaf.path)].append(number)
    for leaves in fields.values():
        pieces = [index.texts[number] for number in leaves]
        if len(set(pieces)) > 1:
            yield SplitText(index, leaves, pieces)


def _is_field_of_a_record(index: LeafIndex, leaf: Leaf) -> bool:
    """Whether a leaf is a field of an event or of its JSON. What a piece happens to read as does not count."""
    if leaf.path[0] != "$" or len(leaf.path) < 2:
        return False
    inside = leaf.path[2:]
    if inside == ("data",):
        return not isinstance(index.node((*leaf.path, Layer("json"))), dict | list)
    if inside[:2] == ("data", Layer("json")):
        inside = inside[2:]
    return not any(isinstance(step, Layer) for step in inside)


def _position_in_stream(index: LeafIndex, path: ValuePath) -> tuple[int, ...]:
    positions = []
    for depth in range(2, len(path)):
        if isinstance(holder := index.node(path[:depth]), dict):
            positions += [holder[key] for key in _POSITION_KEYS if isinstance(holder.get(key), int)]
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
            if is_base64 and len(block) > 1 and all(_WRAPPED.match(f"\n{index.texts[n]}\n") for n in block[:-1]):
                yield WrappedBase64(index, block)
