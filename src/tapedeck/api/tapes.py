"""Read, import, export and repair tapes."""

from collections.abc import Iterator, Sequence
from pathlib import Path

from tapedeck.api.options import AnyPath, as_list, as_paths
from tapedeck.capture.importers.har_export import export_har
from tapedeck.capture.importers.run import import_onto_tape
from tapedeck.capture.ingest.seal import seal_leftovers
from tapedeck.model.exchange import Sanitized
from tapedeck.model.progress import OnProgress, finish
from tapedeck.results.tapes import HarExportResult, ImportResult, SalvageResult, SealSummary
from tapedeck.storage.config.settings import load_settings
from tapedeck.storage.tape.file import Tape
from tapedeck.storage.tape.salvage import salvage


def read_tape(tape: AnyPath, *, calls: bool = False) -> Iterator[Sanitized]:
    """The exchanges of a tape in order, or else the service's calls. They are read as they are asked for."""
    opened = Tape(Path(tape))
    return opened.calls() if calls else iter(opened)


def import_files(
    files: AnyPath | Sequence[AnyPath],
    tape: AnyPath,
    *,
    hosts: Sequence[str] = (),
    skip_assets: bool = False,
    force: bool = False,
    append: bool = False,
    on_progress: OnProgress | None = None,
) -> ImportResult:
    """Make a tape from other tools' files, as `tapedeck import` does."""
    settings = load_settings()
    work = import_onto_tape(
        as_paths(files),
        Path(tape),
        settings.for_redaction(),
        target=settings.target,
        hosts=as_list(hosts),
        skip_assets=skip_assets,
        force=force,
        append=append,
    )
    return finish(work, on_progress)


def export_tape(
    tape: AnyPath, har: AnyPath, *, force: bool = False, on_progress: OnProgress | None = None
) -> HarExportResult:
    """Write a tape as HAR, as `tapedeck export` does."""
    return finish(export_har(Tape(Path(tape)), Path(har), force=force), on_progress)


def seal_tape(tape: AnyPath, *, force: bool = False, on_progress: OnProgress | None = None) -> SealSummary:
    """Write the tape of a recording that was cut short, as `tapedeck seal` does."""
    return finish(seal_leftovers(Path(tape), load_settings().for_redaction(), force=force), on_progress)


def salvage_tape(
    damaged: AnyPath, output: AnyPath, *, force: bool = False, on_progress: OnProgress | None = None
) -> SalvageResult:
    """Copy the intact exchanges of a damaged tape to a new one, as `tapedeck salvage` does."""
    return finish(salvage(Path(damaged), Path(output), force=force), on_progress)
