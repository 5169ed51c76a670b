"""A golden answer beside the live one, a value to a row. The judge's differences say which rows have changed."""

from collections.abc import Iterable, Iterator
from contextlib import suppress
from itertools import groupby

from msgspec import UNSET

from tapedeck.content.address import PathStep, ValuePath, format_address, outermost_path, parse_address
from tapedeck.content.alignment import pair_lists
from tapedeck.content.compared_messages import ComparedView, compared_request
from tapedeck.content.headers import select_headers
from tapedeck.content.value_tree import Value
from tapedeck.model.exchange import Request, Response
from tapedeck.model.phrases import count_of
from tapedeck.model.rules import HeaderChoice
from tapedeck.model.verdict import RACE, Difference, EffectPair, Result
from tapedeck.report.text.wording import both_values
from tapedeck.results.report import Mark, Row
from tapedeck.verdict.compare.group_findings import make_printable

type _Marked = tuple[Mark, ValuePath, Value, Value]

_MOST_ROWS_UNFOLDED = 40
_CONTEXT_ROWS = 3
_MOST_ROWS = 200
_WIDTH = 300


def side_by_side(result: Result, choice: HeaderChoice, room: int = 0) -> tuple[Row, ...]:
    """Rows of golden and live values. Rows are folded and values cut, unless the bodies fit in `room` bytes."""
    if not result.live:
        return ()
    if result.differences and result.differences[0].path == RACE:
        return tuple(_effect_rows(result.differences[0]))
    source = result.source
    changed = _parse_paths(difference.path for difference in result.differences)
    golden = select_headers(source.response, source.request.method, choice)
    live = select_headers(result.live.response, source.request.method, choice)
    found = [*_marked_values((), golden, live, source.noise, changed)]
    for pair in result.effects:
        found += _marked_effect(pair, choice, changed)
    if len(golden.body) + len(live.body) < room:
        return tuple(_row(*each, width=room) for each in found)
    changed_rows = (n for n, (mark, *_) in enumerate(found) if mark == "changed")
    near = {n + offset for n in changed_rows for offset in range(-_CONTEXT_ROWS, _CONTEXT_ROWS + 1)}
    kept = set(sorted(near)[:_MOST_ROWS]) if len(found) > _MOST_ROWS_UNFOLDED else range(len(found))
    rows: list[Row] = []
    for is_kept, group in groupby(range(len(found)), kept.__contains__):
        numbers = list(group)
        rows += [_row(*found[n]) for n in numbers] if is_kept else [Row("fold", count_of(len(numbers), "value"))]
    return tuple(rows)


def _effect_rows(race: Difference) -> Iterator[Row]:
    for name, in_turn in race.expected.items():
        yield Row("changed" if race.actual[name] > in_turn else "same", name, str(in_turn), str(race.actual[name]))


def _marked_values(
    path: ValuePath, golden: Request | Response, live: Request | Response, noise: Iterable[str], changed: set[ValuePath]
) -> Iterator[_Marked]:
    """Each pair of values with its mark and path. `path` is that of the effect, and empty for a response."""
    noisy, below = _parse_paths(noise), {each[len(path) :] for each in changed if each[: len(path)] == path}
    for at, ours, theirs in _pair_values((), ComparedView(golden).tree, ComparedView(live).tree, noisy, below):
        yield _mark((at, ours, theirs), below, noisy), (*path, *at), ours, theirs


def _marked_effect(pair: EffectPair, choice: HeaderChoice, changed: set[ValuePath]) -> Iterator[_Marked]:
    """One row that says which effect it is, and its values if any of them has changed."""
    path = parse_address(pair.address)
    ours = _request_line(pair.golden.request) if pair.golden else UNSET
    theirs = _request_line(pair.live.exchange.request) if pair.live else UNSET
    if path in changed:
        yield "changed", path, ours, theirs
    else:
        yield "same" if ours == theirs else "loose", path, ours, theirs
    has_changed_value = any(each != path and each[: len(path)] == path for each in changed)
    if pair.golden and pair.live and has_changed_value:
        golden = compared_request(pair.golden.request, choice)
        live = compared_request(pair.live.exchange.request, choice)
        yield from _marked_values(path, golden, live, pair.golden.noise, changed)


def _request_line(request: Request) -> str:
    return f"{request.method} {request.target}"


def _parse_paths(addresses: Iterable[str]) -> set[ValuePath]:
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


def _row(mark: Mark, path: ValuePath, golden: Value, live: Value, width: int = _WIDTH) -> Row:
    address = format_address(path)
    ours, theirs = both_values(make_printable(Difference(address, "value", golden, live)), width)
    return Row(mark, address, "" if golden is UNSET else ours, "" if live is UNSET else theirs)
