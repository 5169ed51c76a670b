"""Find the schemas that describe a value and its fields, without validating it."""

import re
from collections.abc import Iterable, Iterator
from functools import lru_cache
from typing import Any

import regex  # type: ignore[import-untyped]

from tapedeck.checks.contract.openapi.spec import OpenApiSpec, SpecNode

_COMBINED = ("allOf", "anyOf", "oneOf", "dependentSchemas")
_CONDITIONAL = ("if", "then", "else")
_ECMA_ONLY = re.compile(r"\\u\{(?P<code>\w+)\}|\\k<(?P<group>\w+)>|\\c(?P<control>[A-Za-z])|(?P<any>\[\^\])|\\.")
_CONTROL_CHARACTERS = 32
"""In ECMA-262, the escape of a control letter stands for that letter's code modulo this."""


def expand(spec: OpenApiSpec, schemas: Iterable[SpecNode], value: Any = None) -> list[SpecNode]:
    """List the schemas, all that they refer to or combine, and the subtypes that the value names."""
    parts: dict[int, SpecNode] = {}
    pending = list(schemas)
    while pending:
        node = pending.pop()
        if isinstance(node.value, dict) and id(node.value) not in parts:
            parts[id(node.value)] = node
            pending += _direct_parts(spec, node, value)
    return list(parts.values())


def _direct_parts(spec: OpenApiSpec, schema: SpecNode, value: Any) -> list[SpecNode]:
    parts = []
    if target := spec.follow_ref(schema):
        parts.append(target)
    if subtype := subtype_of(spec, schema, value):
        parts.append(subtype)
    for keyword in _COMBINED:
        if keyword in schema.value:
            for _, branch in schema.child(keyword).children():
                parts.append(branch)
    for keyword in _CONDITIONAL:
        if keyword in schema.value:
            parts.append(schema.child(keyword))
    return parts


def subtype_of(spec: OpenApiSpec, schema: SpecNode, value: Any) -> SpecNode | None:
    """The schema that the value selects through this schema's discriminator."""
    tag = _discriminator_value(schema, value)
    if tag is None:
        return None
    mapped = schema.child("discriminator").child("mapping").child(tag).value
    named = spec.root.child("components").child("schemas").child(str(mapped or tag))
    if named.value is not None:
        return named
    if mapped:
        return spec.look_up(schema, str(mapped))
    return None


def discriminator_key(schema: SpecNode) -> str:
    """The name of the field that selects a subtype."""
    return str(schema.child("discriminator").child("propertyName").value)


def _discriminator_value(schema: SpecNode, value: Any) -> str | None:
    if "discriminator" not in schema.value or not isinstance(value, dict):
        return None
    tag = value.get(discriminator_key(schema))
    return None if tag is None else str(tag)


def named_schemas(schema: SpecNode, key: str) -> Iterator[SpecNode]:
    """The schemas that `properties` and `patternProperties` give a key."""
    by_name = schema.child("properties").child(key)
    if by_name.value is not None:
        yield by_name
    for pattern, by_pattern in schema.child("patternProperties").entries():
        if matches(pattern, key):
            yield by_pattern


def field_schemas(parts: Iterable[SpecNode], key: str) -> list[SpecNode]:
    """The schemas of a field, by its name or else by `additionalProperties`."""
    schemas = []
    for part in parts:
        if named := list(named_schemas(part, key)):
            schemas.extend(named)
        else:
            schemas.append(part.child("additionalProperties"))
    return _without_false_or_missing(schemas)


def item_schemas(parts: Iterable[SpecNode], index: int) -> list[SpecNode]:
    """The schemas of a list's item, by its position or else by `items`."""
    schemas = []
    for part in parts:
        by_position = part.child("prefixItems").child(index)
        if by_position.value is not None:
            schemas.append(by_position)
        else:
            schemas.append(part.child("items"))
    return _without_false_or_missing(schemas)


def keyword_schemas(parts: Iterable[SpecNode], keyword: str) -> list[SpecNode]:
    """The schemas that the parts give under this keyword, except `false`."""
    return _without_false_or_missing(part.child(keyword) for part in parts)


def matches(pattern: str, text: str) -> bool:
    return bool(_compile(pattern).search(text))


def _without_false_or_missing(schemas: Iterable[SpecNode]) -> list[SpecNode]:
    return [schema for schema in schemas if schema.value not in (None, False)]


@lru_cache(maxsize=4096)
def _compile(pattern: str) -> Any:
    """Compile an ECMA-262 pattern. The regex module reads all of its syntax but four forms, which are rewritten."""
    return regex.compile(_ECMA_ONLY.sub(_rewrite, pattern))


def _rewrite(form: re.Match[str]) -> str:
    if form["code"]:
        return rf"\U{form['code']:0>8}"
    if form["group"]:
        return f"(?P={form['group']})"
    if form["control"]:
        return chr(ord(form["control"]) % _CONTROL_CHARACTERS)
    if form["any"]:
        return r"[\s\S]"
    return form[0]
