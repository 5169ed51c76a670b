"""Import capture files onto a tape: choose the service's hosts, then sanitize their exchanges in time order.

A browser's capture holds every host that its pages touched, so each file is read twice. The first pass notes only the
time and origin of each exchange, which settles the hosts and the order before anything is written. The second passes
each exchange to the tape builder with its rank, so none is held in memory or put on disk unsanitized to be sorted.
"""

import re
import sys
from collections import defaultdict
from collections.abc import Mapping, Sequence
from contextlib import suppress
from fnmatch import fnmatchcase
from pathlib import Path
from shlex import quote
from typing import NamedTuple

from msgspec import Struct, field

from tapedeck.content.service_origins import port_of
from tapedeck.errors import FileError, UsageError
from tapedeck.importers.read_file import read_entries
from tapedeck.ingest.tape_builder import TapeBuilder
from tapedeck.model.exchange import Exchange
from tapedeck.model.import_entry import NO_RESPONSE, SkippedEntry
from tapedeck.model.progress import Progress, Work
from tapedeck.model.settings import RedactRules
from tapedeck.results.tapes import HostCount, ImportResult, SkipCount, format_host_counts

_ASSET_PATH = re.compile(
    r"\.(?:m?js|css|map|wasm|png|jpe?g|gif|svg|ico|webp|avif|woff2?|[ot]tf|eot|mp[34]|webm|webmanifest)\Z",
    re.IGNORECASE,
)
_ASSET_TYPE = re.compile(r"(?:image|font|audio|video)/|text/css|\w+/(?:x-)?(?:javascript|ecmascript|font)", re.I)


class _Position(NamedTuple):
    """Where an exchange is in the files. Positions sort by time, and then in file order."""

    started: float
    file: int
    entry: int
    origin: str


class _Index(Struct):
    positions: list[_Position] = field(default_factory=list)
    origins: defaultdict[str, HostCount] = field(default_factory=lambda: defaultdict(HostCount))
    skipped: dict[str, SkipCount] = field(default_factory=dict)

    def skip(self, reason: str, place: str) -> None:
        self.skipped.setdefault(reason, SkipCount(place)).count += 1


def import_onto_tape(
    files: Sequence[Path],
    tape: Path,
    rules: RedactRules,
    *,
    target: str = "",
    hosts: Sequence[str] = (),
    skip_assets: bool = False,
    force: bool = False,
    append: bool = False,
) -> Work[ImportResult]:
    """Sanitize the exchanges of HAR, flow, cassette and GoReplay files onto one tape, in time order."""
    by_real_path = {file.resolve(): file for file in files}  # a file named twice would have its writes replayed twice
    if tape.resolve() in by_real_path:
        raise FileError(f"{tape}: this is one of the files to import", "give the tape another name")
    files = list(by_real_path.values())
    with TapeBuilder(tape, rules, force=force, append=append) as builder:
        index = yield from _index_files(files, skip_assets)
        if not index.positions:
            raise _no_exchanges_error(files, index.skipped)
        chosen = choose_origins(index.origins, hosts, target)
        yield from _add_exchanges(builder, files, [each for each in index.positions if each.origin in chosen])
        sealed = yield from builder.seal_in_steps()
    return ImportResult(
        sealed=sealed,
        hosts=count_by_host({origin: count for origin, count in index.origins.items() if origin in chosen}),
        other_hosts=count_by_host({origin: count for origin, count in index.origins.items() if origin not in chosen}),
        skipped=index.skipped,
    )


def is_static_asset(exchange: Exchange) -> bool:
    """Whether this fetched a script, style sheet, font or media file. Without a content type, the path decides."""
    if exchange.request.method not in ("GET", "HEAD"):
        return False
    if content_type := exchange.response.header("content-type"):
        if "json" in content_type and not exchange.request.target.endswith((".map", ".webmanifest")):
            return False
        if _ASSET_TYPE.match(content_type):
            return True
    return bool(_ASSET_PATH.search(exchange.request.target.partition("?")[0]))


def choose_origins(origins: Mapping[str, HostCount], patterns: Sequence[str], target: str) -> set[str]:
    """Return the origins to import. Without patterns, exactly one host must look like the service."""
    hosts = count_by_host(origins)
    for pattern in patterns:
        if not any(_matches(pattern, origin) for origin in origins):
            raise _host_choice_error(f"--host {_host_and_port(pattern)} is none of the hosts:", hosts)
    if patterns:
        return {origin for origin in origins if any(_matches(pattern, origin) for pattern in patterns)}
    targeted = {_host_of(origin) for origin in origins if target and _matches(target, origin)}
    likely = targeted or {host for host, count in hosts.items() if count.exchanges > count.assets} or set(hosts)
    if len(likely) > 1:
        raise _host_choice_error(f"the traffic went to {len(hosts):,} hosts:", hosts)
    return {origin for origin in origins if _host_of(origin) in likely}


def count_by_host(origins: Mapping[str, HostCount]) -> dict[str, HostCount]:
    """Sum each host's counts over both schemes. Hosts with the most exchanges that are not assets come first."""
    hosts: dict[str, HostCount] = {}
    for origin, count in origins.items():
        total = hosts.setdefault(_host_of(origin), HostCount())
        total.exchanges += count.exchanges
        total.assets += count.assets
    return dict(sorted(hosts.items(), key=lambda item: (item[1].assets - item[1].exchanges, item[0])))


def _host_choice_error(problem: str, hosts: Mapping[str, HostCount]) -> UsageError:
    hint = f"name the service, as in --host {quote(next(iter(hosts)))}; --host '*' takes every host"
    return UsageError("\n".join([problem, *format_host_counts(hosts)]), hint)


def _host_of(origin: str) -> str:
    return origin.partition("://")[2]


def _host_and_port(pattern: str) -> str:
    """Extract the host and any port from a pattern, which may be a whole URL."""
    return re.split(r"[/?#]", pattern.strip().lower().split("://", 1)[-1])[0].rpartition("@")[2]


def _matches(pattern: str, origin: str) -> bool:
    """A pattern without a port matches every port."""
    name = re.sub(r":\d+\Z", "", _host_of(origin))
    glob = _host_and_port(pattern).replace("[", "[[]")
    return fnmatchcase(name, glob) or fnmatchcase(f"{name}:{port_of(origin)}", glob)


def _index_files(files: Sequence[Path], skip_assets: bool) -> Work[_Index]:
    index = _Index()
    for file_index, file in enumerate(files):
        for entry_index, entry in enumerate(read_entries(file)):
            yield Progress(f"reading {file}", entry_index)
            if isinstance(entry, SkippedEntry):
                index.skip(entry.reason, f"{file}, entry {entry_index + 1}")
            elif (asset := is_static_asset(entry)) and skip_assets:
                index.skip("a static asset", f"{file}, entry {entry_index + 1}")
            else:
                index.positions.append(_Position(entry.started, file_index, entry_index, sys.intern(entry.origin)))
                index.origins[entry.origin].exchanges += 1
                index.origins[entry.origin].assets += asset
    return index


def _no_exchanges_error(files: Sequence[Path], skipped: dict[str, SkipCount]) -> FileError:
    place = files[0] if len(files) == 1 else f"{len(files)} files"
    reasons = "; ".join(f"{skip.count:,} skipped: {reason}" for reason, skip in skipped.items()) or "no entries"
    hint = "capture the traffic again" + (", with its responses" if NO_RESPONSE.reason in skipped else "")
    return FileError(f"{place}: no exchange to import ({reasons})", hint)


def _add_exchanges(builder: TapeBuilder, files: Sequence[Path], positions: list[_Position]) -> Work[None]:
    ranks = {position: rank for rank, position in enumerate(sorted(positions))}
    for file_index, file in enumerate(files):
        for entry_index, entry in enumerate(read_entries(file)):
            if isinstance(entry, SkippedEntry):
                continue
            if (rank := ranks.pop(_Position(entry.started, file_index, entry_index, entry.origin), None)) is not None:
                builder.add(entry, rank)
            elif not is_static_asset(entry):  # another host may be the one that shows a value to be a secret
                with suppress(Exception):  # it is not kept, so a failure on it must not end the import
                    builder.sanitizer.learn(entry)
            yield Progress("sanitizing", builder.added, len(positions))
    if ranks:
        hint = "stop what writes to it, or import a copy"
        raise FileError(f"{files[min(ranks).file]}: the file changed while it was read", hint)
