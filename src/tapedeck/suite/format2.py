"""The files of a suite in format 2.

The names, order and defaults of these fields decide the bytes of the files and the digests in the ledger. Format 2
only adds fields to format 1, so a suite that uses none of them is still written as format 1, with the same digests.
"""

import re
from collections.abc import Iterable
from datetime import UTC, datetime
from functools import cache
from typing import Annotated, Any, Literal

from msgspec import NODEFAULT, Meta, Raw, Struct, convert, field
from msgspec.structs import asdict, fields

from tapedeck.model.exchange import Dependency, Message, Place, Request, Response, Signature
from tapedeck.model.suite import (
    AcceptedChange,
    Call,
    Case,
    Link,
    Mapped,
    Noise,
    Secret,
    StepKind,
    Suite,
)
from tapedeck.suite.bodies import restore_json, store_body

VERSION = 2

_COMMAND_METHOD = "PROBE"
"""This format does not store the kind of a step. It marks a command probe with this method."""
_HEADER = re.compile(r"(:?[^:]+): ?(.*)", re.DOTALL)

type StoredNoiseKind = Literal[
    "id", "token", "number", "text", "time", "any-time", "secret", "hidden", "duration", "digest",
    "unordered", "keys", "optional", "varies",
]  # fmt: skip


class StoredSecret(Struct, omit_defaults=True):
    surrogate: str
    kind: Literal["credential", "personal"]
    name: str = ""
    required: bool = False
    principal: bool = False
    client: str = ""
    alias: str = ""


class StoredPlace(Struct):
    resource: str
    address: str


class StoredDependency(Struct, forbid_unknown_fields=True):
    name: Annotated[str, Meta(pattern=r"^[A-Z][A-Z0-9_]*\Z")]
    url: Annotated[str, Meta(pattern=r"^https?://[^/?#@\s]+")]


class StoredAcceptedChange(Struct, forbid_unknown_fields=True):
    path: str
    kind: str
    before: str
    after: str
    why: str


class StoredSuite(Struct, forbid_unknown_fields=True):
    format: int
    origins: tuple[str, ...] = ()
    key_fingerprint: str = ""
    utc_offset: int = 0
    service_offset: int = 0
    secrets: tuple[StoredSecret, ...] = ()
    places: tuple[StoredPlace, ...] = ()
    dependencies: tuple[StoredDependency, ...] = ()
    tapes: tuple[str, ...] = ()
    features: dict[str, str] = {}


class StoredMessage(Struct, kw_only=True, forbid_unknown_fields=True):
    """In the subclasses these fields come last, because they are keyword-only."""

    headers: tuple[str, ...] = ()
    flaw: Literal["damaged", "over-limit", "incomplete", "unknown", "withheld"] | None = None
    style: str = ""
    json: Raw = field(default_factory=Raw)
    text: str | list[str] = ""
    base64: bytes = b""


class StoredRequest(StoredMessage):
    method: str
    target: str


class StoredResponse(StoredMessage):
    status: int


class StoredLink(Struct, omit_defaults=True):
    at: str
    text: str
    producer: str
    address: str
    tentative: bool = False
    derivation: str = ""


class StoredNoise(Struct, omit_defaults=True):
    kind: StoredNoiseKind
    text: str = ""
    nth: int = 0
    shape: str = ""
    scope: str = ""
    assumed: bool = False
    pattern: str = ""
    least: str = ""
    most: str = ""
    claims: tuple[tuple[str, str], ...] = ()


class StoredScheme(Struct, omit_defaults=True, forbid_unknown_fields=True):
    secret: str
    key: Literal["text", "base64", "hex"]
    algorithm: Literal["sha1", "sha256", "sha512"]
    encoding: Literal["hex", "upper-hex", "base64", "base64url"]
    parts: tuple[str, ...]
    separator: str = ""
    prefix: str = ""


class StoredTimestamp(Struct, forbid_unknown_fields=True):
    field: str
    text: str
    age: float


class StoredSignature(Struct, omit_defaults=True, forbid_unknown_fields=True):
    field: str
    text: str
    valid: bool
    scheme: StoredScheme | None = None
    timestamp: StoredTimestamp | None = None


class StoredMapped(Struct, forbid_unknown_fields=True):
    kind: str
    recorded: str
    baseline: str


class StoredCall(Struct, forbid_unknown_fields=True):
    dependency: str
    route: str
    request: StoredRequest
    response: StoredResponse
    started: Annotated[datetime, Meta(tz=True)]
    writes: bool = False
    delay: float = 0.0
    shared: bool = False
    after: int | None = None
    noise: dict[str, StoredNoiseKind | tuple[StoredNoise, ...]] = {}
    signatures: tuple[StoredSignature, ...] = ()


class StoredCase(Struct, forbid_unknown_fields=True):
    id: str
    seq: int
    request: StoredRequest
    response: StoredResponse
    started: Annotated[datetime, Meta(tz=True)]
    elapsed: float = 0.0
    skew: float = 0.0
    provenance: Literal["observed", "verified", "known-bug"] = "observed"
    split: Literal["canary", "holdout"] = "canary"
    name: str = ""
    note: str = ""
    tags: tuple[str, ...] = ()
    pinned: bool = False
    retired: str = ""
    probe: str = ""
    writes: bool = False
    calibrated: bool = False
    pause: float = 0.0
    skip: str = ""
    secrets: tuple[str, ...] = ()
    links: tuple[StoredLink, ...] = ()
    noise: dict[str, StoredNoiseKind | tuple[StoredNoise, ...]] = {}
    protects: tuple[str, ...] = ()
    noise_model: int = 1
    pending: tuple[tuple[str, str], ...] = ()
    signatures: tuple[StoredSignature, ...] = ()
    failing: dict[str, int] = {}
    token_age: float = 0.0
    moving_dates: tuple[str, ...] = ()
    mapped: tuple[StoredMapped, ...] = ()
    allowed: tuple[StoredAcceptedChange, ...] = ()
    calls: list[StoredCall] = []


class StoredRoute(Struct, forbid_unknown_fields=True):
    route: str
    cases: list[StoredCase]


def to_document(stored: Struct) -> dict[str, Any]:
    """The fields that do not equal their defaults. msgspec's `omit_defaults` compares by identity, and can keep 0.0."""
    defaults = _defaults(type(stored))
    given = {name: value for name, value in asdict(stored).items() if value != defaults[name]}
    if "calls" in given:
        given["calls"] = list(map(to_document, given["calls"]))
    return {name: to_document(value) if isinstance(value, Struct) else value for name, value in given.items()}


def store_suite(suite: Suite) -> StoredSuite:
    secrets = (convert(each, StoredSecret, from_attributes=True) for each in suite.secrets)
    is_new = suite.dependencies or suite.tapes or any(each.alias for each in suite.secrets)
    return StoredSuite(
        format=VERSION if is_new or any(map(_needs_format_2, suite.cases)) else 1,
        origins=suite.origins,
        key_fingerprint=suite.key_fingerprint,
        utc_offset=suite.utc_offset,
        service_offset=suite.service_offset,
        secrets=tuple(secrets),
        places=tuple(StoredPlace(resource=place.resource, address=place.address) for place in suite.places),
        dependencies=tuple(StoredDependency(name=each.name, url=each.url) for each in suite.dependencies),
        tapes=suite.tapes,
        features={route: " ".join(sorted(digests)) for route, digests in sorted(suite.features.items())},
    )


def restore_suite(stored: StoredSuite, cases: Iterable[Case]) -> Suite:
    secrets = (convert(each, Secret, from_attributes=True) for each in stored.secrets)
    return Suite(
        cases=tuple(cases),
        origins=stored.origins,
        key_fingerprint=stored.key_fingerprint,
        utc_offset=stored.utc_offset,
        service_offset=stored.service_offset,
        secrets=tuple(secrets),
        places=tuple(Place(resource=place.resource, address=place.address) for place in stored.places),
        dependencies=tuple(Dependency(name=each.name, url=each.url) for each in stored.dependencies),
        tapes=stored.tapes,
        features={route: frozenset(digests.split()) for route, digests in stored.features.items()},
    )


def store_case(case: Case) -> StoredCase:
    links = (StoredLink(k.at, k.text, k.producer, k.address, k.tentative, k.derivation) for k in case.links)
    method = _COMMAND_METHOD if case.kind == "command-probe" else case.request.method
    return StoredCase(
        id=case.id,
        seq=case.seq,
        request=_store_request(case.request, method),
        response=_store_response(case.response),
        started=datetime.fromtimestamp(case.started, UTC),
        elapsed=case.elapsed,
        skew=case.skew,
        provenance=case.provenance,
        split=case.split,
        name=case.name,
        note=case.note,
        tags=case.tags,
        pinned=case.pinned,
        retired=case.retired,
        probe=case.probe,
        writes=case.writes,
        calibrated=case.calibrated,
        pause=case.pause,
        skip=case.skip,
        secrets=case.secrets,
        links=tuple(links),
        noise=_store_all_noise(case.noise),
        protects=case.protects,
        noise_model=case.noise_model,
        pending=case.pending,
        signatures=tuple(convert(each, StoredSignature, from_attributes=True) for each in case.signatures),
        failing=dict(case.failing),
        token_age=case.token_age,
        moving_dates=case.moving_dates,
        mapped=tuple(convert(each, StoredMapped, from_attributes=True) for each in case.mapped),
        allowed=tuple(convert(each, StoredAcceptedChange, from_attributes=True) for each in case.allowed),
        calls=list(map(_store_call, case.calls)),
    )


def restore_case(stored: StoredCase, route: str) -> Case:
    """Convert a stored case to a `Case`. Raises ValueError for a malformed header or body."""
    links = (Link(k.at, k.text, k.producer, k.address, k.tentative, k.derivation) for k in stored.links)
    kind = _step_kind(stored)
    method = "" if kind == "command-probe" else stored.request.method
    return Case(
        id=stored.id,
        seq=stored.seq,
        route=route,
        kind=kind,
        request=_restore_request(stored.request, method),
        response=_restore_response(stored.response),
        started=stored.started.timestamp(),
        elapsed=stored.elapsed,
        skew=stored.skew,
        provenance=stored.provenance,
        split=stored.split,
        name=stored.name,
        note=stored.note,
        tags=stored.tags,
        pinned=stored.pinned,
        retired=stored.retired,
        probe=stored.probe,
        writes=stored.writes,
        calibrated=stored.calibrated,
        pause=stored.pause,
        skip=stored.skip,
        secrets=stored.secrets,
        links=tuple(links),
        noise={address: _restore_noise(noise) for address, noise in stored.noise.items()},
        protects=stored.protects,
        noise_model=stored.noise_model,
        pending=stored.pending,
        signatures=tuple(convert(each, Signature, from_attributes=True) for each in stored.signatures),
        failing=tuple(stored.failing.items()),
        token_age=stored.token_age,
        moving_dates=stored.moving_dates,
        mapped=tuple(convert(each, Mapped, from_attributes=True) for each in stored.mapped),
        allowed=tuple(convert(each, AcceptedChange, from_attributes=True) for each in stored.allowed),
        calls=tuple(map(_restore_call, stored.calls)),
    )


@cache
def _defaults(struct: type[Struct]) -> dict[str, Any]:
    return {f.name: f.default if f.default_factory is NODEFAULT else f.default_factory() for f in fields(struct)}


def _needs_format_2(case: Case) -> bool:
    new_links = any(link.tentative or link.derivation for link in case.links)
    new_noise = any(n.pattern or n.kind in ("duration", "digest") for noise in case.noise.values() for n in noise)
    new_fields = case.pending or case.signatures or case.token_age or case.moving_dates or case.mapped or case.allowed
    return case.noise_model > 1 or bool(new_fields) or new_links or new_noise


def _step_kind(stored: StoredCase) -> StepKind:
    if not stored.probe:
        return "request"
    return "command-probe" if stored.request.method == _COMMAND_METHOD else "request-probe"


def _store_call(call: Call) -> StoredCall:
    return StoredCall(
        dependency=call.dependency,
        route=call.route,
        request=_store_request(call.request, call.request.method),
        response=_store_response(call.response),
        started=datetime.fromtimestamp(call.started, UTC),
        writes=call.writes,
        delay=call.delay,
        shared=call.shared,
        after=call.after,
        noise=_store_all_noise(call.noise),
        signatures=tuple(convert(each, StoredSignature, from_attributes=True) for each in call.signatures),
    )


def _restore_call(stored: StoredCall) -> Call:
    return Call(
        dependency=stored.dependency,
        route=stored.route,
        request=_restore_request(stored.request, stored.request.method),
        response=_restore_response(stored.response),
        started=stored.started.timestamp(),
        writes=stored.writes,
        delay=stored.delay,
        shared=stored.shared,
        after=stored.after,
        noise={address: _restore_noise(noise) for address, noise in stored.noise.items()},
        signatures=tuple(convert(each, Signature, from_attributes=True) for each in stored.signatures),
    )


def _store_request(request: Request, method: str) -> StoredRequest:
    return StoredRequest(method=method, target=request.target, **_store_message(request))


def _store_response(response: Response) -> StoredResponse:
    return StoredResponse(status=response.status, **_store_message(response))


def _restore_request(stored: StoredRequest, method: str) -> Request:
    sent = _restore_message(stored)
    return Request(method=method, target=stored.target, headers=sent.headers, body=sent.body, flaw=sent.flaw)


def _restore_response(stored: StoredResponse) -> Response:
    got = _restore_message(stored)
    return Response(status=stored.status, headers=got.headers, body=got.body, flaw=got.flaw)


def _store_message(message: Message) -> dict[str, Any]:
    headers = tuple(f"{name}: {value}" for name, value in message.headers)
    return {"headers": headers, "flaw": message.flaw, **store_body(message.body)}


def _restore_message(stored: StoredMessage) -> Message:
    if len([form for form in (stored.json, stored.text, stored.base64) if form]) > 1:
        raise ValueError("a body takes only one of json, text and base64")
    headers = tuple(map(_restore_header, stored.headers))
    text = stored.text if isinstance(stored.text, str) else "\n".join(stored.text)
    body = restore_json(stored.json, stored.style) if stored.json else stored.base64 or text.encode()
    return Message(headers=headers, body=body, flaw=stored.flaw)


def _restore_header(line: str) -> tuple[str, str]:
    if header := _HEADER.fullmatch(line):
        return header[1], header[2]
    raise ValueError('a header must read "Name: value"')


def _store_all_noise(noise: dict[str, tuple[Noise, ...]]) -> dict[str, StoredNoiseKind | tuple[StoredNoise, ...]]:
    return {address: _store_noise(each) for address, each in sorted(noise.items())}


def _store_noise(noise: tuple[Noise, ...]) -> StoredNoiseKind | tuple[StoredNoise, ...]:
    """A single entry that has nothing but a kind is stored as that kind."""
    stored = tuple(
        StoredNoise(n.kind, n.text, n.nth, n.shape, n.scope, n.assumed, n.pattern, n.least, n.most, n.claims)
        for n in noise
    )
    return stored[0].kind if len(stored) == 1 and stored[0] == StoredNoise(stored[0].kind) else stored


def _restore_noise(stored: StoredNoiseKind | tuple[StoredNoise, ...]) -> tuple[Noise, ...]:
    if isinstance(stored, str):
        return (Noise(kind=stored),)
    return tuple(
        Noise(n.kind, n.text, n.nth, n.shape, n.scope, n.assumed, n.pattern, n.least, n.most, n.claims) for n in stored
    )
