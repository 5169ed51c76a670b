"""What pytest is told of each case, and how xdist's workers come by it.

Cases depend on one another and on one service, so they are never spread over workers. The first worker to need a suite
replays all its selected cases, and the others read its outcomes. That holds in every mode of distribution.
"""

import fcntl
import hashlib
from collections.abc import Callable
from pathlib import Path

import msgspec
from msgspec import Struct

from tapedeck.errors import TapedeckError
from tapedeck.files import atomic_write
from tapedeck.model.phrases import count_of
from tapedeck.model.verdict import Verdict
from tapedeck.report import headlines, wording
from tapedeck.report.escaping import one_line
from tapedeck.results.report import CaseReport, Report

_MOST_DIFFERENCES = 20


class Outcome(Struct):
    verdict: Verdict
    text: str


class Outcomes(Struct):
    cases: dict[str, Outcome] = {}
    trouble: str = ""
    """What makes the whole run void or incomplete."""
    remarks: list[str] = []
    """On the run as a whole, for the end of pytest's output."""


def outcomes_of(replay: Callable[[], Report], selected: set[str]) -> Outcomes:
    try:
        report = replay()
    except TapedeckError as error:
        return Outcomes(trouble=error.message + f"\nhint: {error.hint}" * bool(error.hint))
    unjudged = [f"{c.id}, which the selected cases need: {c.reason}" for c in report.cases if c.id not in selected]
    cases = {case.id: Outcome(case.verdict, _text(case)) for case in report.cases}
    return Outcomes(cases, report.summary.trouble or "\n".join(unjudged[:1]), _remarks(report))


def once(folder: Path, name: str, work: Callable[[], Outcomes]) -> Outcomes:
    """One lock serves all suites, since they may start services on the same port."""
    file = folder / hashlib.sha256(name.encode()).hexdigest()
    folder.mkdir(exist_ok=True)
    with (folder / "lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not file.exists():
            with atomic_write(file) as draft:
                draft.write(msgspec.json.encode(work()))
    return msgspec.json.decode(file.read_bytes(), type=Outcomes)


def _remarks(report: Report) -> list[str]:
    """pytest's own counts are of all items together, and say nothing of how much was checked."""
    counts = f"{report.title}: {headlines.verdicts(report)}{wording.describe_tally(report.summary.values)}"
    return [one_line(line) for line in (counts, *(f"note  {note}" for note in headlines.notes(report)))]


def _text(case: CaseReport) -> str:
    if case.verdict == "skipped":
        return one_line(case.reason)
    lines = [f"{case.verdict}: {case.reason}"] * bool(case.reason)
    lines += [
        f"{d.path}  {wording.describe_change(d)}   {wording.remark(d)}" for d in case.differences[:_MOST_DIFFERENCES]
    ]
    if (more := len(case.differences) - _MOST_DIFFERENCES) > 0:
        lines.append(f"… and {count_of(more, 'more difference')}")
    details = (("golden", case.place), ("rerun", case.rerun), ("curl", case.curl))
    lines += [f"    {name:7}{text}" for name, text in details if text]
    return "\n".join(one_line(line).rstrip() for line in lines)
