"""The secrets that a sanitizer has learned, and their surrogates. They are kept in memory only."""

import base64
import re
from typing import NamedTuple

from tapedeck.model.exchange import SecretKind
from tapedeck.redact.detect.by_name import is_distinctive
from tapedeck.redact.detect.by_shape import PersonalForm
from tapedeck.redact.known.location_surrogates import make_ip_surrogate, make_postcode_surrogate
from tapedeck.redact.known.people import TRIM_FACTOR, KnownPeople
from tapedeck.redact.known.surrogates import make_surrogate, unescape_punctuation
from tapedeck.redact.text.everyday_words import EVERYDAY_WORDS
from tapedeck.redact.text.ip_addresses import IP_ADDRESS
from tapedeck.redact.text.spelling_search import Hit, SpellingMatcher

_SHORTEST_IN_BASE64 = 6
"""A shorter credential could stand in base64 by accident."""
_SHORTEST_PERSONAL_SEARCHED = 8
"""A shorter personal value that is not distinctive could occur by chance, so it is not searched for everywhere."""
_SURROGATES_PER_SECRET = 10
"""The vault has room for more surrogates than secrets, since each word of a personal one counts too."""


class KnownSecret(NamedTuple):
    surrogate: str
    kind: SecretKind
    name: str = ""
    as_word: bool = False
    """Whether it could occur by chance, and so is replaced only as a whole word inside a value."""


class Vault:
    def __init__(self, key: bytes) -> None:
        self._key = key
        self._entries: dict[str, KnownSecret] = {}
        self._surrogates: set[str] = set()
        self._matcher: SpellingMatcher[KnownSecret] = SpellingMatcher()
        self._plain_matcher: SpellingMatcher[KnownSecret] = SpellingMatcher()
        self._newly_learned: list[str] = []
        self.people = KnownPeople(key)
        self.has_named = False
        self._additions = 0

    def __contains__(self, value: str) -> bool:
        return value in self._entries

    @property
    def additions(self) -> int:
        """How often a value has been added. While it stays the same, a search finds nothing new."""
        return self._additions + self.people.additions

    @property
    def has_secrets(self) -> bool:
        """Whether there is anything to search for."""
        return bool(self._matcher or self._plain_matcher or self.people)

    def learn(
        self, value: str, kind: SecretKind, *, name: str = "", sure: bool = False, stand_in: str = ""
    ) -> KnownSecret:
        """Remember a secret. One that is distinctive, named or `sure` is replaced wherever it appears."""
        if self.refresh(value):
            return self._entries[value]
        anywhere = sure or is_distinctive(value)
        surrogate = stand_in or make_surrogate(self._key, value, kind)
        entry = KnownSecret(surrogate, kind, name, as_word=not anywhere)
        self._add(value, entry)
        if not name and _is_searched_everywhere(value, entry):
            self._newly_learned.append(value)
        if anywhere and not stand_in:
            plain = unescape_punctuation(value)
            if plain:
                self.learn(plain, kind)
        return entry

    def learn_personal(self, value: str, form: PersonalForm) -> KnownSecret:
        """Remember a name, an IP address or a postcode."""
        if form in ("name", "name part"):
            self.people.learn_name(value)
            return self.learn(value, "personal")
        if self.refresh(value):
            return self._entries[value]
        if form == "ip":
            return self.learn(value, "personal", stand_in=make_ip_surrogate(self._key, value))
        stand_in = make_postcode_surrogate(self._key, value)
        if value.isdigit():
            self.people.learn_postcode(value, stand_in)
        elif " " in value and value[0].isalpha():  # the British and Canadian kind, which is also written in one piece
            self.learn(value.replace(" ", ""), "personal", sure=True, stand_in=stand_in.replace(" ", ""))
        return self.learn(value, "personal", sure=" " in value, stand_in=stand_in)

    def refresh(self, value: str) -> bool:
        """Make a value the latest one, and so the last to be forgotten. Returns whether it is known."""
        entry = self._entries.pop(value, None)
        if entry is None:
            return False
        self._entries[value] = entry
        return True

    def take_newly_learned(self) -> list[tuple[str, KnownSecret]]:
        """The values to replace everywhere that were learned since the last call, named ones aside."""
        learned = [(value, self._entries[value]) for value in self._newly_learned]
        self._newly_learned = []
        return learned

    def trim(self, keep: int) -> None:
        """Forget all values but the named ones and the latest `keep`, once there are several times that many."""
        self.people.trim(keep)
        most_entries = TRIM_FACTOR * keep
        if len(self._entries) <= most_entries and len(self._surrogates) <= _SURROGATES_PER_SECRET * most_entries:
            return
        entries = list(self._entries.items())
        older_named = [(value, entry) for value, entry in entries[:-keep] if entry.name]
        self._entries = {}
        self._surrogates = set()
        self._matcher = SpellingMatcher()
        self._plain_matcher = SpellingMatcher()
        self._newly_learned = []
        for value, entry in older_named + entries[-keep:]:
            self._add(value, entry)

    def register_surrogate(self, stand_in: str, kind: SecretKind) -> None:
        """Remember a surrogate, so that it is left alone when the service sends it back."""
        self._surrogates.add(stand_in)
        if kind == "personal":
            words = _words(stand_in)
            self._surrogates.update(words)
            self._surrogates.add("".join(words))

    def is_surrogate(self, value: str, kind: SecretKind) -> bool:
        """Whether a value is a surrogate. A personal one may come back recased, repunctuated or joined to another."""
        if value in self._entries:
            return False
        if value in self._surrogates:
            return True
        if kind != "personal" or IP_ADDRESS.fullmatch(value):
            return False
        words = _words(value)
        if "".join(words) in self._surrogates:
            return True
        return "@" not in value and self._surrogates.issuperset(words)

    def spells_a_secret(self, text: str) -> bool:
        """Whether the text is a known value in another spelling: escaped, or hashed."""
        return text in self._matcher and text not in self._entries

    def hits(self, text: str) -> list[Hit[KnownSecret]]:
        """Find the known secrets in a text, in any spelling."""
        return self._matcher.hits(text)

    def plain_hits(self, text: str) -> list[Hit[KnownSecret]]:
        """Find the credentials that are too plain for `hits`, as whole words and in base64."""
        return self._plain_matcher.hits(text) if self._plain_matcher else []

    def _add(self, value: str, entry: KnownSecret) -> None:
        self._entries[value] = entry
        self._additions += 1
        if entry.name:
            self.has_named = True
        may_be_postcode = entry.as_word and entry.kind == "personal" and value.isdigit()
        if not may_be_postcode:  # the surrogate of one may be someone else's postcode
            self.register_surrogate(entry.surrogate, entry.kind)
        if _is_searched_everywhere(value, entry):
            self._matcher.add(value, entry.surrogate, entry, as_word=entry.as_word)
        if entry.as_word and entry.kind == "credential" and _is_no_accident_in_base64(value):
            self._plain_matcher.add(value, entry.surrogate, entry, as_word=True)
            self._plain_matcher.add(_to_base64(value), _to_base64(entry.surrogate), entry, as_word=True)


def _is_searched_everywhere(value: str, entry: KnownSecret) -> bool:
    if entry.name or not entry.as_word:
        return True
    return entry.kind == "personal" and len(value) >= _SHORTEST_PERSONAL_SEARCHED


def _is_no_accident_in_base64(value: str) -> bool:
    return len(value) >= _SHORTEST_IN_BASE64 and value.lower() not in EVERYDAY_WORDS


def _to_base64(value: str) -> str:
    return base64.b64encode(value.encode(errors="replace")).decode().rstrip("=")


def _words(text: str) -> list[str]:
    return re.findall(r"[^\W_]+", text.lower())
