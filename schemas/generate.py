"""Write the JSON Schemas in this folder from the structs that read and write the files: `make generated`.

A struct `StoredX` is published as `X`, with the docstrings of the model's `X` as its descriptions.
"""

import ast
import inspect
import json
import re
from itertools import pairwise
from pathlib import Path

import msgspec

from tapedeck.model import exchange, rules, settings, suite, verdict
from tapedeck.model.settings import Settings
from tapedeck.report.files.format1 import StoredReport
from tapedeck.results import report
from tapedeck.storage.suite.format3 import StoredRoute, StoredSuite

FILES = {
    "report": (StoredReport, "The report that --report-json writes"),
    "suite": (StoredSuite, "The suite.json of a tapedeck suite"),
    "route": (StoredRoute, "The cases of one route in a tapedeck suite"),
    "tapedeck": (Settings, "tapedeck.toml"),
}
MODELS = {
    name: kind
    for module in (exchange, rules, settings, suite, verdict, report)
    for name, kind in vars(module).items()
    if isinstance(kind, type) and issubclass(kind, msgspec.Struct) and kind.__module__ == module.__name__
} | {
    "Entry": suite.LedgerEntry,
    "Change": suite.LedgerChange,
    "Header": exchange.TapeHeader,
    "Scheme": exchange.SigningScheme,
}


def schemas():
    return {f"{name}.schema.json": render(kind, title) for name, (kind, title) in FILES.items()}


def render(kind, title):
    schema = json.loads(re.sub(r"\bStored(?=[A-Z])", "", json.dumps(msgspec.json.schema(kind))))
    for name, definition in schema["$defs"].items():
        model = MODELS.get(name, object)
        if model is not object and model.__doc__:
            definition["description"] = inspect.cleandoc(model.__doc__)
        docs = field_docs(model)
        for field, shape in definition.get("properties", {}).items():
            allow_decimals_as_numbers(shape)
            if field in docs:
                shape["description"] = docs[field]
    head = {"$schema": "https://json-schema.org/draft/2020-12/schema", "title": title}
    return json.dumps(head | schema, indent=2, ensure_ascii=False) + "\n"


def allow_decimals_as_numbers(shape):
    """Let a decimal be a number too. msgspec accepts both, but its schema only says string."""
    for option in shape.get("anyOf", [shape]):
        if option.get("format") == "decimal":
            option["type"] = ["number", "string"]


def field_docs(kind):
    """The docstring under each field, inherited ones too."""
    docs = {}
    for base in reversed([base for base in kind.__mro__ if base in MODELS.values()]):
        for field, after in pairwise(ast.parse(inspect.getsource(base)).body[0].body):
            if isinstance(field, ast.AnnAssign) and isinstance(after, ast.Expr):
                docs[field.target.id] = after.value.value
    return docs


if __name__ == "__main__":
    for name, text in schemas().items():
        (Path(__file__).parent / name).write_text(text, encoding="utf-8")
