"""From traffic to a suite."""

import threading
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path
from queue import SimpleQueue

from tapedeck.api.options import AnyPath, several
from tapedeck.config.settings import load_settings
from tapedeck.gate.store import reduce_into
from tapedeck.importers.run import import_files
from tapedeck.model.events import finish
from tapedeck.model.recording import ProxyOptions
from tapedeck.record.run import ProxyEndpoint, RecordOptions, record_tape


@contextmanager
def recording(
    tape: AnyPath, *, target: str | None = None, port: int = 0, force: bool = False, append: bool = False
) -> Iterator[str]:
    """Record for the length of the block, as `tapedeck record` does. It gives the URL that clients must use."""
    settings, stop = load_settings(target=target), threading.Event()
    listening: SimpleQueue[ProxyEndpoint | None] = SimpleQueue()
    plan = RecordOptions(
        tape=Path(tape), proxy=ProxyOptions(target=settings.target, port=port), force=force, append=append
    )
    with ThreadPoolExecutor(1) as pool:
        recorded = pool.submit(finish, record_tape(plan, settings, stop, on_listening=listening.put))
        recorded.add_done_callback(lambda _: listening.put(None))
        try:
            if at := listening.get():
                yield at.url
        finally:
            stop.set()
        recorded.result()


def import_traffic(
    files: AnyPath | Sequence[AnyPath],
    tape: AnyPath,
    *,
    hosts: Sequence[str] = (),
    skip_assets: bool = False,
    force: bool = False,
    append: bool = False,
) -> int:
    """Make a tape from other tools' files, as `tapedeck import` does. It returns how many exchanges the tape has."""
    paths, settings = list(map(Path, several(files))), load_settings()
    work = import_files(
        paths, Path(tape), settings, hosts=several(hosts), skip_assets=skip_assets, force=force, append=append
    )
    return finish(work).sealed.exchanges


def reduce_traffic(
    tapes: AnyPath | Sequence[AnyPath],
    suite: AnyPath,
    *,
    keep_all: bool = False,
    holdout: bool = False,
    force: bool = False,
    append: bool = False,
) -> int:
    """Turn tapes into a suite, as `tapedeck reduce` does. It returns how many cases the suite has."""
    paths, settings = list(map(Path, several(tapes))), load_settings()
    work = reduce_into(Path(suite), paths, settings, keep_all=keep_all, holdout=holdout, force=force, append=append)
    return len(finish(work)[1].suite.cases)
