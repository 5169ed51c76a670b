"""What the checks against a contract, a pact and an OpenAPI file share of their reports."""

import hashlib
from collections import defaultdict
from collections.abc import Sequence

from tapedeck.content.address import generalize_address
from tapedeck.model.verdict import Difference, Tally
from tapedeck.report.wording import describe_change
from tapedeck.results.report import CaseReport, FindingReport, Report, Summary, summary_of


def plain_report(title: str, target: str, seconds: float, cases: list[CaseReport], notes: list[str]) -> Report:
    """Differences that read alike make one finding."""
    groups: defaultdict[tuple[str, str], dict[str, Difference]] = defaultdict(dict)
    for case in cases:
        for each in case.differences:
            groups[generalize_address(each.path), describe_change(each)].setdefault(case.id, each)
    findings = []
    for identity, by_case in groups.items():
        first = next(iter(by_case.values()))
        findings.append(
            FindingReport(
                id=finding_id(identity),
                path=identity[0],
                kind=first.kind,
                impact=first.impact,
                cases=list(by_case),
                example=first,
            )
        )
    return Report(title=title, summary=summary(cases, target, seconds), findings=findings, cases=cases, notes=notes)


def summary(cases: Sequence[CaseReport], target: str, seconds: float, trouble: str = "") -> Summary:
    verdicts = {case.verdict for case in cases}
    code = (
        3 if trouble or "error" in verdicts else 1 if verdicts & {"fail", "blocked"} else 0 if "pass" in verdicts else 2
    )
    return summary_of(cases, code, target, seconds, Tally(), trouble)


def finding_id(identity: tuple[object, ...]) -> str:
    return hashlib.sha256(ascii(identity).encode()).hexdigest()[:6]
