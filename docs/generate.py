"""Write reference.md from the commands and the settings themselves: `make generated`."""

import inspect
import json
from pathlib import Path

from schemas.generate import schemas
from tapedeck.cli.app import build_command_tree

HEAD = """\
# Reference

This page is generated from the code.

| exit code | meaning |
|---|---|
| 0 | passed |
| 1 | differences, or a check that does not hold |
| 2 | bad usage, settings or file, a missing secret, or no case to judge |
| 3 | the run could not complete: an unreachable target, a time-out, a failed write. It outranks 1 |
| 130 | interrupted |

Results go to stdout, and progress and errors to stderr. Colour follows `--color`, then `NO_COLOR`, then the terminal.
"""

SETTINGS = """\
## Settings

A setting comes from its flag, then from `TAPEDECK_<KEY>`, then from the nearest `tapedeck.toml` or `[tool.tapedeck]`
up to the repository's root. None is needed to start. `TAPEDECK_KEY` and `TAPEDECK_SECRET_<NAME>` are for
[secrets](secrets.md).
"""


def reference():
    return "\n".join([HEAD, "## Commands\n", *commands(build_command_tree(), "tapedeck"), SETTINGS, *settings()])


def commands(group, prefix):
    for name, command in group.commands.items():
        if hasattr(command, "commands"):
            yield from commands(command, f"{prefix} {name}")
            continue
        text, _, example = inspect.cleandoc(command.help).partition("Example:")
        rows = [(f"`{spelling(each)}`", each.help or "") for each in command.params if each.name != "color"]
        yield f"### `{prefix} {name}`\n\n{text.strip()}\n\n```\n{example.strip()}\n```\n"
        yield table(("argument", "meaning"), rows) if rows else ""


def spelling(parameter):
    if parameter.param_type_name == "argument":
        return parameter.metavar or parameter.name.upper()
    value = "" if parameter.is_flag else parameter.metavar or parameter.name.upper()
    return f"{', '.join(parameter.opts)} {value}".strip()


def settings():
    definitions = json.loads(schemas()["tapedeck.schema.json"])["$defs"]
    top = definitions["Settings"]["properties"]
    tables = {key: shape.get("items", shape).get("$ref") for key, shape in top.items()}
    yield keys({key: shape for key, shape in top.items() if not tables[key]}, ())
    for key, ref in tables.items():
        if ref:
            definition = definitions[ref.rpartition("/")[2]]
            title = f"[[{key}]]" if "items" in top[key] else f"[{key}]"
            yield f"### `{title}`\n\n{definition['description']}\n"
            yield keys(definition["properties"], definition.get("required", ()))


def keys(properties, required):
    def default(key, shape):
        value = shape.get("default")
        return "required" if key in required else "" if value in (None, "", []) else f"`{json.dumps(value)}`"

    rows = [(f"`{key}`", default(key, shape), shape["description"]) for key, shape in properties.items()]
    return table(("key", "default", "meaning"), rows)


def table(head, rows):
    lines = [" | ".join(" ".join(cell.split()).replace("|", "\\|") for cell in row) for row in (head, *rows)]
    return "".join(f"| {line} |\n" for line in (lines[0], " | ".join(["---"] * len(head)), *lines[1:]))


if __name__ == "__main__":
    Path(__file__).with_name("reference.md").write_text(reference(), encoding="utf-8")
