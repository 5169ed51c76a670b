"""What calibrating a calibrated suite again proposes, and what a merge or a holdout did to a suite."""

from collections import defaultdict
from collections.abc import Iterator

from rich.text import Text

from tapedeck.compare.findings import generalize_address
from tapedeck.gate.recalibrate import Recalibration
from tapedeck.gate.store import Stored
from tapedeck.report.plain import one_line
from tapedeck.report.wording import counted, some


def outcome_lines(outcome: Recalibration, *, has_holdout: bool, applied: bool) -> Iterator[Text]:
    """Without a reason the holdout stays closed, so not even the number of its changes is told."""
    if outcome.new:
        yield Text(f"calibrated {counted(len(outcome.new), 'new case')}: {some(outcome.new)}", "bold green")
    places = defaultdict(list)
    for case, address in ((case, address) for case, found in outcome.noisier.items() for address in found):
        places[generalize_address(address)].append(case)
    for address, cases in places.items():
        yield Text(one_line(f"~ {address}   its noise is not as the suite has it   {some(cases)}"), "yellow")
    if applied:
        held = f", and {len(outcome.holdout):,} of the holdout" * has_holdout
        yield Text(f"took {counted(len(outcome.noisier), 'case')} of the canary anew{held}", "bold green")
        return
    yield Text("the old cases are unchanged" + "; --reason TEXT applies what is proposed above" * bool(places))
    if has_holdout:
        yield Text("the holdout is closed; with --reason TEXT, its answers are taken from this build")


def stored_lines(stored: Stored) -> Iterator[Text]:
    cases = stored.suite.cases
    if stored.added is not None:
        names = f": {some(case.id for case in stored.added)}" * bool(stored.added)
        yield Text(f"merged {counted(len(stored.added), 'new case')} into {len(cases) - len(stored.added):,}{names}")
    elif pinned := sum(case.pinned for case in cases):
        yield Text(f"kept {counted(pinned, 'pinned case')}")
    if held := sum(case.split == "holdout" for case in cases):
        yield Text(f"{len(cases) - held:,} cases are in the canary and {held:,} in the holdout")
