"""Tell drift from what other data explains."""

from collections.abc import Iterable

from tapedeck.contract.drift import RouteComparison, may_be_chance
from tapedeck.contract.model import Contract, split_address, step_name, walk_fields
from tapedeck.results.contracts import ShapeChange


class TapeEvidence:
    """For a newer recording, whose data differs from that of the contract in ways that nothing shows."""

    def __init__(self, contract: Contract, comparisons: Iterable[RouteComparison]) -> None:
        responses = (response for route in contract.routes.values() for response in route.responses.values())
        self._nullable = {_name(at) for each in responses for at, field in walk_fields(each.fields) if field.null}
        sent = (change for each in comparisons for change in each.request_changes())
        self._sent_as_null = {_name(change.address) for change in sent if change.after == "null"}

    def excuse(self, change: ShapeChange) -> str:
        """Why a change that may be one of the data is taken for one, or nothing."""
        name = _name(change.address) if change.after == "null" else ""
        if name and name in self._sent_as_null:
            return "the consumer has started to send it as null"
        if name and name in self._nullable and change.seen[0] < change.seen[1]:
            return "the consumer gets it as null elsewhere"
        return "too few samples to tell it from other data" if may_be_chance(change) else ""


def _name(address: str) -> str:
    return step_name(steps[-1]) if (steps := split_address(address)) else ""
