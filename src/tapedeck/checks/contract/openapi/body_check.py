"""Describe how a JSON body differs from its schema."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from typing import Any

from tapedeck.checks.contract.openapi import schema_structure as structure
from tapedeck.checks.contract.openapi.spec import OpenApiSpec, SpecNode
from tapedeck.checks.contract.openapi.validator import BodyValidator
from tapedeck.content.address import ValuePath, format_address, outermost_path, parse_address
from tapedeck.content.value_tree import type_name
from tapedeck.model.exchange import Surrogate
from tapedeck.model.verdict import Difference, DifferenceKind


class BodyCheck:
    def __init__(self, spec: OpenApiSpec) -> None:
        self._spec = spec
        self._validator = BodyValidator(spec)

    def differences(self, schema: SpecNode, body: Any, surrogates: Iterable[Surrogate]) -> list[Difference]:
        is_surrogate = _surrogate_test(body, surrogates)
        differences: list[Difference] = []
        try:
            for error in self._validator.errors(schema, body, is_surrogate):
                differences.extend(_schema_differences(error))
            differences.extend(self._undocumented([schema], body, ("$",), is_surrogate))
        except RecursionError:
            hint = "leave it off the tape"
            raise self._spec.error(schema, "a body is nested too deeply for the schema", hint) from None
        return differences

    def _undocumented(
        self, schemas: Iterable[SpecNode], value: Any, path: ValuePath, is_surrogate: Callable[[Any], bool]
    ) -> Iterator[Difference]:
        """Find the fields that no schema describes. An object whose schema names no property may hold anything."""
        if isinstance(value, list):
            parts = structure.expand(self._spec, schemas, value)
            for index, item in enumerate(value):
                described = structure.item_schemas(parts, index) or structure.keyword_schemas(parts, "unevaluatedItems")
                yield from self._undocumented(described, item, (*path, index), is_surrogate)
        elif isinstance(value, dict):
            parts = structure.expand(self._spec, schemas, value)
            names_properties = any(part.value.get("properties") for part in parts)
            required = _required_names(parts)
            unevaluated = structure.keyword_schemas(parts, "unevaluatedProperties")
            for key, child in value.items():
                described = structure.field_schemas(parts, key) or unevaluated
                if described:
                    yield from self._undocumented(described, child, (*path, key), is_surrogate)
                elif names_properties and key not in required and not is_surrogate(key):
                    yield Difference(format_address((*path, key), general=True), "added", words="undocumented field")


def _required_names(parts: Iterable[SpecNode]) -> list[Any]:
    names = []
    for part in parts:
        for _, name in part.child("required").children():
            names.append(name.value)
    return names


def _surrogate_test(body: Any, surrogates: Iterable[Surrogate]) -> Callable[[Any], bool]:
    """Make a test of whether the sanitizer changed a key or value of the body."""
    changed_values = set()
    unplaced_texts = set()
    for surrogate in surrogates:
        if surrogate.side != "response":
            continue
        if not surrogate.address:
            unplaced_texts.add(surrogate.text)
        elif surrogate.address.startswith("$"):
            with suppress(ValueError, LookupError, TypeError):
                changed_values.add(str(_value_at(body, surrogate.address)))

    def is_surrogate(value: Any) -> bool:
        if not isinstance(value, str | int | float):
            return False
        text = str(value)
        return text in changed_values or any(unplaced in text for unplaced in unplaced_texts)

    return is_surrogate


def _value_at(body: Any, address: str) -> Any:
    """The value at an address in the body. For an address inside a string, it is the whole string."""
    _root, *steps = outermost_path(parse_address(address))
    value = body
    for step in steps:
        value = value[step]
    return value


def _schema_differences(error: Any) -> Iterator[Difference]:
    """Describe a validation error, or else the errors of the one branch that the value was meant for."""
    if branch_errors := _errors_of_matching_branch(error):
        for branch_error in branch_errors:
            yield from _schema_differences(branch_error)
    else:
        yield _broken_rule(error)


def _broken_rule(error: Any) -> Difference:
    """Describe a validation error by the rule that it breaks, since the library's own message quotes whole values."""
    path: ValuePath = ("$", *error.absolute_path)
    address = format_address(path, general=True)
    rule = error.validator
    if rule == "required":
        return Difference(address, "removed", words="required, but absent")
    if rule in ("additionalProperties", "unevaluatedProperties"):
        return Difference(address, "added", words="undocumented field")
    if error.instance is None:
        return Difference(address, "null", actual=None, words="null, but not nullable")
    if rule == "type":
        return Difference(address, "type", words=_describe_wrong_type(error))
    words = f"breaks {rule or 'a false schema'}"
    if isinstance(error.validator_value, str | int | float):
        words += f" {error.validator_value}"
    kind: DifferenceKind = "format" if rule in ("format", "pattern") else "value"
    return Difference(address, kind, words=words)


def _describe_wrong_type(error: Any) -> str:
    wanted = error.validator_value
    if not isinstance(wanted, str):
        wanted = " or ".join(wanted)
    if isinstance(error.instance, float):
        return f"{wanted} → number"
    return f"{wanted} → {type_name(error.instance)}"


def _errors_of_matching_branch(error: Any) -> list[Any]:
    """If exactly one branch of an `anyOf` or `oneOf` has the value's type, return that branch's errors."""
    if error.validator not in ("anyOf", "oneOf"):
        return []
    errors_by_branch: defaultdict[int, list[Any]] = defaultdict(list)
    for inner in error.context:
        if not inner.schema_path:  # the branch is the schema `false`, which no value was meant for
            continue
        branch = inner.schema_path[0]
        errors_by_branch[branch].append(inner)
    matching = []
    for errors in errors_by_branch.values():
        has_wrong_type = any(inner.validator == "type" and not inner.path for inner in errors)
        if not has_wrong_type:
            matching.append(errors)
    return matching[0] if len(matching) == 1 else []
