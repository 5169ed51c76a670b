"""Import capture files onto a tape: choose the service's hosts, and sanitize their exchanges.

Each exchange goes to the tape builder with its time as its rank, so none is held in memory or put on disk unsanitized
to be sorted. A browser's capture holds every host that its pages touched. Unless the user names the service's, such a
file is read once to count them, and then again.
"""

import re
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import closing, suppress
from fnmatch import fnmatchcase
from functools import cache, partial
from itertools import chain
from pathlib import Path
from shlex import quote

from msgspec import Struct, field

from tapedeck.capture.importers.read_file import read_entries
from tapedeck.capture.ingest.tape_builder import TapeBuilder
from tapedeck.content.service_origins import port_of
from tapedeck.errors import FileError, UsageError
from tapedeck.model.capture_events import NO_RESPONSE, ImportEntry, SkippedEntry
from tapedeck.model.exchange import Exchange
from tapedeck.model.progress import Progress, Work
from tapedeck.model.settings import RedactRules
from tapedeck.results.tapes import HostCount, ImportResult, SkipCount, format_host_counts
from tapedeck.worker_process import batches_from_worker

_ASSET_PATH = re.compile(
    r"\.(?:m?js|css|map|wasm|png|jpe?g|gif|svg|ico|webp|avif|woff2?|[ot]tf|eot|mp[34]|webm|webmanifest)\Z",
    re.IGNORECASE,
)
_ASSET_TYPE = re.compile(r"(?:image|font|audio|video)/|text/css|\w+/(?:x-)?(?:javascript|ecmascript|font)", re.I)
_RANKS_A_SECOND = 10**7


class _Counts(Struct):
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
    is_chosen: Callable[[str], bool] | None = None
    if hosts:
        is_chosen = cache(lambda origin: any(_matches(pattern, origin) for pattern in hosts))
    for _ in range(2):  # the second time is for a file with several hosts, once the service's is known
        with TapeBuilder(tape, rules, force=force, append=append) as builder:
            counts = yield from _add_exchanges(builder, files, is_chosen, skip_assets)
            if not counts.origins:
                raise _no_exchanges_error(files, counts.skipped)
            chosen = choose_origins(counts.origins, hosts, target)
            if is_chosen or len(count_by_host(counts.origins)) == 1:
                sealed = yield from builder.seal_in_steps()
                break
        is_chosen = chosen.__contains__
    return ImportResult(
        sealed=sealed,
        hosts=count_by_host({origin: count for origin, count in counts.origins.items() if origin in chosen}),
        other_hosts=count_by_host({origin: count for origin, count in counts.origins.items() if origin not in chosen}),
        skipped=counts.skipped,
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
    return bool(_ASSET_PATH.search(exchange.request.path))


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
    """Whether an origin matches a `--host` pattern. A pattern without a port matches every port."""
    name = re.sub(r":\d+\Z", "", _host_of(origin))
    glob = _host_and_port(pattern).replace("[", "[[]")
    return fnmatchcase(name, glob) or fnmatchcase(f"{name}:{port_of(origin)}", glob)


def _no_exchanges_error(files: Sequence[Path], skipped: dict[str, SkipCount]) -> FileError:
    place = files[0] if len(files) == 1 else f"{len(files)} files"
    reasons = "; ".join(f"{skip.count:,} skipped: {reason}" for reason, skip in skipped.items()) or "no entries"
    hint = "capture the traffic again" + (", with its responses" if NO_RESPONSE.reason in skipped else "")
    return FileError(f"{place}: no exchange to import ({reasons})", hint)


def _add_exchanges(
    builder: TapeBuilder, files: Sequence[Path], is_chosen: Callable[[str], bool] | None, skip_assets: bool
) -> Work[_Counts]:
    """Count the entries and add the chosen ones. If none are chosen yet, add them until a second host shows."""
    counts, hosts = _Counts(), set[str]()
    size = sum(file.stat().st_size for file in files if file.is_file())
    with closing(batches_from_worker(partial(_read_files, files), size)) as batches:
        for file_number, entry_number, entry, is_asset in chain.from_iterable(batches):
            yield Progress(f"importing {files[file_number]}", entry_number)
            if isinstance(entry, SkippedEntry) or (is_asset and skip_assets):
                reason = entry.reason if isinstance(entry, SkippedEntry) else "a static asset"
                counts.skip(reason, f"{files[file_number]}, entry {entry_number + 1}")
                continue
            counts.origins[entry.origin].exchanges += 1
            counts.origins[entry.origin].assets += is_asset
            hosts.add(_host_of(entry.origin))
            if is_chosen(entry.origin) if is_chosen else len(hosts) == 1:
                builder.add(entry, round(entry.started * _RANKS_A_SECOND))
            elif is_chosen and not is_asset:  # another host may be the one that shows a value to be a secret
                with suppress(Exception):  # it is not kept, so a failure on it must not end the import
                    builder.sanitizer.learn(entry)
    return counts


def _read_files(files: Sequence[Path]) -> Iterator[tuple[int, int, ImportEntry, bool]]:
    """Yield `(file index, entry index, entry, whether it is a static asset)` for each entry of the files."""
    for file_number, file in enumerate(files):
        for entry_number, entry in enumerate(read_entries(file)):
            yield file_number, entry_number, entry, isinstance(entry, Exchange) and is_static_asset(entry)
