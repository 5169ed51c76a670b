"""A golden answer beside the live one, a value to a row. The judge's differences say which rows have changed."""

from collections.abc import Iterator
from contextlib import suppress
from itertools import groupby

from msgspec import UNSET

from tapedeck.compare.headers import selected
from tapedeck.compare.printable import shown
from tapedeck.content.address import Path, Step, outermost, parse, spell
from tapedeck.content.align import pair_lists
from tapedeck.content.tree import Value
from tapedeck.content.view import View
from tapedeck.model.rules import HeaderChoice
from tapedeck.model.verdict import Difference, Result
from tapedeck.report.value import Mark, Row
from tapedeck.report.wording import counted, sides

_ALL_SHOWN = 40
_CONTEXT = 3
_MOST_ROWS = 200
_WIDTH = 300


def side_by_side(result: Result, choice: HeaderChoice) -> tuple[Row, ...]:
    if not result.live:
        return ()
    case = result.case
    golden, live = (View(selected(r, case.request.method, choice)).tree for r in (case.response, result.live.response))
    changed, noisy = _paths([d.path for d in result.differences]), _paths(list(case.noise))
    found = [(_mark(pair, changed, noisy), *pair) for pair in _pairs((), golden, live, noisy, changed)]
    near = {m for n, (mark, *_) in enumerate(found) if mark == "changed" for m in range(n - _CONTEXT, n + _CONTEXT + 1)}
    kept = set(sorted(near)[:_MOST_ROWS]) if len(found) > _ALL_SHOWN else range(len(found))
    rows: list[Row] = []
    for is_kept, group in groupby(range(len(found)), kept.__contains__):
        numbers = list(group)
        rows += [_row(*found[n]) for n in numbers] if is_kept else [Row("fold", counted(len(numbers), "value"))]
    return tuple(rows)


def _paths(addresses: list[str]) -> set[Path]:
    paths = set()
    for address in addresses:
        with suppress(ValueError):
            paths.add(outermost(parse(address)))
    return paths


def _pairs(
    path: Path, golden: Value, live: Value, noisy: set[Path], changed: set[Path]
) -> Iterator[tuple[Path, Value, Value]]:
    """A list that has changed as a whole, in its order, is one row."""
    if isinstance(golden, dict) and isinstance(live, dict) and (golden or live):
        children: list[tuple[Step, Value, Value]] = [
            (key, golden.get(key, UNSET), live.get(key, UNSET)) for key in golden | live
        ]
    elif isinstance(golden, list) and isinstance(live, list) and (golden or live) and path not in changed:
        pairs = pair_lists(path, golden, live, lambda below, value: UNSET if path + below in noisy else value).pairs
        children = [(i, item, live[pairs[i]] if i in pairs else UNSET) for i, item in enumerate(golden)]
        children += [(j, UNSET, live[j]) for j in sorted(set(range(len(live))) - set(pairs.values()))]
    else:
        yield path, golden, live
        return
    for step, ours, theirs in children:
        yield from _pairs((*path, step), ours, theirs, noisy, changed)


def _mark(pair: tuple[Path, Value, Value], changed: set[Path], noisy: set[Path]) -> Mark:
    path, golden, live = pair
    if golden == live and isinstance(golden, bool) == isinstance(live, bool):
        return "loose" if path in noisy else "same"
    return "changed" if path in changed or (("body",) in changed and path[0] != "header") else "loose"


def _row(mark: Mark, path: Path, golden: Value, live: Value) -> Row:
    ours, theirs = sides(shown(Difference("", "value", golden, live)), _WIDTH)
    return Row(mark, spell(path), ours * (golden is not UNSET), theirs * (live is not UNSET))
