"""What each exchange cannot do without.

Writes that are tied by a resource that one of them made form a scenario, which is kept whole or not at all. Other
dependencies point one way: a read needs the scenario that it looks at, and anything may need a login. A resource that
many actors write to, such as a catalogue, is needed like a login, or it would join everything. So is a kind of
resource that writes only mention, if such mentions would make some scenario sprawl.

Some state has no name at all: a cart, a setting, a logout. So an exchange also needs the writes that came before it in
its sitting. A sitting with many writes is a service account or a load test, and there it needs only the rare ones.
"""

from collections import Counter, defaultdict
from collections.abc import Container, Hashable, Iterable, Iterator, Sequence
from enum import IntEnum
from typing import NamedTuple

from tapedeck.bind.links import Step, Tie
from tapedeck.content.names_and_ids import resource_of_route
from tapedeck.reduce.actors import Actor, is_login
from tapedeck.reduce.resource_creators import CreatorIndex

_FEW_WRITES = 12
_SHARERS = 4
_LARGEST = 500  # writes on one resource, past which it is shared even if one actor makes them all
_SPRAWL = 50  # writes in one scenario, past which a mere mention does not tie
_IDLE_SECONDS = 30 * 60


class DataDependence(IntEnum):
    """How likely an exchange is to go the same way on other data. The lowest is preferred."""

    OWN_DATA = 0
    LISTED_IDS = 1
    UNKNOWN_IDS = 2
    NOT_SENDABLE = 3


class PrerequisiteGraph(NamedTuple):
    """Exchanges are numbered from 0 here. The lists have an entry for each."""

    needs: list[tuple[int, ...]]
    context: dict[int, tuple[int, ...]]
    """The writes that gave an exchange its features. It needs them only if it is kept for those."""
    scenarios: dict[int, list[int]]
    """For each write that is tied to others, all of them."""
    data_dependence: list[DataDependence]


class _Write(NamedTuple):
    number: int
    route: str
    path: str
    actor: int


class ScenarioBuilder:
    """Give it each step in order, and then ask for the graph."""

    def __init__(self, seeded: Container[str] = ()) -> None:
        self._seeded, self._makers = seeded, CreatorIndex()
        self._graph = PrerequisiteGraph([], {}, {}, [])
        self.writes: dict[int, _Write] = {}
        """The writes that were not refused, apart from logins."""
        self._users: defaultdict[tuple[int, str], list[tuple[int, int]]] = defaultdict(list)
        self._mentions: dict[tuple[int, int], tuple[str, str]] = {}
        """The two routes of each tie in which a POST names a resource outside its path, as an order does products."""
        self._actors: dict[Actor, int] = {}
        self._sittings: list[list[int]] = []
        self._open: dict[Hashable, tuple[list[int], float]] = {}
        self._last: dict[int | str, _Write] = {}

    def add(self, step: Step, ties: Sequence[Tie], who: Actor) -> str:
        """Returns the route of the write that it follows: its actor's last, if that was on the same resource."""
        number, actor = step.seq - 1, self._actors.setdefault(who, len(self._actors))
        trace = self._makers.trace(step, ties, actor)
        things = [(tie.producer - 1, tie.text) for tie in ties if not _is_access(tie, step)]
        things += [(seq - 1, "") for seq in trace.makers]
        needs = {*(tie.producer - 1 for tie in ties), *(seq - 1 for seq in (*trace.makers, *trace.accounts))}
        self._graph.needs.append(tuple(needs - {number}))
        listed = any(made not in self.writes and text not in self._seeded for made, text in things)
        unknown = any(each.text not in self._seeded for each in trace.expected)
        self._graph.data_dependence.append(_footing(step, listed, unknown))
        follows = self._follows(step, actor)
        self._sit(step, who.client)
        self._sit(step, actor)
        if step.writes and not is_login(step):
            self._add_write(step, actor, things)
        return follows

    def graph(self) -> PrerequisiteGraph:
        ties = list(self._ties())
        joined = _groups(ties)
        sprawling = {self._mentions[tie] for tie in ties if tie in self._mentions and len(joined[tie[0]]) > _SPRAWL}
        firm = (tie for tie in ties if self._mentions.get(tie) not in sprawling)
        self._graph.scenarios.update(_groups(firm))
        private = self._private_writes()
        for sitting in self._sittings:
            self._chain(sitting, private)
        return self._graph

    def _add_write(self, step: Step, actor: int, things: list[tuple[int, str]]) -> None:
        for thing in dict.fromkeys(things):
            if thing[0] in self.writes:
                self._users[thing].append((step.seq - 1, actor))
                if step.exchange.request.method == "POST" and not self._addresses(step, *thing):
                    self._mentions[thing[0], step.seq - 1] = self.writes[thing[0]].route, step.route
        if step.changes:
            write = _Write(step.seq - 1, step.route, step.path, actor)
            self.writes[write.number] = self._last[actor] = self._last[step.path] = write

    def _addresses(self, step: Step, maker: int, text: str) -> bool:
        """A name that the client chose has no text here. What it names lies below the path of its maker, as a rule."""
        return text in step.path.split("/") if text else step.path.startswith(self.writes[maker].path)

    def _follows(self, step: Step, actor: int) -> str:
        own, here = self._last.get(actor), self._last.get(step.path)
        if own and not _are_related(own, step):
            own = None
        if own and step.changes and own.route == step.route:
            return ""
        if context := tuple(write.number for write in (own, None if step.changes else here) if write):
            self._graph.context[step.seq - 1] = context
        return "" if step.writes else f"after {own.route}" if own else "after no write"

    def _sit(self, step: Step, who: Hashable) -> None:
        sitting, last_seen = self._open.get(who) or ([], 0.0)
        if not sitting or abs(step.exchange.started - last_seen) > _IDLE_SECONDS:
            self._sittings.append(sitting := [])
        sitting.append(step.seq - 1)
        self._open[who] = sitting, step.exchange.started

    def _ties(self) -> Iterator[tuple[int, int]]:
        for (maker, _), users in self._users.items():
            owner = self.writes[maker].actor
            shared = len(users) > _FEW_WRITES and len({actor for _, actor in users}) >= _SHARERS
            tied = [user for user, actor in users if actor == owner or not shared]
            yield from ((maker, user) for user in tied if len(tied) <= _LARGEST)

    def _private_writes(self) -> set[int]:
        """Those whose scenario is one actor's. Needing the others would lead from actor to actor through the tape."""
        private = set(self.writes)
        for number, scenario in self._graph.scenarios.items():
            if number == scenario[0] and len({self.writes[n].actor for n in scenario if n in self.writes}) > 1:
                private.difference_update(scenario)
        return private

    def _chain(self, sitting: list[int], private: set[int]) -> None:
        writes = [number for number in sitting if number in self.writes]
        counts = Counter(self.writes[number].route for number in writes)
        if len(writes) > _FEW_WRITES:
            writes = [
                n for n in writes if n not in self._graph.scenarios and counts[self.writes[n].route] <= _FEW_WRITES
            ]
        background, last = private.intersection(writes), None
        for number in sitting if background else ():
            if last is not None and last not in self._graph.needs[number]:
                self._graph.needs[number] += (last,)
            last = number if number in background else last


def _is_access(tie: Tie, step: Step) -> bool:
    """A token or a cookie lets a request in. It is not what the request acts on."""
    if tie.at.startswith("header.") and not tie.at.startswith("header.if-"):
        return True
    return any(each.kind == "credential" and each.text == tie.text for each in step.exchange.surrogates)


def _footing(step: Step, listed: bool, unknown: bool) -> DataDependence:
    if step.exchange.request.flaw or step.exchange.response.flaw == "withheld":
        return DataDependence.NOT_SENDABLE
    return DataDependence.UNKNOWN_IDS if unknown else DataDependence.LISTED_IDS if listed else DataDependence.OWN_DATA


def _are_related(write: _Write, step: Step) -> bool:
    ours, theirs = f"{write.path.rstrip('/')}/", f"{step.path.rstrip('/')}/"
    nested = len(theirs) > 1 and (ours.startswith(theirs) or theirs.startswith(ours))
    return nested or resource_of_route(write.route) == resource_of_route(step.route)


def _groups(ties: Iterable[tuple[int, int]]) -> dict[int, list[int]]:
    """For each number, all that ties connect it with, in order."""
    tied: defaultdict[int, list[int]] = defaultdict(list)
    for maker, user in ties:
        tied[maker].append(user)
        tied[user].append(maker)
    groups: dict[int, list[int]] = {}
    for first in tied:
        if first not in groups:
            group = sorted(_connected(first, tied))
            groups.update(dict.fromkeys(group, group))
    return groups


def _connected(first: int, tied: dict[int, list[int]]) -> set[int]:
    found, fresh = {first}, [first]
    while fresh:
        new = set(tied[fresh.pop()]) - found
        found |= new
        fresh += new
    return found
