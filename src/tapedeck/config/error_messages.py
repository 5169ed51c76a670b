"""Turn msgspec's validation errors into messages about TOML keys and tables, using the settings' own structs."""

import re
from collections.abc import Sequence
from difflib import get_close_matches

import msgspec
from msgspec import inspect

from tapedeck.errors import ConfigError
from tapedeck.model.settings import Settings

_ORDINALS = ("first", "second", "third", "fourth", "fifth", "sixth", "seventh", "eighth", "ninth", "tenth")
_KEY_FAULT = re.compile(r"Object (?:contains (unknown)|(missing) required) field `(.*)`", re.DOTALL)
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


def settings_error(error: msgspec.ValidationError, source: str) -> ConfigError:
    """Convert a validation error in a settings file to an error with a place and a hint."""
    fault, _, path = str(error).partition(" - at `$")
    table, place, key = _locate(re.findall(r"\w+", path))
    where = f" in {place}" if place else ""
    keys = [field.encode_name for field in table.fields]
    valid_keys = f"{_table_noun(table)} takes {_join_with_and(keys)}"
    if found := _KEY_FAULT.fullmatch(fault):
        near = get_close_matches(found[3].lower(), keys, 1) if found[1] else []
        hint = f'did you mean "{near[0]}"? {valid_keys}' if near else valid_keys
        return ConfigError(f'{source}: {found[1] or found[2]} key "{found[3]}"{where}', hint)
    if not key:
        return ConfigError(f"{source}: {place}: {plain_fault(error)}", valid_keys)
    hint = f"write [[{key}]]" if fault == "Expected `array`, got `object`" else valid_keys
    return ConfigError(f'{source}: "{key}"{where}: {plain_fault(error)}', hint)


def plain_fault(error: msgspec.ValidationError) -> str:
    """What was expected, without the place and without Python's names for types."""
    fault = str(error).partition(" - at `$")[0]
    for jargon, words in _PLAIN_WORDS.items():
        fault = fault.replace(jargon, words)
    return re.sub(r"(?:(?<=expected )|(?<=got ))\w+", lambda name: _TYPE_NAMES.get(name[0], name[0]), fault)


def _locate(steps: Sequence[str]) -> tuple[inspect.StructType, str, str]:
    """Follow a path into the settings. Returns the innermost table, its description, and the last key in it."""
    table = node = inspect.type_info(Settings)
    place = key = ""
    for step in steps:
        if isinstance(node, inspect.StructType):
            key, node = step, next(field.type for field in node.fields if field.encode_name == step)
        else:
            node = getattr(node, "item_type", node)
        if isinstance(node, inspect.StructType):
            place = _with_ordinal(int(step), f"[[{key}]]") if step.isdigit() else f"[{key}]"
            table, key = node, ""
    assert isinstance(table, inspect.StructType)
    return table, place, key


def _with_ordinal(index: int, name: str) -> str:
    return f"the {_ORDINALS[index]} {name}" if index < len(_ORDINALS) else f"{name} number {index + 1}"


def _table_noun(table: inspect.StructType) -> str:
    if table.cls is Settings:
        return "the top level"
    name = re.sub(r"\B(?=[A-Z])", " ", table.cls.__name__).lower()
    return f"an {name}" if name[0] in "aeiou" else f"a {name}"


def _join_with_and(words: Sequence[str]) -> str:
    return f"{', '.join(words[:-1])} and {words[-1]}" if len(words) > 1 else words[0]
