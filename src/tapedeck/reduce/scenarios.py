"""Work out which earlier exchanges each exchange needs, and group related writes into scenarios.

Writes that are tied by a resource that one of them created form a scenario, which is kept or dropped whole. Other
dependencies point one way: a read needs the scenario that it reads, and anything may need a login. A resource that many
actors write to, such as a catalogue, is also a one-way need, or it would join all scenarios into one. The same holds
for a kind of resource that writes only mention, if the mentions would make a scenario too large.

Some state has no id: a cart, a setting, a logout. So an exchange also needs the earlier writes of its session. A
session with many writes is a service account or a load test, and there an exchange needs only the rare writes.
"""

from array import array
from collections import Counter, defaultdict
from collections.abc import Container, Hashable, Iterable, Iterator, Sequence
from enum import IntEnum
from typing import NamedTuple

from msgspec import Struct

from tapedeck.content.names_and_ids import resource_of_route
from tapedeck.reduce.actors import Actor, is_login
from tapedeck.reduce.resource_creators import CreatorIndex
from tapedeck.values.links import TapeLink
from tapedeck.values.tape_step import TapeStep

_FEW_WRITES = 12
_MIN_SHARING_ACTORS = 4  # actors that write to one resource, from which it counts as shared
_MAX_RESOURCE_WRITES = 500  # writes on one resource, past which it is shared even if one actor makes them all
_MAX_SCENARIO_WRITES = 50  # writes in one scenario, past which a mere mention does not tie
_IDLE_SECONDS = 30 * 60


class DataDependence(IntEnum):
    """How likely an exchange is to give the same response on other data. The lowest is preferred."""

    OWN_DATA = 0
    LISTED_IDS = 1
    UNKNOWN_IDS = 2
    NOT_SENDABLE = 3


class PrerequisiteGraph(NamedTuple):
    """What each exchange depends on. Exchanges are numbered from 0, and the lists have an entry for each."""

    needs: list[tuple[int, ...]]
    context: dict[int, tuple[int, ...]]
    """The writes that gave an exchange its features. It needs them only if it is kept for those features."""
    scenarios: dict[int, list[int]]
    """Maps each write in a scenario to all the writes of that scenario."""
    data_dependence: list[DataDependence]
    waits: dict[int, list[int]]
    """For a write that finishes in the background, the later reads with which its client waited. They stay with it."""


class _Write(Struct, frozen=True, gc=False):
    number: int
    route: str
    path: str
    actor: int


class ScenarioBuilder:
    """Builds the prerequisite graph. Call `add` for each step in order, and then `graph`."""

    def __init__(self, seeded: Container[str] = ()) -> None:
        self._seeded, self._creators = seeded, CreatorIndex()
        self._graph = PrerequisiteGraph([], {}, {}, [], {})
        self.writes: dict[int, _Write] = {}
        """The writes that were not refused, apart from logins."""
        self._users: defaultdict[tuple[int, str], list[tuple[int, int]]] = defaultdict(list)
        self._mentions: dict[tuple[int, int], tuple[str, str]] = {}
        """The two routes of each tie in which a POST names a resource outside its path, as an order names products."""
        self._accepted: set[int] = set()
        """The actors whose last step got a 202."""
        self._actors: dict[Actor, int] = {}
        self._sessions: list[array[int]] = []
        self._open_sessions: dict[Hashable, tuple[array[int], float]] = {}
        self._last_write: dict[int | str, _Write] = {}

    def add(self, step: TapeStep, links: Sequence[TapeLink], who: Actor, *, is_poll: bool = False) -> str:
        """Add a step. For a read, return a feature that names its actor's last write, if on the same resource."""
        number, actor = step.seq - 1, self._actors.setdefault(who, len(self._actors))
        found = self._creators.add(step, links, actor)
        resources = [(link.producer - 1, link.text) for link in links if not _is_credential(link, step)]
        resources += [(seq - 1, "") for seq in found.creators]
        needs = {*(link.producer - 1 for link in links), *(seq - 1 for seq in (*found.creators, *found.accounts))}
        self._graph.needs.append(tuple(needs - {number}))
        listed = any(made not in self.writes and text not in self._seeded for made, text in resources)
        unknown = any(each.text not in self._seeded for each in found.given_ids)
        self._graph.data_dependence.append(_data_dependence(step, listed, unknown))
        self._note_wait(step, actor, is_poll=is_poll)
        follows = self._note_context(step, actor)
        self._add_to_session(step, who.client)
        self._add_to_session(step, actor)
        if step.writes and not is_login(step):
            self._add_write(step, actor, resources)
        return follows

    def graph(self) -> PrerequisiteGraph:
        ties = list(self._ties())
        joined = _components(ties)
        oversized = {
            self._mentions[tie] for tie in ties if tie in self._mentions and len(joined[tie[0]]) > _MAX_SCENARIO_WRITES
        }
        kept = (tie for tie in ties if self._mentions.get(tie) not in oversized)
        self._graph.scenarios.update(_components(kept))
        private = self._private_writes()
        for session in self._sessions:
            self._chain_session(session, private)
        return self._graph

    def _note_wait(self, step: TapeStep, actor: int, *, is_poll: bool) -> None:
        follows_202 = actor in self._accepted and not step.writes
        if (is_poll or follows_202) and (write := self._last_write.get(actor)):
            self._graph.waits.setdefault(write.number, []).append(step.seq - 1)
        if step.writes and step.exchange.response.status == 202:
            self._accepted.add(actor)
        else:
            self._accepted.discard(actor)

    def _add_write(self, step: TapeStep, actor: int, resources: list[tuple[int, str]]) -> None:
        for resource in dict.fromkeys(resources):
            if resource[0] in self.writes:
                self._users[resource].append((step.seq - 1, actor))
                if step.exchange.request.method == "POST" and not self._is_in_path(step, *resource):
                    self._mentions[resource[0], step.seq - 1] = self.writes[resource[0]].route, step.route
        if step.is_successful_write:
            write = _Write(step.seq - 1, step.route, step.path, actor)
            self.writes[write.number] = self._last_write[actor] = self._last_write[step.path] = write

    def _is_in_path(self, step: TapeStep, creator: int, text: str) -> bool:
        """Whether the path names the resource. A client-chosen name has no text, so its creator's path is used."""
        return text in step.path.split("/") if text else step.path.startswith(self.writes[creator].path)

    def _note_context(self, step: TapeStep, actor: int) -> str:
        own, here = self._last_write.get(actor), self._last_write.get(step.path)
        if own and not _are_related(own, step):
            own = None
        if own and step.is_successful_write and own.route == step.route:
            return ""
        if context := tuple(write.number for write in (own, None if step.is_successful_write else here) if write):
            self._graph.context[step.seq - 1] = context
        return "" if step.writes else f"after {own.route}" if own else "after no write"

    def _add_to_session(self, step: TapeStep, who: Hashable) -> None:
        session, last_seen = self._open_sessions.get(who) or (None, 0.0)
        if not session or abs(step.exchange.started - last_seen) > _IDLE_SECONDS:
            self._sessions.append(session := array("I"))
        session.append(step.seq - 1)
        self._open_sessions[who] = session, step.exchange.started

    def _ties(self) -> Iterator[tuple[int, int]]:
        for (creator, _), users in self._users.items():
            owner = self.writes[creator].actor
            shared = len(users) > _FEW_WRITES and len({actor for _, actor in users}) >= _MIN_SHARING_ACTORS
            tied = [user for user, actor in users if actor == owner or not shared]
            yield from ((creator, user) for user in tied if len(tied) <= _MAX_RESOURCE_WRITES)

    def _private_writes(self) -> set[int]:
        """The writes that are in no scenario of several actors. Needing the others would chain all actors together."""
        private = set(self.writes)
        for number, scenario in self._graph.scenarios.items():
            if number == scenario[0] and len({self.writes[n].actor for n in scenario if n in self.writes}) > 1:
                private.difference_update(scenario)
        return private

    def _chain_session(self, session: Sequence[int], private: set[int]) -> None:
        writes = [number for number in session if number in self.writes]
        counts = Counter(self.writes[number].route for number in writes)
        if len(writes) > _FEW_WRITES:
            writes = [
                n for n in writes if n not in self._graph.scenarios and counts[self.writes[n].route] <= _FEW_WRITES
            ]
        background, last = private.intersection(writes), None
        for number in session if background else ():
            if last is not None and last not in self._graph.needs[number]:
                self._graph.needs[number] += (last,)
            last = number if number in background else last


def _is_credential(link: TapeLink, step: TapeStep) -> bool:
    """Whether the link is a token or a cookie, which authorizes the request and is not a resource that it acts on."""
    if link.at.startswith("header.") and not link.at.startswith("header.if-"):
        return True
    return any(each.kind == "credential" and each.text == link.text for each in step.exchange.surrogates)


def _data_dependence(step: TapeStep, listed: bool, unknown: bool) -> DataDependence:
    if step.exchange.request.flaw or step.exchange.response.flaw == "withheld":
        return DataDependence.NOT_SENDABLE
    return DataDependence.UNKNOWN_IDS if unknown else DataDependence.LISTED_IDS if listed else DataDependence.OWN_DATA


def _are_related(write: _Write, step: TapeStep) -> bool:
    ours, theirs = f"{write.path.rstrip('/')}/", f"{step.path.rstrip('/')}/"
    nested = len(theirs) > 1 and (ours.startswith(theirs) or theirs.startswith(ours))
    return nested or resource_of_route(write.route) == resource_of_route(step.route)


def _components(ties: Iterable[tuple[int, int]]) -> dict[int, list[int]]:
    """Map each number to the sorted connected component that holds it."""
    tied: defaultdict[int, list[int]] = defaultdict(list)
    for creator, user in ties:
        tied[creator].append(user)
        tied[user].append(creator)
    groups: dict[int, list[int]] = {}
    for first in tied:
        if first not in groups:
            group = sorted(_reachable(first, tied))
            groups.update(dict.fromkeys(group, group))
    return groups


def _reachable(first: int, tied: dict[int, list[int]]) -> set[int]:
    found, pending = {first}, [first]
    while pending:
        new = set(tied[pending.pop()]) - found
        found |= new
        pending += new
    return found
