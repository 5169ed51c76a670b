"""Find the schemas that describe a value and its fields, without validating it."""

import re
from collections.abc import Iterable, Iterator
from functools import lru_cache
from typing import Any

import regex  # type: ignore[import-untyped]

from tapedeck.checks.contract.openapi.spec import OpenApiSpec, SpecNode

_COMBINED = ("allOf", "anyOf", "oneOf", "dependentSchemas")
_ECMA_ONLY = re.compile(r"\\u\{(?P<code>\w+)\}|\\k<(?P<group>\w+)>|\\c(?P<control>[A-Za-z])|(?P<any>\[\^\])|\\.")


def expand(spec: OpenApiSpec, schemas: Iterable[SpecNode], value: Any = None) -> list[SpecNode]:
    """List the schemas, all that they refer to or combine, and the subtypes that the value names."""
    parts: dict[int, SpecNode] = {}
    pending = list(schemas)
    while pending:
        node = pending.pop()
        if isinstance(node.value, dict) and id(node.value) not in parts:
            parts[id(node.value)] = node
            pending += filter(None, (spec.follow_ref(node), subtype_of(spec, node, value)))
            for name in _COMBINED:
                pending += (branch for _, branch in node.child(name).children()) if name in node.value else ()
            pending += (node.child(name) for name in ("if", "then", "else") if name in node.value)
    return list(parts.values())


def subtype_of(spec: OpenApiSpec, schema: SpecNode, value: Any) -> SpecNode | None:
    """The schema that the value selects through this schema's discriminator."""
    if (tag := discriminator_value(schema, value)) is None:
        return None
    mapped = schema.child("discriminator").child("mapping").child(tag).value
    named = spec.root.child("components").child("schemas").child(str(mapped or tag))
    if named.value is not None:
        return named
    return spec.look_up(schema, str(mapped)) if mapped else None


def discriminator_value(schema: SpecNode, value: Any) -> str | None:
    if "discriminator" not in schema.value or not isinstance(value, dict):
        return None
    tag = value.get(str(schema.child("discriminator").child("propertyName").value))
    return None if tag is None else str(tag)


def named_schemas(schema: SpecNode, key: str) -> Iterator[SpecNode]:
    """The schemas that `properties` and `patternProperties` give a key."""
    if (named := schema.child("properties").child(key)).value is not None:
        yield named
    yield from (each for pattern, each in schema.child("patternProperties").entries() if matches(pattern, key))


def field_schemas(parts: Iterable[SpecNode], key: str) -> list[SpecNode]:
    """The schemas of a field, by its name or else by `additionalProperties`."""
    found = (each for part in parts for each in list(named_schemas(part, key)) or [part.child("additionalProperties")])
    return _without_false_or_missing(found)


def item_schemas(parts: Iterable[SpecNode], index: int) -> list[SpecNode]:
    """The schemas of a list's item, by its position or else by `items`."""
    pairs = ((part.child("prefixItems").child(index), part.child("items")) for part in parts)
    return _without_false_or_missing(rest if placed.value is None else placed for placed, rest in pairs)


def keyword_schemas(parts: Iterable[SpecNode], keyword: str) -> list[SpecNode]:
    """The schemas that the parts give under this keyword, except `false`."""
    return _without_false_or_missing(part.child(keyword) for part in parts)


def matches(pattern: str, text: str) -> bool:
    return bool(_compile(pattern).search(text))


def _without_false_or_missing(schemas: Iterable[SpecNode]) -> list[SpecNode]:
    return [each for each in schemas if each.value not in (None, False)]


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
        return chr(ord(form["control"]) % 32)
    return r"[\s\S]" if form["any"] else form[0]
