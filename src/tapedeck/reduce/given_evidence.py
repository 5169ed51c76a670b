"""Keep what a calibration on other data needs to replace the given ids: who is served each, and a list of its kind."""

from collections.abc import Container, Hashable, Iterable, Iterator
from itertools import product
from typing import NamedTuple

from tapedeck.values.links import Step, TapeLink
from tapedeck.values.preexisting_ids import REFUSALS, IdKey, ids_shown, ids_used, is_listed


class _Use(NamedTuple):
    key: IdKey
    kind: str
    actor: Hashable
    refusal: int


class Shown(NamedTuple):
    """What a read's answer shows."""

    wanted: list[IdKey]
    """The ids that some request uses."""
    listed_kinds: set[str]


def find_shown(step: Step, wanted: Container[str]) -> Shown:
    ids = [] if step.writes else ids_shown(step)
    return Shown([each.key for each in ids if each.key.text in wanted], {each.kind for each in ids if is_listed(each)})


class GivenEvidence:
    """Call `add` for each step in order. Exchanges are numbered from 0."""

    def __init__(self) -> None:
        self._uses: dict[int, tuple[_Use, ...]] = {}
        self._first_served: dict[IdKey, tuple[int, Hashable]] = {}
        self._made: set[IdKey] = set()
        self._lists: dict[tuple[str, Hashable], tuple[int, str, int]] = {}
        """For each kind of id and each actor, the list with the shortest target. That is likely its first page."""

    def add(self, step: Step, ties: Iterable[TapeLink], shown: Shown, writes: Container[int], actor: Hashable) -> None:
        number, status = step.seq - 1, step.exchange.response.status
        made = {tie.text for tie in ties if tie.producer - 1 in writes}
        given = (each for each in ids_used(step) if each.key.text not in made and each.key not in self._made)
        if uses := tuple(_Use(each.key, each.kind, actor, status * (status in REFUSALS)) for each in given):
            self._uses[number] = uses
        for use in uses if status < 400 else ():
            if not step.writes or use.key.text in step.path.split("/"):
                self._first_served.setdefault(use.key, (number, actor))
        if step.writes and status == 201:
            self._made.update(use.key for use in uses if step.path.endswith(f"/{use.key.text}"))
        for key in shown.wanted:
            self._first_served.setdefault(key, (number, actor))
        entry = len(step.exchange.request.target), step.exchange.request.target, number
        for list_key in product(shown.listed_kinds, (actor, None)):
            self._lists[list_key] = min(self._lists.get(list_key, entry), entry)

    def refusals_of_served_ids(self) -> Iterator[tuple[int, str]]:
        """Each exchange that was refused something which exists, with that as a feature."""
        for number, uses in self._uses.items():
            for use in (use for use in uses if use.refusal and use.key in self._first_served):
                who = "this sender" if self._first_served[use.key][1] == use.actor else "someone else"
                yield number, f"{use.refusal} for an id that {who} is served"

    def needed_by(self, kept: Iterable[int]) -> Iterator[int]:
        for use in (use for number in kept for use in self._uses.get(number, ()) if use.key in self._first_served):
            served, owner = self._first_served[use.key]
            listing = self._lists.get((use.kind, owner if use.refusal else use.actor)) or self._lists.get(
                (use.kind, None)
            )
            if listing:
                yield listing[2]
            if use.refusal or not listing:
                yield served
