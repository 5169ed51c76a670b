"""Load and validate an OpenAPI 3.0 or 3.1 file, and follow its references. References to other files are refused."""

from collections.abc import Iterator
from functools import reduce
from pathlib import Path
from typing import Any, NamedTuple
from urllib.parse import quote, unquote

from tapedeck.config.openapi_file import load_openapi
from tapedeck.errors import FileError
from tapedeck.model.limits import DEPTH

_LONGEST_CHAIN = 64
_MOST_NODES = 1_000_000
_LITERAL_KEYWORDS = ("example", "examples", "default", "enum", "const")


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

    def children(self) -> Iterator[tuple[Any, "SpecNode"]]:
        if isinstance(self.value, dict):
            yield from ((key, self.child(key)) for key in self.value)
        elif isinstance(self.value, list):
            yield from ((index, self.child(index)) for index in range(len(self.value)))


class OpenApiSpec:
    def __init__(self, path: Path) -> None:
        self.path, self.document = path, load_openapi(path)
        self.root = SpecNode(self.document)
        self.version = str(self.document.get("openapi", ""))[:3]
        if self.version not in ("3.0", "3.1"):
            raise FileError(f"{path}: only OpenAPI 3.0 and 3.1 are checked", "convert the file to one of those")
        for node in self._nodes():
            self.resolve(node)
        self._validate()

    def resolve(self, node: SpecNode) -> SpecNode:
        for _ in range(_LONGEST_CHAIN):
            if not (target := self.follow_ref(node)):
                return node
            node = target
        raise self.error(node, "the references go round in a circle", "make one of them a definition")

    def follow_ref(self, node: SpecNode) -> SpecNode | None:
        reference = node.value.get("$ref") if isinstance(node.value, dict) else None
        if not isinstance(reference, str):
            return None
        if reference != "#" and not reference.startswith("#/"):
            raise self.external_reference_error(node, reference)
        target = self.root
        for step in unquote(reference).split("/")[1:]:
            key = step.replace("~1", "/").replace("~0", "~")
            target = target.child(int(key) if isinstance(target.value, list) and key.isdecimal() else key)
        if target.value is None:
            raise self.error(node, f"{reference} is not in the file", "check its spelling")
        return target

    def external_reference_error(self, node: SpecNode, reference: str) -> FileError:
        """The message leaves out the URL's login and query, which may hold secrets."""
        url = reference.partition("?")[0].rpartition("@")[2]
        hint = "only references within the file are followed: bundle it into one file first"
        return self.error(node, f"the $ref to {url} is not fetched", hint)

    def error(self, node: SpecNode, fault: str, hint: str) -> FileError:
        return FileError(f"{self.path}: {fault} at {unquote(node.pointer)}", hint)

    def _nodes(self) -> Iterator[SpecNode]:
        """Yield each table and list outside examples. It has limits, since YAML aliases can make a file endless."""
        pending = [self.root]
        for _ in range(_MOST_NODES):
            if not pending:
                return
            node = pending.pop()
            if node.pointer.count("/") > DEPTH:
                raise FileError(f"{self.path}: it is nested over {DEPTH} levels deep", "look for an alias in itself")
            yield node
            holds_names = node.pointer.endswith(("/properties", "/responses", "/schemas"))
            inner = ((key, child) for key, child in node.children() if isinstance(child.value, dict | list))
            pending += (child for key, child in inner if holds_names or key not in _LITERAL_KEYWORDS)
        raise FileError(f"{self.path}: it has over {_MOST_NODES:,} parts", "use $ref in the place of aliases")

    def _validate(self) -> None:
        from jsonschema_path import SchemaPath
        from openapi_spec_validator import OpenAPIV30SpecValidator, OpenAPIV31SpecValidator
        from referencing.exceptions import Unresolvable

        validator = OpenAPIV30SpecValidator if self.version == "3.0" else OpenAPIV31SpecValidator
        handlers = dict.fromkeys(("<all_urls>", "http", "https", "file"), _refuse_to_fetch)
        try:
            fault = next(iter(validator(SchemaPath.from_dict(self.document, handlers=handlers)).iter_errors()), None)
        except Unresolvable as error:
            raise self.external_reference_error(self.root, error.ref) from None
        if fault:
            raise self.error(self._locate(fault), fault.message[-200:], f"it must be valid OpenAPI {self.version}")

    def _locate(self, fault: Any) -> SpecNode:
        """Find the node of a validation error. Its path starts at some schema, and it does not say at which."""
        ends = (reduce(SpecNode.child, fault.absolute_path, node) for node in self._nodes())
        return next((end for end in ends if end.value is fault.instance), self.root)


def _refuse_to_fetch(uri: str) -> Any:
    raise LookupError(uri)
