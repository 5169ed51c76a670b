"""A golden answer beside the live one, a value to a row. The judge's differences say which rows have changed."""

from collections.abc import Iterator
from contextlib import suppress
from itertools import groupby

from msgspec import UNSET

from tapedeck.compare.findings import make_printable
from tapedeck.content.address import PathStep, ValuePath, format_address, outermost_path, parse_address
from tapedeck.content.alignment import pair_lists
from tapedeck.content.header_selection import select_headers
from tapedeck.content.value_tree import Value
from tapedeck.content.view import View
from tapedeck.model.phrases import count_of
from tapedeck.model.rules import HeaderChoice
from tapedeck.model.verdict import Difference, Result
from tapedeck.report.wording import both_values
from tapedeck.results.report import Mark, Row

_MOST_ROWS_UNFOLDED = 40
_CONTEXT_ROWS = 3
_MOST_ROWS = 200
_WIDTH = 300


def side_by_side(result: Result, choice: HeaderChoice) -> tuple[Row, ...]:
    if not result.live:
        return ()
    case = result.case
    golden, live = (
        View(select_headers(r, case.request.method, choice)).tree for r in (case.response, result.live.response)
    )
    changed, noisy = _parse_paths([d.path for d in result.differences]), _parse_paths(list(case.noise))
    found = [(_mark(pair, changed, noisy), *pair) for pair in _pair_values((), golden, live, noisy, changed)]
    changed_rows = (n for n, (mark, *_) in enumerate(found) if mark == "changed")
    near = {n + offset for n in changed_rows for offset in range(-_CONTEXT_ROWS, _CONTEXT_ROWS + 1)}
    kept = set(sorted(near)[:_MOST_ROWS]) if len(found) > _MOST_ROWS_UNFOLDED else range(len(found))
    rows: list[Row] = []
    for is_kept, group in groupby(range(len(found)), kept.__contains__):
        numbers = list(group)
        rows += [_row(*found[n]) for n in numbers] if is_kept else [Row("fold", count_of(len(numbers), "value"))]
    return tuple(rows)


def _parse_paths(addresses: list[str]) -> set[ValuePath]:
    paths = set()
    for address in addresses:
        with suppress(ValueError):
            paths.add(outermost_path(parse_address(address)))
    return paths


def _pair_values(
    path: ValuePath, golden: Value, live: Value, noisy: set[ValuePath], changed: set[ValuePath]
) -> Iterator[tuple[ValuePath, Value, Value]]:
    """Each path with its golden and its live value. A list whose order has changed is a single value."""
    if isinstance(golden, dict) and isinstance(live, dict) and (golden or live):
        children: list[tuple[PathStep, Value, Value]] = [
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
        yield from _pair_values((*path, step), ours, theirs, noisy, changed)


def _mark(pair: tuple[ValuePath, Value, Value], changed: set[ValuePath], noisy: set[ValuePath]) -> Mark:
    path, golden, live = pair
    if golden == live and isinstance(golden, bool) == isinstance(live, bool):
        return "loose" if path in noisy else "same"
    return "changed" if path in changed or (("body",) in changed and path[0] != "header") else "loose"


def _row(mark: Mark, path: ValuePath, golden: Value, live: Value) -> Row:
    ours, theirs = both_values(make_printable(Difference("", "value", golden, live)), _WIDTH)
    return Row(mark, format_address(path), "" if golden is UNSET else ours, "" if live is UNSET else theirs)
