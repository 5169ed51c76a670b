"""Align two messages: pair the elements of two lists, and find a value's counterpart.

Elements are paired by the leaves that they share. A leaf that occurs in only one list cannot identify an element, so
it is left out, which also removes most noise. The cost is linear except for one sort.
"""

import re
from bisect import bisect_left
from collections import Counter, defaultdict, deque
from collections.abc import Callable, Hashable, Sequence
from difflib import SequenceMatcher
from typing import NamedTuple

from msgspec import UNSET

from tapedeck.content.address import ValuePath
from tapedeck.content.names_and_ids import looks_generated
from tapedeck.content.value_tree import Value
from tapedeck.content.view import flatten

type FieldValue = tuple[ValuePath, Hashable]
type LeafPredictor = Callable[[ValuePath, Value], Value]
"""Predicts the live value of a golden leaf from its path within the list. Returns `UNSET` if it cannot."""
type _Leaves = frozenset[FieldValue]

_MAX_HOLDERS = 8  # a leaf that more elements than this share does not help to pair them
_TOKEN = re.compile(r"\w+|\W")
_ID_LIKE = re.compile(r"[\w-]{6,}")
_MAX_TOKENS = 2000


class Pairing(NamedTuple):
    pairs: dict[int, int]
    """Maps an index in the first list to an index in the second."""
    moved: bool
    """Whether the paired elements are in a different order in the two lists."""


def pair_lists(
    path: ValuePath,
    first: Sequence[Value],
    second: Sequence[Value],
    expect: LeafPredictor | None = None,
    *,
    steady: bool = False,
) -> Pairing:
    """Pair the elements of two lists. With `steady`, only fields with the same values in both lists are used."""
    if path == ("header", "set-cookie"):  # cookies are paired by name, in any order
        first, second = ([cookie.partition("=")[0] for cookie in cookies] for cookies in (first, second))
        return Pairing(pair_rest(pair_lists((), first, second).pairs, len(first), len(second)), False)
    if (len(first) == len(second) == 1) or not first or not second or (expect is None and first == second):
        return Pairing({n: n for n in range(min(len(first), len(second)))}, False)
    ours = [_leaves_of(element, n, expect) for n, element in enumerate(first)]
    theirs = [_leaves_of(element, n, None) for n, element in enumerate(second)]
    if expect:
        ours, theirs = ([leaves | _ids_inside(leaves) for leaves in side] for side in (ours, theirs))
    shared = _shared_leaves(ours, theirs, steady)
    left, right = [leaves & shared for leaves in ours], [leaves & shared for leaves in theirs]
    pairs, confident = _pair_equal(left, right)
    similar = _pair_similar(left, right, pairs)
    pairs |= similar
    confident |= {i for i, j in similar.items() if 2 * len(left[i] & right[j]) > max(len(ours[i]), len(theirs[j]))}
    in_order = _longest_in_order(pairs)
    if len(pairs) < max(len(first), len(second)):  # with other changes, only a confident pair is a move
        pairs = {i: j for i, j in pairs.items() if i in in_order or i in confident}
    moved = len(pairs) > len(in_order)
    _fill_gaps(pairs, in_order, len(first), len(second))
    return Pairing(pairs, moved)


def pair_rest(pairs: dict[int, int], first_count: int, second_count: int) -> dict[int, int]:
    """Add pairs for the unpaired elements of both lists, in index order. Use it where order does not matter."""
    taken = set(pairs.values())
    left = (i for i in range(first_count) if i not in pairs)
    return pairs | dict(zip(left, (j for j in range(second_count) if j not in taken), strict=False))


def find_text_counterpart(golden: str, start: int, end: int, live: str) -> str | None:
    """Find the part of the live text that corresponds to `golden[start:end]`."""
    before, after = golden[:start], golden[end:]
    if live.startswith(before) and live.endswith(after) and len(live) > len(before) + len(after):
        return live[start : len(live) - len(after)]
    left, right = _TOKEN.findall(before)[-_MAX_TOKENS:], _TOKEN.findall(after)[:_MAX_TOKENS]
    theirs = _TOKEN.findall(live)[: 2 * _MAX_TOKENS]
    mark = len(left)
    for _, i1, i2, j1, j2 in SequenceMatcher(None, [*left, "", *right], theirs, autojunk=False).get_opcodes():
        if (i1, i2) == (mark, mark + 1):
            return "".join(theirs[j1:j2]) or None
    return None


def _leaves_of(element: Value, position: int, expect: LeafPredictor | None) -> _Leaves:
    leaves = set()
    for path, value in flatten(element):
        if expect:
            value = expect((position, *path), value)
        if value is not UNSET:
            field = path[:1] + tuple(step for step in path[1:] if not isinstance(step, int))
            leaves.add((field, repr(value) if isinstance(value, bool | dict | list) else value))
    return frozenset(leaves)


def _ids_inside(leaves: _Leaves) -> set[FieldValue]:
    """The ids inside links and sentences, which identify them even when an origin or a time in them differs."""
    texts = ((field, text) for field, text in leaves if isinstance(text, str) and ("/" in text or " " in text))
    return {((*field, ""), run) for field, text in texts for run in _ID_LIKE.findall(text) if looks_generated(run)}


def _shared_leaves(ours: list[_Leaves], theirs: list[_Leaves], steady: bool) -> _Leaves:
    left, right = (Counter(leaf for leaves in side for leaf in leaves) for side in (ours, theirs))
    unsteady = {field for field, _ in (left - right) + (right - left)} if steady else set()
    return frozenset(leaf for leaf in left.keys() & right.keys() if leaf[0] not in unsteady)


def _pair_equal(left: list[_Leaves], right: list[_Leaves]) -> tuple[dict[int, int], set[int]]:
    """Pair elements that have the same leaves. Also return the confident ones, which are unique in both lists."""
    pairs = _pair_unmoved(left, right)
    taken = set(pairs.values())
    waiting: defaultdict[_Leaves, deque[int]] = defaultdict(deque)
    for j, leaves in enumerate(right):
        if leaves and j not in taken:
            waiting[leaves].append(j)
    for i, leaves in enumerate(left):
        if i not in pairs and waiting.get(leaves):
            pairs[i] = waiting[leaves].popleft()
    counts = Counter(left) + Counter(right)
    return pairs, {i for i in pairs if counts[left[i]] == 2}


def _pair_unmoved(left: list[_Leaves], right: list[_Leaves]) -> dict[int, int]:
    """Pair equal elements at the same index or, if the lengths differ, in the common prefix and suffix."""
    if len(left) == len(right):
        return {i: i for i in range(len(left)) if left[i] == right[i]}
    shorter, shift = min(len(left), len(right)), len(right) - len(left)
    start = next((i for i in range(shorter) if left[i] != right[i]), shorter)
    end = next((n for n in range(shorter - start) if left[-1 - n] != right[-1 - n]), shorter - start)
    return {i: i for i in range(start)} | {i: i + shift for i in range(len(left) - end, len(left))}


def _pair_similar(left: list[_Leaves], right: list[_Leaves], pairs: dict[int, int]) -> dict[int, int]:
    """Pair the remaining elements by rare leaves: the most similar first, and the nearest in a tie."""
    taken = set(pairs.values())
    holders: defaultdict[FieldValue, list[int]] = defaultdict(list)
    for j, leaves in enumerate(right):
        for leaf in leaves if j not in taken else ():
            holders[leaf].append(j)
    ranked = []
    for i, leaves in enumerate(left):
        if i not in pairs:
            candidates = {
                j for leaf in leaves if len(holders.get(leaf, ())) <= _MAX_HOLDERS for j in holders.get(leaf, ())
            }
            ranked += [(-len(leaves & right[j]), abs(i - j), i, j) for j in candidates]
    added: dict[int, int] = {}
    for _, _, i, j in sorted(ranked):
        if i not in added and j not in taken:
            added[i] = j
            taken.add(j)
    return added


def _longest_in_order(pairs: dict[int, int]) -> dict[int, int]:
    """The largest subset of pairs that is in the same order in both lists (a longest increasing subsequence)."""
    tails: list[int] = []
    ends: list[int] = []
    before: dict[int, int | None] = {}
    for i in sorted(pairs):
        length = bisect_left(tails, pairs[i])
        before[i] = ends[length - 1] if length else None
        tails[length : length + 1], ends[length : length + 1] = [pairs[i]], [i]
    run = {}
    last = ends[-1] if ends else None
    while last is not None:
        run[last], last = pairs[last], before[last]
    return run


def _fill_gaps(pairs: dict[int, int], in_order: dict[int, int], first_count: int, second_count: int) -> None:
    """Pair the leftover elements between two neighbouring pairs, as elements that changed in place."""
    taken = set(pairs.values())
    i0 = j0 = 0
    for i1, j1 in (*sorted(in_order.items()), (first_count, second_count)):
        left = [i for i in range(i0, i1) if i not in pairs]
        pairs.update(zip(left, (j for j in range(j0, j1) if j not in taken), strict=False))
        i0, j0 = i1 + 1, j1 + 1
