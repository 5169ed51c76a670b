"""The settings as Python gives them: the keywords that stand for flags."""

from collections.abc import Callable, Sequence
from difflib import get_close_matches
from os import PathLike, fspath
from pathlib import Path
from typing import Any, TypedDict

from msgspec.structs import replace

from tapedeck.config.settings import load_settings
from tapedeck.errors import UsageError
from tapedeck.model.settings import App, InProcessApp, ReplaySettings

type AnyPath = str | PathLike[str]

_IN_PROCESS_TARGET = "http://localhost"


class Options(TypedDict, total=False):
    """Each is the setting of that name, but for the first two. What is left out comes from where a command takes it."""

    app: App
    """An ASGI or WSGI app, which answers in this process."""
    app_factory: Callable[[], App]
    """Makes such an app with fresh state, for each run."""
    target: str
    start: str
    ready: str
    reset: str
    start_timeout: float
    timeout: float
    concurrency: int
    rate: float
    fail_fast: bool
    request_headers: Sequence[str]
    http2: bool
    ca: AnyPath
    client_cert: AnyPath
    insecure: bool
    allow_writes: bool
    strict: bool
    time_tolerance: float
    contracts: AnyPath


def settings_of(options: Options) -> ReplaySettings:
    """The settings in force here, with these options on top."""
    _check_names(options)
    flags: dict[str, Any] = {name: fspath(v) if isinstance(v, PathLike) else v for name, v in options.items()}
    app, factory = flags.pop("app", None), flags.pop("app_factory", None)
    if app is None and factory is None:
        return load_settings(**flags).for_replay()
    if not callable(factory or app):
        raise UsageError("the app cannot be called", "give the ASGI or WSGI app itself, not its name")
    settings = load_settings(**flags | {"target": flags.get("target") or _IN_PROCESS_TARGET})
    settings = replace(settings, start="", ready="", http2=False, allow_writes=True)
    return settings.for_replay(InProcessApp(factory or (lambda: app), is_fresh=bool(factory)))


def as_list(given: AnyPath | Sequence[AnyPath]) -> list[str]:
    """One string is one name, and not a sequence of letters."""
    return [fspath(given)] if isinstance(given, str | PathLike) else [fspath(each) for each in given]


def _check_names(options: Options) -> None:
    for name in options.keys() - Options.__optional_keys__:
        close = get_close_matches(name, Options.__optional_keys__, 1)
        raise TypeError(f"unknown keyword {name!r}" + (f"; did you mean {close[0]!r}?" if close else ""))


def as_paths(given: AnyPath | Sequence[AnyPath]) -> list[Path]:
    return list(map(Path, as_list(given)))
