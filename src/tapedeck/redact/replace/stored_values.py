"""The values that a suite stores as they are, and that a replay must therefore leave in what it compares with them.

They are surrogates, or values that the release which made the suite did not detect. Replacing one would be a false
alarm, and would hide nothing that the suite does not show.
"""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from functools import cached_property
from typing import NamedTuple

from tapedeck.content.address import ValuePath, format_address
from tapedeck.content.names_and_ids import looks_generated
from tapedeck.content.view import View
from tapedeck.model.suite import Case, Effect, NoiseKind
from tapedeck.redact.detect.by_name import is_distinctive
from tapedeck.redact.detect.run import Detection, detect_secrets
from tapedeck.redact.detect.split_texts import find_split_texts
from tapedeck.redact.known.surrogates import lacks_checksum
from tapedeck.redact.text.leaf_index import LeafIndex

REPLACED_NOISE: tuple[NoiseKind, ...] = ("secret", "hidden")
"""The kinds of noise that say that a golden holds a surrogate."""

_WORD = re.compile(r"[^\W\d_]+|\d+")


class _LabelledText(NamedTuple):
    label: str
    text: str


class GoldenSecrets:
    """What the detectors find in one side of a case."""

    def __init__(self, case: Case | Effect, golden: LeafIndex) -> None:
        self._case = case
        self._golden = golden
        self._values: set[str] = set()
        self._by_place: dict[tuple[ValuePath, int], str] = {}
        """Each value by the path of its leaf and its start in that leaf."""
        for detection in detect_secrets(golden, case.request, case.response):
            value = detection.text(golden)
            self._values.add(value)
            self._by_place[golden.leaves[detection.leaf].path, detection.start] = value

    def holds(self, value: str, path: ValuePath, found: Detection) -> bool:
        """Whether the golden has a live value, or in its place another that varies and was never replaced."""
        if value in self._values or str(self._golden.node(path))[found.start : found.end] == value:
            return True
        old = self._by_place.get((path, found.start))
        kinds = {noise.kind for noise in self._case.noise.get(format_address(path), ())}
        if not old or not kinds or not kinds.isdisjoint(REPLACED_NOISE):
            return False
        if found.form == "ip":  # a surrogate would be in another network
            return _network_of(old) == _network_of(value)
        return found.kind == "credential" and lacks_checksum(old)


class StoredValues:
    """Looks values up in the cases of a suite, which are read when the first one is asked for."""

    def __init__(self, cases: Sequence[Case] = ()) -> None:
        self._cases = cases

    def holds(self, value: str, label: str | None = None) -> bool:
        """Whether the suite has the value in a field with this label, or else in any field."""
        if not self._cases:
            return False
        texts_of_each_word = [self._texts_by_word.get(word, []) for word in _WORD.findall(value)]
        candidates = min(texts_of_each_word, key=len, default=[])
        wanted_label = None if label is None else _steady(label)
        for stored in candidates:
            has_label = wanted_label is None or stored.label == wanted_label
            if has_label and value in stored.text:
                return True
        return False

    def holds_copy(self, value: str, label: str) -> bool:
        """Whether a copy of a secret is stored. A distinctive one, once replaced, would be replaced in every field."""
        return self.holds(value, None if is_distinctive(value) else label)

    @cached_property
    def _texts_by_word(self) -> dict[str, list[_LabelledText]]:
        """For each word, the labels and texts of the values that hold it."""
        distinct: set[tuple[str, str]] = set()
        for case in self._cases:
            distinct.update(_labels_and_texts(case))
            for effect in case.effects:
                distinct.update(_labels_and_texts(effect))
        texts = defaultdict(list)
        for label, text in distinct:
            stored = _LabelledText(_steady(label), text)
            for word in set(_WORD.findall(text)):
                texts[word].append(stored)
        return texts


def _labels_and_texts(holder: Case | Effect) -> Iterator[tuple[str, str]]:
    for message in (holder.request, holder.response):
        index = LeafIndex(View(message))
        for leaf, text in zip(index.leaves, index.texts, strict=True):
            yield leaf.label, text
        for split in find_split_texts(index, holder.request):
            yield split.first.label, split.text


def _network_of(address: str) -> list[str]:
    """The first two octets of an IPv4 address."""
    return address.split(".")[:2]


def _steady(label: str) -> str:
    """A label without what may differ in the next run, as an id that keys a map does."""
    if looks_generated(label) or any(map(str.isdigit, label)):
        return ""
    return label
