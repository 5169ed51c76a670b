"""Line up the baseline's answers: a row for each place whose value varies, and a column for each run."""

import re
from collections import defaultdict
from collections.abc import Sequence
from os.path import commonprefix
from typing import NamedTuple

from msgspec import UNSET

from tapedeck.content.address import Layer, ValuePath, format_address
from tapedeck.content.alignment import pair_lists, pair_rest
from tapedeck.content.compared_messages import ComparedView, compared_part
from tapedeck.content.headers import is_digest
from tapedeck.content.names_and_ids import (
    in_url_path,
    is_id_position,
    label_of,
    labels_of,
    resource_of_field,
    resource_of_nested_item,
    resource_of_segment,
)
from tapedeck.content.service_origins import Origins
from tapedeck.content.times import read_time, time_in_list
from tapedeck.content.value_tree import NUMBER, Blob, Element, Value, cast_like, type_name
from tapedeck.content.view import open_nested
from tapedeck.model.exchange import Surrogate
from tapedeck.model.golden import Golden, Shown
from tapedeck.model.rules import HeaderChoice
from tapedeck.model.suite import Noise
from tapedeck.verdict.values.noise.explanations.hidden import find_hidden_surrogates, find_surrogate_holes
from tapedeck.verdict.values.parts.golden_to_live import replace_ids
from tapedeck.verdict.values.parts.shapes import TEMPLATE, sorted_words
from tapedeck.verdict.values.parts.text_parts import BASE64_BLOCK, varying_parts

_UNDECODED = re.compile("[\ud800-\udfff]")  # a suite cannot quote a part that holds these
_SHORTEST_ID = 6
_IN_TOKENS = re.compile(r"[-_+/]{1,2}")


class CasePlace(NamedTuple):
    case: int
    """The position of the golden among those of the table."""
    route: str
    path: ValuePath

    @property
    def field(self) -> str:
        """What the same place is called in every answer of the route. A header is one field on all routes."""
        address = format_address(self.path, general=True)
        return address if self.path[0] == "header" else f"{self.route} {address}"


class SampleRow(NamedTuple):
    """A value that varies, or one part of a text that does."""

    place: CasePlace
    text: str
    """The whole golden value."""
    start: int
    end: int
    samples: tuple[str, ...]
    """What stands there in each run, the golden run first."""
    is_secret: bool = False
    resource: str = ""
    """For a number that stands where ids do, the resource that it would name."""
    in_template: bool = False
    """It is in a list of varying length. Its samples are then those of all the elements of all the runs."""


class ListOrder(NamedTuple):
    """A list, or a text that lists words, and whether its order was the same in every run."""

    place: CasePlace
    elements: Sequence[Value]
    moved: bool


class SampleTable:
    def __init__(
        self, goldens: Sequence[Golden], runs: Sequence[Sequence[Shown]], origins: Origins, headers: HeaderChoice
    ) -> None:
        """The goldens are the messages of the first run. Each run has one message for each golden."""
        self.goldens, self.runs = goldens, runs
        self.rows: list[SampleRow] = []
        self.steady: list[tuple[CasePlace, str]] = []
        """The strings and numbers that were the same in every run."""
        self.hidden: list[SampleRow] = []
        """The surrogates that were the same in every run."""
        self.structure: list[tuple[CasePlace, Noise]] = []
        """Where the runs differ in their fields, types or lengths."""
        self.orders: list[ListOrder] = []
        self._origins = origins
        self._ids: list[dict[str, str]] = [{} for _ in runs]
        """For each run, what it has in place of each long value of the golden run that varied so far."""
        for self._case, answers in enumerate(zip(*runs, strict=True)):
            self._surrogates = [find_hidden_surrogates(answer) for answer in answers]
            self._above_surrogates = {path[:depth] for path in self._surrogates[0] for depth in range(len(path) + 1)}
            self._containers: dict[ValuePath, Value] = {}
            self._in_template = False
            method = goldens[self._case].source.request.method
            self._add((), [ComparedView(compared_part(answer.message, method, headers)).tree for answer in answers])
        self.rows = _join_as_in_field(self.rows)

    def _add(self, path: ValuePath, values: Sequence[Value]) -> None:
        golden = values[0]
        if any(value is UNSET for value in values):
            self._note(path, Noise("optional"))
            values = [golden if value is UNSET else value for value in values]
        if golden is UNSET:
            return
        if len(types := sorted(set(map(type_name, values)))) > 1:
            self._note(path, Noise("varies", shape="|".join(types)))
        elif isinstance(golden, dict):
            self._add_object(path, values)
        elif isinstance(golden, list):
            self._add_list(path, values)
        elif isinstance(golden, bool | Blob | None):
            if isinstance(golden, Blob) and self._add_nested(path, values):
                return
            if any(value != golden for value in values):
                start = commonprefix(list(values))[:4].encode("latin-1").hex() if isinstance(golden, Blob) else ""
                self._note(path, Noise("varies", shape=start))
        else:
            self._add_scalar(path, values)

    def _add_object(self, path: ValuePath, values: Sequence[dict[str, Value]]) -> None:
        golden = self._containers[path] = values[0]
        renamed = self._renamed_keys(path, values)
        if any(renamed):
            self._note(path, Noise("keys"))
        elif any(each.text in key for each in self._surrogates[0].get((), ()) for key in golden):
            self._note(path, Noise("keys", shape="hidden"))
        pairs = list(zip(values, renamed, strict=True))
        for key in golden:
            self._add((*path, key), [value.get(names.get(key, key), UNSET) for value, names in pairs])
        others = {key for value, names in pairs for key in value.keys() - set(names.values())}
        for key in sorted(others - golden.keys()):
            self._note((*path, key), Noise("optional"))
        if isinstance(golden, Element) and any(getattr(other, "order", None) != golden.order for other in values):
            self._note(path, Noise("unordered"))

    def _renamed_keys(self, path: ValuePath, values: Sequence[dict[str, Value]]) -> list[dict[str, str]]:
        """For each run, its key for each golden key that it lacks. Empty unless every run has as many keys."""
        golden = values[0]
        unmatched = [([k for k in golden if k not in other], [k for k in other if k not in golden]) for other in values]
        if any(len(ours) != len(theirs) for ours, theirs in unmatched):
            return [{} for _ in values]
        renamed = []
        for run, (other, (ours, theirs)) in enumerate(zip(values, unmatched, strict=True)):
            left = [[self._in_run(run, key), golden[key]] for key in ours]
            pairs = pair_lists(path, left, [[key, other[key]] for key in theirs], steady=True).pairs
            renamed.append({ours[i]: theirs[j] for i, j in pair_rest(pairs, len(ours), len(theirs)).items()})
        return renamed

    def _add_list(self, path: ValuePath, values: Sequence[list[Value]]) -> None:
        golden = self._containers[path] = values[0]
        if len(set(times := tuple(map(time_in_list, values)))) > 1 and all(times):
            self.rows.append(
                SampleRow(self._place(path), times[0], 0, len(times[0]), times, in_template=self._in_template)
            )
            return
        if any(len(other) != len(golden) for other in values):
            self._add_template(path, values)
            return
        columns, moved = [golden], False
        for run, other in enumerate(values[1:], 1):
            predict = (lambda _, value, run=run: self._in_run(run, value)) if golden != other else None
            pairing = pair_lists(path, golden, other, predict, steady=True)
            pairs, moved = pair_rest(pairing.pairs, len(golden), len(other)), moved or pairing.moved
            columns.append([other[pairs[i]] for i in range(len(golden))])
        if len(golden) > 1:
            self.orders.append(ListOrder(self._place(path), golden, moved))
        for i, elements in enumerate(zip(*columns, strict=True)):
            self._add((*path, i), elements)

    def _add_template(self, path: ValuePath, values: Sequence[list[Value]]) -> None:
        """Add a list whose length varies. Its first golden element stands for every element of every run."""
        self._note(path, Noise("varies", shape=TEMPLATE if values[0] else ""))
        if values[0]:
            outer, self._in_template = self._in_template, True
            self._add((*path, 0), [element for value in values for element in value])
            self._in_template = outer

    def _add_scalar(self, path: ValuePath, values: Sequence[Value]) -> None:
        if path not in self._above_surrogates and all(value == values[0] for value in values):
            self.steady.append((self._place(path), str(values[0])))
            return
        surrogates = self._surrogates[0].get(path, [])
        if not surrogates and self._add_nested(path, values):
            return
        samples = tuple(self._origins.mask(str(value)) for value in values)
        rows = self._varying_rows(path, samples)
        self.rows += rows
        self._add_hidden(path, samples[0], surrogates, rows)
        for row in rows if not self._in_template else ():
            for ids, sample in zip(self._ids, row.samples, strict=True):
                if len(sample) >= _SHORTEST_ID:
                    ids.setdefault(row.samples[0], sample)

    def _add_nested(self, path: ValuePath, values: Sequence[Value]) -> bool:
        """Line up the documents that these strings hold, if they all hold one of the same format."""
        documents = [document for value in values if (document := open_nested(value, path))]
        names = {document.format.name for document in documents}
        if len(documents) < len(values) or len(names) > 1 or is_digest(label_of(path)):
            return False
        if names == {"lines"} and BASE64_BLOCK.search(values[0]):  # its lines are no values of their own
            return False
        self._add((*path, Layer(names.pop())), [document.parsed.tree for document in documents])
        return True

    def _varying_rows(self, path: ValuePath, samples: tuple[str, ...]) -> list[SampleRow]:
        golden, place = samples[0], self._place(path)
        if len(set(samples)) == 1:
            return []
        if len({tuple(sorted_words(sample)) for sample in samples}) == 1:
            self.orders.append(ListOrder(place, sorted_words(golden), moved=True))
            return []
        everywhere = self._in_template  # there the other elements have other paths
        found = (hidden.values() if everywhere else [hidden.get(path, [])] for hidden in self._surrogates)
        atoms = {each.text for lists in found for surrogates in lists for each in surrogates}
        is_one_value = all(read_time(sample) or NUMBER.fullmatch(sample) for sample in samples) or golden in atoms
        if is_one_value or not golden or is_digest(label_of(path)) or _UNDECODED.search(golden):
            parts = [((0, len(golden)), samples)]
        else:
            parts = varying_parts(samples, atoms)
        return [
            SampleRow(
                place,
                golden,
                *span,
                texts,
                any(atom in texts[0] for atom in atoms),
                self._resource(path, texts),
                everywhere,
            )
            for span, texts in parts
        ]

    def _add_hidden(
        self, path: ValuePath, text: str, surrogates: Sequence[Surrogate], varying: Sequence[SampleRow]
    ) -> None:
        for hole in (hole for each in surrogates for hole in find_surrogate_holes(text, each, Noise("hidden"))):
            if not any(row.start < hole.end and hole.start < row.end for row in varying):
                self.hidden.append(SampleRow(self._place(path), text, hole.start, hole.end, ()))

    def _resource(self, path: ValuePath, samples: Sequence[str]) -> str:
        if not all(map(str.isdigit, samples)) or not is_id_position(path, label_of(path)):
            return ""
        if in_url_path(path) and isinstance(position := path[-1], int):
            return resource_of_segment(self._containers[path[:-1]], position) or "id"
        route = self.goldens[self._case].route
        return resource_of_nested_item(path, self._containers.get) or resource_of_field(labels_of(path), route) or "id"

    def _in_run(self, run: int, value: Value) -> Value:
        """A golden value, with each id that is known so far replaced by that of the given run."""
        ids = {} if self._in_template else self._ids[run]
        if isinstance(value, str):
            return replace_ids(value, ids.get)
        return cast_like(ids[str(value)], value) if str(value) in ids else value

    def _place(self, path: ValuePath) -> CasePlace:
        return CasePlace(self._case, self.goldens[self._case].route, path)

    def _note(self, path: ValuePath, noise: Noise) -> None:
        self.structure.append((self._place(path), noise))


def _join_as_in_field(rows: Sequence[SampleRow]) -> list[SampleRow]:
    """Join two parts of a text where the same field elsewhere varies as one, with their separator among its letters.

    A random token may have a `-` in the same place in every run.
    """
    letters: defaultdict[tuple[str, int, int, int], set[str]] = defaultdict(set)
    for row in rows:
        moving = (set(column) for column in zip(*row.samples, strict=False))
        letters[row.place.field, len(row.text), row.start, row.end].update(*(each for each in moving if len(each) > 1))
    joined: list[SampleRow] = []
    for row in rows:
        last = joined[-1] if joined and joined[-1].place == row.place else row
        between = row.text[last.end : row.start]
        seen_elsewhere = letters.get((row.place.field, len(row.text), last.start, row.end), set())
        if _IN_TOKENS.fullmatch(between) and seen_elsewhere >= set(between):
            samples = tuple(map(between.join, zip(last.samples, row.samples, strict=True)))
            joined[-1] = last._replace(
                end=row.end, samples=samples, is_secret=last.is_secret or row.is_secret, resource=""
            )
        else:
            joined.append(row)
    return joined
