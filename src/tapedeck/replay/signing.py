"""Sign a final request again: by the schemes that the recording showed, and by the user's `[[sign]]` command."""

import math
import re
import time
from urllib.parse import urlsplit

from tapedeck.content.compression import compress_body
from tapedeck.content.headers import HTTP_TOKEN, with_headers
from tapedeck.content.hmac_schemes import (
    BODY,
    WORD,
    compute_hmac,
    decode_key,
    encode_hmac,
    read_field,
    write_field,
)
from tapedeck.content.names_and_ids import looks_generated
from tapedeck.content.times import read_time, shift_time, skew_of
from tapedeck.content.view import View
from tapedeck.errors import MissingSecretError
from tapedeck.model.exchange import Exchange, Headers, Request, SigningScheme, Timestamp
from tapedeck.model.rules import Sign
from tapedeck.model.settings import SecretSettings, Target
from tapedeck.model.suite import SECRET_PREFIX, Case, Effect
from tapedeck.replay.credentials.commands import run_secret_command
from tapedeck.replay.credentials.run_secrets import RunSecrets
from tapedeck.transport.connection_options import added_headers

_HEADER = re.compile(rf"({HTTP_TOKEN}):[ \t]*([ -~]*)", re.ASCII)
_SHORTEST_SIGNATURE = 16
"""A shorter word in a signed header is a key id, a nonce or the name of a scheme."""
_REPEAT_SECONDS = 30
"""A repeated delivery gets the timestamp of the first, unless that would change its age by more than this."""


class Signer:
    """Signs the requests of one pass."""

    def __init__(self, target: Target, settings: SecretSettings, secrets: RunSecrets) -> None:
        self._target = target
        self._settings = settings
        self._secrets = secrets
        self._skew = 0.0
        self._shifts: dict[str, int] = {}
        """By how many seconds the timestamp of each recorded signature was moved."""

    def observe(self, exchange: Exchange) -> None:
        """Follow the service's clock. An answer from a cache has an `Age`, and its `Date` is old."""
        if exchange.response.header("date") and not exchange.response.header("age"):
            self._skew = skew_of(exchange)

    def sign(self, case: Case | Effect, request: Request) -> Request:
        """Sign a request that has its bindings and secrets. Nothing may change it after this."""
        for signature in case.signatures:
            if stamp := signature.timestamp:
                request = write_field(request, stamp.field, self._renew(stamp, signature.text))
        for signature in case.signatures:
            if signature.valid and signature.scheme:
                made = encode_hmac(self._hmac(signature.scheme, request), signature.scheme.encoding, signature.text)
                self._secrets.hide(made, signature.text)
                request = write_field(request, signature.field, made)
        rule = next((rule for rule in self._settings.sign if rule.covers(case.route)), None)
        if rule and case.response.status != 401:
            request = with_headers(request, self._run(rule, case, request))
        return request

    def _now(self) -> float:
        return time.time() + self._skew

    def _renew(self, stamp: Timestamp, signature: str) -> str:
        """Move a timestamp so that it is as old as it was in the recording."""
        if not (recorded := read_time(stamp.text)):
            return stamp.text
        shift = math.floor(self._now() - stamp.age - float(recorded.instant))
        first_shift = self._shifts.setdefault(signature, shift)
        if abs(first_shift - shift) <= _REPEAT_SECONDS:
            shift = first_shift
        return shift_time(stamp.text, recorded, shift) or stamp.text

    def _hmac(self, scheme: SigningScheme, request: Request) -> bytes:
        variable = SECRET_PREFIX + scheme.secret
        if scheme.secret not in self._secrets.supplied:
            raise MissingSecretError(
                f"the suite needs {variable}", "set it to the secret that the target verifies with"
            )
        if not (key := decode_key(self._secrets.value(scheme.secret), scheme.key)):
            hint = f"the recorded requests were signed with a key in {scheme.key}"
            raise MissingSecretError(f"{variable} is not {scheme.key}", hint)
        view = View(request)
        fields = {part: read_field(view, part) for part in scheme.parts if part != BODY}
        return compute_hmac(scheme, key, fields, request.body)

    def _run(self, rule: Sign, case: Case | Effect, request: Request) -> Headers:
        target = self._target
        sent = with_headers(request, (("Host", urlsplit(target.url).netloc),))
        sent = with_headers(sent, added_headers(target))
        variables = {
            "TAPEDECK_SIGN_METHOD": request.method,
            "TAPEDECK_SIGN_URL": target.url + request.target,
            "TAPEDECK_SIGN_TARGET": request.target,
            "TAPEDECK_SIGN_HEADERS": "\n".join(f"{name}: {value}" for name, value in sent.headers),
            "TAPEDECK_SIGN_TIME": str(int(self._now())),
            "TAPEDECK_SIGN_STATUS": str(case.response.status),
        }
        output = run_secret_command(
            rule.command,
            variables,
            compress_body(request),
            subject=f"signing {case.route}",
            table="[[sign]]",
            timeout=self._settings.timeout,
            scrub=lambda text: self._secrets.scrub(sent, self._hide_signatures(text)),
        )
        headers = _parse_headers(output, case)
        for _, value in headers:
            self._hide_signatures(value)
        return headers

    def _hide_signatures(self, text: str) -> str:
        """Make a secret of each word that could be a signature, and return the text."""
        for word in WORD.findall(text):
            if len(word) >= _SHORTEST_SIGNATURE and looks_generated(word) and not read_time(word):
                self._secrets.hide(word)
        return text


def _parse_headers(output: str, case: Case | Effect) -> Headers:
    """Parse a signing command's output as headers. An error quotes no line, since it may hold a signature."""
    headers = []
    for number, line in enumerate(output.removeprefix("\ufeff").splitlines(), 1):
        if header := _HEADER.fullmatch(line.strip()):
            headers.append((header[1], header[2]))
        elif line.strip():
            message = f"line {number} that the command for signing {case.route} printed is not a header"
            raise MissingSecretError(message, "a [[sign]] command must print only lines like 'X-Signature: value'")
    return tuple(headers)
