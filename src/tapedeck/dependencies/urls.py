"""The URL of a dependency: as the user gives it, as it is stored without its secrets, and as a call names it."""

import re
from collections.abc import Iterable, Iterator, Sequence
from urllib.parse import parse_qsl, unquote, urlsplit

from msgspec.structs import replace

from tapedeck.config.settings import normalize_target
from tapedeck.content.names_and_ids import looks_generated
from tapedeck.content.service_origins import port_of
from tapedeck.errors import ConfigError, UsageError
from tapedeck.model.exchange import Dependency, dependency_name
from tapedeck.model.rules import DependencySetting

_FLAG = re.compile(r"([A-Za-z][\w-]*)(?:\s*=\s*(.*))?", re.ASCII | re.DOTALL)
_PLAIN_SEGMENT = re.compile(r"[a-z]{1,12}|v\d{1,2}(?:[a-z]{1,5}\d?)?|\d{1,2}(?:\.\d)?")
_SHORTEST_SECRET = 8


def variable_of(name: str) -> str:
    return f"DEPENDENCY_{name}_URL"


def settings_by_name(settings: Iterable[DependencySetting]) -> dict[str, DependencySetting]:
    """The `[[dependency]]` settings by their names in upper case."""
    found: dict[str, DependencySetting] = {}
    for each in settings:
        if (name := each.name.upper()) in found:
            raise ConfigError(f"two [[dependency]] settings have the name {name}", "give each its own")
        found[name] = replace(each, name=name)
    return found


def read_dependency_flags(flags: Sequence[str], settings: Iterable[DependencySetting]) -> dict[str, DependencySetting]:
    """The dependencies that `NAME=URL` flags give, each with its setting. An error never quotes a URL."""
    known, found = settings_by_name(settings), dict[str, DependencySetting]()
    for number, flag in enumerate(flags, 1):
        if not (match := _FLAG.fullmatch(flag.strip())):
            raise UsageError(
                f"--dependency number {number} cannot be read", "write it like PAY=https://pay.example.com"
            )
        if (name := dependency_name(match[1])) in found:
            raise UsageError(f"--dependency gives {name} twice", "give each dependency a name of its own")
        setting = known.get(name, DependencySetting(name=name))
        found[name] = replace(setting, url=match[2] or setting.url)
    return found


def origin_of(setting: DependencySetting) -> str:
    if not setting.url:
        hint = f"pass --dependency {setting.name}=URL, or give its [[dependency]] a url"
        raise UsageError(f"the dependency {setting.name} has no URL", hint)
    origin = re.sub(r"^(\w+://)?(?:[^/?#]*@)?([^/?#]*).*", r"\1\2", setting.url.strip(), flags=re.DOTALL)
    return normalize_target(origin, f"the dependency {setting.name}")


def to_stored(setting: DependencySetting) -> Dependency:
    """The dependency as it is stored: its URL has no login or query, and `*` for each part that may be a secret."""
    scheme, _, authority = origin_of(setting).partition("://")
    labels = authority.split(".")
    host = ".".join("*" if n < len(labels) - 2 and looks_generated(each) else each for n, each in enumerate(labels))
    path = "".join("/" + (each if _PLAIN_SEGMENT.fullmatch(each) else "*") for each in _segments(setting.url))
    return Dependency(setting.name, f"{scheme}://{host}{path}")


def secrets_in(url: str) -> Iterator[str]:
    """The parts of a URL that may be credentials, and that are long enough to be searched for everywhere."""
    parts = urlsplit(url.strip())
    generated = filter(looks_generated, [*(parts.hostname or "").split(".")[:-2], *_segments(url)])
    given = (unquote(parts.password or parts.username or ""), *(value for _, value in parse_qsl(parts.query)))
    return (text for text in (*generated, *given) if len(text) >= _SHORTEST_SECRET)


def has_host(dependency: Dependency, url: str) -> bool:
    """Whether a URL is on the dependency's host and port, whatever its scheme and path."""
    ours, theirs = ((urlsplit(each).hostname or "").split(".") for each in (dependency.url, url))
    return _fit(ours, theirs) and port_of(dependency.url) == port_of(url)


def find_dependency_of(url: str, dependencies: Iterable[Dependency]) -> tuple[Dependency, str, str] | None:
    """The dependency that a whole URL leads to, the start of the URL that stands for it, and the rest of it."""
    parts, found = urlsplit(url), []
    segments = parts.path.split("/")[1:]
    for each in dependencies:
        prefix = _segments(each.url)
        if has_host(each, url) and _fit(prefix, segments[: len(prefix)]):
            origin = f"{parts.scheme}://{parts.netloc}".removesuffix(":443" if parts.scheme == "https" else ":80")
            base, rest = "/".join([origin, *segments[: len(prefix)]]), "/" + "/".join(segments[len(prefix) :])
            found.append((each, base, f"{rest}?{parts.query}" if parts.query else rest))
    return max(found, key=lambda each: (len(each[1]), -each[0].url.count("*")), default=None)


def _segments(url: str) -> list[str]:
    return urlsplit(url.strip()).path.rstrip("/").split("/")[1:]


def _fit(pattern: Sequence[str], parts: Sequence[str]) -> bool:
    return len(pattern) == len(parts) and all(
        ours in ("*", theirs) for ours, theirs in zip(pattern, parts, strict=True)
    )
