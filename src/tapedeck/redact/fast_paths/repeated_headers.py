"""The sanitizer's fast path for a message that is plain apart from headers which it has seen before.

A client sends the same credentials with each request, so they are replaced as they were the last time. The sanitizer
must still search the result, for a secret that it has learned since.
"""

from functools import lru_cache
from typing import NamedTuple

from msgspec import Struct
from msgspec.structs import replace

from tapedeck.content.view import header_values, leaves_of
from tapedeck.model.exchange import Headers, Message, Surrogate
from tapedeck.redact.fast_paths.plain_values import suspect_headers
from tapedeck.redact.fast_paths.raw_search import raw_texts
from tapedeck.redact.known.vault import Vault
from tapedeck.redact.replace.replace_values import HitsByLeaf, apply_hits
from tapedeck.redact.text.leaf_index import LeafIndex

_MOST_REMEMBERED = 1000
"""This bounds the memory that the remembered sets of headers take."""
_LONGEST_COMPARED = 4096
"""Each decoded text is looked for in the headers, so headers longer than this are not compared."""


class RepeatedMessage(Struct):
    """A message that the fast path has sanitized, and that must still be searched for known secrets."""

    clean: Message
    marks: list[Surrogate]
    texts: list[str]
    """What to search: its raw texts, and what its headers encode."""


class _Replacement(NamedTuple):
    headers: dict[tuple[str, str], tuple[str, str]]
    secrets: list[str]
    holders: list[str]
    """The values that only held a secret. One that turns out to be a secret itself is replaced whole."""
    marks: list[Surrogate]
    decoded: str


class RepeatedHeaders:
    """Remembers how the secrets in a set of headers were replaced, and repeats that for the same headers."""

    def __init__(self, vault: Vault) -> None:
        self._vault = vault
        self._replacements: dict[tuple[type, bool, Headers], _Replacement] = {}

    def repeat(self, message: Message, *, is_call: bool) -> RepeatedMessage | None:
        """Replace the secrets in the headers, or return None if those that may hold one are new."""
        suspects = suspect_headers(message.headers)
        if not suspects:
            return RepeatedMessage(message, [], raw_texts(message))
        known = self._replacements.get((type(message), is_call, suspects))
        if not known or not all(map(self._vault.refresh, known.secrets)):
            return None
        if any(holder in self._vault for holder in known.holders):
            return None
        headers = [known.headers.get(header, header) for header in message.headers]
        clean = replace(message, headers=tuple(headers))
        return RepeatedMessage(clean, known.marks, [*raw_texts(clean), known.decoded])

    def remember(
        self, index: LeafIndex, changes: HitsByLeaf, clean: Message, marks: list[Surrogate], *, is_call: bool
    ) -> None:
        """Take note of what was replaced in a message, if only its headers had to be indexed."""
        message = index.view.message
        if index.tree.keys() != {"header"} or len(clean.headers) != len(message.headers):
            return
        if len(self._replacements) > _MOST_REMEMBERED:
            self._replacements.clear()
        header_pairs = zip(message.headers, clean.headers, strict=True)
        changed_texts = [index.texts[leaf] for leaf in changes]
        self._replacements[type(message), is_call, suspect_headers(message.headers)] = _Replacement(
            headers={old: new for old, new in header_pairs if old != new},
            secrets=self._replaced_secrets(index, changes),
            holders=[text for text in changed_texts if text not in self._vault],
            marks=marks,
            decoded=_not_written_in(clean.headers, _texts_after(index, changes)),
        )

    def _replaced_secrets(self, index: LeafIndex, changes: HitsByLeaf) -> list[str]:
        """The known secrets that the changes replace, each once."""
        secrets = []
        for leaf, hits in changes.items():
            for hit in hits:
                text = index.texts[leaf][hit.start : hit.end]
                if text in self._vault:
                    secrets.append(text)
        return list(dict.fromkeys(secrets))


def _texts_after(index: LeafIndex, changes: HitsByLeaf) -> list[str]:
    """The text of each leaf once it is changed. The leaves inside one that is replaced whole are gone."""
    gone: set[int] = set()
    for leaf, hits in changes.items():
        text = index.texts[leaf]
        for hit in hits:
            if text[hit.start : hit.end] == text:
                gone.update(index.below(leaf))
    texts = []
    for leaf, text in enumerate(index.texts):
        if leaf not in gone:
            texts.append(apply_hits(text, changes.get(leaf, [])))
    return texts


def unchanged_message(message: Message) -> RepeatedMessage:
    """Wrap a message that is sanitized already, and so needs only the search for secrets learned since."""
    decoded = _decode(suspect_headers(message.headers))
    return RepeatedMessage(message, [], [*raw_texts(message), decoded])


@lru_cache(maxsize=256)
def _decode(headers: Headers) -> str:
    leaves = leaves_of({"header": header_values(headers)})
    return _not_written_in(headers, [str(leaf.value) for leaf in leaves])


def _not_written_in(headers: Headers, texts: list[str]) -> str:
    """Join the texts that a search of the headers themselves would miss."""
    written = "\n".join([value for _, value in headers])
    if len(written) > _LONGEST_COMPARED:
        return "\n".join(texts)
    missing = ""
    for text in texts:
        if text not in written and text not in missing:
            missing += f"{text}\n"
    return missing
