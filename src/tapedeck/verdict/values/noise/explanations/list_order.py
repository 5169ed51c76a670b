"""Decide which lists have an order. It is pinned only where chance cannot explain that every run gave the same one."""

from collections import defaultdict
from collections.abc import Sequence
from math import factorial, prod

from tapedeck.content.address import Layer, ValuePath
from tapedeck.content.names_and_ids import labels_of
from tapedeck.verdict.values.noise.sample_table import CasePlace, ListOrder, SampleTable
from tapedeck.verdict.values.parts.shapes import sorted_words

_UNLIKELY = 0.001


def find_unordered(
    table: SampleTable, minted: Sequence[tuple[CasePlace, str]]
) -> tuple[list[CasePlace], dict[CasePlace, float]]:
    """The lists that have no order, and those that only more runs can decide, each with the chance that it has none.

    `minted` has the place and the golden text of each minted value.
    """
    fields: defaultdict[str, list[ListOrder]] = defaultdict(list)
    for each in table.orders:
        fields[_field(each)].append(each)
    ids = _ids_by_element(minted)
    unordered = _same_word_sets(table)
    undecided: dict[CasePlace, float] = {}
    for lists in fields.values():
        if any(each.moved for each in lists):
            unordered += [each.place for each in lists if each.moved or _chance(each, table) > _UNLIKELY]
            continue
        # A service that keeps things by their random ids lists them in another order in each run.
        of_ids = [(each, key) for each in lists if (key := _element_ids(each, ids))]
        chance = prod(_chance(each, table) for each in {key: each for each, key in of_ids}.values())
        undecided |= {each.place: chance for each, _ in of_ids}
    return unordered, undecided


def _field(order: ListOrder) -> str:
    """The key that groups lists of one field. A list of plain values goes by its last two names, on any route."""
    is_plain = not isinstance(order.elements[0], dict | list) and order.place.path[0] == "$"
    return ".".join(labels_of(order.place.path)[-2:]) if is_plain else order.place.field


def _chance(order: ListOrder, table: SampleTable) -> float:
    """The chance that a list in random order comes out the same in every run."""
    kinds = len(set(map(repr, order.elements[:8])))
    return float(factorial(kinds) ** (1 - len(table.runs))) if kinds > 1 else 0.0


def _same_word_sets(table: SampleTable) -> list[CasePlace]:
    """The steady texts that list the same words as a text of the same field whose order changed."""
    shuffled = {(each.place.field, *map(str, each.elements)) for each in table.orders if each.moved}
    fields = {key[0] for key in shuffled}
    lists = ((place, text) for place, text in table.steady if fields and (" " in text or "," in text))
    return [place for place, text in lists if (place.field, *sorted_words(text)) in shuffled]


def _ids_by_element(minted: Sequence[tuple[CasePlace, str]]) -> dict[tuple[int, ValuePath], str]:
    ids: dict[tuple[int, ValuePath], str] = {}
    for place, text in minted:
        for depth, step in enumerate(place.path, 1):
            if isinstance(step, Layer):
                break
            if isinstance(step, int):
                ids[place.case, place.path[:depth]] = ids.get((place.case, place.path[:depth]), "") + text
    return ids


def _element_ids(order: ListOrder, ids: dict[tuple[int, ValuePath], str]) -> frozenset[str]:
    """The ids of a list's elements, if each has its own. The parts of a page and of the headers are no such list."""
    case, _, path = order.place
    found = frozenset(ids.get((case, (*path, n)), "") for n in range(len(order.elements)))
    is_data = path[0] not in ("header", "line", "path") and path[:2] != ("/", "html")
    return found if is_data and "" not in found and len(found) == len(order.elements) else frozenset()
