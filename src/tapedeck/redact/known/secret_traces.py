"""Find a secret again when it is no longer known: after a crash, or once the vault has forgotten it.

A trace of a secret is safe to write down. It holds a keyed digest and the shape of the value's end, which is where its
digits, small letters and capitals stand; the surrogate shows as much. One search for all the shapes yields a few
candidates in a text, wherever they start, and the digest tells which of them is the secret.
"""

import hashlib
import string
from collections.abc import Iterable, Iterator

from ahocorasick_rs import BytesAhoCorasick, Implementation
from msgspec import Struct

from tapedeck.model.exchange import SecretKind
from tapedeck.redact.known.vault import KnownSecret, Vault

_TAIL = 16
_WINDOW = 2**18
"""A text is searched in pieces, since a run of one shape matches at every character."""
_SHAPES = bytes.maketrans(
    (string.digits + string.ascii_lowercase + string.ascii_uppercase).encode() + bytes(range(128, 256)),
    b"0" * 10 + b"a" * 26 + b"A" * 26 + b"?" * 128,
)


class SecretTrace(Struct, frozen=True, array_like=True):
    """A keyed digest and a shape, by which a secret can be recognized without being stored."""

    digest: bytes
    shape: bytes
    """Empty for a form of a person's name, which is looked up and not searched for."""
    length: int
    kind: SecretKind
    as_word: bool
    stand_in: str = ""
    """The surrogate, where it may not follow from the value alone: for a personal value, and for a value's hash."""


class SecretTracer:
    """Makes traces, and recognizes the values of those that it is given."""

    def __init__(self, key: bytes, traces: Iterable[SecretTrace] = ()) -> None:
        self._key = hashlib.sha256(b"trace" + key).digest()
        self._known: dict[bytes, tuple[SecretKind, bool, str]] = {}
        self._forms: dict[bytes, str] = {}
        lengths: dict[bytes, tuple[int, ...]] = {}
        for trace in traces:
            if not trace.shape:
                self._forms[trace.digest] = trace.stand_in
                continue
            self._known[trace.digest] = trace.kind, trace.as_word, trace.stand_in
            if trace.length not in (before := lengths.get(trace.shape, ())):
                lengths[trace.shape] = (*before, trace.length)
        self._lengths = list(lengths.values())
        self._automaton = BytesAhoCorasick(list(lengths), implementation=Implementation.ContiguousNFA)

    def traces(self, value: str, entry: KnownSecret) -> Iterator[SecretTrace]:
        """Make the traces of a value. An e-mail address gets more for its avatar hashes, which cannot be decoded."""
        yield self._trace(value, entry, entry.surrogate if entry.kind == "personal" and "@" not in value else "")
        for name in ("md5", "sha256") if "@" in value else ():
            yield self._trace(_hash_email(name, value), entry, _hash_email(name, entry.surrogate))

    def trace_form(self, form: str, stand_in: str) -> SecretTrace:
        """Make the trace of an entry in the table of known people."""
        return SecretTrace(self._digest(form), b"", 0, "personal", True, stand_in)

    def recall_people(self, vault: Vault) -> None:
        """Let the vault look up the traced forms of names from now on."""
        vault.people.recall_with((lambda form: self._forms.get(self._digest(form))) if self._forms else None)

    def find(self, text: str) -> Iterator[tuple[str, SecretKind, bool, str]]:
        """Each traced value that the text holds, with the `kind`, `as_word` and `stand_in` of its trace."""
        for candidate in self._candidates(text) if self._known else ():
            if known := self._known.get(self._digest(candidate)):
                yield candidate, *known

    def finds_any(self, text: str) -> bool:
        return bool(self._known) and any(self.find(text))

    def recall(self, text: str, vault: Vault) -> None:
        """Teach the vault each traced value that the text holds."""
        for value, kind, as_word, stand_in in self.find(text):
            vault.learn(value, kind, sure=not as_word, stand_in=stand_in)

    def _candidates(self, text: str) -> Iterator[str]:
        for start in range(0, len(text), _WINDOW):
            shapes = _shape(text[start : start + _WINDOW + _TAIL])
            matches = self._automaton.find_matches_as_indexes(shapes, overlapping=True)
            for number, _, end in matches:
                for length in self._lengths[number]:
                    if length <= start + end:
                        yield text[start + end - length : start + end]

    def _trace(self, value: str, entry: KnownSecret, stand_in: str = "") -> SecretTrace:
        return SecretTrace(self._digest(value), _shape(value[-_TAIL:]), len(value), entry.kind, entry.as_word, stand_in)

    def _digest(self, value: str) -> bytes:
        return hashlib.blake2b(value.encode(errors="surrogatepass"), key=self._key, digest_size=12).digest()


def _shape(text: str) -> bytes:
    return text.encode("latin-1", "replace").translate(_SHAPES)


def _hash_email(name: str, address: str) -> str:
    return hashlib.new(name, address.lower().encode(errors="replace"), usedforsecurity=False).hexdigest()
