"""Read a pact, and refuse a malformed one with the place of the error. The Pact library ignores many such errors."""

import json
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Annotated, Any, NamedTuple

from msgspec import Meta, Struct

from tapedeck.errors import FileError
from tapedeck.storage.suite.json_file import decode_document, read_bytes

_HTTP = "Synchronous/HTTP"
_HINT = "give a Pact file of version 2, 3 or 4"
_MATCHERS = frozenset({
    "arrayContains", "array-contains", "boolean", "contentType", "content-type", "date", "datetime", "decimal",
    "eachKey", "each-key", "eachValue", "each-value", "equality", "include", "integer", "max", "min", "min-max",
    "notEmpty", "not-empty", "null", "number", "real", "regex", "semver", "statusCode", "status-code", "time",
    "timestamp", "type", "values",
})  # fmt: skip


class _Named(Struct):
    name: str


class _Request(Struct):
    method: Annotated[str, Meta(pattern=r"^[A-Za-z-]+$")] = "GET"
    path: str = "/"


class _Response(Struct, rename="camel"):
    status: Annotated[int, Meta(ge=100, le=599)] = 200
    headers: dict[str, Any] | None = None
    matching_rules: dict[str, dict[str, Any]] | None = None


class Interaction(Struct, rename="camel"):
    description: str
    type: str = _HTTP
    request: _Request | None = None
    response: _Response | list[Any] | None = None
    provider_state: str | None = None
    provider_states: list[_Named] | None = None

    @property
    def is_http(self) -> bool:
        return self.type == _HTTP

    @property
    def has_state(self) -> bool:
        return bool(self.provider_state or self.provider_states)

    @property
    def method(self) -> str:
        return self.request.method.upper() if self.request else ""

    @property
    def route(self) -> str:
        if self.request and self.is_http:
            return f"{self.method} {self.request.path}"
        return self.type


class _TapedeckMetadata(Struct):
    secrets: dict[str, str] = {}


class _Version(Struct):
    version: str


class _Metadata(Struct, rename={"specification": "pactSpecification", "hyphenated": "pact-specification"}):
    specification: _Version | None = None
    hyphenated: _Version | None = None
    plugins: list[Any] = []
    tapedeck: _TapedeckMetadata | None = None


class _Document(Struct):
    consumer: _Named
    provider: _Named
    interactions: list[Interaction] = []
    metadata: _Metadata | None = None


class PactFile(NamedTuple):
    path: Path
    consumer: str
    provider: str
    interactions: list[Interaction]
    secrets: dict[str, str]
    """In a pact that tapedeck wrote, the surrogate of each named secret."""
    verifier_input: bytes
    """The pact with only its HTTP interactions. Descriptions are replaced by positions, which are unique."""


def read_pact(path: Path) -> PactFile:
    data = read_bytes(path)
    try:
        pact = decode_document(path, data, _Document)
    except FileError as error:
        raise FileError(error.message, _HINT) from None
    metadata = pact.metadata or _Metadata()
    for place, fault in _find_errors(pact, metadata):
        raise FileError(f"{path}: {fault} at {place}", _HINT)
    secrets = metadata.tapedeck.secrets if metadata.tapedeck else {}
    verifier_input = _verifier_input(data, pact.interactions)
    return PactFile(path, pact.consumer.name, pact.provider.name, pact.interactions, secrets, verifier_input)


def _verifier_input(data: bytes, interactions: list[Interaction]) -> bytes:
    document = json.loads(data)
    raw_interactions = document.get("interactions", [])
    http_interactions = []
    for position, interaction in enumerate(interactions):
        if interaction.is_http:
            http_interactions.append(raw_interactions[position] | {"description": str(position)})
    document["interactions"] = http_interactions
    return json.dumps(document).encode()


def _find_errors(pact: _Document, metadata: _Metadata) -> Iterator[tuple[str, str]]:
    """Yield the place and the description of each error."""
    stated = metadata.specification or metadata.hyphenated
    if stated and not re.match(r"[234]\b", stated.version):
        yield "$.metadata", f"version {stated.version} is not verified"
    if metadata.plugins:
        yield "$.metadata.plugins", "a pact that needs plugins is not verified"
    for number, interaction in enumerate(pact.interactions):
        if not interaction.is_http:
            continue
        place = f"$.interactions[{number}]"
        if interaction.request and isinstance(interaction.response, _Response):
            yield from _unknown_matchers(interaction.response.matching_rules, f"{place}.response.matchingRules")
        else:
            yield place, "an HTTP interaction needs a request and a response"


def _unknown_matchers(node: Any, place: str) -> Iterator[tuple[str, str]]:
    if isinstance(node, dict):
        name = node.get("match")
        if isinstance(name, str) and name not in _MATCHERS:
            yield place, f'unknown matcher "{name}"'
        for key in sorted(node.keys() - {"value"}):
            yield from _unknown_matchers(node[key], f"{place}[{json.dumps(key)}]")
    elif isinstance(node, list):
        for number, child in enumerate(node):
            yield from _unknown_matchers(child, f"{place}[{number}]")
