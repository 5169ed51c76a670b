"""Validate a response body with openapi-schema-validator, with some of its keywords replaced.

The replacements follow references and discriminators within the file, read ECMA-262 patterns, divide in decimals, and
leave surrogates unjudged. A keyword is checked when it is first applied, so a flaw that no value reaches stops nothing.
"""

from collections.abc import Callable, Iterable, Iterator
from fractions import Fraction
from functools import partial
from math import inf
from typing import Any

import attrs
import regex  # type: ignore[import-untyped]
from jsonschema import Draft4Validator, Draft202012Validator, FormatChecker, validators  # type: ignore[import-untyped]
from jsonschema.exceptions import UnknownType, ValidationError  # type: ignore[import-untyped]
from openapi_schema_validator import OAS30ReadValidator, OAS31Validator

from tapedeck.checks.contract.openapi import schema_structure as structure
from tapedeck.checks.contract.openapi.spec import OpenApiSpec, SpecNode
from tapedeck.content import jwt

type _Errors = Iterable[ValidationError]
type _Keyword = Callable[[Any, Any, Any, dict[str, Any]], _Errors | None]

_CONTENT_RULES = (
    "pattern", "enum", "const", "format", "minimum", "maximum", "exclusiveMinimum", "exclusiveMaximum", "multipleOf",
)  # fmt: skip
_LENGTH_RULES = ("minLength", "maxLength")
_HARMLESS_FLAWS = ("uniqueItems", "minItems")


class BodyValidator:
    def __init__(self, spec: OpenApiSpec) -> None:
        self._spec, self._is_30 = spec, spec.version == "3.0"
        base, draft = (OAS30ReadValidator, Draft4Validator) if self._is_30 else (OAS31Validator, Draft202012Validator)
        self._meta_validator = draft(draft.META_SCHEMA)
        self._checked: set[tuple[int, str]] = set()
        self._entered: set[tuple[int, int]] = set()
        self._is_surrogate: Callable[[Any], bool] = lambda _: False
        self._skipped_rules = 0
        rules = base.VALIDATORS | self._own_keywords()
        keywords = {name: partial(self._apply, name, each) for name, each in rules.items() if name != "description"}
        validator_class = validators.create({}, keywords, type_checker=base.TYPE_CHECKER)
        validator_class.evolve = attrs.evolve  # the library's own goes back to stock keywords at a `$schema`
        formats = FormatChecker(())
        formats.checkers = {name: (check, Exception) for name, (check, _) in base.FORMAT_CHECKER.checkers.items()}
        del formats.checkers["regex"]  # it would be read as Python's
        self._validator = validator_class({}, format_checker=formats)

    def errors(self, schema: SpecNode, value: Any, is_surrogate: Callable[[Any], bool]) -> list[ValidationError]:
        if not isinstance(schema.value, dict | bool):
            raise self._flaw(schema, "this is not a schema")
        self._is_surrogate = is_surrogate
        return list(self._validator.descend(value, schema.value))

    def _own_keywords(self) -> dict[str, _Keyword]:
        return {
            "$ref": self._ref,
            "$dynamicRef": self._ref,
            "allOf": Draft202012Validator.VALIDATORS["allOf"],
            "anyOf": partial(self._choice, "anyOf"),
            "oneOf": partial(self._choice, "oneOf"),
            "discriminator": self._discriminator,
            "not": partial(self._condition, "not"),
            "if": partial(self._condition, "if"),
            "required": self._required,
            "patternProperties": _pattern_properties,
            "additionalProperties": self._additional_properties,
            "unevaluatedProperties": self._unevaluated_properties,
            "unevaluatedItems": self._unevaluated_items,
            "pattern": _pattern,
            "multipleOf": _multiple_of,
        }

    def _apply(self, name: str, keyword: _Keyword, validator: Any, rule: Any, value: Any, schema: Any) -> _Errors:
        if self._is_30 and (
            (value is None and schema.get("nullable") is True) or ("$ref" in schema and name != "$ref")
        ):
            return ()
        self._check_rule(schema, name)
        if self._cannot_judge(name, value):
            self._skipped_rules += 1
            return ()
        try:
            return list(keyword(validator, rule, value, schema) or ())
        except (TypeError, AttributeError, UnknownType, regex.error):
            raise self._flaw(self._spec.node_of(schema).child(name), f"this {name} cannot be applied") from None

    def _check_rule(self, schema: dict[str, Any], name: str) -> None:
        """Refuse a rule whose meaning is unclear. The schemas within it are checked when they are applied."""
        if (id(schema), name) not in self._checked:
            rule = {} if isinstance(schema[name], dict) else schema[name]
            for fault in self._meta_validator.iter_errors({name: rule}):
                if len(fault.path) == 1 and fault.validator not in _HARMLESS_FLAWS:
                    raise self._flaw(self._spec.node_of(schema).child(name), fault.message[-200:])
            self._checked.add((id(schema), name))

    def _flaw(self, node: SpecNode, fault: str) -> Exception:
        return self._spec.error(
            node, fault, f"a response needs this part, so it must be valid OpenAPI {self._spec.version}"
        )

    def _cannot_judge(self, name: str, value: Any) -> bool:
        """Whether to skip this keyword for a surrogate, which keeps only the type and, unless a JWT, the length."""
        if name in _LENGTH_RULES:
            return isinstance(value, str) and self._is_surrogate(value) and bool(jwt.PATTERN.search(value))
        return name in _CONTENT_RULES and self._is_surrogate(value)

    def _enter(self, validator: Any, value: Any, target: SpecNode) -> _Errors:
        """Apply a schema unless it is being applied to this value already, as a parent is by its subtype."""
        if (key := (id(target.value), id(value))) not in self._entered:
            self._entered.add(key)
            yield from validator.descend(value, target.value)
            self._entered.remove(key)

    def _ref(self, validator: Any, reference: str, value: Any, schema: Any) -> _Errors:
        target = self._spec.look_up(self._spec.node_of(schema), reference)
        self._spec.resolve(target)  # refuses a circle of references
        return self._enter(validator, value, target)

    def _discriminator(self, validator: Any, _: Any, value: Any, schema: Any) -> _Errors:
        node = self._spec.node_of(schema)
        if (
            "oneOf" not in schema
            and "anyOf" not in schema
            and (subtype := structure.subtype_of(self._spec, node, value))
        ):
            yield from self._enter(validator, value, subtype)

    def _choice(self, name: str, validator: Any, branches: Any, value: Any, schema: Any) -> _Errors:
        """Apply the branch that the discriminator selects, or else try them all."""
        node, skipped = self._spec.node_of(schema), self._skipped_rules
        if subtype := structure.subtype_of(self._spec, node, value):
            for _, branch in node.child(name).children():
                if self._spec.resolve(branch).value is self._spec.resolve(subtype).value:
                    return self._enter(validator, value, subtype)
        if self._is_30 and "discriminator" in schema and isinstance(value, dict) and not self._lists_tag(node, value):
            return [ValidationError("no subtype", validator="discriminator", validator_value=None)]
        errors = list(Draft202012Validator.VALIDATORS[name](validator, branches, value, schema))
        # An error without context says that several branches matched, and a skipped rule may be why.
        return [error for error in errors if error.context or skipped == self._skipped_rules]

    def _lists_tag(self, schema: SpecNode, value: dict[str, Any]) -> bool:
        """Whether some branch has the value of the discriminating field in an enum."""
        key = str(schema.child("discriminator").child("propertyName").value)
        fields = structure.field_schemas(structure.expand(self._spec, [schema]), key)
        return any(value.get(key) in part.value.get("enum", ()) for part in structure.expand(self._spec, fields))

    def _condition(self, name: str, validator: Any, condition: Any, value: Any, schema: Any) -> _Errors:
        """Apply `not` or `if`, unless its outcome depends on a surrogate."""
        skipped = self._skipped_rules
        if not list(validator.descend(value, condition)) and skipped != self._skipped_rules:
            return ()
        return Draft202012Validator.VALIDATORS[name](validator, condition, value, schema) or ()

    def _required(self, _: Any, names: list[str], value: Any, schema: Any) -> _Errors:
        """Apply `required`, except to `writeOnly` fields, which are required only in requests."""
        for name in names if isinstance(value, dict) else ():
            if name not in value:
                fields = structure.field_schemas(self._parts(schema, value), name)
                if not any(part.value.get("writeOnly") for part in structure.expand(self._spec, fields)):
                    yield ValidationError("absent", path=[name])

    def _additional_properties(self, validator: Any, rule: Any, value: Any, schema: Any) -> _Errors:
        node = self._spec.node_of(schema)
        for key in value if isinstance(value, dict) else ():
            may_match = "patternProperties" in schema and self._is_surrogate(key)
            if not may_match and not any(structure.named_schemas(node, key)):
                yield from _check_extra(validator, rule, value, key)

    def _unevaluated_properties(self, validator: Any, rule: Any, value: Any, schema: Any) -> _Errors:
        if isinstance(value, dict):
            parts = self._parts(schema, value)
            if not structure.keyword_schemas(parts[1:], "unevaluatedProperties"):
                for key in value:
                    if not structure.field_schemas(parts, key):
                        yield from _check_extra(validator, rule, value, key)

    def _unevaluated_items(self, validator: Any, rule: Any, value: Any, schema: Any) -> _Errors:
        if isinstance(value, list):
            parts = self._parts(schema, value)
            if not structure.keyword_schemas(parts, "contains"):
                for index in range(len(value)):
                    if not structure.item_schemas(parts, index):
                        yield from _check_extra(validator, rule, value, index)

    def _parts(self, schema: dict[str, Any], value: Any) -> list[SpecNode]:
        return structure.expand(self._spec, [self._spec.node_of(schema)], value)


def _check_extra(validator: Any, rule: Any, value: Any, key: str | int) -> Iterator[ValidationError]:
    if rule is False:
        yield ValidationError("not allowed", path=[key])
    else:
        yield from validator.descend(value[key], rule, path=key)


def _pattern_properties(validator: Any, rules: dict[str, Any], value: Any, _: Any) -> _Errors:
    for key in value if isinstance(value, dict) else ():
        for pattern, rule in rules.items():
            if structure.matches(pattern, key):
                yield from validator.descend(value[key], rule, path=key)


def _pattern(_: Any, pattern: str, value: Any, __: Any) -> _Errors:
    if isinstance(value, str) and not structure.matches(pattern, value):
        yield ValidationError("no match")


def _multiple_of(validator: Any, step: float, value: Any, _: Any) -> _Errors:
    if validator.is_type(value, "number") and abs(value) < inf and Fraction(str(value)) % Fraction(str(step)):
        yield ValidationError("not a multiple")
