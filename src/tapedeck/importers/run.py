"""Import capture files onto a tape: choose the service's hosts, then sanitize their exchanges in time order.

Files onto a tape.

Each file is read twice. The first pass notes only when and where each exchange went, which settles the hosts and the
order before anything is written. The second hands each exchange to the intake with its rank in that order, so none is
held in memory, and nothing unsanitized is put on disk to be sorted.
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


def host_of(origin: str) -> str:
    return origin.partition("://")[2]


def is_static_asset(exchange: Exchange) -> bool:
    """Whether this fetched a script, a style sheet, a font or media. A cached answer has only its path to go by."""
    if exchange.request.method not in ("GET", "HEAD"):
        return False
    if content_type := exchange.response.header("content-type"):
        if "json" in content_type and not exchange.request.target.endswith((".map", ".webmanifest")):
            return False
        if _ASSET_TYPE.match(content_type):
            return True
    return bool(_ASSET_PATH.search(exchange.request.target.partition("?")[0]))


def choose_origins(origins: Mapping[str, HostCount], patterns: Sequence[str], target: str) -> set[str]:
    """The origins to import. Without patterns there must be no doubt about which host is the service."""
    for pattern in patterns:
        if not any(_matches(pattern, origin) for origin in origins):
            raise UsageError(f"--host {_bare(pattern)} is none of the hosts:\n{_listing(origins)}", _advice(origins))
    if patterns:
        return {origin for origin in origins if any(_matches(pattern, origin) for pattern in patterns)}
    hosts = count_by_host(origins)
    targeted = {host_of(origin) for origin in origins if target and _matches(target, origin)}
    likely = targeted or {host for host, count in hosts.items() if count.exchanges > count.assets} or set(hosts)
    if len(likely) > 1:
        raise UsageError(f"the traffic went to {len(hosts):,} hosts:\n{_listing(origins)}", _advice(origins))
    return {origin for origin in origins if host_of(origin) in likely}


def count_by_host(origins: Mapping[str, HostCount]) -> dict[str, HostCount]:
    """The counts of each host over both schemes. Those with most exchanges that are not assets come first."""
    hosts: dict[str, HostCount] = {}
    for origin, count in origins.items():
        total = hosts.setdefault(host_of(origin), HostCount())
        total.exchanges += count.exchanges
        total.assets += count.assets
    return dict(sorted(hosts.items(), key=lambda item: (item[1].assets - item[1].exchanges, item[0])))


def _listing(origins: Mapping[str, HostCount]) -> str:
    return "\n".join(format_host_counts(count_by_host(origins)))


def _advice(origins: Mapping[str, HostCount]) -> str:
    return f"name the service, as in --host {quote(next(iter(count_by_host(origins))))}; --host '*' takes every host"


def _bare(pattern: str) -> str:
    """A host and perhaps a port, out of what may be a whole URL."""
    return re.split(r"[/?#]", pattern.strip().lower().split("://", 1)[-1])[0].rpartition("@")[2]


def _matches(pattern: str, origin: str) -> bool:
    """A pattern without a port takes every port."""
    name = re.sub(r":\d+\Z", "", host_of(origin))
    glob = _bare(pattern).replace("[", "[[]")
    return fnmatchcase(name, glob) or fnmatchcase(f"{name}:{port_of(origin)}", glob)


class _Slot(NamedTuple):
    """Where an exchange is. Slots sort by time, and then as the files have them."""

    started: float
    file: int
    entry: int
    origin: str


class _Survey(Struct):
    slots: list[_Slot] = field(default_factory=list)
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
    files = _distinct(files, tape)
    with TapeBuilder(tape, rules, force=force, append=append) as intake:
        survey = yield from _survey(files, skip_assets)
        if not survey.slots:
            raise _nothing_in(files, survey.skipped)
        chosen = choose_origins(survey.origins, hosts, target)
        yield from _feed(intake, files, [slot for slot in survey.slots if slot.origin in chosen])
        sealed = yield from intake.seal_in_steps()
    return ImportResult(
        sealed=sealed,
        hosts=count_by_host({origin: count for origin, count in survey.origins.items() if origin in chosen}),
        other_hosts=count_by_host({origin: count for origin, count in survey.origins.items() if origin not in chosen}),
        skipped=survey.skipped,
    )


def _distinct(files: Sequence[Path], tape: Path) -> list[Path]:
    """A file that is named twice would have its writes replayed twice."""
    by_real_path = {file.resolve(): file for file in files}
    if tape.resolve() in by_real_path:
        raise FileError(f"{tape}: this is one of the files to import", "give the tape another name")
    return list(by_real_path.values())


def _survey(files: Sequence[Path], skip_assets: bool) -> Work[_Survey]:
    survey = _Survey()
    for number, file in enumerate(files):
        for index, entry in enumerate(read_entries(file)):
            yield Progress(f"reading {file}", index)
            if isinstance(entry, SkippedEntry):
                survey.skip(entry.reason, f"{file}, entry {index + 1}")
            elif (asset := is_static_asset(entry)) and skip_assets:
                survey.skip("a static asset", f"{file}, entry {index + 1}")
            else:
                survey.slots.append(_Slot(entry.started, number, index, sys.intern(entry.origin)))
                survey.origins[entry.origin].exchanges += 1
                survey.origins[entry.origin].assets += asset
    return survey


def _nothing_in(files: Sequence[Path], skipped: dict[str, SkipCount]) -> FileError:
    place = files[0] if len(files) == 1 else f"{len(files)} files"
    reasons = "; ".join(f"{skip.count:,} skipped: {reason}" for reason, skip in skipped.items()) or "no entries"
    hint = "capture the traffic again"
    if NO_RESPONSE.reason in skipped:
        hint += ", with its responses (GoReplay keeps them only with --input-raw-track-response)"
    return FileError(f"{place}: no exchange to import ({reasons})", hint)


def _feed(intake: TapeBuilder, files: Sequence[Path], slots: list[_Slot]) -> Work[None]:
    ranks = {slot: rank for rank, slot in enumerate(sorted(slots))}
    for number, file in enumerate(files):
        for index, entry in enumerate(read_entries(file)):
            if isinstance(entry, SkippedEntry):
                continue
            if (rank := ranks.pop(_Slot(entry.started, number, index, entry.origin), None)) is not None:
                intake.add(entry, rank)
            elif not is_static_asset(entry):  # another host may be the one that shows a value to be a secret
                with suppress(Exception):  # it is not kept, so a failure on it must not cost the import
                    intake.sanitizer.learn(entry)
            yield Progress("sanitizing", intake.added, len(slots))
    if ranks:
        hint = "stop what writes to it, or import a copy"
        raise FileError(f"{files[min(ranks).file]}: the file changed while it was read", hint)
