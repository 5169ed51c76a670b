"""An OpenAPI 3.0 or 3.1 file that the validator has accepted, and the references within it. None leads outside it."""

from collections.abc import Iterator
from itertools import islice
from pathlib import Path
from typing import Any, NamedTuple
from urllib.parse import quote, unquote

from tapedeck.config.openapi import load_openapi
from tapedeck.contract.extras import require
from tapedeck.errors import FileError
from tapedeck.model.limits import DEPTH

METHODS = ("get", "put", "post", "delete", "options", "head", "patch", "trace")

_LONGEST_CHAIN = 64
_MOST_NODES = 5_000_000
_BUNDLE = "only references within the file are followed: bundle it into one file first"
_DATA = ("example", "examples", "default", "enum", "const")


class Node(NamedTuple):
    """A part of the document, with the JSON pointer to it."""

    value: Any
    pointer: str = "#"

    def child(self, key: str | int) -> "Node":
        escaped = quote(str(key).replace("~", "~0").replace("/", "~1"), safe="")
        value = (
            self.value.get(key) if isinstance(self.value, dict) else self.value[key] if isinstance(key, int) else None
        )
        return Node(value, f"{self.pointer}/{escaped}")

    def children(self) -> Iterator[tuple[Any, "Node"]]:
        keys = (
            self.value
            if isinstance(self.value, dict)
            else range(len(self.value))
            if isinstance(self.value, list)
            else ()
        )
        return ((key, self.child(key)) for key in keys)


class Spec:
    def __init__(self, path: Path) -> None:
        require("openapi_spec_validator", "openapi")
        self.path, self.document = path, load_openapi(path)
        self.root = Node(self.document)
        self.version = str(self.document.get("openapi", ""))[:3]
        if self.version not in ("3.0", "3.1"):
            raise FileError(f"{path}: only OpenAPI 3.0 and 3.1 are checked", "convert the file to one of those")
        self._check_references()
        self._validate()

    def resolved(self, node: Node) -> Node:
        for _ in range(_LONGEST_CHAIN):
            if not (target := self.referred(node)):
                return node
            node = target
        raise self._error(node, "the references go round in a circle", "make one of them a definition")

    def referred(self, node: Node) -> Node | None:
        reference = node.value.get("$ref") if isinstance(node.value, dict) else None
        if not isinstance(reference, str):
            return None
        if reference != "#" and not reference.startswith("#/"):
            raise self._error(
                node, f"the $ref to {reference.partition('?')[0].rpartition('@')[2]} is not fetched", _BUNDLE
            )
        target = self.root
        for step in unquote(reference).split("/")[1:]:
            key = step.replace("~1", "/").replace("~0", "~")
            listed = isinstance(target.value, list) and key.isdecimal() and int(key) < len(target.value)
            target = target.child(int(key) if listed else key)
        if target.value is None:
            raise self._error(node, f"{reference} is not in the file", "check its spelling")
        return target

    def _check_references(self) -> None:
        """YAML's aliases can make a small file endless, so the walk has a bound."""
        waiting = [self.root]
        for _ in range(_MOST_NODES):
            if not waiting:
                return
            node = waiting.pop()
            if node.pointer.count("/") > DEPTH:
                raise FileError(
                    f"{self.path}: it is nested over {DEPTH} levels deep", "look for an alias inside itself"
                )
            self.resolved(node)
            holds_names = node.pointer.endswith(("/properties", "/responses", "/schemas"))
            inner = ((key, child) for key, child in node.children() if isinstance(child.value, dict | list))
            waiting += (child for key, child in inner if holds_names or key not in _DATA)
        raise FileError(f"{self.path}: it has over {_MOST_NODES:,} parts", "use $ref in the place of aliases")

    def _validate(self) -> None:
        from jsonschema.exceptions import best_match
        from jsonschema_path import SchemaPath
        from openapi_spec_validator import OpenAPIV30SpecValidator, OpenAPIV31SpecValidator
        from referencing.exceptions import Unresolvable

        validator = OpenAPIV30SpecValidator if self.version == "3.0" else OpenAPIV31SpecValidator
        offline = SchemaPath.from_dict(
            self.document, handlers={"<all_urls>": _refuse, "http": _refuse, "https": _refuse, "file": _refuse}
        )
        try:
            fault = best_match(islice(validator(offline).iter_errors(), 1))
        except Unresolvable as error:
            raise FileError(f"{self.path}: the $ref to {error.ref} is not fetched", _BUNDLE) from None
        if fault:
            place = "#/" + "/".join(str(step).replace("/", "~1") for step in fault.absolute_path)
            raise FileError(
                f"{self.path}: {fault.message[-200:]} at {place}", f"it must be valid OpenAPI {self.version}"
            )

    def _error(self, node: Node, fault: str, hint: str) -> FileError:
        return FileError(f"{self.path}: {fault} at {unquote(node.pointer)}", hint)


def _refuse(uri: str) -> Any:
    raise LookupError(uri)
