"""Find the consumers that a change affects, by checking their contracts against newer tapes or a replay."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import chain
from pathlib import Path

from tapedeck.checks.contract.consumers import declared_consumer, identify_consumer, user_agent_product
from tapedeck.checks.contract.drift import RouteComparison, TapeEvidence, excused
from tapedeck.checks.contract.model import Contract, RouteProfile
from tapedeck.checks.contract.route_profile import has_response
from tapedeck.checks.contract.routes import RouteFinder, response_key
from tapedeck.checks.contract.storage import ContractFile, read_contracts
from tapedeck.checks.contract.used_fields import check_uses, consumer_reads
from tapedeck.content.address import generalize_address
from tapedeck.effects.observer import PassOptions
from tapedeck.errors import UsageError
from tapedeck.model.exchange import Sanitized
from tapedeck.model.progress import Progress, Work
from tapedeck.model.rules import HeaderChoice
from tapedeck.model.settings import ReplaySettings
from tapedeck.model.suite import Case, Splits, Suite
from tapedeck.model.verdict import Finding, Run
from tapedeck.redact.sanitizer import case_to_exchange
from tapedeck.replay.adapt_suite import adapt_suite, secrets_for
from tapedeck.replay.selection import CaseSelection, asking_only, cases_to_send
from tapedeck.replay.single_pass import check_before_sending, send_pass
from tapedeck.results.contracts import CheckedRoute, ContractCheck, Drift, ShapeChange, UnansweredCase
from tapedeck.results.report import Effect, Report
from tapedeck.storage.tape.file import Tape

_WITHHELD = "(withheld by the sanitizer)"
_BASELINE_TOO = "the baseline shows it too, on the data that the suite was calibrated on"


def check_against_tapes(
    selected: Sequence[ContractFile], all_files: Sequence[ContractFile], tapes: Sequence[Tape], headers: HeaderChoice
) -> Work[ContractCheck]:
    """Check the selected contracts. The others are needed so that their traffic is not taken for another's."""
    checks = {file.contract.consumer: _ConsumerCheck(file, headers) for file in selected}
    names = {file.contract.consumer for file in all_files}
    consumer_headers = list(dict.fromkeys(file.contract.consumer_header for file in all_files))
    without_contract: Counter[str] = Counter()
    for number, exchange in enumerate(chain.from_iterable(tapes), 1):
        header = next((name for name in consumer_headers if declared_consumer(exchange.request, name)), "")
        name = identify_consumer(exchange, header, names) if has_response(exchange) else _WITHHELD
        if name in checks:
            checks[name].add(exchange)
        elif name not in names:
            without_contract[name] += 1
        yield Progress("checking", number)
    routes = [route for check in checks.values() for route in check.results(is_tape=True)]
    return ContractCheck(_narrowed(selected), routes, without_contract)


def check_against_replay(
    selected: Sequence[ContractFile],
    all_files: Sequence[ContractFile],
    suite: Suite,
    settings: ReplaySettings,
    split: Splits,
) -> Work[ContractCheck]:
    """Replay the cases that test the selected contracts, and check the responses."""
    suite = adapt_suite(suite, settings.adaptations)
    headers, selection = settings.comparison.headers, CaseSelection(split=split)
    checks = [_ConsumerCheck(file, headers) for file in selected]
    judged = selection.judged(suite)
    unchanged = _cases_matching_a_contract(all_files, judged, headers)
    comparisons: defaultdict[str, list[RouteComparison]] = defaultdict(list)
    for check in checks:
        for route, cases in check.choose_cases(judged).items():
            check.ignore_compatible_changes(route, [case for case in cases if case.id in unchanged])
            check.note_baseline_data(route, cases, suite)
            for case in cases:
                comparisons[case.id].append(check.comparisons[route])
    unanswered, trouble = (yield from _replay_into(comparisons, suite, settings)) if comparisons else ([], "")
    routes = [route for check in checks for route in check.results(is_tape=False)]
    return ContractCheck(_narrowed(selected), routes, Counter(), unanswered, trouble, selection.closed(suite))


def read_valid_contracts(folder: Path) -> list[Contract]:
    """Read the contracts in a folder, and refuse any whose `uses` names an unknown route or field."""
    files = read_contracts(folder)
    for file in files:
        check_uses(file)
    return [file.contract for file in files]


def add_affected_consumers(report: Report, run: Run, folder: Path) -> None:
    """Name the consumers that each finding in the report of a replay touches."""
    finders = [(contract, RouteFinder(contract)) for contract in read_valid_contracts(folder)]
    findings = {finding.id: finding for finding in run.findings}
    for reported in report.findings:
        finding = findings[reported.id]
        effects = ((contract.consumer, _finding_effect(finding, contract, finder)) for contract, finder in finders)
        reported.consumers = {name: effect for name, effect in effects if effect}


class _ConsumerCheck:
    """Compares one consumer's contract with newer traffic."""

    def __init__(self, file: ContractFile, headers: HeaderChoice) -> None:
        check_uses(file)
        self._file, self._contract, self._headers = file, file.contract, headers
        self._finder = RouteFinder(self._contract)
        self._new_routes: Counter[str] = Counter()
        self._ignored: set[tuple[str, ...]] = set()
        self._in_baseline: set[tuple[str, ...]] = set()
        self.comparisons = {name: RouteComparison(route, headers) for name, route in self._contract.routes.items()}

    def add(self, exchange: Sanitized) -> None:
        route = self._finder.route(exchange.request)
        if route in self.comparisons:
            self.comparisons[route].add(exchange)
        else:
            self._new_routes[route] += 1

    def choose_cases(self, cases: Iterable[Case]) -> dict[str, list[Case]]:
        """Choose the cases that test this contract, by route."""
        by_route: defaultdict[str, list[Case]] = defaultdict(list)
        for case in cases:
            if not case.skip and (route := self._finder.route(case.request)) in self.comparisons:
                by_route[route].append(case)
        return {route: self._choose_on_route(route, candidates) for route, candidates in by_route.items()}

    def ignore_compatible_changes(self, route: str, cases: Iterable[Case]) -> None:
        """Do not report the compatible changes that the goldens of these cases already show."""
        changes = _compare_goldens(self._contract.routes[route], cases, self._headers).response_changes()
        self._ignored |= {_change_key(route, change) for _, change in changes if not change.breaks}

    def note_baseline_data(self, route: str, cases: Sequence[Case], suite: Suite) -> None:
        """Record the changes that calibrated goldens already show, except accepted ones, so that they can be excused.

        A suite without `tapes` does not say what was accepted, so nothing is recorded for it.
        """
        baseline = [case for case in cases if case.calibrated and suite.tapes]
        accepted = {each.path.rpartition(".")[2] for each in suite.accepted}
        changes = _compare_goldens(self._contract.routes[route], baseline, self._headers).response_changes()
        self._in_baseline |= {
            _change_key(route, each) for _, each in changes if each.address.rpartition(".")[2] not in accepted
        }

    def results(self, *, is_tape: bool) -> Iterator[CheckedRoute]:
        """Yield the result of each route. A tape also shows what the consumer has started to send."""
        name = self._contract.consumer
        evidence = TapeEvidence(self._contract, self.comparisons.values()) if is_tape else None
        for route, comparison in self.comparisons.items():
            drifts = list(self._drifts(route, evidence))
            unchecked = [(key, address) for key, address in comparison.unchecked() if self._reads(route, address)]
            yield CheckedRoute(name, route, comparison.new.calls, drifts, unchecked)
        old_calls = sum(route.calls for route in self._contract.routes.values())
        total = sum(comparison.new.calls for comparison in self.comparisons.values()) + self._new_routes.total()
        for route, calls in self._new_routes.items():
            seen = calls, total
            change = ShapeChange(route, "added", False, "not called", "called", "never called", old_calls, seen)
            drift = Drift(name, route, change, "compatible", self._file.place("routes"))
            yield CheckedRoute(name, route, calls, [drift], in_contract=False)

    def _reads(self, route: str, address: str) -> bool:
        return consumer_reads(self._contract, route, address)

    def _choose_on_route(self, route: str, cases: list[Case]) -> list[Case]:
        """Choose the consumer's own cases, and those of others whose goldens keep the contract.

        Reduction keeps one case for many consumers, which is why the cases of others count. If there is no such case,
        the goldens themselves have drifted, and any case is used whose request has no new parameter or field.
        """
        contract, preferred, fallback = self._contract, [], []
        for case in cases:
            golden = _compare_goldens(contract.routes[route], [case], self._headers)
            sender = declared_consumer(case.request, contract.consumer_header) or user_agent_product(case.request)
            breaking = (change.address for _, change in golden.response_changes() if change.breaks)
            added = (change.address for change in golden.request_changes() if change.kind == "added")
            if sender == contract.consumer or not any(self._reads(route, address) for address in breaking):
                preferred.append(case)
            elif all(address.startswith("header") for address in added):
                fallback.append(case)
        return preferred or fallback

    def _drifts(self, route: str, tape: TapeEvidence | None) -> Iterator[Drift]:
        name, comparison, place = self._contract.consumer, self.comparisons[route], self._file.place
        for key, change in comparison.response_changes():
            effect: Effect = "compatible"
            if change.breaks and change.may_be_data:
                in_baseline = _change_key(route, change) in self._in_baseline
                why = tape.excuse(change) if tape else _BASELINE_TOO if in_baseline else ""
                change = excused(change, why) if why else change
            if change.breaks:
                effect = "breaks" if self._reads(route, change.address) else "unused"
            elif _change_key(route, change) in self._ignored:
                continue
            keys = (route, key, change.address) if key else (route,)
            yield Drift(name, route, change, effect, place("routes", *keys))
        if tape:
            for change in comparison.request_changes():
                in_request = change._replace(address=f"request {change.address}")
                yield Drift(name, route, in_request, "compatible", place("routes", route))


def _replay_into(
    comparisons: Mapping[str, list[RouteComparison]], suite: Suite, settings: ReplaySettings
) -> Work[tuple[list[UnansweredCase], str]]:
    """Add each case's live response to its comparisons. Return the unanswered cases, and why the run ended early."""
    compared = [case for case in suite.cases if case.id in comparisons]
    cases = [asking_only(case, ()) for case in cases_to_send(suite, compared, settings.schedule)]
    secrets = secrets_for(suite, settings)
    check_before_sending(cases, settings, secrets)
    result = yield from send_pass(suite, cases, settings, secrets, "replaying", PassOptions())
    if result.stopped_after and result.silence:
        raise UsageError(*result.silence)
    unanswered = []
    for case, answer in zip(cases, result.answers, strict=True):
        if isinstance(answer, Sanitized):
            for comparison in comparisons.get(case.id, ()):
                comparison.add(answer, response_key(case.response))
        elif case.id in comparisons or answer.verdict == "error":
            unanswered.append((case, answer.verdict, answer.reason))
    return unanswered, result.trouble


def _narrowed(files: Sequence[ContractFile]) -> dict[str, bool]:
    return {file.contract.consumer: bool(file.contract.uses) for file in files}


def _change_key(route: str, change: ShapeChange) -> tuple[str, ...]:
    return route, change.address, change.kind, change.after


def _cases_matching_a_contract(files: Sequence[ContractFile], cases: Sequence[Case], headers: HeaderChoice) -> set[str]:
    """Find the ids of the cases whose golden shows no change against at least one contract."""
    matching: set[str] = set()
    for file in files:
        finder = RouteFinder(file.contract)
        for case in cases:
            if case.id in matching:
                continue
            route = file.contract.routes.get(finder.route(case.request))
            if route and not any(_compare_goldens(route, [case], headers).response_changes()):
                matching.add(case.id)
    return matching


def _compare_goldens(route: RouteProfile, cases: Iterable[Case], headers: HeaderChoice) -> RouteComparison:
    comparison = RouteComparison(route, headers)
    for case in cases:
        comparison.add(case_to_exchange(case))
    return comparison


def _finding_effect(finding: Finding, contract: Contract, finder: RouteFinder) -> Effect | None:
    """`touches` if the consumer gets the changed response and reads the field, `unused` if it only gets it."""
    effect: Effect | None = None
    for result, difference in finding.occurrences:
        route = finder.route(result.source.request)
        if route in contract.routes and response_key(result.source.response) in contract.routes[route].responses:
            if consumer_reads(contract, route, generalize_address(difference.path)):
                return "touches"
            effect = "unused"
    return effect
