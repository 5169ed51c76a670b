"""Find the consumers that a change affects, by checking their contracts against newer tapes or a replay."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from itertools import chain
from pathlib import Path
from typing import NamedTuple

from tapedeck.content.address import generalize_address
from tapedeck.contract.consumers import declared_consumer, identify_consumer, user_agent_product
from tapedeck.contract.drift import RouteComparison, ShapeChange
from tapedeck.contract.model import Contract
from tapedeck.contract.profile import has_response, response_key
from tapedeck.contract.routes import RouteFinder
from tapedeck.contract.storage import ContractFile, read_contracts
from tapedeck.contract.used_fields import check_uses, consumer_reads
from tapedeck.credentials.run_secrets import RunSecrets
from tapedeck.model.exchange import Sanitized
from tapedeck.model.progress import Progress, Work
from tapedeck.model.rules import HeaderChoice
from tapedeck.model.settings import ReplaySettings
from tapedeck.model.suite import Case, Splits, Suite
from tapedeck.model.verdict import Finding, Run
from tapedeck.redact.sanitizer import case_to_exchange
from tapedeck.replay.selection import CaseSelection, cases_to_send
from tapedeck.replay.sender import Unanswered
from tapedeck.replay.single_pass import check_before_sending, send_pass
from tapedeck.results.report import Effect, Report
from tapedeck.tape.file import Tape

_WITHHELD = "(withheld by the sanitizer)"


class ConsumerCheck:
    """One contract, and the newer traffic that speaks for it."""

    def __init__(self, filed: ContractFile, headers: HeaderChoice) -> None:
        check_uses(filed)
        self.filed, self.contract = filed, filed.contract
        self.finder = RouteFinder(self.contract)
        self.judges = {name: RouteComparison(route, headers) for name, route in self.contract.routes.items()}
        self.new_routes: Counter[str] = Counter()
        self.known_changes: set[tuple[str, ...]] = set()
        """The `gist` of each compatible change that another consumer's cases show on the old build already."""


class ContractCheckResult(NamedTuple):
    consumers: list[ConsumerCheck]
    own_requests: bool
    """The consumers sent the requests themselves, so what is new in those is theirs."""
    without_contract: Counter[str]
    """How many exchanges came from each consumer that has no contract."""
    unanswered: Sequence[tuple[Case, Unanswered]] = ()
    trouble: str = ""
    closed: int = 0
    """How many cases the closed holdout kept from speaking."""


def check_against_tapes(
    filed: Sequence[ContractFile], everyone: Sequence[ContractFile], tapes: Sequence[Tape], headers: HeaderChoice
) -> Work[ContractCheckResult]:
    """`everyone` also has the contracts that are not checked, whose traffic must not be taken for another's."""
    consumers = {each.contract.consumer: ConsumerCheck(each, headers) for each in filed}
    names = {each.contract.consumer for each in everyone}
    naming_headers = list(dict.fromkeys(each.contract.consumer_header for each in everyone))
    without_contract: Counter[str] = Counter()
    for number, exchange in enumerate(chain.from_iterable(tapes), 1):
        header = next((name for name in naming_headers if declared_consumer(exchange.request, name)), "")
        name = identify_consumer(exchange, header, names) if has_response(exchange) else _WITHHELD
        if consumer := consumers.get(name):
            route = consumer.finder.route(exchange.request)
            if route in consumer.judges:
                consumer.judges[route].add(exchange)
            else:
                consumer.new_routes[route] += 1
        elif name not in names:
            without_contract[name] += 1
        yield Progress("checking", number)
    return ContractCheckResult(list(consumers.values()), True, without_contract)


def check_against_replay(
    filed: Sequence[ContractFile],
    everyone: Sequence[ContractFile],
    suite: Suite,
    settings: ReplaySettings,
    split: Splits,
) -> Work[ContractCheckResult]:
    headers = settings.comparison.headers
    consumers, selection = [ConsumerCheck(each, headers) for each in filed], CaseSelection(split=split)
    judged, closed = [case for case in selection.judged(suite) if not case.probe], selection.closed(suite)
    judges: defaultdict[str, list[RouteComparison]] = defaultdict(list)
    known = _known_to_a_contract(everyone, judged, headers)
    for consumer in consumers:
        for route, cases in cases_for_consumer(consumer, judged, headers).items():
            for case in cases:
                judges[case.id].append(consumer.judges[route])
            golden = _of_goldens(consumer.contract, route, (case for case in cases if case.id in known), headers)
            consumer.known_changes |= {change_key(route, change) for _, change in golden.got() if not change.breaks}
    if not judges:
        return ContractCheckResult(consumers, False, Counter(), closed=closed)
    cases = cases_to_send(suite, [case for case in suite.cases if case.id in judges], settings.schedule)
    access = RunSecrets(suite, settings=settings.secrets)
    check_before_sending(cases, settings, access)
    played = yield from send_pass(suite, cases, settings, access, "replaying")
    unanswered = []
    for case, answer in zip(cases, played.answers, strict=True):
        if isinstance(answer, Sanitized):
            for judge in judges.get(case.id, ()):
                judge.add(answer, response_key(case.response))
        elif case.id in judges or answer.verdict == "error":
            unanswered.append((case, answer))
    return ContractCheckResult(consumers, False, Counter(), unanswered, played.trouble, closed)


def change_key(route: str, change: ShapeChange) -> tuple[str, ...]:
    return route, change.address, change.kind, change.after


def _known_to_a_contract(everyone: Sequence[ContractFile], cases: Sequence[Case], headers: HeaderChoice) -> set[str]:
    """The cases whose golden is nothing new to some consumer."""
    known: set[str] = set()
    for contract in (each.contract for each in everyone):
        finder = RouteFinder(contract)
        for case in cases:
            unknown = case.id not in known and (route := finder.route(case.request)) in contract.routes
            if unknown and not any(_of_goldens(contract, route, [case], headers).got()):
                known.add(case.id)
    return known


def _of_goldens(contract: Contract, route: str, cases: Iterable[Case], headers: HeaderChoice) -> RouteComparison:
    judge = RouteComparison(contract.routes[route], headers)
    for case in cases:
        judge.add(case_to_exchange(case))
    return judge


def cases_for_consumer(consumer: ConsumerCheck, cases: Iterable[Case], headers: HeaderChoice) -> dict[str, list[Case]]:
    """The cases that speak for a consumer, by route.

    Reduction keeps one case for many consumers, so a case of another's serves too if its golden keeps the contract.
    Where there is no such case, the goldens themselves have drifted, and any that asks nothing new serves.
    """
    on_route: defaultdict[str, list[Case]] = defaultdict(list)
    for case in cases:
        if not case.skip and (route := consumer.finder.route(case.request)) in consumer.judges:
            on_route[route].append(case)
    return {route: _speakers(consumer.contract, route, found, headers) for route, found in on_route.items()}


def _speakers(contract: Contract, route: str, cases: list[Case], headers: HeaderChoice) -> list[Case]:
    fitting, alike = [], []
    for case in cases:
        golden = _of_goldens(contract, route, [case], headers)
        own = (
            declared_consumer(case.request, contract.consumer_header) or user_agent_product(case.request)
        ) == contract.consumer
        if own or not any(
            change.breaks and consumer_reads(contract, route, change.address) for _, change in golden.got()
        ):
            fitting.append(case)
        elif not any(change.kind == "added" and not change.address.startswith("header") for change in golden.sent()):
            alike.append(case)
    return fitting or alike


def read_valid_contracts(folder: Path) -> list[Contract]:
    filed = read_contracts(folder)
    for each in filed:
        check_uses(each)
    return [each.contract for each in filed]


def add_affected_consumers(report: Report, run: Run, folder: Path) -> None:
    finders = [(contract, RouteFinder(contract)) for contract in read_valid_contracts(folder)]
    findings = {finding.id: finding for finding in run.findings}
    for shown in report.findings:
        effects = ((contract.consumer, _effect(findings[shown.id], contract, finder)) for contract, finder in finders)
        shown.consumers = {name: effect for name, effect in effects if effect}


def _effect(finding: Finding, contract: Contract, finder: RouteFinder) -> Effect | None:
    """A consumer is touched if it gets the answer that changed, and reads the field."""
    effect: Effect | None = None
    for result, difference in finding.occurrences:
        route = finder.route(result.case.request)
        if route in contract.routes and response_key(result.case.response) in contract.routes[route].gets:
            if consumer_reads(contract, route, generalize_address(difference.path)):
                return "touches"
            effect = "unused"
    return effect
