"""The values that a suite stores as they are, and that a replay must therefore leave in what it compares with them.

They are surrogates, or values that the release which made the suite did not detect. Replacing one would be a false
alarm, and would hide nothing that the suite does not show.
"""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from functools import cached_property

from tapedeck.content.address import ValuePath, format_address
from tapedeck.content.names_and_ids import looks_generated
from tapedeck.content.view import View
from tapedeck.model.suite import Case, Effect
from tapedeck.redact.detect.by_name import is_distinctive
from tapedeck.redact.detect.run import Detection, detect_secrets
from tapedeck.redact.detect.split_texts import find_split_texts
from tapedeck.redact.known.surrogates import can_hold_checksum, has_checksum
from tapedeck.redact.text.leaf_index import LeafIndex

_WORD = re.compile(r"[^\W\d_]+|\d+")


class GoldenSecrets:
    """What the detectors find in one side of a case."""

    def __init__(self, case: Case | Effect, golden: LeafIndex) -> None:
        self._case, self._golden = case, golden
        found = list(detect_secrets(golden, case.request, case.response))
        self._values = {each.text(golden) for each in found}
        self._by_place = {(golden.leaves[each.leaf].path, each.start): each.text(golden) for each in found}

    def holds(self, value: str, path: ValuePath, found: Detection) -> bool:
        """Whether the golden has a live value, or in its place another that varies and was never replaced."""
        if value in self._values or str(self._golden.node(path))[found.start : found.end] == value:
            return True
        old = self._by_place.get((path, found.start))
        kinds = {noise.kind for noise in self._case.noise.get(format_address(path), ())}
        if not old or not kinds or not kinds.isdisjoint(("secret", "hidden")):
            return False
        if found.form == "ip":  # a surrogate would be in another network
            return old.split(".")[:2] == value.split(".")[:2]
        return found.kind == "credential" and can_hold_checksum(old) and not has_checksum(old)


class StoredValues:
    """Looks values up in the cases of a suite, which are read when the first one is asked for."""

    def __init__(self, cases: Sequence[Case] = ()) -> None:
        self._cases = cases

    def holds(self, value: str, label: str | None = None) -> bool:
        """Whether the suite has the value in a field with this label, or else in any field."""
        words = _WORD.findall(value) if self._cases else []
        candidates = min((self._texts_by_word.get(word, []) for word in words), key=len, default=[])
        wanted = None if label is None else _steady(label)
        return any(wanted in (None, stored_label) and value in text for stored_label, text in candidates)

    def holds_copy(self, value: str, label: str) -> bool:
        """Whether a copy of a secret is stored. A distinctive one, once replaced, would be replaced in every field."""
        return self.holds(value, None if is_distinctive(value) else label)

    @cached_property
    def _texts_by_word(self) -> dict[str, list[tuple[str, str]]]:
        """For each word, the labels and texts of the values that hold it."""
        texts = defaultdict(list)
        for label, text in set(self._labelled_texts()):
            for word in set(_WORD.findall(text)):
                texts[word].append((_steady(label), text))
        return texts

    def _labelled_texts(self) -> Iterator[tuple[str, str]]:
        for case in self._cases:
            for holder in list[Case | Effect]((case, *case.effects)):
                for message in (holder.request, holder.response):
                    index = LeafIndex(View(message))
                    yield from zip((leaf.label for leaf in index.leaves), index.texts, strict=True)
                    yield from ((split.first.label, split.text) for split in find_split_texts(index, holder.request))


def _steady(label: str) -> str:
    """A label without what may differ in the next run, as an id that keys a map does."""
    return "" if looks_generated(label) or any(map(str.isdigit, label)) else label
