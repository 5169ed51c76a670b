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
"""How many characters at the end of a value make its shape. Stored traces depend on it."""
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


class TracedSecret(Struct, frozen=True):
    """What a trace tells about its value, once that has been recognized."""

    kind: SecretKind
    as_word: bool
    stand_in: str


class SecretTracer:
    """Makes traces, and recognizes the values of those that it is given."""

    def __init__(self, key: bytes, traces: Iterable[SecretTrace] = ()) -> None:
        self._key = hashlib.sha256(b"trace" + key).digest()
        self._known: dict[bytes, TracedSecret] = {}
        self._forms: dict[bytes, str] = {}
        lengths_by_shape: dict[bytes, tuple[int, ...]] = {}
        for trace in traces:
            if not trace.shape:
                self._forms[trace.digest] = trace.stand_in
                continue
            self._known[trace.digest] = TracedSecret(trace.kind, trace.as_word, trace.stand_in)
            lengths = lengths_by_shape.get(trace.shape, ())
            if trace.length not in lengths:
                lengths_by_shape[trace.shape] = (*lengths, trace.length)
        self._lengths = list(lengths_by_shape.values())
        self._automaton = BytesAhoCorasick(list(lengths_by_shape), implementation=Implementation.ContiguousNFA)

    def traces(self, value: str, entry: KnownSecret) -> Iterator[SecretTrace]:
        """Make the traces of a value. An e-mail address gets more for its avatar hashes, which cannot be decoded."""
        if "@" in value:
            yield self._trace(value, entry)
            for algorithm in ("md5", "sha256"):
                yield self._trace(_hash_email(algorithm, value), entry, _hash_email(algorithm, entry.surrogate))
        elif entry.kind == "personal":
            yield self._trace(value, entry, entry.surrogate)
        else:
            yield self._trace(value, entry)

    def trace_form(self, form: str, stand_in: str) -> SecretTrace:
        """Make the trace of an entry in the table of known people."""
        return SecretTrace(self._digest(form), shape=b"", length=0, kind="personal", as_word=True, stand_in=stand_in)

    def recall_people(self, vault: Vault) -> None:
        """Let the vault look up the traced forms of names from now on."""
        vault.people.recall_with(self._recall_form if self._forms else None)

    def find(self, text: str) -> Iterator[tuple[str, TracedSecret]]:
        """Each traced value that the text holds, with what its trace tells."""
        if not self._known:
            return
        for candidate in self._candidates(text):
            if traced := self._known.get(self._digest(candidate)):
                yield candidate, traced

    def finds_any(self, text: str) -> bool:
        return bool(self._known) and any(self.find(text))

    def recall(self, text: str, vault: Vault) -> None:
        """Teach the vault each traced value that the text holds."""
        for value, traced in self.find(text):
            vault.learn(value, traced.kind, sure=not traced.as_word, stand_in=traced.stand_in)

    def _recall_form(self, form: str) -> str | None:
        return self._forms.get(self._digest(form))

    def _candidates(self, text: str) -> Iterator[str]:
        for window_start in range(0, len(text), _WINDOW):
            shapes = _shape(text[window_start : window_start + _WINDOW + _TAIL])
            matches = self._automaton.find_matches_as_indexes(shapes, overlapping=True)
            for shape_number, _, end_in_window in matches:
                end = window_start + end_in_window
                for length in self._lengths[shape_number]:
                    if length <= end:
                        yield text[end - length : end]

    def _trace(self, value: str, entry: KnownSecret, stand_in: str = "") -> SecretTrace:
        return SecretTrace(self._digest(value), _shape(value[-_TAIL:]), len(value), entry.kind, entry.as_word, stand_in)

    def _digest(self, value: str) -> bytes:
        return hashlib.blake2b(value.encode(errors="surrogatepass"), key=self._key, digest_size=12).digest()


def _shape(text: str) -> bytes:
    return text.encode("latin-1", "replace").translate(_SHAPES)


def _hash_email(algorithm: str, address: str) -> str:
    return hashlib.new(algorithm, address.lower().encode(errors="replace"), usedforsecurity=False).hexdigest()
