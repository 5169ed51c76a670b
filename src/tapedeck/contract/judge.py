"""What the newer traffic on one route means for one consumer."""

from collections import Counter
from collections.abc import Iterator

from tapedeck.contract.counting import answer_key, blank_route, count_in, settle_route
from tapedeck.contract.drift import Change, changes, either, newly_sent, unreached, vanished
from tapedeck.contract.model import Route, media_type_of, status_of
from tapedeck.contract.uses import MEDIA_TYPE, STATUS
from tapedeck.model.exchange import Sanitized
from tapedeck.model.rules import HeaderChoice

_ASKED_FOR_BY = {206: (".range",), 304: (".if-none-match", ".if-modified-since")}


class RouteJudge:
    def __init__(self, promised: Route, choice: HeaderChoice) -> None:
        self.promised, self.seen, self._choice = promised, blank_route(promised), choice
        self._moves: Counter[tuple[str, str]] = Counter()

    def add(self, exchange: Sanitized, golden_key: str = "") -> None:
        """A replayed case also tells which of the contract's answers its request used to get."""
        count_in(self.seen, exchange, self._choice)
        key = answer_key(exchange.response)
        if key not in self.promised.gets or (golden_key in self.promised.gets and golden_key != key):
            self._moves[golden_key if golden_key in self.promised.gets else "", key] += 1

    def got(self) -> Iterator[tuple[str, Change]]:
        """Each change in the responses, with the key of the contract's answer that it concerns."""
        settle_route(self.seen)
        for (before, after), count in self._moves.items():
            yield before, self._moved(before, after, count)
        if not self._moves:
            yield from self._no_more_successes()
        for key, was in self.promised.gets.items():
            found = changes(was.fields, self.seen.gets[key].fields, was.samples - was.unread)
            yield from ((key, change) for change in found)

    def sent(self) -> Iterator[Change]:
        settle_route(self.seen)
        return newly_sent(self.promised.sends, self.seen.sends, self.promised.calls)

    def unchecked(self) -> Iterator[tuple[str, str]]:
        """The key and address of each field that the traffic did not show. A whole answer has the address `status`."""
        settle_route(self.seen)
        for key, was in self.promised.gets.items():
            if self.seen.gets[key].samples:
                yield from ((key, address) for address in unreached(was.fields, self.seen.gets[key].fields))
            elif not self._moves:
                yield key, STATUS

    def _moved(self, before: str, after: str, count: int) -> Change:
        known = [before] if before else list(self.promised.gets)
        seen, status = (count, self.seen.calls), status_of(after)
        if same := [key for key in known if status_of(key) == status]:
            old, new = either(media_type_of(key) or "none" for key in same), media_type_of(after) or "none"
            samples = sum(self.promised.gets[key].samples for key in same)
            return Change(MEDIA_TYPE, "value", True, old, new, f"only {old}", samples, seen)
        old = either({key[:3] for key in [key for key in known if not self.seen.gets[key].samples] or known})
        if after in self.promised.gets:
            return Change(STATUS, "value", True, old, after[:3], f"the case got {old}", 1, seen)
        return Change(
            STATUS,
            "value",
            not self._newly_asked_for(status),
            old,
            after[:3],
            f"never {status}",
            self.promised.calls,
            seen,
        )

    def _newly_asked_for(self, status: int) -> bool:
        """A consumer that starts to send conditions or ranges knows the statuses that answer them."""
        before, now = (
            route.sends["header"].below if "header" in route.sends else {} for route in (self.promised, self.seen)
        )
        return any(step in now and step not in before for step in _ASKED_FOR_BY.get(status, ()))

    def _no_more_successes(self) -> Iterator[tuple[str, Change]]:
        """A route that is gone answers 404, which the contract may know as the answer to a wrong id."""
        good = [key for key in self.promised.gets if status_of(key) < 400]
        had, calls = sum(self.promised.gets[key].samples for key in good), self.seen.calls
        lacked = max(self.promised.calls - had, 0)
        if not any(self.seen.gets[key].samples for key in good) and vanished(had, lacked, calls):
            old, new = (
                either({key[:3] for key in good}),
                either({k[:3] for k, a in self.seen.gets.items() if a.samples}),
            )
            yield (
                "",
                Change(STATUS, "value", True, old, new, f"{old} {had:,} times", self.promised.calls, (calls, calls)),
            )
