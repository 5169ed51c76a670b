"""Files onto a tape.

Each file is read twice. The first pass notes only when and where each exchange went, which settles the hosts and the
order before anything is written. The second hands each exchange to the intake with its rank in that order, so none is
held in memory, and nothing unsanitized is put on disk to be sorted.
"""

import sys
from collections import defaultdict
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from msgspec import Struct, field

from tapedeck.errors import FileError
from tapedeck.importers.hosts import HostCount, by_host, choose, is_asset
from tapedeck.importers.source import read_entries
from tapedeck.ingest.intake import Intake
from tapedeck.ingest.seal import Sealed
from tapedeck.model.entry import UNANSWERED, Skipped
from tapedeck.model.events import Progress, Work
from tapedeck.model.rules import Settings


class SkipCount(Struct):
    """The entries that were skipped for one reason."""

    first: str
    """The file and number of the first."""
    count: int = 0


class ImportReport(Struct, frozen=True, kw_only=True):
    sealed: Sealed
    hosts: dict[str, HostCount]
    other_hosts: dict[str, HostCount]
    """The hosts that were left out."""
    skipped: dict[str, SkipCount]
    """By reason."""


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


def import_files(
    files: Sequence[Path],
    tape: Path,
    settings: Settings,
    *,
    hosts: Sequence[str] = (),
    skip_assets: bool = False,
    force: bool = False,
    append: bool = False,
) -> Work[ImportReport]:
    """Sanitize the exchanges of HAR, flow, cassette and GoReplay files onto one tape, in time order."""
    files = _distinct(files, tape)
    with Intake(tape, settings, force=force, append=append) as intake:
        survey = yield from _survey(files, skip_assets)
        if not survey.slots:
            raise _nothing_in(files, survey.skipped)
        chosen = choose(survey.origins, hosts, settings.target)
        yield from _feed(intake, files, [slot for slot in survey.slots if slot.origin in chosen])
        sealed = yield from intake.sealing()
    return ImportReport(
        sealed=sealed,
        hosts=by_host({origin: count for origin, count in survey.origins.items() if origin in chosen}),
        other_hosts=by_host({origin: count for origin, count in survey.origins.items() if origin not in chosen}),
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
            if isinstance(entry, Skipped):
                survey.skip(entry.reason, f"{file}, entry {index + 1}")
            elif (asset := is_asset(entry)) and skip_assets:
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
    if UNANSWERED.reason in skipped:
        hint += ", with its responses (GoReplay keeps them only with --input-raw-track-response)"
    return FileError(f"{place}: no exchange to import ({reasons})", hint)


def _feed(intake: Intake, files: Sequence[Path], slots: list[_Slot]) -> Work[None]:
    ranks = {slot: rank for rank, slot in enumerate(sorted(slots))}
    for number, file in enumerate(files):
        for index, entry in enumerate(read_entries(file)):
            if isinstance(entry, Skipped):
                continue
            if (rank := ranks.pop(_Slot(entry.started, number, index, entry.origin), None)) is not None:
                intake.add(entry, rank)
            elif not is_asset(entry):  # another host may be the one that shows a value to be a secret
                with suppress(Exception):  # it is not kept, so a failure on it must not cost the import
                    intake.sanitizer.learn(entry)
            yield Progress("sanitizing", intake.added, len(slots))
    if ranks:
        hint = "stop what writes to it, or import a copy"
        raise FileError(f"{files[min(ranks).file]}: the file changed while it was read", hint)
