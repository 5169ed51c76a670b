"""The key of the surrogates, the private folder that keeps it, and the secrets that the user names."""

import os
import secrets
import tempfile
from contextlib import suppress
from pathlib import Path

from tapedeck.errors import ConfigError
from tapedeck.files import writing
from tapedeck.model.suite import SECRET_PREFIX

KEY_VARIABLE = "TAPEDECK_KEY"
_FOLDER = ".tapedeck"


def find_key() -> bytes | None:
    """The key from the environment, or else from the private folder. The variable and the file take the same text."""
    if key := os.fsencode(os.environ.get(KEY_VARIABLE, "")).strip():
        return key
    file = _find_private_folder() / "key"
    if not file.exists():
        return None
    if key := file.read_bytes().strip():
        return key
    raise ConfigError(f"{file}: the key is empty", "restore it, or delete the file to get a new key")


def ensure_key() -> bytes:
    """Return the key, creating it if there is none. Processes that create it at once all get the same key."""
    if key := find_key():
        return key
    folder = private_folder()
    with writing(folder), tempfile.NamedTemporaryFile(dir=folder, buffering=0) as draft:  # mode 0600
        draft.write(secrets.token_hex(32).encode() + b"\n")
        os.fsync(draft.fileno())
        with suppress(FileExistsError):
            (folder / "key").hardlink_to(draft.name)
    return (folder / "key").read_bytes().strip()


def private_folder() -> Path:
    """The project's `.tapedeck/`, which git ignores. It is made if there is none."""
    folder = _find_private_folder()
    with writing(folder):
        folder.mkdir(mode=0o700, exist_ok=True)
        if not (folder / ".gitignore").exists():
            (folder / ".gitignore").write_text("*\n")
    return folder


def has_private_folder() -> bool:
    return _find_private_folder().is_dir()


def named_secrets() -> dict[str, str]:
    """The value of each `TAPEDECK_SECRET_<NAME>` by its NAME. CI sets a missing secret to "", so that is unset."""
    named = {}
    for variable, value in sorted(os.environ.items()):
        if not variable.startswith(SECRET_PREFIX):
            continue
        name = variable.removeprefix(SECRET_PREFIX)
        if name and value:
            named[name] = value
    return named


def project_folders() -> list[Path]:
    """The current folder and its parents up to the repository root. Outside a repository, only the current one."""
    current = Path.cwd()
    folders = []
    for folder in (current, *current.parents):
        folders.append(folder)
        if (folder / ".git").exists():
            return folders
    return [current]


def _find_private_folder() -> Path:
    for folder in project_folders():
        if (folder / _FOLDER).is_dir():
            return folder / _FOLDER
    return Path.cwd() / _FOLDER


def environment_without_key() -> dict[str, str]:
    """The environment without `TAPEDECK_KEY`, which a service or a user's command does not need."""
    return {name: value for name, value in os.environ.items() if name != KEY_VARIABLE}
