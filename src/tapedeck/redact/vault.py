"""What a sanitizer knows: each secret that it has met, and its surrogate. It lives in memory only."""

import re
from typing import NamedTuple

from tapedeck.model.exchange import SecretKind
from tapedeck.redact.detect_by_name import is_distinctive
from tapedeck.redact.spelling_search import Hit, SpellingMatcher
from tapedeck.redact.surrogates import make_surrogate, unescape_punctuation


class KnownSecret(NamedTuple):
    surrogate: str
    kind: SecretKind
    name: str = ""
    as_word: bool = False
    """It could turn up by chance, so it is replaced only as a whole word inside a value."""


class Vault:
    def __init__(self, key: bytes) -> None:
        self._key = key
        self._entries: dict[str, KnownSecret] = {}
        self._stand_ins: set[str] = set()
        self._everywhere: SpellingMatcher[KnownSecret] = SpellingMatcher()
        self._fresh: list[str] = []

    def learn(
        self, value: str, kind: SecretKind, *, name: str = "", sure: bool = False, stand_in: str = ""
    ) -> KnownSecret:
        """Know a value from now on. One that is distinctive, named or `sure` is replaced wherever it appears."""
        if entry := self._entries.pop(value, None):
            self._entries[value] = entry  # the latest come last
            return entry
        anywhere = sure or is_distinctive(value)
        entry = KnownSecret(stand_in or make_surrogate(self._key, value, kind), kind, name, not anywhere)
        if self._enter(value, entry) and not name:
            self._fresh.append(value)
        if anywhere and (plain := unescape_punctuation(value)) and not stand_in:
            self.learn(plain, kind)
        return entry

    def take_newly_learned(self) -> list[tuple[str, KnownSecret]]:
        """The values to replace everywhere that were learned since the last call, named ones aside."""
        fresh, self._fresh = self._fresh, []
        return [(value, self._entries[value]) for value in fresh]

    def trim(self, keep: int) -> None:
        """Once it knows several times as many, forget all values but the named ones and the latest `keep`."""
        if len(self._entries) > 3 * keep or len(self._stand_ins) > 30 * keep:
            entries = list(self._entries.items())
            self._entries, self._stand_ins, self._everywhere, self._fresh = {}, set(), SpellingMatcher(), []
            for value, entry in [pair for pair in entries[:-keep] if pair[1].name] + entries[-keep:]:
                self._enter(value, entry)

    def register_surrogate(self, stand_in: str, kind: SecretKind) -> None:
        """Know a surrogate, so that it stays as it is when it comes back."""
        self._stand_ins.add(stand_in)
        if kind == "personal":
            self._stand_ins.update(_words(stand_in), ["".join(_words(stand_in))])

    def is_surrogate(self, value: str, kind: SecretKind) -> bool:
        """A service may give a personal one back in another case, with other punctuation, or joined to another."""
        if value in self._entries:
            return False
        if value in self._stand_ins or kind != "personal":
            return value in self._stand_ins
        parts = _words(value)
        return "".join(parts) in self._stand_ins or ("@" not in value and self._stand_ins.issuperset(parts))

    def spells_a_secret(self, text: str) -> bool:
        """Whether the text is a known value in another spelling: escaped, or hashed."""
        return text in self._everywhere and text not in self._entries

    def hits(self, text: str) -> list[Hit[KnownSecret]]:
        return self._everywhere.hits(text)

    def _enter(self, value: str, entry: KnownSecret) -> bool:
        """Returns whether the value is now searched for everywhere."""
        self._entries[value] = entry
        self.register_surrogate(entry.surrogate, entry.kind)
        if searched := bool(not entry.as_word or entry.name or (entry.kind == "personal" and len(value) >= 8)):
            self._everywhere.add(value, entry.surrogate, entry, as_word=entry.as_word)
        return searched


def _words(text: str) -> list[str]:
    return re.findall(r"[^\W_]+", text.lower())
