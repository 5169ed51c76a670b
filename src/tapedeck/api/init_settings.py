"""Write a first `tapedeck.toml`."""

from pathlib import Path

from tapedeck.api.options import AnyPath
from tapedeck.config.init_project import ignore_private_folder, write_settings
from tapedeck.suite.folder import read_suite
from tapedeck.values.password_logins import find_given_logins


def init_project(
    *,
    target: str | None = None,
    start: str | None = None,
    ready: str | None = None,
    suite: AnyPath | None = None,
    force: bool = False,
) -> list[Path]:
    """Write a commented tapedeck.toml here, and have git ignore .tapedeck/. Return the files that changed.

    It lists an account for each user who logs in in the suite. The default is `suite` here, if there is one.
    """
    settings, ignored = Path("tapedeck.toml"), Path(".gitignore")
    folder = Path(suite or "suite")
    users = _users_of(folder) if suite or (folder / "suite.json").is_file() else []
    write_settings(settings, users, force=force, target=target, start=start, ready=ready)
    return [settings, ignored] if ignore_private_folder(ignored) else [settings]


def _users_of(folder: Path) -> list[tuple[str, str]]:
    """Each login with its role. A role is given only if it tells the users apart."""
    stored = read_suite(folder)
    logins = find_given_logins(stored.cases, stored.secrets)
    has_roles = len({each.roles for each in logins}) > 1
    return [(each.name, each.roles[0] if has_roles and each.roles else "") for each in logins]
