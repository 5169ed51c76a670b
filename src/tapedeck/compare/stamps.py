"""Which stamps a write renews. A short run fits inside the clock's tolerance, so offsets alone cannot tell.

Two stamps may be equal by chance in one run and not in another. So an objection needs two facts: the stamp is an old
one on just one side, and it falls inside this very exchange on just the other. Whole seconds are too coarse for that.
"""

from tapedeck.content.times import Time
from tapedeck.model.exchange import Exchange
from tapedeck.model.suite import Case

_MARGIN = 0.012  # a file system's clock ticks as slowly as every 10 ms


class Stamps:
    def __init__(self) -> None:
        self._golden: dict[tuple[str, float], float] = {}
        self._live: dict[tuple[str, float], float] = {}
        self._began: tuple[float, float] | None = None

    def begin(self, case: Case, live: Exchange) -> None:
        self._began = (case.started, live.started) if case.writes and case.calibrated else None

    def conflict(self, label: str, golden: Time, live: Time) -> str:
        """Note the pair, and say if a write treats it otherwise than the baseline did."""
        if golden.digits < 3:
            return ""
        ours, theirs = float(golden.instant), float(live.instant)
        was_live, was_golden = (
            self._live.setdefault((label, ours), theirs),
            self._golden.setdefault((label, theirs), ours),
        )
        if self._began is None:
            return ""
        our_age, their_age = self._began[0] - ours, self._began[1] - theirs
        if was_live != theirs and our_age > _MARGIN and their_age < 0.001:
            return "this write renewed it, and the baseline's kept it"
        if was_golden != ours and their_age > _MARGIN and our_age < 0.001:
            return "this write kept it, and the baseline's renewed it"
        return ""
