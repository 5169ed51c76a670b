"""Check contracts against newer tapes, or against the answers of a replay."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from itertools import chain
from typing import NamedTuple

from tapedeck.contract.consumers import agent_of, consumer_of, declared
from tapedeck.contract.counting import answer_key, has_answer
from tapedeck.contract.drift import Change
from tapedeck.contract.folder import Filed
from tapedeck.contract.judge import RouteJudge
from tapedeck.contract.model import Contract
from tapedeck.contract.routes import RouteFinder
from tapedeck.contract.uses import check_uses, reads
from tapedeck.model.events import Progress, Work
from tapedeck.model.exchange import Sanitized
from tapedeck.model.rules import Settings
from tapedeck.model.suite import Case, Splits, Suite
from tapedeck.replay.access import Access
from tapedeck.replay.play import check_allowed, play
from tapedeck.replay.selection import Selection, to_send
from tapedeck.replay.sender import Unanswered
from tapedeck.tape.reader import Tape

_WITHHELD = "(withheld by the sanitizer)"


class Consumer:
    """One contract, and the newer traffic that speaks for it."""

    def __init__(self, filed: Filed, settings: Settings) -> None:
        check_uses(filed)
        self.filed, self.contract = filed, filed.contract
        self.finder = RouteFinder(self.contract)
        self.judges = {name: RouteJudge(route, settings.headers) for name, route in self.contract.routes.items()}
        self.new_routes: Counter[str] = Counter()
        self.old_news: set[tuple[str, ...]] = set()
        """The `gist` of each compatible change that another consumer's cases show on the old build already."""


class Checked(NamedTuple):
    consumers: list[Consumer]
    own_requests: bool
    """The consumers sent the requests themselves, so what is new in those is theirs."""
    strangers: Counter[str]
    """How many exchanges came from each consumer that has no contract."""
    unanswered: Sequence[tuple[Case, Unanswered]] = ()
    trouble: str = ""
    closed: int = 0
    """How many cases the closed holdout kept from speaking."""


def check_tapes(
    filed: Sequence[Filed], everyone: Sequence[Filed], tapes: Sequence[Tape], settings: Settings
) -> Work[Checked]:
    """`everyone` also has the contracts that are not checked, whose traffic must not be taken for another's."""
    consumers = {each.contract.consumer: Consumer(each, settings) for each in filed}
    names = {each.contract.consumer for each in everyone}
    headers = list(dict.fromkeys(each.contract.consumer_header for each in everyone))
    strangers: Counter[str] = Counter()
    for number, exchange in enumerate(chain.from_iterable(tapes), 1):
        header = next((name for name in headers if declared(exchange.request, name)), "")
        name = consumer_of(exchange, header, names) if has_answer(exchange) else _WITHHELD
        if consumer := consumers.get(name):
            route = consumer.finder.route(exchange.request)
            if route in consumer.judges:
                consumer.judges[route].add(exchange)
            else:
                consumer.new_routes[route] += 1
        elif name not in names:
            strangers[name] += 1
        yield Progress("checking", number)
    return Checked(list(consumers.values()), True, strangers)


def check_replay(
    filed: Sequence[Filed], everyone: Sequence[Filed], suite: Suite, settings: Settings, split: Splits
) -> Work[Checked]:
    consumers, selection = [Consumer(each, settings) for each in filed], Selection(split=split)
    judged, closed = [case for case in selection.judged(suite) if not case.probe], selection.closed(suite)
    judges: defaultdict[str, list[RouteJudge]] = defaultdict(list)
    known = _known_to_a_contract(everyone, judged, settings)
    for consumer in consumers:
        for route, cases in speakers(consumer, judged, settings).items():
            for case in cases:
                judges[case.id].append(consumer.judges[route])
            golden = _of_goldens(consumer.contract, route, (case for case in cases if case.id in known), settings)
            consumer.old_news |= {gist(route, change) for _, change in golden.got() if not change.breaks}
    if not judges:
        return Checked(consumers, False, Counter(), closed=closed)
    cases = to_send(suite, [case for case in suite.cases if case.id in judges], settings)
    access = Access(suite, settings=settings)
    check_allowed(cases, settings, access)
    played = yield from play(suite, cases, settings, access, "replaying")
    unanswered = []
    for case, answer in zip(cases, played.answers, strict=True):
        if isinstance(answer, Sanitized):
            for judge in judges.get(case.id, ()):
                judge.add(answer, answer_key(case.response))
        elif case.id in judges or answer.verdict == "error":
            unanswered.append((case, answer))
    return Checked(consumers, False, Counter(), unanswered, played.trouble, closed)


def gist(route: str, change: Change) -> tuple[str, ...]:
    return route, change.address, change.kind, change.after


def _known_to_a_contract(everyone: Sequence[Filed], cases: Sequence[Case], settings: Settings) -> set[str]:
    """The cases whose golden is nothing new to some consumer."""
    known: set[str] = set()
    for contract in (each.contract for each in everyone):
        finder = RouteFinder(contract)
        for case in cases:
            unknown = case.id not in known and (route := finder.route(case.request)) in contract.routes
            if unknown and not any(_of_goldens(contract, route, [case], settings).got()):
                known.add(case.id)
    return known


def _of_goldens(contract: Contract, route: str, cases: Iterable[Case], settings: Settings) -> RouteJudge:
    judge = RouteJudge(contract.routes[route], settings.headers)
    for case in cases:
        judge.add(Sanitized(origin="", request=case.request, response=case.response, started=0, ended=0))
    return judge


def speakers(consumer: Consumer, cases: Iterable[Case], settings: Settings) -> dict[str, list[Case]]:
    """The cases that speak for a consumer, by route.

    Reduction keeps one case for many consumers, so a case of another's serves too if its golden keeps the contract.
    Where there is no such case, the goldens themselves have drifted, and any that asks nothing new serves.
    """
    on_route: defaultdict[str, list[Case]] = defaultdict(list)
    for case in cases:
        if not case.skip and (route := consumer.finder.route(case.request)) in consumer.judges:
            on_route[route].append(case)
    return {route: _speakers(consumer.contract, route, found, settings) for route, found in on_route.items()}


def _speakers(contract: Contract, route: str, cases: list[Case], settings: Settings) -> list[Case]:
    fitting, alike = [], []
    for case in cases:
        golden = _of_goldens(contract, route, [case], settings)
        own = (declared(case.request, contract.consumer_header) or agent_of(case.request)) == contract.consumer
        if own or not any(change.breaks and reads(contract, route, change.address) for _, change in golden.got()):
            fitting.append(case)
        elif not any(change.kind == "added" and not change.address.startswith("header") for change in golden.sent()):
            alike.append(case)
    return fitting or alike
