"""What still looks like a secret in traffic that should hold none. It needs no key."""

from collections.abc import Container, Iterable, Iterator, Mapping
from functools import cached_property
from itertools import chain
from typing import NamedTuple

from tapedeck.content.address import ValuePath, format_address
from tapedeck.content.view import View
from tapedeck.model.exchange import Message, Request, SecretKind
from tapedeck.model.settings import RedactRules
from tapedeck.redact.detect import detect_secrets
from tapedeck.redact.detect_in_text import detect_by_shape
from tapedeck.redact.leaf_index import LeafIndex
from tapedeck.redact.spelling_search import SpellingMatcher
from tapedeck.redact.surrogates import can_hold_checksum, has_checksum
from tapedeck.redact.user_rules import RedactRuleMatcher
from tapedeck.redact.vault import Vault


class SuspectedLeak(NamedTuple):
    path: ValuePath
    value: str
    kind: SecretKind
    text: str
    """The whole of the leaf that holds it."""

    @property
    def needs_checksum(self) -> bool:
        return self.kind == "credential" and can_hold_checksum(self.value)


class SurrogateSpellings:
    """Surrogates, in any of their spellings. Few values need this search, so it is built on demand."""

    def __init__(self, surrogates: Iterable[str]) -> None:
        self._surrogates = surrogates

    def explain(self, suspect: SuspectedLeak) -> bool:
        start = suspect.text.index(suspect.value)
        end = start + len(suspect.value)
        return any(hit.start < end and start < hit.end for hit in self._respeller.hits(suspect.text))

    @cached_property
    def _respeller(self) -> SpellingMatcher[None]:
        respeller: SpellingMatcher[None] = SpellingMatcher()
        for text in self._surrogates:
            respeller.add(text, text, None, as_word=len(text) < 8)
        return respeller


class LeakDetector:
    def __init__(self, rules: RedactRules, named: Mapping[str, str]) -> None:
        self._rules = RedactRuleMatcher(rules)
        self._stand_ins = Vault(b"")
        self._named: SpellingMatcher[str] = SpellingMatcher()
        for name, value in named.items():
            self._named.add(value, value, name, as_word=len(value) < 8)

    def register_surrogate(self, surrogate: str, kind: SecretKind) -> None:
        self._stand_ins.register_surrogate(surrogate, kind)

    def is_known_surrogate(self, suspect: SuspectedLeak) -> bool:
        return self._stand_ins.is_surrogate(suspect.value, suspect.kind)

    def suspects(self, sheet: LeafIndex, request: Request) -> Iterator[SuspectedLeak]:
        """All that the sanitizer would replace, surrogates included."""
        covered: set[int] = set()
        for leaf, start, end, kind, _ in self._rules.applied(detect_secrets(sheet, request), sheet, request):
            text = sheet.texts[leaf]
            if leaf not in covered:
                yield SuspectedLeak(sheet.leaves[leaf].path, text[start:end], kind, text)
            if end - start == len(text) or has_checksum(text[start:end]):
                covered.update(sheet.below(leaf))

    def address(self, path: ValuePath, values: Container[str]) -> str:
        """An object's key can be a secret too, so an address is scrubbed before it is shown."""
        steps = (step for step in path if isinstance(step, str))
        unsafe = {
            step for step in steps if step in values or any(detect_by_shape(step)) or self.named_secrets_in_text(step)
        }
        return format_address((path[0], *("*" if step in unsafe else step for step in path[1:])))

    def named_secrets_in(self, message: Message) -> set[str]:
        """The names of the user's own secrets that a message holds, in any spelling."""
        texts = (LeafIndex(View(message)).text, message.body.decode("latin-1")) if self._named else ()
        return set(chain.from_iterable(map(self.named_secrets_in_text, texts)))

    def named_secrets_in_text(self, text: str) -> set[str]:
        return {hit.tag for hit in self._named.hits(text)}

    def credentials_in_text(self, text: str) -> list[str]:
        """The values that are credentials by their shape alone, and no surrogates."""
        values = (text[start:end] for start, end, kind in detect_by_shape(text) if kind == "credential")
        unstamped = (value for value in values if can_hold_checksum(value) and not has_checksum(value))
        return [value for value in unstamped if not self._rules.spares(value, "credential")]
