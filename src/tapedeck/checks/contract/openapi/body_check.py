"""Describe how a JSON body differs from its schema."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from functools import reduce
from itertools import chain, takewhile
from operator import getitem
from typing import Any

from tapedeck.checks.contract.openapi import schema_structure as structure
from tapedeck.checks.contract.openapi.spec import OpenApiSpec, SpecNode
from tapedeck.checks.contract.openapi.validator import BodyValidator
from tapedeck.content.address import Layer, ValuePath, format_address, parse_address
from tapedeck.content.value_tree import type_name
from tapedeck.model.exchange import Surrogate
from tapedeck.model.verdict import Difference, DifferenceKind


class BodyCheck:
    def __init__(self, spec: OpenApiSpec) -> None:
        self._spec, self._validator = spec, BodyValidator(spec)

    def differences(self, schema: SpecNode, body: Any, surrogates: Iterable[Surrogate]) -> list[Difference]:
        is_surrogate = _surrogate_test(body, surrogates)
        try:
            errors = self._validator.errors(schema, body, is_surrogate)
            undocumented = self._undocumented([schema], body, ("$",), is_surrogate)
            return [*chain.from_iterable(map(_schema_differences, errors)), *undocumented]
        except RecursionError:
            raise self._spec.error(
                schema, "a body is nested too deeply for the schema", "leave it off the tape"
            ) from None

    def _undocumented(
        self, schemas: Iterable[SpecNode], value: Any, path: ValuePath, is_surrogate: Callable[[Any], bool]
    ) -> Iterator[Difference]:
        """Find the fields that no schema describes. An object whose schema names no property may hold anything."""
        parts = structure.expand(self._spec, schemas, value) if isinstance(value, list | dict) else []
        if isinstance(value, list):
            for index, item in enumerate(value):
                described = structure.item_schemas(parts, index) or structure.keyword_schemas(parts, "unevaluatedItems")
                yield from self._undocumented(described, item, (*path, index), is_surrogate)
        elif isinstance(value, dict):
            closed = any(part.value.get("properties") for part in parts)
            required = [name.value for part in parts for _, name in part.child("required").children()]
            others = structure.keyword_schemas(parts, "unevaluatedProperties")
            for key, child in value.items():
                if described := structure.field_schemas(parts, key) or others:
                    yield from self._undocumented(described, child, (*path, key), is_surrogate)
                elif closed and key not in required and not is_surrogate(key):
                    yield Difference(format_address((*path, key), general=True), "added", words="undocumented field")


def _surrogate_test(body: Any, surrogates: Iterable[Surrogate]) -> Callable[[Any], bool]:
    """Make a test of whether the sanitizer changed a key or value of the body."""
    changed, unplaced = set(), set()
    for mark in surrogates:
        if mark.side == "response" and not mark.address:
            unplaced.add(mark.text)
        elif mark.side == "response" and mark.address.startswith("$"):
            with suppress(ValueError, LookupError, TypeError):
                steps = takewhile(lambda step: not isinstance(step, Layer), parse_address(mark.address)[1:])
                changed.add(str(reduce(getitem, steps, body)))

    def is_surrogate(value: Any) -> bool:
        return isinstance(value, str | int | float) and (
            str(value) in changed or any(each in str(value) for each in unplaced)
        )

    return is_surrogate


def _schema_differences(error: Any) -> Iterator[Difference]:
    """Describe a validation error by the rule that it breaks, since the library's own message quotes whole values."""
    path: ValuePath = ("$", *error.absolute_path)
    address, rule = format_address(path, general=True), error.validator
    if rule == "required":
        yield Difference(address, "removed", words="required, but absent")
    elif rule in ("additionalProperties", "unevaluatedProperties"):
        yield Difference(address, "added", words="undocumented field")
    elif rule in ("anyOf", "oneOf") and (inner := _errors_of_matching_branch(error)):
        yield from chain.from_iterable(map(_schema_differences, inner))
    elif error.instance is None:
        yield Difference(address, "null", actual=None, words="null, but not nullable")
    elif rule == "type":
        wanted = error.validator_value
        wanted = wanted if isinstance(wanted, str) else " or ".join(wanted)
        found = "number" if isinstance(error.instance, float) else type_name(error.instance)
        yield Difference(address, "type", words=f"{wanted} → {found}")
    else:
        detail = f" {error.validator_value}" if isinstance(error.validator_value, str | int | float) else ""
        kind: DifferenceKind = "format" if rule in ("format", "pattern") else "value"
        yield Difference(address, kind, words=f"breaks {rule or 'a false schema'}{detail}")


def _errors_of_matching_branch(error: Any) -> list[Any]:
    """If exactly one branch of an `anyOf` or `oneOf` has the value's type, return that branch's errors."""
    wrong_type = {each.schema_path[0] for each in error.context if each.validator == "type" and not each.path}
    errors = [each for each in error.context if each.schema_path[0] not in wrong_type]
    return errors if len({each.schema_path[0] for each in errors}) == 1 else []
