"""Render the results of `tapedeck contract`: the lines of a build or an export, and the report of each check."""

import hashlib
from collections import defaultdict
from collections.abc import Iterator, Sequence

from msgspec import UNSET

from tapedeck.content.address import generalize_address
from tapedeck.model.phrases import count_of, list_some
from tapedeck.model.verdict import Difference, Impact, Tally, Verdict, exit_code_of
from tapedeck.report.text.escaping import one_line
from tapedeck.report.text.wording import describe_change, holdout_notes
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
_ABSENT = "absent"  # a side of a change that has no value
_ID_DIGITS = 6  # short enough to type
# These keep a list of names to about one line.
_MOST_LEFT_OUT = 12
_MOST_NAMES = 8


def build_lines(result: ContractBuildResult) -> Iterator[str]:
    for contract in result.contracts:
        yield _contract_line(contract)
    if result.withheld:
        yield f"note  not counted: {count_of(result.withheld, 'exchange')} that the sanitizer withheld"
    if result.not_rebuilt:
        yield one_line(f"note  left as they were, since they sent nothing: {list_some(result.not_rebuilt)}")
    for message in result.uses_errors:
        yield one_line(f"note  {message}")
    yield f"note  {USES_NOTE}"


def export_lines(result: ContractExportResult) -> Iterator[str]:
    for file in result.files:
        yield f"wrote {file}"
    if result.left_out:
        yield f"note  left out, since the format cannot say it: {list_some(result.left_out, _MOST_LEFT_OUT)}"


def contract_report(check: ContractCheck, title: str, target: str, seconds: float) -> Report:
    """Build a report with a case for each consumer and route, and a table of consumers against findings."""
    consumers = list(check.narrowed)
    drifts = []
    cases = []
    for seq, route in enumerate(check.routes, 1):
        drifts += route.drifts
        cases.append(_case(seq, route))
    for case, verdict, reason in check.unanswered:
        cases.append(
            CaseReport(id=case.id, seq=case.seq, route=case.route, verdict=verdict, differences=(), reason=reason)
        )
    findings = []
    rows = []
    for group in _group_by_change(drifts):
        finding = _finding(group)
        findings.append(finding)
        rows.append(_finding_row(consumers, finding, group))
    rows += _unchecked_rows(consumers, check.routes)
    return Report(
        title=title,
        summary=_summary(cases, target, seconds, check.trouble),
        findings=findings,
        cases=cases,
        table=Table(consumers, rows),
        notes=list(_notes(check, drifts)),
    )


def cases_report(cases: list[CaseReport], notes: list[str], title: str, target: str, seconds: float) -> Report:
    """Build the report on a pact or an OpenAPI file. Differences with the same address and wording are one finding."""
    groups: defaultdict[tuple[str, str], dict[str, Difference]] = defaultdict(dict)
    for case in cases:
        for difference in case.differences:
            key = generalize_address(difference.path), describe_change(difference)
            groups[key].setdefault(case.id, difference)
    findings = []
    for (path, change), by_case in groups.items():
        first = next(iter(by_case.values()))
        findings.append(
            FindingReport(
                id=_finding_id((path, change)),
                path=path,
                kind=first.kind,
                impact=first.impact,
                cases=list(by_case),
                example=first,
            )
        )
    return Report(title=title, summary=_summary(cases, target, seconds), findings=findings, cases=cases, notes=notes)


def _contract_line(contract: ContractSummary) -> str:
    routes = count_of(len(contract.calls), "route")
    thin = sum(calls < MIN_RELIABLE_SAMPLES for calls in contract.calls.values())
    if thin:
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
    return hashlib.sha256(ascii(key).encode()).hexdigest()[:_ID_DIGITS]


def _case_id(subject: Drift | CheckedRoute) -> str:
    return f"{subject.consumer}: {subject.route}"


def _difference(drifts: Sequence[Drift]) -> Difference:
    change = drifts[0].change
    return Difference(
        change.address,
        change.kind,
        expected=UNSET if change.before == _ABSENT else change.before,
        actual=UNSET if change.after == _ABSENT else change.after,
        note=_evidence(drifts),
        words=f"{change.before} → {change.after}",
    )


def _evidence(drifts: Sequence[Drift]) -> str:
    """What the contract saw and what the newer traffic shows, summed over the drifts of one change."""
    samples = count = total = 0
    for drift in drifts:
        seen, out_of = drift.change.seen
        samples += drift.change.samples
        count += seen
        total += out_of
    change = drifts[0].change
    evidence = f"{change.claim} in {count_of(samples, 'sample')}"
    if samples < MIN_RELIABLE_SAMPLES:
        evidence += ", which is thin"
    evidence += f"; now in {count:,} of {total:,}"
    if change.excuse:
        evidence += f"; {change.excuse}"
    return evidence


def _impact(drift: Drift) -> Impact:
    if drift.effect == "breaks":
        return "breaking"
    if drift.change.kind == "added":
        return "additive"
    return "changed"


def _finding(group: Sequence[Drift]) -> FindingReport:
    first = group[0]
    consumers: dict[str, Effect] = {}
    for drift in group:
        consumers.setdefault(drift.consumer, drift.effect)
    return FindingReport(
        id=_finding_id(_finding_key(first.change)),
        path=first.change.address,
        kind=first.change.kind,
        impact=_impact(first),
        cases=list(dict.fromkeys(_case_id(drift) for drift in group)),
        example=_difference(group),
        place=first.place,
        consumers=consumers,
    )


def _finding_row(consumers: Sequence[str], finding: FindingReport, group: Sequence[Drift]) -> TableRow:
    by_consumer = finding.consumers or {}
    effects: list[str] = [by_consumer.get(name, "") for name in consumers]
    routes = list_some(drift.route for drift in group if drift.route != finding.path)
    return TableRow(effects, f"{finding.path}  {finding.example.words}", routes, finding.example.note)


def _unchecked_rows(consumers: Sequence[str], routes: Sequence[CheckedRoute]) -> Iterator[TableRow]:
    rows: defaultdict[tuple[str, str], set[str]] = defaultdict(set)
    for checked in routes:
        if not checked.calls:
            rows[checked.route, ""].add(checked.consumer)
        elif checked.unchecked:
            rows[_list_unchecked(checked), checked.route].add(checked.consumer)
    for (subject, route), affected in rows.items():
        effects = ["unchecked" if name in affected else "" for name in consumers]
        yield TableRow(effects, subject, route)


def _list_unchecked(checked: CheckedRoute) -> str:
    names = []
    for response_key, address in checked.unchecked:
        names.append(f"status {response_key}" if address == STATUS_ADDRESS else address)
    return list_some(names, _MOST_NAMES)


def _case(seq: int, checked: CheckedRoute) -> CaseReport:
    breaking = [drift for drift in checked.drifts if drift.effect == "breaks"]
    verdict: Verdict = "fail" if breaking else "pass"
    reason = ""
    if not checked.in_contract:
        verdict = "skipped"
        reason = "the contract does not have this route"
    elif not checked.calls:
        verdict = "skipped"
        reason = "unchecked: the traffic did not reach it"
    return CaseReport(
        id=_case_id(checked),
        seq=seq,
        route=checked.route,
        verdict=verdict,
        differences=tuple(_difference([drift]) for drift in breaking),
        reason=reason,
        place=breaking[0].place if breaking else "",
    )


def _notes(check: ContractCheck, drifts: Sequence[Drift]) -> Iterator[str]:
    yield from holdout_notes(check.closed, ())
    if check.without_contract:
        busiest_first = [name for name, _ in check.without_contract.most_common()]
        names = list_some(busiest_first, _MOST_NAMES)
        yield f"{count_of(check.without_contract.total(), 'exchange')} came from consumers without a contract: {names}"
    broken_by_a_field = set()
    for drift in drifts:
        if drift.effect == "breaks" and drift.change.address != STATUS_ADDRESS:
            broken_by_a_field.add(drift.consumer)
    read_all = []
    for consumer, is_narrowed in check.narrowed.items():
        if consumer in broken_by_a_field and not is_narrowed:
            read_all.append(consumer)
    if read_all:
        yield f'{list_some(read_all)}: taken to read every field that it received; "uses" in the contract narrows that'
