"""Notice that the service's clock shows another day than ours, so that moving dates can follow that clock."""

from tapedeck.content.times import skew_of
from tapedeck.model.exchange import Exchange
from tapedeck.model.suite import Case
from tapedeck.replay.sender import Sender, Unanswered
from tapedeck.transport.interface import Release, Transport

_LEAST_SECONDS = 3600


class ClockDiffersError(Exception):
    def __init__(self, seconds: float) -> None:
        self.seconds = seconds
        """How much further the service's clock is ahead of ours than when the goldens were taken."""


class ClockWatchingSender(Sender):
    """Raises `ClockDiffersError` if the first `Date` shows that the service's clock has moved by over an hour.

    It stops looking after a write to a service that keeps its state, since the pass could not then begin again.
    """

    _is_settled = False

    async def _send_case(
        self, transport: Transport, case: Case, release: Release | None = None
    ) -> Exchange | Unanswered:
        answer = await super()._send_case(transport, case, release)
        if case.writes and not self._settings.service.starts_fresh:
            self._is_settled = True
        if not self._is_settled and isinstance(answer, Exchange) and answer.response.header("date"):
            self._is_settled = True
            if abs(seconds := skew_of(answer) - case.skew) > _LEAST_SECONDS:
                raise ClockDiffersError(seconds)
        return answer
