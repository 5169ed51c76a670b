"""The value classes of a live run: what each golden value has become in it."""

import re
from collections.abc import Callable

from tapedeck.model.suite import Noise

EQUAL = "="
"""The scope of values that must stay equal to one another, and need not differ from others."""

_WORD = re.compile(r"[\w-]{4,}")
_SEPARATOR = re.compile(r"[-_]")
_MOST_AFFIXES = 4


def has_class(noise: Noise) -> bool:
    """Whether all the places that hold this golden value must hold one live value."""
    return noise.kind in ("id", "hidden") or bool(noise.scope)


def replace_ids(text: str, new_form: Callable[[str], str | None]) -> str:
    """The text with each known id in its new form, also inside a URL or behind a prefix such as `ord_`."""

    def replace_in(match: re.Match[str]) -> str:
        word = match[0]
        cuts = [separator.start() for separator in _SEPARATOR.finditer(word)]
        for start in [0, *(at + 1 for at in cuts[:_MOST_AFFIXES])]:
            for end in [len(word), *reversed(cuts[-_MOST_AFFIXES:])]:
                if form := new_form(word[start:end]):
                    return word[:start] + form + word[end:]
        return word

    return new_form(text) or _WORD.sub(replace_in, text)


class ValueClasses:
    """Maps each golden value, within a scope, to the first live value that was seen in its place."""

    def __init__(self) -> None:
        self._live: dict[tuple[str, str], str] = {}
        self._golden: dict[tuple[str, str], str] = {}
        self._pairs: set[tuple[str, str]] = set()

    def live_form(self, golden: str, scope: str = "") -> str | None:
        return self._live.get((scope, golden))

    def with_live_ids(self, golden: str) -> str:
        return replace_ids(golden, self.live_form)

    def are_paired(self, golden: str, live: str) -> bool:
        """Whether some class has this golden and this live form, in whatever scope."""
        return (golden, live) in self._pairs

    def forget(self, golden: str, scope: str) -> None:
        if (live := self._live.pop((scope, golden), None)) is not None:
            self._golden.pop((scope, live), None)

    def pair_or_conflict(self, golden: str, live: str, scope: str = "") -> str:
        """Pair the two and return "", or return why they cannot be a pair."""
        known = self._live.get((scope, golden), live)
        if known != live:
            return f"earlier in this run, this one was {known}"
        if scope != EQUAL and self._golden.setdefault((scope, live), golden) != golden:
            return "earlier in this run, this value stood for another"
        self._live[scope, golden] = live
        self._pairs.add((golden, live))
        return ""
