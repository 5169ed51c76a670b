"""Keep what a calibration on other data needs to replace the given ids: who is served each, and a list of its kind."""

from bisect import bisect_left, bisect_right
from collections.abc import Container, Hashable, Iterable, Iterator
from itertools import chain, product
from operator import attrgetter

from msgspec import Struct

from tapedeck.verdict.values.requests.ids_used_and_shown import (
    REFUSALS,
    IdKey,
    find_possible_ids,
    ids_used,
    is_listed,
    kind_of,
)
from tapedeck.verdict.values.requests.links import short_key
from tapedeck.verdict.values.requests.tape_step import TapeLink, TapeStep

_number_of = attrgetter("number")


class _IdUse(Struct, gc=False):
    number: int
    key: IdKey
    kind: str
    sender: int
    refusal: int


class IdsShown(Struct):
    """The ids in a read's answer that requests use, and the kinds of id that it lists."""

    wanted: list[IdKey]
    listed_kinds: set[str]


def find_shown(step: TapeStep, wanted: Container[str]) -> IdsShown:
    ids = [] if step.writes else find_possible_ids(step)
    used = [IdKey(each.resource, each.text) for each in ids if short_key(each.text) in wanted]
    return IdsShown(used, {kind_of(each, step) for each in ids if is_listed(each.leaf.path)})


class GivenIdAccess:
    """Tracks who uses, is served and lists each given id. Call `add` for each step in order. Numbers start at 0."""

    def __init__(self) -> None:
        self._uses: list[_IdUse] = []
        self._senders: dict[Hashable, int] = {}
        self._keys: dict[IdKey, IdKey] = {}
        """One copy of each key, for all its uses."""
        self._first_served: dict[IdKey, tuple[int, int]] = {}
        self._made: set[IdKey] = set()
        self._lists: dict[tuple[str, int | None], tuple[int, str, int]] = {}
        """For each kind of id and each sender, the list with the shortest target. That is likely its first page."""

    def add(
        self, step: TapeStep, links: Iterable[TapeLink], shown: IdsShown, writes: Container[int], who: Hashable
    ) -> None:
        number = step.seq - 1
        status = step.exchange.response.status
        sender = self._senders.setdefault(who, len(self._senders))
        made = {link.text for link in links if link.producer - 1 in writes}
        given = [each for each in ids_used(step) if each.key.text not in made and each.key not in self._made]
        for each in given:
            key = self._keys.setdefault(each.key, each.key)
            self._uses.append(_IdUse(number, key, each.kind, sender, status if status in REFUSALS else 0))
            if status < 400 and (not step.writes or key.text in step.path.split("/")):
                self._first_served.setdefault(key, (number, sender))
            if step.writes and status == 201 and step.path.endswith(f"/{key.text}"):
                self._made.add(key)
        for key in shown.wanted:
            self._first_served.setdefault(key, (number, sender))
        entry = len(step.exchange.request.target), step.exchange.request.target, number
        for list_key in product(shown.listed_kinds, (sender, None)):
            self._lists[list_key] = min(self._lists.get(list_key, entry), entry)

    def refusals_of_served_ids(self) -> Iterator[tuple[int, str]]:
        """Yield the number and a feature name of each exchange that was refused an id which is served elsewhere."""
        for use in self._uses:
            if use.refusal and use.key in self._first_served:
                _, owner = self._first_served[use.key]
                who = "this sender" if owner == use.sender else "someone else"
                yield use.number, f"{use.refusal} for an id that {who} is served"

    def needed_by(self, kept: Iterable[int]) -> Iterator[int]:
        """Yield the exchanges that list or serve the given ids which the kept exchanges use."""
        for use in chain.from_iterable(map(self._uses_of, kept)):
            if use.key not in self._first_served:
                continue
            served, owner = self._first_served[use.key]
            lister = owner if use.refusal else use.sender
            if listing := self._lists.get((use.kind, lister)) or self._lists.get((use.kind, None)):
                yield listing[2]
            if use.refusal or not listing:
                yield served

    def _uses_of(self, number: int) -> list[_IdUse]:
        start = bisect_left(self._uses, number, key=_number_of)
        return self._uses[start : bisect_right(self._uses, number, start, key=_number_of)]
