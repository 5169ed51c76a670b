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
from tapedeck.curate.reduce.actors import Actor, is_login
from tapedeck.curate.reduce.resource_creators import CreatorIndex
from tapedeck.verdict.values.requests.tape_step import TapeLink, TapeStep

_FEW_WRITES = 12
"""Up to this many writes in a session, on a route or to a resource are cheap enough to keep together."""
_MIN_SHARING_ACTORS = 4
"""A resource with more than a few writes, by at least this many actors, is shared, as a catalogue is."""
_MAX_RESOURCE_WRITES = 500
"""A resource with more writes than this is shared even if one actor makes them all."""
_MAX_SCENARIO_WRITES = 50
"""A scenario with more writes than this is too large, and a mere mention does not tie its writes."""
_IDLE_SECONDS = 30 * 60
"""A sender who is silent for longer starts a new session."""

type _Tie = tuple[int, int]
"""The numbers of a write that created a resource, and of a write that used it."""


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


class _Resource(Struct, frozen=True, gc=False):
    creator: int
    text: str
    """Its id. It is empty if the client chose the name."""


class _Use(Struct, frozen=True, gc=False):
    """A write to a resource."""

    number: int
    actor: int


class _Session(Struct):
    numbers: "array[int]"
    last_seen: float


class ScenarioBuilder:
    """Builds the prerequisite graph. Call `add` for each step in order, and then `graph`."""

    def __init__(self, seeded: Container[str] = ()) -> None:
        self._seeded = seeded
        self._creators = CreatorIndex()
        self._graph = PrerequisiteGraph(needs=[], context={}, scenarios={}, data_dependence=[], waits={})
        self.writes: dict[int, _Write] = {}
        """The writes that were not refused, apart from logins."""
        self._uses: defaultdict[_Resource, list[_Use]] = defaultdict(list)
        self._mentions: dict[_Tie, tuple[str, str]] = {}
        """The two routes of each tie in which a POST names a resource outside its path, as an order names products."""
        self._accepted: set[int] = set()
        """The actors whose last step got a 202."""
        self._actors: dict[Actor, int] = {}
        self._sessions: list[array[int]] = []
        self._open_sessions: dict[Hashable, _Session] = {}
        self._last_write_by_actor: dict[int, _Write] = {}
        self._last_write_by_path: dict[str, _Write] = {}

    def add(self, step: TapeStep, links: Sequence[TapeLink], who: Actor, *, is_poll: bool = False) -> str:
        """Add a step. For a read, return a feature that names its actor's last write, if on the same resource."""
        actor = self._actors.setdefault(who, len(self._actors))
        origins = self._creators.add(step, links, actor)
        resources = _resources_used(step, links, origins.creators)
        self._graph.needs.append(_needs(step, links, (*origins.creators, *origins.accounts)))
        given_ids = [given.text for given in origins.given_ids]
        self._graph.data_dependence.append(self._data_dependence(step, resources, given_ids))
        self._note_wait(step, actor, is_poll=is_poll)
        follows = self._note_context(step, actor)
        self._add_to_session(step, who.client)
        self._add_to_session(step, actor)
        if step.writes and not is_login(step):
            self._add_write(step, actor, resources)
        return follows

    def add_context(self, number: int, write: int) -> None:
        """Note one more write that gave a step its features."""
        context = self._graph.context.get(number, ())
        if write not in context:
            self._graph.context[number] = (*context, write)

    def graph(self) -> PrerequisiteGraph:
        ties = list(self._ties())
        oversized = self._oversized_mentions(ties)
        kept_ties = [tie for tie in ties if self._mentions.get(tie) not in oversized]
        self._graph.scenarios.update(_components(kept_ties))
        private = self._private_writes()
        for session in self._sessions:
            self._chain_session(session, private)
        return self._graph

    def _data_dependence(self, step: TapeStep, resources: list[_Resource], given_ids: list[str]) -> DataDependence:
        if step.exchange.request.flaw or step.exchange.response.flaw == "withheld":
            return DataDependence.NOT_SENDABLE
        for text in given_ids:
            if text not in self._seeded:
                return DataDependence.UNKNOWN_IDS
        for resource in resources:
            if resource.creator not in self.writes and resource.text not in self._seeded:
                return DataDependence.LISTED_IDS
        return DataDependence.OWN_DATA

    def _note_wait(self, step: TapeStep, actor: int, *, is_poll: bool) -> None:
        follows_202 = actor in self._accepted and not step.writes
        write = self._last_write_by_actor.get(actor)
        if write and (is_poll or follows_202):
            self._graph.waits.setdefault(write.number, []).append(step.seq - 1)
        if step.writes and step.exchange.response.status == 202:
            self._accepted.add(actor)
        else:
            self._accepted.discard(actor)

    def _add_write(self, step: TapeStep, actor: int, resources: list[_Resource]) -> None:
        number = step.seq - 1
        for resource in dict.fromkeys(resources):
            creation = self.writes.get(resource.creator)
            if creation is None:
                continue
            self._uses[resource].append(_Use(number, actor))
            if step.exchange.request.method == "POST" and not self._is_in_path(step, resource):
                self._mentions[resource.creator, number] = creation.route, step.route
        if step.is_successful_write:
            write = _Write(number, step.route, step.path, actor)
            self.writes[number] = write
            self._last_write_by_actor[actor] = write
            self._last_write_by_path[step.path] = write

    def _is_in_path(self, step: TapeStep, resource: _Resource) -> bool:
        """Whether the path names the resource. A client-chosen name has no text, so its creator's path is used."""
        if resource.text:
            return resource.text in step.path.split("/")
        return step.path.startswith(self.writes[resource.creator].path)

    def _note_context(self, step: TapeStep, actor: int) -> str:
        """Note the writes that may have given a step its features. For a read, name its actor's as a feature."""
        own = self._last_write_by_actor.get(actor)
        if own and not _are_related(own, step):
            own = None
        if own and step.is_successful_write and own.route == step.route:
            return ""
        context = []
        if own:
            context.append(own.number)
        at_path = self._last_write_by_path.get(step.path)
        if at_path and not step.is_successful_write:
            context.append(at_path.number)
        if context:
            self._graph.context[step.seq - 1] = tuple(context)
        if step.writes:
            return ""
        return f"after {own.route}" if own else "after no write"

    def _add_to_session(self, step: TapeStep, who: Hashable) -> None:
        started = step.exchange.started
        session = self._open_sessions.get(who)
        if session is None or abs(started - session.last_seen) > _IDLE_SECONDS:
            session = self._open_sessions[who] = _Session(array("I"), started)
            self._sessions.append(session.numbers)
        session.numbers.append(step.seq - 1)
        session.last_seen = started

    def _ties(self) -> Iterator[_Tie]:
        for resource, uses in self._uses.items():
            tied = uses
            if _is_shared(uses):
                owner = self.writes[resource.creator].actor
                tied = [use for use in uses if use.actor == owner]
            if len(tied) > _MAX_RESOURCE_WRITES:
                continue
            for use in tied:
                yield resource.creator, use.number

    def _oversized_mentions(self, ties: list[_Tie]) -> set[tuple[str, str]]:
        """The pairs of routes whose mentions are part of a scenario that is too large."""
        scenarios = _components(ties)
        oversized = set()
        for creator, user in ties:
            routes = self._mentions.get((creator, user))
            if routes and len(scenarios[creator]) > _MAX_SCENARIO_WRITES:
                oversized.add(routes)
        return oversized

    def _private_writes(self) -> set[int]:
        """The writes that are in no scenario of several actors. Needing the others would chain all actors together."""
        private = set(self.writes)
        for number, scenario in self._graph.scenarios.items():
            if number != scenario[0]:
                continue  # a scenario is listed under each of its writes
            actors = {self.writes[member].actor for member in scenario if member in self.writes}
            if len(actors) > 1:
                private.difference_update(scenario)
        return private

    def _chain_session(self, session: Sequence[int], private: set[int]) -> None:
        """Make each step of a session need the last write before it that may have left state without an id."""
        writes = [number for number in session if number in self.writes]
        if len(writes) > _FEW_WRITES:
            writes = self._rare_writes(writes)
        background = private.intersection(writes)
        if not background:
            return
        last = None
        for number in session:
            if last is not None and last not in self._graph.needs[number]:
                self._graph.needs[number] += (last,)
            if number in background:
                last = number

    def _rare_writes(self, writes: list[int]) -> list[int]:
        """Those that are in no scenario, and whose route has only a few of them."""
        counts = Counter(self.writes[number].route for number in writes)
        rare = []
        for number in writes:
            if number not in self._graph.scenarios and counts[self.writes[number].route] <= _FEW_WRITES:
                rare.append(number)
        return rare


def _resources_used(step: TapeStep, links: Sequence[TapeLink], creator_seqs: Iterable[int]) -> list[_Resource]:
    resources = []
    for link in links:
        if not _is_credential(link, step):
            resources.append(_Resource(link.producer - 1, link.text))
    for seq in creator_seqs:
        resources.append(_Resource(seq - 1, ""))
    return resources


def _needs(step: TapeStep, links: Sequence[TapeLink], other_seqs: Iterable[int]) -> tuple[int, ...]:
    """The numbers of the steps that produced the step's links, and of these others."""
    needs = {link.producer - 1 for link in links}
    for seq in other_seqs:
        needs.add(seq - 1)
    needs.discard(step.seq - 1)
    return tuple(needs)


def _is_shared(uses: list[_Use]) -> bool:
    if len(uses) <= _FEW_WRITES:
        return False
    actors = {use.actor for use in uses}
    return len(actors) >= _MIN_SHARING_ACTORS


def _is_credential(link: TapeLink, step: TapeStep) -> bool:
    """Whether the link is a token or a cookie, which authorizes the request and is not a resource that it acts on."""
    if link.at.startswith("header.") and not link.at.startswith("header.if-"):
        return True
    return any(surrogate.kind == "credential" and surrogate.text == link.text for surrogate in step.exchange.surrogates)


def _are_related(write: _Write, step: TapeStep) -> bool:
    """Whether one path lies below the other, or the two routes name the same kind of resource."""
    write_path = write.path.rstrip("/") + "/"
    step_path = step.path.rstrip("/") + "/"
    nested = step_path != "/" and (write_path.startswith(step_path) or step_path.startswith(write_path))
    return nested or resource_of_route(write.route) == resource_of_route(step.route)


def _components(ties: Iterable[_Tie]) -> dict[int, list[int]]:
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
    reached = {first}
    pending = [first]
    while pending:
        new = set(tied[pending.pop()]) - reached
        reached |= new
        pending += new
    return reached
