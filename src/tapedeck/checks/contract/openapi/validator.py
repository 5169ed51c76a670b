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
from tapedeck.checks.contract.openapi.spec import OpenApiSpec, SpecNode, describe_fault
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
        self._spec = spec
        self._is_30 = spec.version == "3.0"
        if self._is_30:
            base = OAS30ReadValidator
            draft = Draft4Validator
        else:
            base = OAS31Validator
            draft = Draft202012Validator
        self._meta_validator = draft(draft.META_SCHEMA)
        self._checked: set[tuple[int, str]] = set()
        self._entered: set[tuple[int, int]] = set()
        self._is_surrogate: Callable[[Any], bool] = lambda _: False
        self._skipped_rules = 0
        keywords = {}
        for name, keyword in (base.VALIDATORS | self._own_keywords()).items():
            if name != "description":
                keywords[name] = partial(self._apply, name, keyword)
        validator_class = validators.create({}, keywords, type_checker=base.TYPE_CHECKER)
        validator_class.evolve = attrs.evolve  # the library's own goes back to stock keywords at a `$schema`
        self._validator = validator_class({}, format_checker=_format_checker(base))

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
        if self._is_30 and _is_overridden_in_30(name, value, schema):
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
        if (id(schema), name) in self._checked:
            return
        rule = {} if isinstance(schema[name], dict) else schema[name]
        for fault in self._meta_validator.iter_errors({name: rule}):
            is_in_rule_itself = len(fault.path) == 1
            if is_in_rule_itself and fault.validator not in _HARMLESS_FLAWS:
                raise self._flaw(self._spec.node_of(schema).child(name), describe_fault(fault))
        self._checked.add((id(schema), name))

    def _flaw(self, node: SpecNode, fault: str) -> Exception:
        hint = f"a response needs this part, so it must be valid OpenAPI {self._spec.version}"
        return self._spec.error(node, fault, hint)

    def _cannot_judge(self, name: str, value: Any) -> bool:
        """Whether to skip this keyword for a surrogate, which keeps only the type and, unless a JWT, the length."""
        if name in _LENGTH_RULES:
            return isinstance(value, str) and self._is_surrogate(value) and bool(jwt.PATTERN.search(value))
        return name in _CONTENT_RULES and self._is_surrogate(value)

    def _enter(self, validator: Any, value: Any, target: SpecNode) -> _Errors:
        """Apply a schema unless it is being applied to this value already, as a parent is by its subtype."""
        key = (id(target.value), id(value))
        if key not in self._entered:
            self._entered.add(key)
            yield from validator.descend(value, target.value)
            self._entered.remove(key)

    def _ref(self, validator: Any, reference: str, value: Any, schema: Any) -> _Errors:
        target = self._spec.look_up(self._spec.node_of(schema), reference)
        self._spec.resolve(target)  # refuses a circle of references
        return self._enter(validator, value, target)

    def _discriminator(self, validator: Any, _: Any, value: Any, schema: Any) -> _Errors:
        if "oneOf" in schema or "anyOf" in schema:
            return  # `_choice` applies the subtype
        if subtype := structure.subtype_of(self._spec, self._spec.node_of(schema), value):
            yield from self._enter(validator, value, subtype)

    def _choice(self, name: str, validator: Any, branches: Any, value: Any, schema: Any) -> _Errors:
        """Apply the branch that the discriminator selects, or else try them all."""
        node = self._spec.node_of(schema)
        if subtype := structure.subtype_of(self._spec, node, value):
            for _, branch in node.child(name).children():
                if self._spec.resolve(branch).value is self._spec.resolve(subtype).value:
                    return self._enter(validator, value, subtype)
        is_discriminated = "discriminator" in schema and isinstance(value, dict)
        if self._is_30 and is_discriminated and not self._lists_tag(node, value):
            return [ValidationError("no subtype", validator="discriminator", validator_value=None)]
        skipped_before = self._skipped_rules
        errors = list(Draft202012Validator.VALIDATORS[name](validator, branches, value, schema))
        if self._skipped_rules == skipped_before:
            return errors
        # An error without context says that several branches matched, and a skipped rule may be why.
        return [error for error in errors if error.context]

    def _lists_tag(self, schema: SpecNode, value: dict[str, Any]) -> bool:
        """Whether some branch has the value of the discriminating field in an enum."""
        key = structure.discriminator_key(schema)
        branches = structure.expand(self._spec, [schema])
        return any(value.get(key) in part.value.get("enum", ()) for part in self._field_parts(branches, key))

    def _condition(self, name: str, validator: Any, condition: Any, value: Any, schema: Any) -> _Errors:
        """Apply `not` or `if`, unless its outcome depends on a surrogate."""
        skipped_before = self._skipped_rules
        errors = list(validator.descend(value, condition))
        if not errors and self._skipped_rules != skipped_before:
            return ()
        return Draft202012Validator.VALIDATORS[name](validator, condition, value, schema) or ()

    def _required(self, _: Any, names: list[str], value: Any, schema: Any) -> _Errors:
        """Apply `required`, except to `writeOnly` fields, which are required only in requests."""
        if not isinstance(value, dict):
            return
        for name in names:
            if name in value:
                continue
            field_parts = self._field_parts(self._parts(schema, value), name)
            if not any(part.value.get("writeOnly") for part in field_parts):
                yield ValidationError("absent", path=[name])

    def _additional_properties(self, validator: Any, rule: Any, value: Any, schema: Any) -> _Errors:
        if not isinstance(value, dict):
            return
        node = self._spec.node_of(schema)
        for key in value:
            may_match = "patternProperties" in schema and self._is_surrogate(key)
            if not may_match and not any(structure.named_schemas(node, key)):
                yield from _check_extra(validator, rule, value, key)

    def _unevaluated_properties(self, validator: Any, rule: Any, value: Any, schema: Any) -> _Errors:
        if not isinstance(value, dict):
            return
        parts = self._parts(schema, value)
        inner_parts = parts[1:]
        if structure.keyword_schemas(inner_parts, "unevaluatedProperties"):
            return
        for key in value:
            if not structure.field_schemas(parts, key):
                yield from _check_extra(validator, rule, value, key)

    def _unevaluated_items(self, validator: Any, rule: Any, value: Any, schema: Any) -> _Errors:
        if not isinstance(value, list):
            return
        parts = self._parts(schema, value)
        if structure.keyword_schemas(parts, "contains"):
            return
        for index in range(len(value)):
            if not structure.item_schemas(parts, index):
                yield from _check_extra(validator, rule, value, index)

    def _field_parts(self, parts: list[SpecNode], key: str) -> list[SpecNode]:
        """All the schemas that describe one field of an object with these parts."""
        return structure.expand(self._spec, structure.field_schemas(parts, key))

    def _parts(self, schema: dict[str, Any], value: Any) -> list[SpecNode]:
        return structure.expand(self._spec, [self._spec.node_of(schema)], value)


def _format_checker(base: Any) -> FormatChecker:
    """The formats that a validator knows. A check that raises any exception has failed."""
    formats = FormatChecker(())
    for name, (check, _) in base.FORMAT_CHECKER.checkers.items():
        if name != "regex":  # it would be read as Python's
            formats.checkers[name] = (check, Exception)
    return formats


def _is_overridden_in_30(name: str, value: Any, schema: dict[str, Any]) -> bool:
    """Whether OpenAPI 3.0 leaves this keyword out: for a null that is allowed, or beside a `$ref`."""
    if value is None and schema.get("nullable") is True:
        return True
    return "$ref" in schema and name != "$ref"


def _check_extra(validator: Any, rule: Any, value: Any, key: str | int) -> Iterator[ValidationError]:
    if rule is False:
        yield ValidationError("not allowed", path=[key])
    else:
        yield from validator.descend(value[key], rule, path=key)


def _pattern_properties(validator: Any, rules: dict[str, Any], value: Any, _: Any) -> _Errors:
    if not isinstance(value, dict):
        return
    for key in value:
        for pattern, rule in rules.items():
            if structure.matches(pattern, key):
                yield from validator.descend(value[key], rule, path=key)


def _pattern(_: Any, pattern: str, value: Any, __: Any) -> _Errors:
    if isinstance(value, str) and not structure.matches(pattern, value):
        yield ValidationError("no match")


def _multiple_of(validator: Any, step: float, value: Any, _: Any) -> _Errors:
    is_finite_number = validator.is_type(value, "number") and abs(value) < inf
    if is_finite_number and Fraction(str(value)) % Fraction(str(step)) != 0:
        yield ValidationError("not a multiple")
