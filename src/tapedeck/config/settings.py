"""Settings from flags, then `TAPEDECK_*`, then the nearest `tapedeck.toml` or `[tool.tapedeck]`."""

import os
import tomllib
from collections.abc import Iterator, Mapping
from decimal import Decimal
from pathlib import Path
from typing import Any

import msgspec
from msgspec import Struct
from msgspec.structs import fields, replace

from tapedeck.config.faults import explain, plain
from tapedeck.config.project import project_folders
from tapedeck.config.target import normalize_target
from tapedeck.errors import ConfigError
from tapedeck.model.rules import Settings

_FIELDS = {field.name: field for field in fields(Settings)}


def load_settings(**flags: Any) -> Settings:
    """The settings in force here. A flag that is None is unset."""
    source, table = _nearest_table()
    try:
        settings = msgspec.convert(table, Settings)
    except msgspec.ValidationError as error:
        raise explain(error, source) from None
    given = dict(_from_environment()) | dict(_from_flags(flags))
    settings = replace(settings, **{name: _converted(name, value, place) for name, (value, place) in given.items()})
    if not settings.target:
        return settings
    place = given["target"][1] if "target" in given else f'{source}: "target"'
    return replace(settings, target=normalize_target(settings.target, place))


def _from_environment() -> Iterator[tuple[str, tuple[str, str]]]:
    for name, field in _FIELDS.items():
        variable = f"TAPEDECK_{name.upper()}"
        if (value := os.environ.get(variable)) and not isinstance(field.default, tuple | Struct):
            yield name, (value, variable)


def _from_flags(flags: Mapping[str, Any]) -> Iterator[tuple[str, tuple[Any, str]]]:
    return ((name, (value, "--" + name.replace("_", "-"))) for name, value in flags.items() if value is not None)


def _converted(name: str, value: Any, place: str) -> Any:
    try:
        return msgspec.convert(value, _FIELDS[name].type, strict=False)
    except msgspec.ValidationError as error:
        raise ConfigError(f"{place}: {plain(error)}", "change it, or leave it unset") from None


def _nearest_table() -> tuple[str, Any]:
    for folder in project_folders():
        own, shared = (Path(os.path.relpath(folder / name)) for name in ("tapedeck.toml", "pyproject.toml"))
        if own.exists():
            return str(own), _read_toml(own)
        mentioned = shared.is_file() and b"tapedeck" in shared.read_bytes()
        if mentioned and (table := _read_toml(shared).get("tool", {}).get("tapedeck")) is not None:
            return f"{shared} [tool.tapedeck]", table
    return "", {}


def _read_toml(path: Path) -> dict[str, Any]:
    try:
        return tomllib.loads(path.read_text(encoding="utf-8-sig"), parse_float=Decimal)
    except OSError as error:
        raise ConfigError(f"{path}: {error.strerror}") from None
    except UnicodeDecodeError:
        raise ConfigError(f"{path}: the file is not UTF-8", "save it as UTF-8") from None
    except tomllib.TOMLDecodeError as error:
        raise ConfigError(f"{path}: {error}", 'this is not valid TOML; text needs quotes: path = "$.id"') from None
