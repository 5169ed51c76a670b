"""Turn msgspec's validation errors into messages about TOML keys and tables, using the settings' own structs."""

import re
from collections.abc import Sequence
from difflib import get_close_matches
from typing import NamedTuple

import msgspec
from msgspec import inspect

from tapedeck.errors import ConfigError
from tapedeck.model.settings import Settings

_ORDINALS = ("first", "second", "third", "fourth", "fifth", "sixth", "seventh", "eighth", "ninth", "tenth")
# msgspec gives the place and the kind of a fault only in its message.
_BEFORE_PATH = " - at `$"
_UNKNOWN_KEY = re.compile(r"Object contains unknown field `(?P<key>.*)`", re.DOTALL)
_MISSING_KEY = re.compile(r"Object missing required field `(?P<key>.*)`", re.DOTALL)
_TABLE_FOR_LIST = "Expected `array`, got `object`"
_PLAIN_WORDS = {
    "`": "",
    " | null": "",
    "Expected": "expected",
    "Invalid decimal string": "expected a number",
    r"str matching regex '\\S'": "some words",
}
_TYPE_NAMES = {
    "str": "a string", "int": "a whole number", "float": "a number", "decimal": "a number",
    "bool": "true or false", "array": "a list", "object": "a table",
}  # fmt: skip


class _Location(NamedTuple):
    table: inspect.StructType
    """The innermost table."""
    place: str
    """Its description, such as `the second [[band]]`. It is empty for the top level."""
    key: str
    """The key in that table, or the empty string if the fault is in the table as a whole."""


def settings_error(error: msgspec.ValidationError, source: str) -> ConfigError:
    """Convert a validation error in a settings file to an error with a place and a hint."""
    fault, _, path = str(error).partition(_BEFORE_PATH)
    table, place, key = _locate(re.findall(r"\w+", path))
    where = f" in {place}" if place else ""
    keys = [field.encode_name for field in table.fields]
    hint = f"{_table_noun(table)} takes {_join_with_and(keys)}"
    if unknown := _UNKNOWN_KEY.fullmatch(fault):
        if near := get_close_matches(unknown["key"].lower(), keys, n=1):
            hint = f'did you mean "{near[0]}"? {hint}'
        return ConfigError(f'{source}: unknown key "{unknown["key"]}"{where}', hint)
    if missing := _MISSING_KEY.fullmatch(fault):
        return ConfigError(f'{source}: missing key "{missing["key"]}"{where}', hint)
    if not key:
        return ConfigError(f"{source}: {place}: {plain_fault(error)}", hint)
    if fault == _TABLE_FOR_LIST:
        hint = f"write [[{key}]]"
    return ConfigError(f'{source}: "{key}"{where}: {plain_fault(error)}', hint)


def plain_fault(error: msgspec.ValidationError) -> str:
    """What was expected, without the place and without Python's names for types."""
    fault, _, _ = str(error).partition(_BEFORE_PATH)
    for jargon, words in _PLAIN_WORDS.items():
        fault = fault.replace(jargon, words)
    return re.sub(r"(?:(?<=expected )|(?<=got ))\w+", lambda name: _TYPE_NAMES.get(name[0], name[0]), fault)


def _locate(steps: Sequence[str]) -> _Location:
    """Follow a path into the settings."""
    table = node = inspect.type_info(Settings)
    place = key = ""
    for step in steps:
        if isinstance(node, inspect.StructType):
            types_by_key = {field.encode_name: field.type for field in node.fields}
            node = types_by_key[step]
            key = step
        else:
            node = getattr(node, "item_type", node)
        if isinstance(node, inspect.StructType):
            if step.isdigit():
                place = _with_ordinal(int(step), f"[[{key}]]")
            else:
                place = f"[{key}]"
            table = node
            key = ""
    assert isinstance(table, inspect.StructType)
    return _Location(table, place, key)


def _with_ordinal(index: int, name: str) -> str:
    if index < len(_ORDINALS):
        return f"the {_ORDINALS[index]} {name}"
    return f"{name} number {index + 1}"


def _table_noun(table: inspect.StructType) -> str:
    if table.cls is Settings:
        return "the top level"
    name = re.sub(r"\B(?=[A-Z])", " ", table.cls.__name__).lower()
    return f"an {name}" if name[0] in "aeiou" else f"a {name}"


def _join_with_and(words: Sequence[str]) -> str:
    *others, last = words
    if not others:
        return last
    return f"{', '.join(others)} and {last}"
