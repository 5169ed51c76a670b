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


class SubstringSearch:
    def __init__(self) -> None:
        # A string goes into the first table whose ending it has room for.
        self._tables = [
            _BlockTable("Q", size=8, step=4),
            _BlockTable("I", size=4, step=4),
            _BlockTable("H", size=2, step=2),
            _BlockTable("B", size=1, step=1),
        ]

    def add(self, string: str) -> None:
        for table in self._tables:
            if len(string) >= table.ending_size:
                ending = string[-table.ending_size :]
                table.add(_to_bytes(ending), len(string))
                return

    def likely_spans(self, text: str) -> list[tuple[int, int]]:
        """Each span with the length and the ending of an added string. The caller compares the rest of it."""
        tables = [table for table in self._tables if table.lengths and len(text) >= table.ending_size]
        if not tables:
            return []
        data = _to_bytes(text)
        spans: list[tuple[int, int]] = []
        for table in tables:
            spans.extend(table.spans(data))
        return spans


class _BlockTable:
    def __init__(self, block_format: _BlockFormat, size: int, step: int) -> None:
        """A block has a `struct` format and a size. The text is cut into a new one after each `step` bytes."""
        self._format = block_format
        self._size = size
        self._step = step
        self.ending_size = size + step - 1
        self.lengths: dict[bytes, tuple[int, ...]] = {}
        """The lengths of the strings that have each ending."""
        self._blocks: set[int] = set()

    def add(self, ending: bytes, length: int) -> None:
        known = self.lengths.get(ending, ())
        if length in known:
            return
        self.lengths[ending] = (*known, length)
        for start in range(self._step):
            block = ending[start : start + self._size]
            self._blocks.add(int.from_bytes(block, sys.byteorder))

    def spans(self, data: bytes) -> Iterator[tuple[int, int]]:
        size = self._size
        for offset in range(0, size, self._step):
            left_over = (len(data) - offset) % size
            blocks = memoryview(data)[offset : len(data) - left_over].cast(self._format)
            if self._blocks.isdisjoint(blocks):
                continue
            # These iterators pass over the unknown blocks without running any Python code.
            block_ends = count(offset + size, size)
            are_known = map(self._blocks.__contains__, blocks)
            for block_end in compress(block_ends, are_known):
                for end in range(block_end, min(block_end + self._step, len(data) + 1)):
                    ending = data[max(end - self.ending_size, 0) : end]
                    for length in self.lengths.get(ending, ()):
                        if length <= end:
                            yield end - length, end


def _to_bytes(text: str) -> bytes:
    """Encode each character as one byte, so that offsets in the bytes are offsets in the text."""
    return text.encode("latin-1", "replace")
