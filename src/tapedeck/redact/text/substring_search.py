"""Search a text for a large set of strings that keeps growing. Adding a string takes constant time.

The text is cut into blocks of a few bytes, which are read as integers and looked up in a set. For each string the set
holds its last block and the few that start just before it. Wherever the string lies, the text is cut at one of those.
An Aho-Corasick automaton searches about as quickly, but must be built anew for each new string.
"""

import sys
from collections.abc import Iterator
from itertools import compress, count
from typing import Literal

type _BlockFormat = Literal["Q", "I", "H", "B"]

_BLOCKS: tuple[tuple[_BlockFormat, int, int], ...] = (("Q", 8, 4), ("I", 4, 4), ("H", 2, 2), ("B", 1, 1))
"""The `struct` format and size of a block, and the step between two. A string gets the largest that it has room for."""


class SubstringSearch:
    def __init__(self) -> None:
        self._tables = [_BlockTable(*each) for each in _BLOCKS]

    def add(self, string: str) -> None:
        for table in self._tables:
            if len(string) >= table.ending_size:
                return table.add(_to_bytes(string[-table.ending_size :]), len(string))
        return None

    def likely_spans(self, text: str) -> list[tuple[int, int]]:
        """Each span with the length and the ending of an added string. The caller compares the rest of it."""
        tables = [table for table in self._tables if table.lengths and len(text) >= table.ending_size]
        data = _to_bytes(text) if tables else b""
        return [span for table in tables for span in table.spans(data)]


class _BlockTable:
    def __init__(self, block_format: _BlockFormat, size: int, step: int) -> None:
        self._format, self._size, self._step = block_format, size, step
        self.ending_size = size + step - 1
        self.lengths: dict[bytes, tuple[int, ...]] = {}
        """The lengths of the strings that have each ending."""
        self._blocks: set[int] = set()

    def add(self, ending: bytes, length: int) -> None:
        if length not in (known := self.lengths.get(ending, ())):
            self.lengths[ending] = (*known, length)
            for start in range(self._step):
                self._blocks.add(int.from_bytes(ending[start : start + self._size], sys.byteorder))

    def spans(self, data: bytes) -> Iterator[tuple[int, int]]:
        size = self._size
        for offset in range(0, size, self._step):
            blocks = memoryview(data)[offset : len(data) - (len(data) - offset) % size].cast(self._format)
            if self._blocks.isdisjoint(blocks):
                continue
            for block_end in compress(count(offset + size, size), map(self._blocks.__contains__, blocks)):
                for end in range(block_end, min(block_end + self._step, len(data) + 1)):
                    for length in self.lengths.get(data[max(end - self.ending_size, 0) : end], ()):
                        if length <= end:
                            yield end - length, end


def _to_bytes(text: str) -> bytes:
    """Encode each character as one byte, so that offsets in the bytes are offsets in the text."""
    return text.encode("latin-1", "replace")
