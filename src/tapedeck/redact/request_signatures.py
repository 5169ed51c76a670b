"""Learn how a client signed its requests with a named secret, and put surrogates in place of the signatures.

A word that has the size of an HMAC is only a candidate. It is a valid signature if some scheme reproduces it.

- The algorithm is SHA-1, SHA-256 or SHA-512, and the encoding hex, base64 or base64url. Where the last two give the
  same text, a padded one is base64.
- The key is the secret's text, or the bytes that it spells in base64 or hex after a label such as `whsec_`.
- The message is the body, alone or joined with a timestamp, an id or both, by `.`, `:`, `|`, a line end or nothing. It
  may also be `v0:TIMESTAMP:BODY`. A timestamp counts if it is within two days of the recording.
- A signature is wrong if it stands where valid ones do, or if its header is named like one and the request was refused.
- One search hashes at most 128 MiB. After 32 searches have failed in one place, only every 32nd request is searched
  there.
"""

import re
from collections import Counter
from collections.abc import Iterator, Mapping
from itertools import chain, islice, product
from typing import NamedTuple, get_args

from msgspec.structs import replace

from tapedeck.content.hmac_schemes import (
    BODY,
    WORD,
    compute_hmac,
    decode_key,
    encode_hmac,
    list_values,
    list_words,
    read_field,
    write_field,
)
from tapedeck.content.times import DAY, Time, read_time, skew_of
from tapedeck.content.view import View
from tapedeck.model.exchange import (
    Algorithm,
    Exchange,
    KeyEncoding,
    Request,
    Sanitized,
    Signature,
    SignatureEncoding,
    SigningScheme,
    Surrogate,
    Timestamp,
)
from tapedeck.redact.known.vault import Vault

_LONG_WORD = re.compile(r"[\w+/%-]{27}", re.ASCII)
_HEX_SIZES: dict[int, Algorithm] = {40: "sha1", 64: "sha256", 128: "sha512"}
_BASE64_SIZES: dict[int, Algorithm] = {27: "sha1", 43: "sha256", 86: "sha512"}
_SIGNATURE_NAME = re.compile(r"^header\b.*(?:signature|hmac|\bsig\b)")
"""Before any valid signature has shown the scheme, a refused request can be taken for a wrongly signed one by name."""
_SEPARATORS = (".", ":", "", "\n", "|")
_LONGEST_LABEL = 12
"""A longer word beside a signature is a value, such as the id of a key, and not a label such as `v1`."""
_MAX_FIELDS, _MAX_TIMES = 32, 3
_SEARCH_BYTES = 2**27
"""How many bytes one search may hash."""
_FREE_SEARCHES = 32
"""After this many searches of one slot have failed in a row, only one in this many is made."""
_OLDEST_TIMESTAMP = 2 * DAY
"""A number that is further from the present may be an id, so it is not renewed."""

type _Slot = tuple[str, str]
"""An address and the label before the word. It tells `Authorization: HMAC x` from `Authorization: Bearer x`."""
type _Message = tuple[tuple[str, ...], str, str]
"""The `parts`, `separator` and `prefix` of a scheme."""


class _Candidate(NamedTuple):
    field: str
    text: str
    algorithm: Algorithm
    slot: _Slot


class SignatureLearner:
    """Finds the HMAC signatures of requests, and works out the scheme and the named secret of each."""

    def __init__(self, vault: Vault, named: Mapping[str, str]) -> None:
        self._vault = vault
        self._secrets = {name: vault.learn(value, "credential", name=name) for name, value in named.items()}
        spellings = product(named, get_args(KeyEncoding.__value__))
        keys = {(name, encoding): decode_key(named[name], encoding) for name, encoding in spellings}
        self._keys = {spelling: key for spelling, key in keys.items() if key}
        self._schemes: dict[_Slot, SigningScheme] = {}
        """The scheme of the last valid signature in each slot."""
        self._failures: Counter[_Slot] = Counter()

    def extract[E: Exchange](self, exchange: E) -> tuple[E, tuple[Signature, ...]]:
        """Describe a request's signatures, and return the exchange with surrogates in their place."""
        request = exchange.request
        if not (self._keys or self._schemes) or not _may_be_signed(request):
            return exchange, ()
        view, signatures = View(replace(request, body=b"")), list[Signature]()
        for address, value in (list_values(view, "header") | list_values(view, "query")).items():
            if candidates := list(self._candidates(address, value)):
                signatures += self._examine(exchange, candidates)
        for signature in signatures:
            request = write_field(request, signature.field, signature.text)
        for signature in signatures:
            self._keep_layout(request, signature)
        return replace(exchange, request=request), tuple(signatures)

    def attach(self, clean: Sanitized, signatures: tuple[Signature, ...]) -> Sanitized:
        """Add signatures to a sanitized exchange, and mark its request as one that needs their secrets."""
        if not signatures or clean.request.flaw == "withheld":
            return clean
        secrets = (self._secrets.get(each.scheme.secret) for each in signatures if each.valid and each.scheme)
        marks = (Surrogate(s.surrogate, "credential", "request", name=s.name) for s in secrets if s)
        return replace(clean, signatures=signatures, surrogates=tuple(dict.fromkeys((*clean.surrogates, *marks))))

    def remember(self, exchange: Sanitized) -> None:
        """Take note of where a stored exchange has valid signatures, so that wrong ones are recognized there."""
        for signature in (each for each in exchange.signatures if each.valid):
            address = signature.field.partition("#")[0]
            for candidate in self._candidates(address, read_field(View(exchange.request), address)):
                if candidate.field == signature.field and signature.scheme:
                    self._schemes[candidate.slot] = signature.scheme

    def _candidates(self, address: str, value: str) -> Iterator[_Candidate]:
        label = ""
        for field, word in list_words(address, value).items() if _LONG_WORD.search(value) else ():
            algorithm = _algorithm_of(word)
            if algorithm and not any(hit.tag.name for hit in self._vault.hits(word)):
                yield _Candidate(field, word, algorithm, (address, label))
            label = word if len(word) <= _LONGEST_LABEL and not word.isdigit() else ""

    def _examine(self, exchange: Exchange, candidates: list[_Candidate]) -> Iterator[Signature]:
        """Describe the candidates of one value. If one is a signature, those that cannot be verified are wrong ones."""
        view, address = View(exchange.request), candidates[0].slot[0]
        is_raw = not isinstance(exchange, Sanitized)
        verified = [self._verify(view, candidate) if is_raw else None for candidate in candidates]
        usual = next(filter(None, (self._schemes.get(candidate.slot) for candidate in candidates)), None)
        if not usual and not (is_raw and exchange.response.status >= 400 and _SIGNATURE_NAME.search(address)):
            return
        own = list_words(address, read_field(view, address))
        named_timestamps = [header for header in list_values(view, "header") if "timestamp" in header]
        for candidate, scheme in zip(candidates, verified, strict=True):
            text = self._vault.learn(candidate.text, "credential", sure=True).surrogate
            likely = scheme or usual
            fields = [*likely.parts, *own] if likely else [*own, *named_timestamps]
            yield Signature(candidate.field, text, bool(scheme), likely, _find_timestamp(exchange, view, fields))

    def _verify(self, view: View[Request], candidate: _Candidate) -> SigningScheme | None:
        """Find the scheme that reproduces a candidate. The last one that worked in its slot is tried first."""
        slot, body = candidate.slot, view.message.body
        last = self._schemes.get(slot)
        fields = {part: read_field(view, part) for part in last.parts if part != BODY} if last else {}
        schemes: Iterator[SigningScheme] = iter([last] if last else [])
        if self._failures[slot] < _FREE_SEARCHES or not self._failures[slot] % _FREE_SEARCHES:
            schemes = chain(schemes, islice(self._search(view, candidate, fields), _SEARCH_BYTES // (len(body) + 1)))
        for scheme in schemes:
            digest = compute_hmac(scheme, self._keys.get((scheme.secret, scheme.key), b""), fields, body)
            for encoding in _encodings(candidate.text, last):
                if encode_hmac(digest, encoding, candidate.text) == candidate.text:
                    self._schemes[slot], self._failures[slot] = replace(scheme, encoding=encoding), 0
                    return self._schemes[slot]
        self._failures[slot] += 1
        return None

    def _search(self, view: View[Request], candidate: _Candidate, fields: dict[str, str]) -> Iterator[SigningScheme]:
        """List the schemes to try, simplest first, and add the texts that they sign to `fields`."""
        address = candidate.slot[0]
        values = list_words(address, read_field(view, address))
        for root in ("header", "query", "$"):
            values |= list_values(view, root)
        values = {field: text for field, text in values.items() if text and candidate.text not in text}
        times = list(islice((field for field, text in values.items() if _read_timestamp(text)), _MAX_TIMES))
        fields |= values
        for message in _messages(times, list(values)[:_MAX_FIELDS]):
            for name, key in self._keys:
                yield SigningScheme(self._secrets[name].name, key, candidate.algorithm, "hex", *message)

    def _keep_layout(self, request: Request, signature: Signature) -> None:
        """Have the sanitizer keep the labels and the timestamp around a signature, and replace only long values."""
        value = read_field(View(request), signature.field.partition("#")[0])
        for word in WORD.findall(value):
            is_value = len(word) > _LONGEST_LABEL and not _read_timestamp(word)
            if is_value and not self._vault.is_surrogate(word, "credential"):
                self._vault.learn(word, "credential")
        self._vault.register_surrogate(value, "credential")
        if signature.timestamp:
            self._vault.register_surrogate(signature.timestamp.text, "credential")


def _may_be_signed(request: Request) -> bool:
    return any(map(_LONG_WORD.search, (request.target, *(value for _, value in request.headers))))


def _algorithm_of(word: str) -> Algorithm | None:
    """The algorithm whose digests have the size of this word."""
    if re.fullmatch(r"[0-9a-f]+|[0-9A-F]+", word) and len(word) in _HEX_SIZES:
        return _HEX_SIZES[len(word)]
    return _BASE64_SIZES.get(len(word.rstrip("=")))


def _encodings(text: str, last: SigningScheme | None) -> tuple[SignatureEncoding, ...]:
    """The encodings that a text may be in. The two base64 alphabets often agree, so the likelier comes first."""
    if len(text) in _HEX_SIZES:
        return "hex", "upper-hex"
    is_standard = last.encoding == "base64" if last else text.endswith("=")
    return ("base64", "base64url") if is_standard else ("base64url", "base64")


def _messages(times: list[str], fields: list[str]) -> Iterator[_Message]:
    yield (BODY,), "", ""  # GitHub, Shopify
    for time in times:
        yield (time, BODY), ":", "v0:"  # Slack
    for field, separator in product(dict.fromkeys(times + fields), _SEPARATORS):
        yield (field, BODY), separator, ""  # Stripe
        yield (BODY, field), separator, ""
    for separator, time, field in product(_SEPARATORS, times, fields):
        yield (field, time, BODY), separator, ""  # Standard Webhooks
        yield (time, field, BODY), separator, ""


def _read_timestamp(text: str) -> Time | None:
    time = read_time(text)
    return time if time and time.unit == "second" and not time.period else None


def _find_timestamp(exchange: Exchange, view: View[Request], fields: list[str]) -> Timestamp | None:
    """The first of these fields that holds a time near that of the exchange."""
    for field in (field for field in fields if field != BODY):
        if time := _read_timestamp(text := read_field(view, field)):
            age = exchange.started + skew_of(exchange) - float(time.instant)
            if abs(age) < _OLDEST_TIMESTAMP:
                return Timestamp(field, text, round(age, 3))
    return None
