"""Find which of the client's recorded pauses matter, as when a service finishes a write in the background."""

from collections.abc import Callable, Container, Iterator, Sequence

from msgspec.structs import replace

from tapedeck.model.progress import Work
from tapedeck.model.suite import Case

_MOST_TRIALS = 5
_LONG_SECONDS = 0.5
_CLEAN_TRIALS = 2  # a race is sometimes won, so one clean run without a pause shows little


def needed_pauses(
    cases: Sequence[Case], failing: Callable[[list[Case]], Work[list[int]]], new: Container[str]
) -> Work[list[Case]]:
    """Drop the pauses of the new cases, and restore the last before each case that then fails, until none does."""
    candidates = [n for n, case in enumerate(cases) if case.pause]
    kept = {
        *_pauses_after_long_writes(cases),
        *_pauses_after_queued_work(cases),
        *(n for n in candidates if cases[n].id not in new),
    }
    clean = 0
    for _ in range(_MOST_TRIALS):
        if len(kept) == len(candidates):
            break
        with_fewer_pauses = [case if n in kept else replace(case, pause=0.0) for n, case in enumerate(cases)]
        failed = yield from failing(with_fewer_pauses)
        dropped = [n for n in candidates if n not in kept]
        blamed = {max((n for n in dropped if n <= failure), default=-1) for failure in failed} - {-1}
        clean = 0 if blamed else clean + 1
        if clean == _CLEAN_TRIALS:
            return with_fewer_pauses
        kept |= blamed
    return list(cases)


def _pauses_after_queued_work(cases: Sequence[Case]) -> Iterator[int]:
    """The position of the first pause after each 202. Work goes on then, so a trial could pass without it by luck."""
    is_working = False
    for number, case in enumerate(cases):
        if case.pause and is_working:
            yield number
        is_working = case.response.status == 202 or (is_working and not case.pause and not case.pending)


def _pauses_after_long_writes(cases: Sequence[Case]) -> Iterator[int]:
    """The positions of the long pauses that follow a long stretch of writing, which a trial cannot test.

    The stretch itself gives a background job time to finish. So a run without the pause may pass here, and fail on a
    machine that gets through the stretch sooner.
    """
    stretch = 0.0
    for number, case in enumerate(cases):
        if case.pause >= _LONG_SECONDS:
            if stretch >= _LONG_SECONDS:
                yield number
            stretch = 0.0
        stretch += case.elapsed if case.writes or stretch else 0.0
