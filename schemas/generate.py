"""Write the JSON Schemas in this folder from the structs that read and write the files: `make generated`."""

import ast
import inspect
import json
from itertools import pairwise
from pathlib import Path

import msgspec

from tapedeck.model import exchange, rules, settings, suite, verdict
from tapedeck.model.settings import Settings
from tapedeck.results import report
from tapedeck.suite import stored

FILES = {
    "report": (report.Report, "The report that --report-json writes"),
    "suite": (stored.StoredSuite, "The suite.json of a tapedeck suite"),
    "route": (stored.StoredRoute, "The cases of one route in a tapedeck suite"),
    "tapedeck": (Settings, "tapedeck.toml"),
}
STRUCTS = {
    name: kind
    for module in (exchange, rules, settings, suite, verdict, report)
    for name, kind in vars(module).items()
    if isinstance(kind, type) and issubclass(kind, msgspec.Struct) and kind.__module__ == module.__name__
}


def schemas():
    return {f"{name}.schema.json": render(kind, title) for name, (kind, title) in FILES.items()}


def render(kind, title):
    schema = msgspec.json.schema(kind)
    for name, definition in schema["$defs"].items():
        docs = field_docs(STRUCTS.get(name.removeprefix("Stored"), object))
        for field, shape in definition.get("properties", {}).items():
            decimals_as_numbers(shape)
            shape |= {"description": docs[field]} if field in docs else {}
    head = {"$schema": "https://json-schema.org/draft/2020-12/schema", "title": title}
    return json.dumps(head | schema, indent=2, ensure_ascii=False) + "\n"


def decimals_as_numbers(shape):
    """msgspec describes a decimal as a string, and reads a number as well."""
    for option in shape.get("anyOf", [shape]):
        if option.get("format") == "decimal":
            option["type"] = ["number", "string"]


def field_docs(kind):
    """The docstring under each field, inherited ones too."""
    docs = {}
    for base in reversed([base for base in kind.__mro__ if base in STRUCTS.values()]):
        for field, after in pairwise(ast.parse(inspect.getsource(base)).body[0].body):
            if isinstance(field, ast.AnnAssign) and isinstance(after, ast.Expr):
                docs[field.target.id] = after.value.value
    return docs


if __name__ == "__main__":
    for name, text in schemas().items():
        (Path(__file__).parent / name).write_text(text, encoding="utf-8")
