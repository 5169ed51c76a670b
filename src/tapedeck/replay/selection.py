"""Which cases a run judges, and which others it must send for their sake."""

from collections.abc import Sequence
from difflib import get_close_matches
from typing import NamedTuple

from tapedeck.errors import UsageError
from tapedeck.model.rules import Settings, route_matches
from tapedeck.model.suite import Case, Suite
from tapedeck.replay.sender import writes


class Selection(NamedTuple):
    """A case is judged if it passes every filter that is given."""

    cases: Sequence[str] = ()
    routes: Sequence[str] = ()

    def judged(self, suite: Suite) -> list[Case]:
        ids = {find_case(suite, name).id for name in self.cases}
        chosen = [
            case
            for case in suite.cases
            if (not ids or case.id in ids)
            and (not self.routes or any(route_matches(r, case.route) for r in self.routes))
        ]
        if all(case.skip for case in chosen):
            counts = f"{len(suite.cases)} in the suite, {len(chosen)} selected, {len(chosen)} skipped"
            raise UsageError(f"there is no case to judge: {counts}", "check the filters, or record some traffic first")
        return chosen


def find_case(suite: Suite, name: str) -> Case:
    """By its id, or by its `seq`."""
    for case in suite.cases:
        if name in (case.id, str(case.seq)):
            return case
    close = get_close_matches(name, [case.id for case in suite.cases], 1)
    raise UsageError(
        f'the suite has no case "{name}"', f"did you mean {close[0]}?" if close else "give its id or its seq"
    )


def to_send(suite: Suite, judged: Sequence[Case], settings: Settings) -> list[Case]:
    """The judged cases, every write before the last of them, and the producers of all those."""
    needed, last = {case.id for case in judged}, judged[-1].seq
    sent = []
    for case in reversed(suite.cases):
        if case.id in needed or (case.seq < last and writes(case, settings)):
            sent.append(case)
            needed.update(link.producer for link in case.links)
    return sent[::-1]
