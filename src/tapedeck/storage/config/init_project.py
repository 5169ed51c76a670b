"""Write a first `tapedeck.toml`, and add the private folder to `.gitignore`."""

import json
from collections.abc import Sequence
from pathlib import Path

from tapedeck.errors import FileError
from tapedeck.files import atomic_write
from tapedeck.storage.config.settings import normalize_target

_IGNORED = ".tapedeck/"
_EXAMPLES = {"target": "http://127.0.0.1:8000", "start": "./serve --fresh", "ready": "/health"}
_TEMPLATE = """\
## Settings for tapedeck. None is needed. Flags and TAPEDECK_* variables come before this file.
## To use a line that begins with one #, remove that.

## Where the service listens.
{target}

## A shell command that runs it in the foreground with fresh state. For a service that keeps running, set reset.
{start}
# reset = "./load-seed-data"

## A path that answers below 500 once it is up.
{ready}

## How many reads may be under way at once, and the seconds that one exchange may take.
# concurrency = 4
# timeout = 30

## The accounts in the service's test data. Each user who logged in during the recording is given one.
## `secret` names the variable TAPEDECK_SECRET_<NAME> that holds the password.
{accounts}

## Ids, tokens and times need no rule: `tapedeck calibrate` learns them. Rules are for changes that you intend.

## A number may move within either bound.
# [[band]]
# path = "$..total"
# route = "GET /orders/*"
# abs = 0.01
# rel = 0.001

## The order of a list means nothing. Its elements are paired by the key.
# [[unordered]]
# path = "$.items"
# key = "sku"

## A value is not compared.
# [[ignore]]
# path = "$.debug"
# reason = "internal trace, no client reads it"
"""


def write_settings(
    path: Path, users: Sequence[tuple[str, str]] = (), *, force: bool = False, **given: str | None
) -> None:
    """Write the template with the given settings filled in, and an account to fill in for each login and role."""
    if not force:
        _refuse_existing_settings(path)
    if target := given.get("target"):
        given["target"] = normalize_target(target)
    lines = {name: f'# {name} = "{example}"' for name, example in _EXAMPLES.items()}
    for name, value in given.items():
        if value:
            lines[name] = f"{name} = {json.dumps(value, ensure_ascii=False)}"
    accounts = []
    for number, (recorded, role) in enumerate(users, 1):
        accounts.append(_account(number, recorded, role))
    if not accounts:
        accounts.append(_account(1, recorded="", role=""))
    lines["accounts"] = "\n\n".join(accounts)
    with atomic_write(path) as file:
        file.write(_TEMPLATE.format_map(lines).encode(errors="replace"))


def _refuse_existing_settings(path: Path) -> None:
    if path.exists():
        raise FileError(f"{path}: this file exists", "pass --force to replace it")
    pyproject = path.with_name("pyproject.toml")
    if pyproject.is_file() and b"[tool.tapedeck" in pyproject.read_bytes():
        hint = f"pass --force to write {path}, which hides them"
        raise FileError(f"{pyproject}: the settings are here already", hint)


def _account(number: int, recorded: str, role: str) -> str:
    lines = []
    if recorded:
        lines.append(f"## For user {number} in the order of login, who is {json.dumps(recorded)} in the suite.")
    lines += ["# [[account]]", f'# login = "user{number}@ci.test"', '# secret = "CI_PASSWORD"']
    if role:
        lines.append(f"# role = {json.dumps(role)}")
    return "\n".join(lines)


def ignore_private_folder(path: Path) -> bool:
    """Add `.tapedeck/` to this `.gitignore`, and return whether it was missing."""
    old = path.read_bytes() if path.exists() else b""
    for line in old.decode("utf-8-sig", "replace").splitlines():
        if line.strip().strip("/") == _IGNORED.strip("/"):
            return False
    ending = b"\r\n" if b"\r\n" in old else b"\n"
    if old and not old.endswith(b"\n"):
        old += ending
    with atomic_write(path) as file:
        file.write(old + _IGNORED.encode() + ending)
    return True
