"""Cases and suites in the shape that their files have.

That shape is derived from the model. Only the fields named here are written in a form of their own, so a new field
with a default is stored without any change to this module.
"""

import re
from collections.abc import Iterable
from datetime import UTC, datetime
from functools import cache
from typing import Annotated, Any

from msgspec import NODEFAULT, Meta, Raw, Struct, defstruct, field
from msgspec.structs import FieldInfo, asdict, fields

from tapedeck.model.exchange import Message, Request, Response
from tapedeck.model.suite import Case, Noise, NoiseKind, Suite
from tapedeck.suite.bodies import restore_json, store_body

FORMAT = 1

_HEADER = re.compile(r"(:?[^:]+): ?(.*)", re.DOTALL)
_fields = cache(fields)


def _default(info: FieldInfo) -> Any:
    return info.default if info.default_factory is NODEFAULT else info.default_factory()


def _shape(model: type[Struct], without: str, more: Iterable[tuple[Any, ...]] = (), **types: Any) -> Any:
    """The model without one field, with some more, and with other types for some."""
    kept = [
        (info.name, types.get(info.name, info.type), _default(info)) for info in _fields(model) if info.name != without
    ]
    return defstruct(f"Stored{model.__name__}", [*kept, *more], kw_only=True, forbid_unknown_fields=True)


_BODY = [
    ("style", str, ""),
    ("json", Raw, field(default_factory=Raw)),
    ("text", str | list[str], ""),
    ("base64", bytes, b""),
]
_StoredCase = _shape(
    Case,
    "route",
    request=_shape(Request, "body", _BODY, headers=tuple[str, ...]),
    response=_shape(Response, "body", _BODY, headers=tuple[str, ...]),
    started=Annotated[datetime, Meta(tz=True)],
    noise=dict[str, NoiseKind | tuple[Noise, ...]],
)
StoredSuite = _shape(Suite, "cases", [("format", int)])
StoredRoute: Any = defstruct(
    "StoredRoute", [("route", str), ("cases", list.__class_getitem__(_StoredCase))], forbid_unknown_fields=True
)


def store_suite(suite: Suite) -> dict[str, Any]:
    return {"format": FORMAT} | _given(suite, without="cases")


def restore_suite(stored: Struct, cases: Iterable[Case]) -> Suite:
    values = asdict(stored)
    del values["format"]
    return Suite(cases=tuple(cases), **values)


def store_case(case: Case) -> dict[str, Any]:
    stored = _given(case, without="route") | {
        "request": {"method": case.request.method, "target": case.request.target} | _store_message(case.request),
        "response": {"status": case.response.status} | _store_message(case.response),
        "started": datetime.fromtimestamp(case.started, UTC),
    }
    if case.noise:
        stored["noise"] = {address: _store_noise(noise) for address, noise in sorted(case.noise.items())}
    return stored


def restore_case(stored: Any, route: str) -> Case:
    """Raises ValueError for what the types of the fields do not catch."""
    restored = {
        "request": _restore_message(stored.request, Request),
        "response": _restore_message(stored.response, Response),
        "started": stored.started.timestamp(),
        "noise": {address: _restore_noise(noise) for address, noise in stored.noise.items()},
    }
    return Case(route=route, **asdict(stored) | restored)


def _given(value: Struct, without: str) -> dict[str, Any]:
    """The fields that differ from their defaults."""
    pairs = ((info, getattr(value, info.name)) for info in _fields(type(value)) if info.name != without)
    return {info.name: item for info, item in pairs if item != _default(info)}


def _store_message(message: Message) -> dict[str, Any]:
    stored = _given(message, without="body")
    if message.headers:
        stored["headers"] = [f"{name}: {value}" for name, value in message.headers]
    return stored | store_body(message.body)


def _restore_message[M: Message](stored: Struct, kind: type[M]) -> M:
    values = asdict(stored)
    style, json, text, binary = values.pop("style"), values.pop("json"), values.pop("text"), values.pop("base64")
    if bool(json) + bool(text) + bool(binary) > 1:
        raise ValueError("a body takes only one of json, text and base64")
    text = text if isinstance(text, str) else "\n".join(text)
    values["headers"] = tuple(map(_restore_header, values["headers"]))
    return kind(body=restore_json(json, style) if json else binary or text.encode(), **values)


def _restore_header(line: str) -> tuple[str, str]:
    if header := _HEADER.fullmatch(line):
        return header[1], header[2]
    raise ValueError('a header must read "Name: value"')


def _store_noise(noise: tuple[Noise, ...]) -> NoiseKind | tuple[Noise, ...]:
    return noise[0].kind if len(noise) == 1 and noise[0] == Noise(noise[0].kind) else noise


def _restore_noise(stored: NoiseKind | tuple[Noise, ...]) -> tuple[Noise, ...]:
    return (Noise(stored),) if isinstance(stored, str) else stored
