"""Name the consumers that each finding of a replay touches."""

from pathlib import Path

from tapedeck.compare.findings import general_address
from tapedeck.contract.counting import answer_key
from tapedeck.contract.folder import read_contracts
from tapedeck.contract.model import Contract
from tapedeck.contract.routes import RouteFinder
from tapedeck.contract.uses import check_uses, reads
from tapedeck.model.verdict import Finding, Run
from tapedeck.report.value import Effect, Report


def checked_contracts(folder: Path) -> list[Contract]:
    filed = read_contracts(folder)
    for each in filed:
        check_uses(each)
    return [each.contract for each in filed]


def name_consumers(report: Report, run: Run, folder: Path) -> None:
    finders = [(contract, RouteFinder(contract)) for contract in checked_contracts(folder)]
    findings = {finding.id: finding for finding in run.findings}
    for shown in report.findings:
        effects = ((contract.consumer, _effect(findings[shown.id], contract, finder)) for contract, finder in finders)
        shown.consumers = {name: effect for name, effect in effects if effect}


def _effect(finding: Finding, contract: Contract, finder: RouteFinder) -> Effect | None:
    """A consumer is touched if it gets the answer that changed, and reads the field."""
    effect: Effect | None = None
    for result, difference in finding.occurrences:
        route = finder.route(result.case.request)
        if route in contract.routes and answer_key(result.case.response) in contract.routes[route].gets:
            if reads(contract, route, general_address(difference.path)):
                return "touches"
            effect = "unused"
    return effect
