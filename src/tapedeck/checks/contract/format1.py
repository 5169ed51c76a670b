"""The JSON file of a contract, format 1, with one line for each field.

The structs here are the file format, and must not change: a new layout gets a new format number and a migration.

- A route has `calls`, the fields that it `sends`, and the responses that it `gets` by status and media type, each with
  one `example` request. `slugs` says that an id in its path was a plain word.
- A field has counts: `present`, `null`, `absent`, its `types` and `formats`, and for an enum its `values`. An enum has
  at most 12 plain words, which came twice each on average.
- Addresses are like `$.items[*].sku`, `header.etag`, `query.page` and `/order/item/@sku`. `$.stock.*` stands for the
  values of a map: an object whose keys look like ids, or that had eight or more keys of one type, none in most samples.
"""

import json
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Annotated, Any, Literal

import msgspec
from msgspec import Meta, Struct

from tapedeck.checks.contract.model import (
    Contract,
    ExampleRequest,
    FieldCounts,
    Profile,
    ResponseProfile,
    RouteProfile,
    split_address,
    walk_fields,
)
from tapedeck.errors import FileError
from tapedeck.results.contracts import USES_NOTE
from tapedeck.storage.migrations import Migrations
from tapedeck.storage.suite.json_file import REPAIR, Versioned, decode_document, encode_document, line_at

VERSION = 1
MIGRATIONS = Migrations[bytes](VERSION, {})

type _Count = Annotated[int, Meta(ge=0)]


class StoredField(Struct, omit_defaults=True, forbid_unknown_fields=True):
    present: _Count
    null: _Count = 0
    absent: _Count = 0
    types: dict[Literal["object", "array", "string", "integer", "number", "boolean"], _Count] = {}
    formats: dict[str, _Count] = {}
    values: dict[str, _Count] = {}


class StoredExample(Struct, omit_defaults=True, forbid_unknown_fields=True):
    target: str
    headers: dict[str, str] = {}
    body: str = ""
    credentials: tuple[str, ...] = ()
    named: dict[str, str] = {}


class StoredResponse(Struct, omit_defaults=True, forbid_unknown_fields=True):
    samples: _Count
    unread: _Count = 0
    example: StoredExample | None = None
    fields: dict[str, StoredField] = {}


class StoredRoute(Struct, omit_defaults=True, forbid_unknown_fields=True):
    calls: _Count
    slugs: bool = False
    sends: dict[str, StoredField] = {}
    gets: dict[Annotated[str, Meta(pattern=r"^[1-9]\d\d(?: \S+)?$")], StoredResponse] = {}


class StoredContract(Struct, kw_only=True, forbid_unknown_fields=True):
    format: int
    note: str = ""
    consumer: Annotated[str, Meta(min_length=1)]
    consumer_header: str = ""
    uses: dict[str, list[str]] = {}
    routes: dict[Annotated[str, Meta(pattern=r"^\S+ \S+")], StoredRoute]


def encode_contract(contract: Contract) -> bytes:
    stored = StoredContract(
        format=VERSION,
        note=USES_NOTE,
        consumer=contract.consumer,
        consumer_header=contract.consumer_header,
        uses=contract.uses,
        routes={name: _store_route(route) for name, route in contract.routes.items()},
    )
    document = json.loads(encode_document(msgspec.structs.asdict(stored)))
    return f"{_indent(document)}\n".encode()


def decode_contract(file: Path, data: bytes) -> Contract:
    """Read a contract from the bytes of a file. `file` only names it in errors."""
    version = decode_document(file, data, Versioned).format
    MIGRATIONS.check(version, f"{file}: the contract")
    data = MIGRATIONS.upgrade(data, version)
    _check_entries(file, data)
    stored = decode_document(file, data, StoredContract)
    routes = {name: _restore_route(route) for name, route in stored.routes.items()}
    return Contract(stored.consumer, stored.consumer_header, stored.uses, routes)


def locate_keys(file: Path, data: bytes, keys: Iterable[str]) -> str:
    """Search for each key after the one before, and return `FILE:LINE` of the last that is found."""
    offset = 0
    for key in keys:
        quoted = json.dumps(key, ensure_ascii=False).encode(errors="replace")
        position = data.find(quoted, offset)
        if position >= 0:
            offset = position
    return f"{file}:{line_at(data, offset)}"


def _check_entries(file: Path, data: bytes) -> None:
    """Validate each entry by itself, since msgspec leaves the keys of a table out of its errors."""
    for keys, entry, kind in _raw_entries(decode_document(file, data, Any)):
        try:
            msgspec.convert(entry, kind)
        except msgspec.ValidationError as error:
            raise FileError(f"{locate_keys(file, data, keys)}: {' > '.join(keys[1:])}: {error}", REPAIR) from None
        if kind is StoredField and not split_address(keys[-1]):
            raise FileError(f'{locate_keys(file, data, keys)}: "{keys[-1]}" is not an address', REPAIR)


def _raw_entries(document: Any) -> Iterator[tuple[tuple[str, ...], Any, Any]]:
    """Yield the entries of the tables in an unchecked document, innermost first, with their keys and types."""
    for name, route in _raw_items(document, "routes"):
        for address, field in _raw_items(route, "sends"):
            yield ("routes", name, address), field, StoredField
        for key, response in _raw_items(route, "gets"):
            for address, field in _raw_items(response, "fields"):
                yield ("routes", name, key, address), field, StoredField
            yield ("routes", name, key), response, StoredResponse
        yield ("routes", name), route, StoredRoute
    for name, used in _raw_items(document, "uses"):
        yield ("uses", name), used, list[str]


def _raw_items(parent: Any, key: str) -> Iterable[tuple[str, Any]]:
    if not isinstance(parent, dict):
        return ()
    table = parent.get(key)
    return table.items() if isinstance(table, dict) else ()


def _restore_route(route: StoredRoute) -> RouteProfile:
    responses = {key: _restore_response(response) for key, response in route.gets.items()}
    return RouteProfile(route.calls, route.slugs, _restore_fields(route.sends), responses)


def _store_route(route: RouteProfile) -> StoredRoute:
    gets = {key: _store_response(response) for key, response in route.responses.items()}
    return StoredRoute(route.calls, route.has_slugs, _store_fields(route.request_fields), gets)


def _restore_response(response: StoredResponse) -> ResponseProfile:
    example = None
    if sent := response.example:
        example = ExampleRequest(sent.target, sent.headers, sent.body, sent.credentials, sent.named)
    return ResponseProfile(response.samples, response.unread, example, _restore_fields(response.fields))


def _store_response(response: ResponseProfile) -> StoredResponse:
    example = None
    if sent := response.example:
        example = StoredExample(sent.target, sent.headers, sent.body, sent.credential_headers, sent.named_secrets)
    return StoredResponse(response.samples, response.incomplete, example, _store_fields(response.fields))


def _restore_fields(fields: dict[str, StoredField]) -> Profile:
    """Nest the fields by their addresses. If a user deleted a field's line, all that is below it is dropped too."""
    profiles: dict[str, Profile] = {"": {}}
    for address in sorted(fields, key=len):
        step = split_address(address)[-1]
        parent = profiles.get(address.removesuffix(step))
        if parent is not None:
            parent[step] = _restore_field(fields[address])
            profiles[address] = parent[step].children
    return profiles[""]


def _restore_field(field: StoredField) -> FieldCounts:
    return FieldCounts(
        present=field.present,
        null=field.null,
        absent=field.absent,
        types=field.types,
        formats=field.formats,
        values=field.values,
    )


def _store_fields(profile: Profile) -> dict[str, StoredField]:
    fields = dict(walk_fields(profile))
    stored = {}
    for address in sorted(fields, key=split_address):
        field = fields[address]
        stored[address] = StoredField(field.present, field.null, field.absent, field.types, field.formats, field.values)
    return stored


def _indent(value: Any, margin: str = "") -> str:
    """Write JSON with one key to a line, but keep the counts of a field on a single line."""
    if not isinstance(value, dict) or not value or isinstance(value.get("present"), int):
        return json.dumps(value, ensure_ascii=False)
    inner_margin = margin + "  "
    lines = []
    for key, child in value.items():
        lines.append(f"{inner_margin}{_indent(key)}: {_indent(child, inner_margin)}")
    return "{\n" + ",\n".join(lines) + "\n" + margin + "}"
