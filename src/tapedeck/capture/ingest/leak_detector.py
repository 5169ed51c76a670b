"""Find the values in a stored message that look like secrets, and tell the surrogates among them without the key."""

from collections.abc import Collection, Container, Iterable, Iterator
from functools import cached_property
from itertools import chain
from typing import NamedTuple

from tapedeck.content.address import ValuePath, format_address
from tapedeck.content.view import View
from tapedeck.model.exchange import Message, Place, Request, Sanitized, SecretKind
from tapedeck.model.settings import RedactRules
from tapedeck.model.suite import Case, Effect
from tapedeck.redact.detect.by_shape import detect_by_shape
from tapedeck.redact.detect.run import detect_at_addresses, detect_in_keys, detect_secrets
from tapedeck.redact.detect.split_texts import find_split_texts
from tapedeck.redact.detect.user_rules import RedactRuleMatcher
from tapedeck.redact.known.credential_places import credential_addresses
from tapedeck.redact.known.surrogates import has_checksum, lacks_checksum
from tapedeck.redact.known.vault import Vault
from tapedeck.redact.replace.replace_values import WHOLE_WORD_BELOW
from tapedeck.redact.text.leaf_index import LeafIndex, index_duplicate_keys
from tapedeck.redact.text.spelling_search import SpellingMatcher
from tapedeck.storage.config.keys import named_secrets


class SuspectedLeak(NamedTuple):
    path: ValuePath
    """Where the value is in its message. Empty if the value is in the key of a mapping."""
    value: str
    kind: SecretKind
    text: str
    """The text of the leaf that holds the value."""
    inner: tuple[str, ...] = ()
    """The texts that the value encodes."""


class SurrogateSpellings:
    """Finds surrogates in any of their spellings. Few values need this search, so it is built on demand."""

    def __init__(self, surrogates: Iterable[str]) -> None:
        self._surrogates = surrogates

    def covers(self, suspect: SuspectedLeak) -> bool:
        """Whether the suspect overlaps a spelling of a surrogate, or wraps one."""
        if any(map(self._matcher.hits, suspect.inner)):
            return True
        start = suspect.text.index(suspect.value)
        end = start + len(suspect.value)
        return any(hit.start < end and start < hit.end for hit in self._matcher.hits(suspect.text))

    @cached_property
    def _matcher(self) -> SpellingMatcher[None]:
        matcher: SpellingMatcher[None] = SpellingMatcher()
        for text in self._surrogates:
            matcher.add(text, text, None, as_word=len(text) < WHOLE_WORD_BELOW)
        return matcher


class LeakDetector:
    def __init__(self, rules: RedactRules) -> None:
        self._rules = RedactRuleMatcher(rules)
        self.surrogates = Vault(b"")
        self.places: Collection[Place] = ()
        self._named: SpellingMatcher[str] = SpellingMatcher()
        for name, value in named_secrets().items():
            self._named.add(value, value, name, as_word=len(value) < WHOLE_WORD_BELOW)

    def drop_surrogates(self, suspects: Iterable[SuspectedLeak], spellings: SurrogateSpellings) -> list[SuspectedLeak]:
        return [suspect for suspect in suspects if not self._is_surrogate(suspect, spellings)]

    def find_suspects(self, message: Message, exchange: Sanitized | Case | Effect) -> Iterator[SuspectedLeak]:
        """Yield each value in the message that the sanitizer would take for a secret, surrogates included."""
        whole = LeafIndex(View(message))
        for value, kind in detect_in_keys(whole.tree):
            if not self._rules.spares(value, kind):
                yield SuspectedLeak((), value, kind, value)
        yield from self._find_in_leaves(whole, message, exchange)
        if hidden := index_duplicate_keys(whole):
            yield from self._find_in_leaves(hidden, message, exchange)
        yield from self._find_in_split_texts(whole, exchange.request)

    def safe_address(self, path: ValuePath, values: Container[str]) -> str:
        """Format an address with `*` in place of each key that is a secret."""
        root, *steps = path
        safe_steps = [root]
        for step in steps:
            is_secret = isinstance(step, str) and (step in values or self._looks_secret(step))
            safe_steps.append("*" if is_secret else step)
        return format_address(tuple(safe_steps))

    def named_secrets_in(self, message: Message) -> set[str]:
        """The names of the user's own secrets that a message holds, in any spelling."""
        if not self._named:
            return set()
        in_values = self.named_secrets_in_text(LeafIndex(View(message)).text)
        in_raw_body = self.named_secrets_in_text(message.body.decode("latin-1"))
        return in_values | in_raw_body

    def named_secrets_in_text(self, text: str) -> set[str]:
        return {hit.tag for hit in self._named.hits(text)}

    def credentials_in_text(self, text: str) -> list[str]:
        """The values that have the shape of a credential and lack the checksum of a surrogate."""
        credentials = []
        for detection in detect_by_shape(text):
            value = text[detection.start : detection.end]
            if detection.kind == "credential" and lacks_checksum(value) and not self._rules.spares(value, "credential"):
                credentials.append(value)
        return credentials

    def _is_surrogate(self, suspect: SuspectedLeak, spellings: SurrogateSpellings) -> bool:
        value = suspect.value
        return has_checksum(value) or self.surrogates.is_surrogate(value, suspect.kind) or spellings.covers(suspect)

    def _looks_secret(self, key: str) -> bool:
        return any(detect_by_shape(key)) or bool(self.named_secrets_in_text(key))

    def _find_in_leaves(
        self, index: LeafIndex, message: Message, exchange: Sanitized | Case | Effect
    ) -> Iterator[SuspectedLeak]:
        request = exchange.request
        at_places = detect_at_addresses(index, credential_addresses(self.places, message, request))
        detected = detect_secrets(index, request, exchange.response)
        covered: set[int] = set()
        for detection in self._rules.apply(chain(at_places, detected), index, request):
            text = index.texts[detection.leaf]
            value = detection.text(index)
            below = index.below(detection.leaf)
            is_whole_leaf = value == text
            if detection.leaf not in covered:
                inner = tuple(index.texts[leaf] for leaf in below) if is_whole_leaf else ()
                yield SuspectedLeak(index.leaves[detection.leaf].path, value, detection.kind, text, inner)
            if is_whole_leaf or has_checksum(value):
                covered.update(below)

    def _find_in_split_texts(self, index: LeafIndex, request: Request) -> Iterator[SuspectedLeak]:
        for split in find_split_texts(index, request):
            for detection in split.detect():
                value = split.text[detection.start : detection.end]
                if not self._rules.spares(value, detection.kind):
                    leaf = index.leaves[split.leaf_at(detection.start)]
                    yield SuspectedLeak(leaf.path, value, detection.kind, value)
