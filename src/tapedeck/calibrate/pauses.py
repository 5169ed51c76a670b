"""Which of the client's recorded pauses matter. A service may finish a write in the background."""

from collections.abc import Callable, Iterator, Sequence

from msgspec.structs import replace

from tapedeck.model.progress import Work
from tapedeck.model.suite import Case

_BUDGET = 30.0  # seconds of waiting in one run of calibration
_MOST_TRIALS = 5
_LONG = 0.5
_CLEAN_TRIALS = 2  # a race is sometimes won, so one clean run without a pause shows little


def within_budget(cases: Sequence[Case]) -> list[Case]:
    """A day of traffic has a pause before every case. Then the longest are cut, all to one length."""
    pauses = sorted(case.pause for case in cases if case.pause)
    spent = 0.0
    for number, pause in enumerate(pauses):
        cap = (_BUDGET - spent) / (len(pauses) - number)
        if pause > cap:
            return [replace(case, pause=round(min(case.pause, cap), 2)) for case in cases]
        spent += pause
    return list(cases)


def _untestable(cases: Sequence[Case]) -> Iterator[int]:
    """The long pauses that end a long stretch of writing.

    The stretch itself gives a background job time to finish. So a run without the pause may pass here, and fail on a
    machine that gets through the stretch sooner.
    """
    stretch = 0.0
    for number, case in enumerate(cases):
        if case.pause >= _LONG:
            yield from [number] * (stretch >= _LONG)
            stretch = 0.0
        stretch += case.elapsed if case.writes or stretch else 0.0


def needed_pauses(cases: Sequence[Case], failing: Callable[[list[Case]], Work[list[int]]]) -> Work[list[Case]]:
    """Run without pauses, and give back the last one before each case that then fails, until none does."""
    candidates = [n for n, case in enumerate(cases) if case.pause]
    kept = set(_untestable(cases))
    clean = 0
    for _ in range(_MOST_TRIALS):
        if len(kept) == len(candidates):
            break
        hurried = [case if n in kept else replace(case, pause=0.0) for n, case in enumerate(cases)]
        failed = yield from failing(hurried)
        dropped = [n for n in candidates if n not in kept]
        blamed = {max((n for n in dropped if n <= failure), default=-1) for failure in failed} - {-1}
        clean = 0 if blamed else clean + 1
        if clean == _CLEAN_TRIALS:
            return hurried
        kept |= blamed
    return list(cases)
