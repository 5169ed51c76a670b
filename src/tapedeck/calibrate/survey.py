"""Line up the baseline's answers to one case, and note every position at which they are not all the same."""

import re
from collections.abc import Sequence
from itertools import pairwise
from math import factorial
from os.path import commonprefix
from typing import NamedTuple

from msgspec import UNSET

from tapedeck.calibrate.tokens import kind_of, regions
from tapedeck.compare.claims import steady_claims
from tapedeck.compare.holes import Hole, disjoint
from tapedeck.compare.identities import translated
from tapedeck.compare.response_surrogates import find_surrogate_holes
from tapedeck.compare.shapes import items, outline_of, shape_of
from tapedeck.content.address import Layer, ValuePath
from tapedeck.content.alignment import pair_lists, pair_rest
from tapedeck.content.header_selection import is_digest
from tapedeck.content.names_and_ids import (
    in_url_path,
    is_id_position,
    label_of,
    labels_of,
    looks_generated,
    resource_of_field,
    resource_of_nested_item,
    resource_of_segment,
)
from tapedeck.content.service_origins import Origins
from tapedeck.content.value_tree import Blob, Element, Value, cast_like, type_name
from tapedeck.content.view import flatten, open_nested
from tapedeck.model.exchange import Surrogate
from tapedeck.model.suite import Noise

_UNDECODED = re.compile("[\ud800-\udfff]")  # a suite cannot quote a part that holds these


class Observation(NamedTuple):
    path: ValuePath
    text: str
    """The golden value, if it is a string or a number."""
    hole: Hole
    samples: tuple[str, ...] = ()
    """What stood in the hole in each run."""


class Survey:
    def __init__(
        self,
        route: str,
        origins: Origins,
        hidden: Sequence[dict[ValuePath, list[Surrogate]]],
        known: Sequence[dict[str, str]],
    ) -> None:
        """`hidden` has each run's surrogates in this answer. `known` has, for each later run, how ids have mapped."""
        self._route, self._origins, self._hidden, self._known = route, origins, hidden, known
        self._holding = {path[:depth] for path in hidden[0] for depth in range(len(path) + 1)}
        self._objects: dict[ValuePath, Value] = {}
        self.observations: list[Observation] = []
        self.doubt = 0.0
        """The greatest chance that a list only seemed ordered, because its random ids came out sorted in every run."""

    def node(self, path: ValuePath, values: Sequence[Value], siblings: Sequence[str] = ()) -> None:
        golden = values[0]
        if any(value is UNSET for value in values):
            self._note(path, Noise("optional"))
            values = [golden if value is UNSET else value for value in values]
        types = sorted({type_name(value) for value in values})
        if golden is UNSET:
            return
        if len(types) > 1:
            self._note(path, Noise("varies", shape="|".join(types)))
        elif isinstance(golden, dict):
            self._object(path, values)
        elif isinstance(golden, list):
            self._list(path, values)
        elif path in self._holding or any(value != golden for value in values):
            self._scalar(path, values, siblings)

    def _object(self, path: ValuePath, values: Sequence[dict[str, Value]]) -> None:
        golden = self._objects[path] = values[0]
        renamed = [self._renamed_keys(path, golden, other) for other in values]
        in_keys = any(each.text in key for each in self._hidden[0].get((), ()) for key in golden)
        if in_keys or any(renamed):
            self._note(path, Noise("keys", shape="" if any(renamed) else "hidden"))
        for key in golden:
            self.node(
                (*path, key), [v.get(names.get(key, key), UNSET) for v, names in zip(values, renamed, strict=True)]
            )
        extra = {key for v, names in zip(values, renamed, strict=True) for key in v.keys() - set(names.values())}
        for key in sorted(extra - golden.keys()):
            self._note((*path, key), Noise("optional"))
        if isinstance(golden, Element) and any(getattr(other, "order", None) != golden.order for other in values):
            self._note(path, Noise("unordered"))

    def _renamed_keys(self, path: ValuePath, golden: dict[str, Value], other: dict[str, Value]) -> dict[str, str]:
        ours, theirs = [key for key in golden if key not in other], [key for key in other if key not in golden]
        made_up = all(looks_generated(key) or any(map(str.isdigit, key)) for key in ours + theirs)
        if not ours or len(ours) != len(theirs) or not made_up:
            return {}
        pairs = pair_lists(path, [golden[key] for key in ours], [other[key] for key in theirs], steady=True).pairs
        return {ours[i]: theirs[j] for i, j in pair_rest(pairs, len(ours), len(theirs)).items()}

    def _list(self, path: ValuePath, values: Sequence[list[Value]]) -> None:
        golden = values[0]
        if any(len(other) != len(golden) for other in values):
            uniform = golden and all(outline_of(each) == outline_of(golden[0]) for value in values for each in value)
            self._note(path, Noise("varies", shape="uniform" if uniform else ""))
            return
        columns: list[list[Value]] = [golden]
        moved = False
        for other, known in zip(values[1:], self._known, strict=True):
            expect = (lambda _, value, known=known: _mapped(value, known)) if golden != other else None
            pairing = pair_lists(path, golden, other, expect, steady=True)
            pairs, moved = pair_rest(pairing.pairs, len(golden), len(other)), moved or pairing.moved
            columns.append([other[pairs[i]] for i in range(len(golden))])
        if moved:
            self._note(path, Noise("unordered"))
        elif len(golden) > 1:
            self.doubt = max(self.doubt, _chance_of_sorting(values))
        for i, row in enumerate(zip(*columns, strict=True)):
            self.node((*path, i), row, golden)

    def _scalar(self, path: ValuePath, values: Sequence[Value], siblings: Sequence[str]) -> None:
        golden, surrogates = values[0], self._hidden[0].get(path, [])
        if isinstance(golden, bool | Blob):
            if any(value != golden for value in values):
                start = commonprefix(list(values))[:4].encode("latin-1").hex() if isinstance(golden, Blob) else ""
                self._note(path, Noise("varies", shape=start))
            return
        inner = [open_nested(value, path) for value in values]
        formats = {document and document.format.name for document in inner}
        if not surrogates and len(formats) == 1 and (name := formats.pop()) and not _is_digest(path):
            self.node((*path, Layer(name)), [document.parsed.tree for document in inner if document])
            return
        samples = [self._origins.mask(str(value)) for value in values]
        stood_still = [hole for each in surrogates for hole in find_surrogate_holes(samples[0], each, Noise("hidden"))]
        varying = dict(self._varying(path, samples, siblings))
        for hole in disjoint([*varying, *stood_still], len(samples[0])):
            self.observations.append(Observation(path, samples[0], hole, varying.get(hole, ())))

    def _varying(
        self, path: ValuePath, samples: list[str], siblings: Sequence[str]
    ) -> list[tuple[Hole, tuple[str, ...]]]:
        if len(set(samples)) == 1:
            return []
        whole = kind_of(samples)
        if len({tuple(items(sample)) for sample in samples}) == 1:
            return [(Hole(0, len(samples[0]), Noise("unordered")), tuple(samples))]
        atoms = {each.text for hidden in self._hidden for each in hidden.get(path, ())}
        opaque = samples[0] in atoms or whole.kind in ("time", "number") or _is_digest(path)
        if opaque or _UNDECODED.search(samples[0]) or not samples[0]:
            spans = [((0, len(samples[0])), tuple(samples))]
        else:
            spans = [(region.spans[0], region.texts(samples)) for region in regions(samples, atoms)]
        return [(Hole(*span, self._kind(path, texts, atoms, siblings)), texts) for span, texts in spans]

    def _kind(self, path: ValuePath, texts: tuple[str, ...], surrogates: set[str], siblings: Sequence[str]) -> Noise:
        if any(surrogate in texts[0] for surrogate in surrogates):
            return Noise("secret", shape=steady_claims(texts))
        noise, labels = kind_of(texts), labels_of(path)
        if noise.kind == "number" and all(map(str.isdigit, texts)) and is_id_position(path, label_of(path)):
            position = path[-1] if in_url_path(path) else None
            scope = (
                resource_of_segment(list(siblings), position)
                if isinstance(position, int)
                else resource_of_nested_item(path, self._objects.get) or resource_of_field(labels, self._route)
            )
            return Noise("id", shape="digits", scope=scope or "id")
        if _is_digest(path) and (shape := shape_of(texts)):
            return Noise("token", shape=shape)
        short_id = is_id_position(path, label_of(path)) and min(map(len, texts)) >= 4 and shape_of(texts)
        if noise.kind in ("text", "token") and short_id:
            noise = Noise("id", shape=short_id)
        if noise.kind == "id":
            for known, text in zip(self._known, texts[1:], strict=True):
                known.setdefault(texts[0], text)
        return noise

    def _note(self, path: ValuePath, noise: Noise) -> None:
        self.observations.append(Observation(path, "", Hole(0, 0, noise)))


def _mapped(value: Value, known: dict[str, str]) -> Value:
    if isinstance(value, str):
        return translated(value, known.get)
    return cast_like(known[str(value)], value) if str(value) in known else value


def _is_digest(path: ValuePath) -> bool:
    """Two answers have the same digest or not as their noise falls, so digests do not map one to one."""
    return is_digest(label_of(path))


def _chance_of_sorting(lists: Sequence[list[Value]]) -> float:
    """If random ids ascend through the list in every run, the chance of that. The service may be sorting by them."""
    if len(lists[0]) > 6 or lists[0] == lists[1]:
        return 0.0
    columns = [[dict(flatten(element)) for element in each] for each in lists]
    for field, value in columns[0][0].items():
        runs = [[row.get(field) for row in rows] for rows in columns]
        if (
            isinstance(value, str)
            and looks_generated(value)
            and runs[0] != runs[1]
            and kind_of([str(r[0]) for r in runs]).kind == "id"
        ):
            strings = all(isinstance(item, str) for run in runs for item in run)
            if strings and all(str(a) < str(b) for run in runs for a, b in pairwise(run)):
                return float(factorial(len(lists[0])) ** -len(lists))
    return 0.0
