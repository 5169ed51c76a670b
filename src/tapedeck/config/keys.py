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
    named = ((name, value) for name, value in sorted(os.environ.items()) if name.startswith(SECRET_PREFIX))
    return {name.removeprefix(SECRET_PREFIX): value for name, value in named if value and name != SECRET_PREFIX}


def project_folders() -> list[Path]:
    """The current folder and its parents up to the repository root. Outside a repository, only the current one."""
    folders = [Path.cwd(), *Path.cwd().parents]
    root = next((depth for depth, folder in enumerate(folders) if (folder / ".git").exists()), 0)
    return folders[: root + 1]


def _find_private_folder() -> Path:
    candidates = [folder / _FOLDER for folder in project_folders()]
    return next((folder for folder in candidates if folder.is_dir()), candidates[0])


def environment_without_key() -> dict[str, str]:
    """The environment without `TAPEDECK_KEY`, which a service or a user's command does not need."""
    return {name: value for name, value in os.environ.items() if name != KEY_VARIABLE}
