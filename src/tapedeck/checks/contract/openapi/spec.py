"""Load an OpenAPI 3.0 or 3.1 file, follow the references within it, and list its flaws.

A flaw is a warning, and an error only if it keeps a response from being judged. A `$ref` may name a pointer, an
`$anchor` or an `$id`, and `$dynamicRef` is followed alike. One to another file is a flaw, and is never fetched.
`$schema` is ignored. YAML is read as version 1.2. Patterns take ECMA-262 syntax, but digits and word characters also
match beyond ASCII.
"""

import re
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple
from urllib.parse import quote, unquote, urljoin

from jsonschema import Draft4Validator, Draft202012Validator, exceptions  # type: ignore[import-untyped]
from openapi_spec_validator.schemas import schema_v30, schema_v31

from tapedeck.errors import FileError
from tapedeck.model.limits import DEPTH
from tapedeck.storage.config.openapi_file import load_openapi

_LONGEST_CHAIN = 64
"""A longer chain of references is taken for a circle."""
_MOST_NODES = 1_000_000
"""YAML aliases can make a small file expand without bound, so a file with more tables and lists is refused."""
_LONGEST_FAULT = 200
"""A message of jsonschema quotes the whole value before it says what is wrong, so only its end is kept."""
_LITERAL_KEYWORDS = ("example", "examples", "default", "enum", "const")
_TABLES_OF_NAMES = ("/properties", "/responses", "/schemas", "/headers", "/%24defs")
_OUTER_SCHEMA = re.compile(r"#/components/schemas/[^/]+|(?!#/components/schemas/)(?:(?!/schema/).)*/schema")


class SpecNode(NamedTuple):
    """A part of the document, with the JSON pointer to it."""

    value: Any
    pointer: str = "#"

    def child(self, key: str | int) -> "SpecNode":
        escaped = quote(str(key).replace("~", "~0").replace("/", "~1"), safe="")
        value = None
        if isinstance(self.value, dict):
            value = self.value.get(key)
        elif isinstance(self.value, list) and isinstance(key, int) and key < len(self.value):
            value = self.value[key]
        return SpecNode(value, f"{self.pointer}/{escaped}")

    def entries(self) -> Iterator[tuple[str, "SpecNode"]]:
        """The children of a table. Any other value has none."""
        if isinstance(self.value, dict):
            yield from self.children()

    def children(self) -> Iterator[tuple[Any, "SpecNode"]]:
        if isinstance(self.value, dict):
            for key in self.value:
                yield key, self.child(key)
        elif isinstance(self.value, list):
            for index in range(len(self.value)):
                yield index, self.child(index)


class _Place(NamedTuple):
    """Where a table is in the document, and the URI that its references are relative to."""

    node: SpecNode
    base_uri: str


class OpenApiSpec:
    """An OpenAPI file. A flaw in it raises an error only when the part that has it is used."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self.document = load_openapi(path)
        self.root = SpecNode(self.document)
        full_version = str(self.document.get("openapi", ""))
        self.version = full_version[: len("3.0")]
        if self.version not in ("3.0", "3.1"):
            raise FileError(f"{path}: only OpenAPI 3.0 and 3.1 are checked", "convert the file to one of those")
        self._places: dict[int, _Place] = {}
        """The place of each table, by its identity."""
        self._by_uri = {"": self.root}
        self._definitions: list[SpecNode] = []
        """The tables outside examples and extensions."""
        self._index()

    def node_of(self, table: dict[str, Any]) -> SpecNode:
        return self._places[id(table)].node

    def resolve(self, node: SpecNode) -> SpecNode:
        """Follow references until a node is not one. Raises FileError if they are broken or circular."""
        for _ in range(_LONGEST_CHAIN):
            target = self.follow_ref(node)
            if not target:
                return node
            node = target
        raise self.error(node, "the references go round in a circle", "make one of them a definition")

    def follow_ref(self, node: SpecNode) -> SpecNode | None:
        if not isinstance(node.value, dict):
            return None
        reference = node.value.get("$ref", node.value.get("$dynamicRef"))
        if not isinstance(reference, str):
            return None
        return self.look_up(node, reference)

    def look_up(self, node: SpecNode, reference: str) -> SpecNode:
        """Find what a reference in a table points to: a JSON pointer, an `$anchor` or an `$id`."""
        address, _, fragment = reference.partition("#")
        uri = _join_uri(self._places[id(node.value)].base_uri, address)
        if uri not in self._by_uri:
            hint = "only references within the file are followed: bundle it into one file first"
            raise self.error(node, f"the $ref to {_without_login_and_query(reference)} is not fetched", hint)
        bases = [uri]
        if not address:
            bases.append("")  # generators point at the root from below an `$id` too
        for base in bases:
            target = self._by_uri.get(f"{base}#{fragment}") or _follow_pointer(self._by_uri[base], fragment)
            if target.value is not None:
                return target
        raise self.error(node, f"{reference} is not in the file", "check its spelling")

    def error(self, node: SpecNode, fault: str, hint: str) -> FileError:
        return FileError(f"{self.path}: {fault} at {unquote(node.pointer)}", hint)

    def flaws(self) -> Iterator[str]:
        """Describe each reference that leads nowhere, and each part that is not valid OpenAPI."""
        for node in self._definitions:
            try:
                self.resolve(node)
            except FileError as error:
                yield error.message
        if self.version == "3.0":
            yield from self._invalid_parts(self.root, Draft4Validator(dict(schema_v30)))
            return
        yield from self._invalid_parts(self.root, Draft202012Validator(dict(schema_v31)))
        # The schema of 3.1 does not look into Schema Objects.
        schema_validator = Draft202012Validator(Draft202012Validator.META_SCHEMA)
        for node in self._definitions:
            if _OUTER_SCHEMA.fullmatch(node.pointer):
                yield from self._invalid_parts(node, schema_validator)

    def _invalid_parts(self, node: SpecNode, validator: Any) -> Iterator[str]:
        errors = sorted(validator.iter_errors(node.value), key=lambda error: error.json_path)
        for error in errors:
            fault = exceptions.best_match([error])
            part = node
            for key in fault.absolute_path:
                part = part.child(key)
            yield self.error(part, describe_fault(fault), "").message

    def _index(self) -> None:
        """Visit each table and list. It has limits, since YAML aliases can make a file endless."""
        pending = [(self.root, "", False)]
        for _ in range(_MOST_NODES):
            if not pending:
                return
            node, base, is_literal = pending.pop()
            if node.pointer.count("/") > DEPTH:
                raise FileError(f"{self.path}: it is nested over {DEPTH} levels deep", "look for an alias in itself")
            if isinstance(node.value, dict):
                if not is_literal:
                    base = self._define(node, base)
                self._places.setdefault(id(node.value), _Place(node, base))
            holds_names = node.pointer.endswith(_TABLES_OF_NAMES)
            for key, child in reversed(list(node.children())):
                if isinstance(child.value, dict | list):
                    holds_data = not holds_names and _is_literal_keyword(key)
                    pending.append((child, base, is_literal or holds_data))
        raise FileError(f"{self.path}: it has over {_MOST_NODES:,} parts", "use $ref in the place of aliases")

    def _define(self, node: SpecNode, base: str) -> str:
        """Note the names that a table gives itself, and return its base URI."""
        self._definitions.append(node)
        uri = node.value.get("$id")
        if isinstance(uri, str):
            address, _, _ = uri.partition("#")
            base = _join_uri(base, address)
            self._by_uri.setdefault(base, node)
        for keyword in ("$anchor", "$dynamicAnchor"):
            anchor = node.value.get(keyword)
            if isinstance(anchor, str):
                self._by_uri.setdefault(f"{base}#{anchor}", node)
        return base


def describe_fault(fault: exceptions.ValidationError) -> str:
    message: str = fault.message
    return message[-_LONGEST_FAULT:]


def _is_literal_keyword(key: str | int) -> bool:
    """Whether the keyword holds data, such as an example or an extension, in which `$id` and `$ref` mean nothing."""
    return key in _LITERAL_KEYWORDS or str(key).startswith("x-")


def _without_login_and_query(url: str) -> str:
    """The part of a URL that a message may show. The login and query may hold secrets."""
    without_query, _, _ = url.partition("?")
    _, _, without_login = without_query.rpartition("@")
    return without_login


def _join_uri(base: str, address: str) -> str:
    with suppress(ValueError):
        return urljoin(base, address)
    return address


def _follow_pointer(node: SpecNode, fragment: str) -> SpecNode:
    anchor, *steps = unquote(fragment).split("/")
    if anchor:
        return SpecNode(None)
    for step in steps:
        key = step.replace("~1", "/").replace("~0", "~")
        if isinstance(node.value, list) and key.isdecimal():
            node = node.child(int(key))
        else:
            node = node.child(key)
    return node
