"""Hold a value against a schema. The library says what breaks it; what the schema does not mention is found here."""

import re
from collections.abc import Iterable, Iterator
from typing import Any

from tapedeck.content.address import Path, spell
from tapedeck.content.tree import type_name
from tapedeck.contract.openapi.spec import Node, Spec
from tapedeck.model.verdict import Difference

_BASE = "urn:tapedeck:openapi"
_BRANCHES = ("allOf", "anyOf", "oneOf")


class Schemas:
    def __init__(self, spec: Spec) -> None:
        from openapi_schema_validator import OAS30ReadValidator, OAS31Validator
        from referencing import Registry
        from referencing.jsonschema import DRAFT4, DRAFT202012

        self._spec = spec
        self._validator, draft = (
            (OAS30ReadValidator, DRAFT4) if spec.version == "3.0" else (OAS31Validator, DRAFT202012)
        )
        self._registry = Registry().with_resource(_BASE, draft.create_resource(spec.document))  # it retrieves nothing

    def violations(self, schema: Node, value: Any) -> Iterator[Difference]:
        from referencing.exceptions import Unresolvable

        validator = self._validator(
            {"$ref": _BASE + schema.pointer}, registry=self._registry, format_checker=self._validator.FORMAT_CHECKER
        )
        try:
            errors = list(validator.iter_errors(value))
        except Unresolvable as error:
            raise self._spec.unfetched(schema, error.ref) from None
        except RecursionError:
            raise self._spec.error(schema, "the schema is made of itself", "look for a $ref in its own allOf") from None
        return (difference for error in errors for difference in _differences(error))

    def undocumented(self, schemas: Iterable[Node], value: Any, path: Path = ("$",)) -> Iterator[Difference]:
        """An object whose schema names no property is free-form, and so is documented whatever it holds."""
        parts = self._parts(schemas)
        if isinstance(value, list):
            items = [part.child("items") for part in parts]
            for item in value:
                yield from self.undocumented(items, item, (*path, 0))
        elif isinstance(value, dict):
            closed = any(
                part.value.get("properties") or part.value.get("additionalProperties") is False for part in parts
            )
            for key, child in value.items():
                if described := [each for part in parts for each in _describing(part, key)]:
                    yield from self.undocumented(described, child, (*path, key))
                elif closed:
                    yield Difference(spell((*path, key), general=True), "added", words="undocumented field")

    def _parts(self, schemas: Iterable[Node]) -> list[Node]:
        """The schemas, and all that they refer to or combine."""
        parts: dict[str, Node] = {}
        waiting = list(schemas)
        while waiting:
            node = waiting.pop()
            if isinstance(node.value, dict) and node.pointer not in parts:
                parts[node.pointer] = node
                waiting += filter(None, [self._spec.referred(node)])
                waiting += (
                    branch for name in _BRANCHES if name in node.value for _, branch in node.child(name).children()
                )
                waiting += (node.child(name) for name in ("then", "else") if name in node.value)
        return list(parts.values())


def _describing(schema: Node, key: str) -> list[Node]:
    named = [schema.child("properties").child(key)] if key in schema.value.get("properties", ()) else []
    patterned = [each for pattern, each in schema.child("patternProperties").children() if re.search(pattern, key)]
    others = schema.child("additionalProperties")
    return named + patterned or [others] * (others.value not in (None, False))


def _differences(error: Any) -> Iterator[Difference]:
    """The library's own messages quote whole values. These name the rule."""
    path: Path = ("$", *error.absolute_path)
    address, rule = spell(path, general=True), error.validator
    if rule == "required":
        missing = (name for name in error.validator_value if error.message.startswith(repr(name)))
        yield from (
            Difference(spell((*path, name), general=True), "removed", words="required, but absent") for name in missing
        )
    elif rule in ("anyOf", "oneOf") and (inner := _only_branch(error)):
        yield from (each for fault in inner for each in _differences(fault))
    elif error.instance is None:
        yield Difference(address, "null", actual=None, words="null, but not nullable")
    elif rule == "type":
        wanted = error.validator_value
        wanted = wanted if isinstance(wanted, str) else " or ".join(wanted)
        found = "number" if isinstance(error.instance, float) else type_name(error.instance)
        yield Difference(address, "type", words=f"{wanted} → {found}")
    elif rule != "additionalProperties":
        detail = f" {error.validator_value}" if isinstance(error.validator_value, str | int | float) else ""
        yield Difference(
            address, "format" if rule in ("format", "pattern") else "value", words=f"breaks {rule}{detail}"
        )


def _only_branch(error: Any) -> list[Any]:
    """The faults in the one alternative that is of the value's type, if just one is."""
    wrong_type = {fault.schema_path[0] for fault in error.context if fault.validator == "type" and not fault.path}
    faults = [fault for fault in error.context if fault.schema_path[0] not in wrong_type]
    return faults if len({fault.schema_path[0] for fault in faults}) == 1 else []
