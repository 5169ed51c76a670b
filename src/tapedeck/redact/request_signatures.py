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
from http import HTTPStatus
from itertools import islice, product
from typing import NamedTuple, get_args

from msgspec import Struct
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
"""The shortest signature, which is SHA-1 in base64, has 27 characters."""
_HEX_SIZES: dict[int, Algorithm] = {40: "sha1", 64: "sha256", 128: "sha512"}
_BASE64_SIZES: dict[int, Algorithm] = {27: "sha1", 43: "sha256", 86: "sha512"}
_SIGNATURE_NAME = re.compile(r"^header\b.*(?:signature|hmac|\bsig\b)")
"""Before any valid signature has shown the scheme, a refused request can be taken for a wrongly signed one by name."""
_SEPARATORS = (".", ":", "", "\n", "|")
_LONGEST_LABEL = 12
"""A longer word beside a signature is a value, such as the id of a key, and not a label such as `v1`."""
_MAX_FIELDS = 32
"""How many of a request's values are tried as a signed id. Each adds messages to hash."""
_MAX_TIMES = 3
"""How many of a request's timestamps are tried. Each is tried together with every other value."""
_SEARCH_BYTES = 2**27
"""How many bytes one search may hash."""
_FREE_SEARCHES = 32
"""After this many searches of one slot have failed in a row, only one in this many is made."""
_OLDEST_TIMESTAMP = 2 * DAY
"""A number that is further from the present may be an id, so it is not renewed."""


class _Slot(NamedTuple):
    """An address and the label before the word. It tells `Authorization: HMAC x` from `Authorization: Bearer x`."""

    address: str
    label: str


class _Message(Struct):
    """How a scheme puts together the text that it signs."""

    parts: tuple[str, ...]
    separator: str = ""
    prefix: str = ""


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
        self._keys: dict[tuple[str, KeyEncoding], bytes] = {}
        """The bytes that each named secret spells in each encoding."""
        for name, value in named.items():
            for encoding in get_args(KeyEncoding.__value__):
                if key := decode_key(value, encoding):
                    self._keys[name, encoding] = key
        self._schemes: dict[_Slot, SigningScheme] = {}
        """The scheme of the last valid signature in each slot."""
        self._failures: Counter[_Slot] = Counter()

    def extract[E: Exchange](self, exchange: E) -> tuple[E, tuple[Signature, ...]]:
        """Describe a request's signatures, and return the exchange with surrogates in their place."""
        request = exchange.request
        can_recognize = bool(self._keys or self._schemes)
        if not can_recognize or not _may_be_signed(request):
            return exchange, ()
        view = View(replace(request, body=b""))
        values = list_values(view, "header") | list_values(view, "query")
        signatures: list[Signature] = []
        for address, value in values.items():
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
        marks = list(clean.surrogates)
        for signature in signatures:
            if not signature.valid or not signature.scheme:
                continue
            if secret := self._secrets.get(signature.scheme.secret):
                marks.append(Surrogate(secret.surrogate, "credential", "request", name=secret.name))
        return replace(clean, signatures=signatures, surrogates=tuple(dict.fromkeys(marks)))

    def remember(self, exchange: Sanitized) -> None:
        """Take note of where a stored exchange has valid signatures, so that wrong ones are recognized there."""
        for signature in exchange.signatures:
            if not signature.valid:
                continue
            address = _address_of(signature)
            for candidate in self._candidates(address, read_field(View(exchange.request), address)):
                if candidate.field == signature.field and signature.scheme:
                    self._schemes[candidate.slot] = signature.scheme

    def _candidates(self, address: str, value: str) -> Iterator[_Candidate]:
        if not _LONG_WORD.search(value):
            return
        label = ""
        for field, word in list_words(address, value).items():
            algorithm = _algorithm_of(word)
            if algorithm and not self._holds_named_secret(word):
                yield _Candidate(field, word, algorithm, _Slot(address, label))
            is_label = len(word) <= _LONGEST_LABEL and not word.isdigit()
            label = word if is_label else ""

    def _holds_named_secret(self, word: str) -> bool:
        return any(hit.tag.name for hit in self._vault.hits(word))

    def _examine(self, exchange: Exchange, candidates: list[_Candidate]) -> Iterator[Signature]:
        """Describe the candidates of one value. If one is a signature, those that cannot be verified are wrong ones."""
        view = View(exchange.request)
        address = candidates[0].slot.address
        is_raw = not isinstance(exchange, Sanitized)
        verified = [self._verify(view, candidate) if is_raw else None for candidate in candidates]
        usual = self._usual_scheme(candidates)
        was_refused = is_raw and exchange.response.status >= HTTPStatus.BAD_REQUEST
        is_wrong_by_name = was_refused and _SIGNATURE_NAME.search(address)
        if not usual and not is_wrong_by_name:
            return
        own_words = list_words(address, read_field(view, address))
        named_timestamps = [header for header in list_values(view, "header") if "timestamp" in header]
        for candidate, scheme in zip(candidates, verified, strict=True):
            surrogate = self._vault.learn(candidate.text, "credential", sure=True).surrogate
            likely = scheme or usual
            if likely:
                fields = [*likely.parts, *own_words]
            else:
                fields = [*own_words, *named_timestamps]
            timestamp = _find_timestamp(exchange, view, fields)
            yield Signature(candidate.field, surrogate, valid=bool(scheme), scheme=likely, timestamp=timestamp)

    def _usual_scheme(self, candidates: list[_Candidate]) -> SigningScheme | None:
        """The scheme of the first of these slots that has had a valid signature."""
        for candidate in candidates:
            if scheme := self._schemes.get(candidate.slot):
                return scheme
        return None

    def _verify(self, view: View[Request], candidate: _Candidate) -> SigningScheme | None:
        """Find the scheme that reproduces a candidate, and remember it for the candidate's slot."""
        slot = candidate.slot
        encodings = _encodings(candidate.text, self._schemes.get(slot))
        fields: dict[str, str] = {}
        for scheme in self._schemes_to_try(view, candidate, fields):
            key = self._keys.get((scheme.secret, scheme.key), b"")
            digest = compute_hmac(scheme, key, fields, view.message.body)
            for encoding in encodings:
                if encode_hmac(digest, encoding, candidate.text) == candidate.text:
                    self._schemes[slot] = replace(scheme, encoding=encoding)
                    self._failures[slot] = 0
                    return self._schemes[slot]
        self._failures[slot] += 1
        return None

    def _schemes_to_try(
        self, view: View[Request], candidate: _Candidate, fields: dict[str, str]
    ) -> Iterator[SigningScheme]:
        """List the slot's last scheme, then others if a search is due. Add the texts that they sign to `fields`."""
        if last := self._schemes.get(candidate.slot):
            for part in last.parts:
                if part != BODY:
                    fields[part] = read_field(view, part)
            yield last
        failures = self._failures[candidate.slot]
        if failures < _FREE_SEARCHES or failures % _FREE_SEARCHES == 0:
            most_schemes = _SEARCH_BYTES // (len(view.message.body) + 1)
            yield from islice(self._search(view, candidate, fields), most_schemes)

    def _search(self, view: View[Request], candidate: _Candidate, fields: dict[str, str]) -> Iterator[SigningScheme]:
        """List the schemes to try, simplest first, and add the texts that they sign to `fields`."""
        values = _signable_values(view, candidate)
        fields.update(values)
        time_fields = (field for field, text in values.items() if _read_timestamp(text))
        times = list(islice(time_fields, _MAX_TIMES))
        for message in _messages(times, list(values)[:_MAX_FIELDS]):
            for name, key_encoding in self._keys:
                yield SigningScheme(
                    secret=self._secrets[name].name,
                    key=key_encoding,
                    algorithm=candidate.algorithm,
                    encoding="hex",  # `_verify` puts in the one that matches
                    parts=message.parts,
                    separator=message.separator,
                    prefix=message.prefix,
                )

    def _keep_layout(self, request: Request, signature: Signature) -> None:
        """Have the sanitizer keep the labels and the timestamp around a signature, and replace only long values."""
        value = read_field(View(request), _address_of(signature))
        for word in WORD.findall(value):
            is_value = len(word) > _LONGEST_LABEL and not _read_timestamp(word)
            if is_value and not self._vault.is_surrogate(word, "credential"):
                self._vault.learn(word, "credential")
        self._vault.register_surrogate(value, "credential")
        if signature.timestamp:
            self._vault.register_surrogate(signature.timestamp.text, "credential")


def _may_be_signed(request: Request) -> bool:
    if _LONG_WORD.search(request.target):
        return True
    return any(_LONG_WORD.search(value) for _, value in request.headers)


def _address_of(signature: Signature) -> str:
    """The address of the value that a signature is a word of."""
    address, _, _ = signature.field.partition("#")
    return address


def _signable_values(view: View[Request], candidate: _Candidate) -> dict[str, str]:
    """The texts of a request that a candidate may sign, by their fields. The words beside it come first."""
    address = candidate.slot.address
    values = list_words(address, read_field(view, address))
    for root in ("header", "query", "$"):
        values |= list_values(view, root)
    signable = {}
    for field, text in values.items():
        if text and candidate.text not in text:
            signable[field] = text
    return signable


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
    yield _Message((BODY,))  # GitHub, Shopify
    for time in times:
        yield _Message((time, BODY), ":", prefix="v0:")  # Slack
    for field, separator in product(dict.fromkeys(times + fields), _SEPARATORS):
        yield _Message((field, BODY), separator)  # Stripe
        yield _Message((BODY, field), separator)
    for separator, time, field in product(_SEPARATORS, times, fields):
        yield _Message((field, time, BODY), separator)  # Standard Webhooks
        yield _Message((time, field, BODY), separator)


def _read_timestamp(text: str) -> Time | None:
    time = read_time(text)
    if time and time.unit == "second" and not time.period:
        return time
    return None


def _find_timestamp(exchange: Exchange, view: View[Request], fields: list[str]) -> Timestamp | None:
    """The first of these fields that holds a time near that of the exchange."""
    for field in fields:
        if field == BODY:
            continue
        text = read_field(view, field)
        if time := _read_timestamp(text):
            age = exchange.started + skew_of(exchange) - float(time.instant)
            if abs(age) < _OLDEST_TIMESTAMP:
                return Timestamp(field, text, round(age, 3))
    return None
