"""Find how the shape of newer traffic on a route differs from a contract."""

from collections import Counter
from collections.abc import Iterable, Iterator

from tapedeck.checks.contract.field_changes import (
    SIGNIFICANCE_LEVEL,
    field_changes,
    is_absence_significant,
    join_with_or,
    unseen_fields,
)
from tapedeck.checks.contract.model import Contract, RouteProfile, split_address, step_name, walk_fields
from tapedeck.checks.contract.route_profile import count_exchange, count_route_absences, empty_route_like
from tapedeck.checks.contract.routes import media_type_of, response_key, status_of
from tapedeck.model.exchange import Sanitized
from tapedeck.model.rules import HeaderChoice
from tapedeck.results.contracts import MEDIA_TYPE_ADDRESS, STATUS_ADDRESS, ShapeChange

_LEVEL_IF_ALWAYS = 0.05
"""The looser level for a change in every newer sample, since a changed service usually affects all of them."""
_HEADERS_ASKING_FOR = {206: (".range",), 304: (".if-none-match", ".if-modified-since")}


class RouteComparison:
    """Counts newer traffic on one route, and compares it with the route's profile in a contract."""

    def __init__(self, old: RouteProfile, headers: HeaderChoice) -> None:
        self.old = old
        self.new = empty_route_like(old)
        self._headers = headers
        self._key_changes: Counter[tuple[str, str]] = Counter()
        """How often each response key came in place of another. The former key is empty if it is not known."""
        self._malformed: Counter[str] = Counter()
        """By response key, the refusals of requests of a shape that the consumer never sent before."""

    def add(self, exchange: Sanitized, golden_key: str = "") -> None:
        """Count an exchange. For a replayed case, `golden_key` is the response key that its request used to get."""
        count_exchange(self.new, exchange, self._headers)
        before = golden_key if golden_key in self.old.responses else ""
        after = response_key(exchange.response)
        if after in self.old.responses and before in ("", after):
            return
        self._key_changes[before, after] += 1
        if not before and _is_refusal(status_of(after)) and self._is_new_request(exchange):
            self._malformed[after] += 1

    def response_changes(self) -> Iterator[tuple[str, ShapeChange]]:
        """Yield each change in the responses, with the key of the contract's response that it concerns."""
        count_route_absences(self.new)
        for (before, after), count in self._key_changes.items():
            yield before, self._status_or_media_type_change(before, after, count)
        if not self._key_changes and (change := self._lost_successes()):
            yield "", change
        for key, old in self.old.responses.items():
            new = self.new.responses[key]
            for change in field_changes(old.fields, new.fields, old.samples - old.incomplete):
                yield key, change

    def request_changes(self) -> Iterator[ShapeChange]:
        """Yield what the consumer has started to send. None of it breaks that consumer."""
        count_route_absences(self.new)
        for change in field_changes(self.old.request_fields, self.new.request_fields, self.old.calls):
            if change.after != "absent":
                yield change._replace(breaks=False)

    def unchecked(self) -> Iterator[tuple[str, str]]:
        """Yield the response key and address of each field that the traffic did not show, or `status` for all."""
        count_route_absences(self.new)
        for key, old in self.old.responses.items():
            new = self.new.responses[key]
            if new.samples:
                for address in unseen_fields(old.fields, new.fields):
                    yield key, address
            elif not self._key_changes:
                yield key, STATUS_ADDRESS

    def _is_new_request(self, exchange: Sanitized) -> bool:
        alone = empty_route_like(self.old)
        count_exchange(alone, exchange, self._headers)
        count_route_absences(alone)
        changes = field_changes(self.old.request_fields, alone.request_fields, self.old.calls)
        return any(change.breaks or not change.address.startswith("header") for change in changes)

    def _status_or_media_type_change(self, before: str, after: str, count: int) -> ShapeChange:
        old_keys = [before] if before else list(self.old.responses)
        same_status = [key for key in old_keys if status_of(key) == status_of(after)]
        if same_status:
            return self._media_type_change(same_status, after, count)
        missing_keys = [key for key in old_keys if not self.new.responses[key].samples]
        old = _list_statuses(missing_keys or old_keys)
        status = status_of(after)
        seen = count, self.new.calls
        if after in self.old.responses:
            return ShapeChange(STATUS_ADDRESS, "value", True, old, str(status), f"the case got {old}", 1, seen)
        breaks = not self._is_newly_asked_for(status)
        may_be_data = _is_refusal(status) and not before and count < self.new.calls
        change = ShapeChange(
            STATUS_ADDRESS, "value", breaks, old, str(status), f"never {status}", self.old.calls, seen, may_be_data
        )
        if self._malformed[after] == count:
            return excused(change, "each refuses a request of a new shape")
        return change

    def _media_type_change(self, old_keys: list[str], new_key: str, count: int) -> ShapeChange:
        old = join_with_or(media_type_of(key) or "none" for key in old_keys)
        new = media_type_of(new_key) or "none"
        samples = sum(self.old.responses[key].samples for key in old_keys)
        seen = count, self.new.calls
        return ShapeChange(MEDIA_TYPE_ADDRESS, "value", True, old, new, f"only {old}", samples, seen)

    def _is_newly_asked_for(self, status: int) -> bool:
        """Whether the consumer has started to send the conditional or range header that this status answers."""
        new_headers = _headers_sent(self.new) - _headers_sent(self.old)
        return not new_headers.isdisjoint(_HEADERS_ASKING_FOR.get(status, ()))

    def _lost_successes(self) -> ShapeChange | None:
        """Detect a route that is gone. Its 404 may be in the contract already, as the response to a wrong id."""
        success_keys = [key for key in self.old.responses if status_of(key) < 400]
        new_keys = [key for key, response in self.new.responses.items() if response.samples]
        if set(success_keys) & set(new_keys):
            return None
        successes = sum(self.old.responses[key].samples for key in success_keys)
        failures = max(self.old.calls - successes, 0)
        calls = self.new.calls
        if not is_absence_significant(successes, failures, calls):
            return None
        old = _list_statuses(success_keys)
        new = _list_statuses(new_keys)
        claim = f"{old} {successes:,} times"
        return ShapeChange(STATUS_ADDRESS, "value", True, old, new, claim, self.old.calls, (calls, calls))


def excused(change: ShapeChange, why: str) -> ShapeChange:
    """Mark a change as not breaking, with the reason."""
    return change._replace(breaks=False, excuse=why)


def _may_be_chance(change: ShapeChange) -> bool:
    """Whether the contract has so few samples that it may have missed this behaviour by chance."""
    count, total = change.seen
    level = _LEVEL_IF_ALWAYS if count >= total else SIGNIFICANCE_LEVEL
    return not is_absence_significant(count, max(total - count, 0), change.samples, level)


def _is_refusal(status: int) -> bool:
    return 400 <= status < 500


def _headers_sent(route: RouteProfile) -> set[str]:
    """The steps to the headers that the route's requests had."""
    headers = route.request_fields.get("header")
    return set(headers.children) if headers else set()


def _list_statuses(response_keys: Iterable[str]) -> str:
    return join_with_or({str(status_of(key)) for key in response_keys})


class TapeEvidence:
    """Decides whether different data explains a change, since a newer tape never has the contract's data."""

    def __init__(self, contract: Contract, comparisons: Iterable[RouteComparison]) -> None:
        self._nullable = _nullable_names(contract)
        self._sent_as_null: set[str] = set()
        for comparison in comparisons:
            for change in comparison.request_changes():
                if change.after == "null":
                    self._sent_as_null.add(_field_name(change.address))

    def excuse(self, change: ShapeChange) -> str:
        """The reason to put a change down to different data, or the empty string if there is none."""
        name = _field_name(change.address)
        if name and change.after == "null":
            if name in self._sent_as_null:
                return "the consumer has started to send it as null"
            count, total = change.seen
            if name in self._nullable and count < total:
                return "the consumer gets it as null elsewhere"
        if _may_be_chance(change):
            return "too few samples to tell it from other data"
        return ""


def _nullable_names(contract: Contract) -> set[str]:
    """The names of the fields that are null in some response of the contract."""
    names = set()
    for route in contract.routes.values():
        for response in route.responses.values():
            for address, field in walk_fields(response.fields):
                if field.null:
                    names.add(_field_name(address))
    return names


def _field_name(address: str) -> str:
    steps = split_address(address)
    return step_name(steps[-1]) if steps else ""
