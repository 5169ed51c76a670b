"""Render the results of `tapedeck contract`: the lines of a build or an export, and the report of each check."""

import hashlib
from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import Any

from tapedeck.content.address import generalize_address
from tapedeck.model.phrases import count_of, list_some
from tapedeck.model.verdict import Difference, Tally, exit_code_of
from tapedeck.report.escaping import one_line
from tapedeck.report.wording import describe_change, holdout_notes
from tapedeck.results.contracts import (
    MIN_RELIABLE_SAMPLES,
    STATUS_ADDRESS,
    USES_NOTE,
    CheckedRoute,
    ContractBuildResult,
    ContractCheck,
    ContractExportResult,
    ContractSummary,
    Drift,
    ShapeChange,
)
from tapedeck.results.report import CaseReport, Effect, FindingReport, Report, Summary, Table, TableRow, summary_of

_WORST_FIRST: tuple[Effect, ...] = ("breaks", "unused", "compatible")


def build_lines(result: ContractBuildResult) -> Iterator[str]:
    yield from map(_contract_line, result.contracts)
    if result.withheld:
        yield f"note  not counted: {count_of(result.withheld, 'exchange')} that the sanitizer withheld"
    if result.not_rebuilt:
        yield one_line(f"note  left as they were, since they sent nothing: {list_some(result.not_rebuilt)}")
    yield from (one_line(f"note  {message}") for message in result.uses_errors)
    yield f"note  {USES_NOTE}"


def export_lines(result: ContractExportResult) -> Iterator[str]:
    yield from (f"wrote {file}" for file in result.files)
    if result.left_out:
        yield f"note  left out, since the format cannot say it: {list_some(result.left_out, 12)}"


def contract_report(check: ContractCheck, title: str, target: str, seconds: float) -> Report:
    """Build a report with a case for each consumer and route, and a table of consumers against findings."""
    consumers = list(check.narrowed)
    drifts = [drift for route in check.routes for drift in route.drifts]
    groups = _group_by_change(drifts)
    cases = [_case(seq, route) for seq, route in enumerate(check.routes, 1)] + [
        CaseReport(id=case.id, seq=case.seq, route=case.route, verdict=verdict, differences=(), reason=reason)
        for case, verdict, reason in check.unanswered
    ]
    findings = [_finding(group) for group in groups]
    rows = [_finding_row(consumers, finding, group) for finding, group in zip(findings, groups, strict=True)]
    return Report(
        title=title,
        summary=_summary(cases, target, seconds, check.trouble),
        findings=findings,
        cases=cases,
        table=Table(consumers, [*rows, *_unchecked_rows(consumers, check.routes)]),
        notes=list(_notes(check, drifts)),
    )


def cases_report(cases: list[CaseReport], notes: list[str], title: str, target: str, seconds: float) -> Report:
    """Build the report on a pact or an OpenAPI file. Differences with the same address and wording are one finding."""
    groups: defaultdict[tuple[str, str], dict[str, Difference]] = defaultdict(dict)
    for case in cases:
        for each in case.differences:
            groups[generalize_address(each.path), describe_change(each)].setdefault(case.id, each)
    findings = []
    for key, by_case in groups.items():
        first = next(iter(by_case.values()))
        findings.append(
            FindingReport(
                id=_finding_id(key),
                path=key[0],
                kind=first.kind,
                impact=first.impact,
                cases=list(by_case),
                example=first,
            )
        )
    return Report(title=title, summary=_summary(cases, target, seconds), findings=findings, cases=cases, notes=notes)


def _contract_line(contract: ContractSummary) -> str:
    routes = count_of(len(contract.calls), "route")
    if thin := sum(calls < MIN_RELIABLE_SAMPLES for calls in contract.calls.values()):
        routes += f" ({thin:,} with under {MIN_RELIABLE_SAMPLES} calls)"
    parts = [routes, count_of(contract.response_fields, "field"), count_of(sum(contract.calls.values()), "exchange")]
    if contract.narrowed:
        parts.append("narrowed")
    return one_line(f"{contract.file}   {contract.consumer}: {', '.join(parts)}")


def _summary(cases: Sequence[CaseReport], target: str, seconds: float, trouble: str = "") -> Summary:
    exit_code = exit_code_of({case.verdict for case in cases}, trouble)
    return summary_of(cases, exit_code, target, seconds, Tally(), trouble)


def _group_by_change(drifts: Sequence[Drift]) -> list[list[Drift]]:
    """Group equal changes. Those that break a consumer come first, and then those that occur most often."""
    groups: defaultdict[tuple[object, ...], list[Drift]] = defaultdict(list)
    for drift in sorted(drifts, key=lambda drift: _WORST_FIRST.index(drift.effect)):
        groups[_finding_key(drift.change)].append(drift)
    return sorted(groups.values(), key=lambda group: (_WORST_FIRST.index(group[0].effect), -len(group)))


def _finding_key(change: ShapeChange) -> tuple[object, ...]:
    key = change.address, change.kind, change.breaks, change.before, change.after, change.claim
    return (*key, change.excuse) if change.excuse else key


def _finding_id(key: tuple[object, ...]) -> str:
    return hashlib.sha256(ascii(key).encode()).hexdigest()[:6]


def _case_id(subject: Drift | CheckedRoute) -> str:
    return f"{subject.consumer}: {subject.route}"


def _difference(drifts: Sequence[Drift]) -> Difference:
    change = drifts[0].change
    samples = sum(drift.change.samples for drift in drifts)
    count, total = map(sum, zip(*(drift.change.seen for drift in drifts), strict=True))
    thin = ", which is thin" if samples < MIN_RELIABLE_SAMPLES else ""
    evidence = f"{change.claim} in {count_of(samples, 'sample')}{thin}; now in {count:,} of {total:,}"
    evidence += f"; {change.excuse}" if change.excuse else ""
    sides: dict[str, Any] = {
        name: side for name, side in (("expected", change.before), ("actual", change.after)) if side != "absent"
    }
    return Difference(change.address, change.kind, note=evidence, words=f"{change.before} → {change.after}", **sides)


def _finding(group: Sequence[Drift]) -> FindingReport:
    first = group[0]
    consumers: dict[str, Effect] = {}
    for drift in group:
        consumers.setdefault(drift.consumer, drift.effect)
    return FindingReport(
        id=_finding_id(_finding_key(first.change)),
        path=first.change.address,
        kind=first.change.kind,
        impact="breaking" if first.effect == "breaks" else "additive" if first.change.kind == "added" else "changed",
        cases=list(dict.fromkeys(map(_case_id, group))),
        example=_difference(group),
        place=first.place,
        consumers=consumers,
    )


def _finding_row(consumers: Sequence[str], finding: FindingReport, group: Sequence[Drift]) -> TableRow:
    effects: list[str] = [(finding.consumers or {}).get(name, "") for name in consumers]
    routes = list_some(drift.route for drift in group if drift.route != finding.path)
    return TableRow(effects, f"{finding.path}  {finding.example.words}", routes, finding.example.note)


def _unchecked_rows(consumers: Sequence[str], routes: Sequence[CheckedRoute]) -> Iterator[TableRow]:
    rows: defaultdict[tuple[str, str], set[str]] = defaultdict(set)
    for checked in routes:
        if not checked.calls:
            rows[checked.route, ""].add(checked.consumer)
        elif checked.unchecked:
            parts = (f"status {key}" if address == STATUS_ADDRESS else address for key, address in checked.unchecked)
            rows[list_some(parts, 8), checked.route].add(checked.consumer)
    for (subject, route), affected in rows.items():
        yield TableRow(["unchecked" if name in affected else "" for name in consumers], subject, route)


def _case(seq: int, checked: CheckedRoute) -> CaseReport:
    breaking = [drift for drift in checked.drifts if drift.effect == "breaks"]
    reason = ""
    if not checked.in_contract:
        reason = "the contract does not have this route"
    elif not checked.calls:
        reason = "unchecked: the traffic did not reach it"
    return CaseReport(
        id=_case_id(checked),
        seq=seq,
        route=checked.route,
        verdict="skipped" if reason else "fail" if breaking else "pass",
        differences=tuple(_difference([drift]) for drift in breaking),
        reason=reason,
        place=breaking[0].place if breaking else "",
    )


def _notes(check: ContractCheck, drifts: Sequence[Drift]) -> Iterator[str]:
    yield from holdout_notes(check.closed, ())
    if check.without_contract:
        names = list_some((name for name, _ in check.without_contract.most_common()), 8)
        yield f"{count_of(check.without_contract.total(), 'exchange')} came from consumers without a contract: {names}"
    broken = {drift.consumer for drift in drifts if drift.effect == "breaks" and drift.change.address != STATUS_ADDRESS}
    if read_all := [name for name, narrowed in check.narrowed.items() if name in broken and not narrowed]:
        yield f'{list_some(read_all)}: taken to read every field that it received; "uses" in the contract narrows that'
