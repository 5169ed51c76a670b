"""The JSON report in format 1. The names, order and defaults of these fields decide the bytes of the file."""

from typing import Any, Literal

from msgspec import UNSET, Struct

from tapedeck.model.verdict import Difference, RouteLatency, Shard, Tally
from tapedeck.results.report import (
    NOT_TIMED,
    BandReport,
    CaseReport,
    FindingReport,
    Report,
    Row,
    Summary,
    Table,
    TableRow,
)

VERSION = 1

type StoredVerdict = Literal["pass", "fail", "blocked", "error", "skipped"]
type StoredKind = Literal["value", "type", "added", "removed", "null", "order", "format", "band"]


class StoredTally(Struct):
    exact: int = 0
    noise: int = 0
    band: int = 0
    ignored: int = 0
    assumed: int = 0
    unkeyed: int = 0


class StoredSummary(Struct):
    exit_code: int
    target: str
    seconds: float
    cases: int
    passed: int | None
    failed: int | None
    blocked: int | None
    errors: int | None
    skipped: int | None
    values: StoredTally
    splits: dict[str, dict[StoredVerdict, int]] = {}
    trouble: str = ""


class StoredDifference(Struct, omit_defaults=True):
    path: str
    kind: StoredKind
    expected: Any = UNSET
    actual: Any = UNSET
    note: str = ""
    words: str = ""


class StoredRow(Struct, array_like=True):
    mark: Literal["same", "loose", "changed", "fold"]
    address: str
    golden: str = ""
    live: str = ""


class StoredCaseReport(Struct, omit_defaults=True):
    id: str
    seq: int
    route: str
    verdict: StoredVerdict
    differences: tuple[StoredDifference, ...]
    notices: tuple[StoredDifference, ...] = ()
    reason: str = ""
    status: int = 0
    split: str = ""
    flaky: bool = False
    milliseconds: float = NOT_TIMED
    place: str = ""
    rerun: str = ""
    curl: str = ""
    rows: tuple[StoredRow, ...] = ()
    request: str = ""
    live_status: int = 0
    said: str = ""
    finding_ids: tuple[str, ...] = ()
    follows: str = ""


class StoredFindingReport(Struct, omit_defaults=True):
    id: str
    path: str
    kind: StoredKind
    impact: Literal["breaking", "changed", "additive"]
    cases: list[str]
    example: StoredDifference
    also_at: tuple[str, ...] = ()
    place: str = ""
    consumers: dict[str, Literal["breaks", "touches", "unused", "compatible"]] | None = None
    follows: str = ""


class StoredShard(Struct):
    number: int
    count: int
    digest: str


class StoredBandReport(Struct):
    rule: str
    bounds: str
    values: int
    used: float


class StoredRouteLatency(Struct):
    route: str
    golden_p95_ms: float
    p95_ms: float
    bound_ms: float | None = None


class StoredTableRow(Struct):
    effects: list[str]
    subject: str
    routes: str = ""
    evidence: str = ""


class StoredTable(Struct):
    consumers: list[str]
    rows: list[StoredTableRow]


class StoredReport(Struct, kw_only=True):
    format: int = VERSION
    title: str
    summary: StoredSummary
    findings: list[StoredFindingReport]
    cases: list[StoredCaseReport]
    shard: StoredShard | None = None
    bands: list[StoredBandReport] = []
    unused_rules: list[str] = []
    latency: tuple[StoredRouteLatency, ...] = ()
    table: StoredTable | None = None
    notes: list[str] = []


def store_report(report: Report) -> StoredReport:
    shard, table = report.shard, report.table
    return StoredReport(
        title=report.title,
        summary=_store_summary(report.summary),
        findings=list(map(_store_finding, report.findings)),
        cases=list(map(_store_case, report.cases)),
        shard=StoredShard(number=shard.number, count=shard.count, digest=shard.digest) if shard else None,
        bands=[StoredBandReport(rule=b.rule, bounds=b.bounds, values=b.values, used=b.used) for b in report.bands],
        unused_rules=report.unused_rules,
        latency=tuple(
            StoredRouteLatency(route=r.route, golden_p95_ms=r.golden_p95_ms, p95_ms=r.p95_ms, bound_ms=r.bound_ms)
            for r in report.latency
        ),
        table=_store_table(table) if table else None,
        notes=report.notes,
    )


def restore_report(report: StoredReport) -> Report:
    shard, table = report.shard, report.table
    return Report(
        title=report.title,
        summary=_restore_summary(report.summary),
        findings=list(map(_restore_finding, report.findings)),
        cases=list(map(_restore_case, report.cases)),
        shard=Shard(number=shard.number, count=shard.count, digest=shard.digest) if shard else None,
        bands=[BandReport(rule=b.rule, bounds=b.bounds, values=b.values, used=b.used) for b in report.bands],
        unused_rules=report.unused_rules,
        latency=tuple(
            RouteLatency(route=r.route, golden_p95_ms=r.golden_p95_ms, p95_ms=r.p95_ms, bound_ms=r.bound_ms)
            for r in report.latency
        ),
        table=_restore_table(table) if table else None,
        notes=report.notes,
    )


def _store_summary(summary: Summary) -> StoredSummary:
    t = summary.values
    return StoredSummary(
        exit_code=summary.exit_code,
        target=summary.target,
        seconds=summary.seconds,
        cases=summary.cases,
        passed=summary.passed,
        failed=summary.failed,
        blocked=summary.blocked,
        errors=summary.errors,
        skipped=summary.skipped,
        values=StoredTally(
            exact=t.exact, noise=t.noise, band=t.band, ignored=t.ignored, assumed=t.assumed, unkeyed=t.unkeyed
        ),
        splits=summary.splits,
        trouble=summary.trouble,
    )


def _store_case(case: CaseReport) -> StoredCaseReport:
    return StoredCaseReport(
        id=case.id,
        seq=case.seq,
        route=case.route,
        verdict=case.verdict,
        differences=tuple(map(_store_difference, case.differences)),
        notices=tuple(map(_store_difference, case.notices)),
        reason=case.reason,
        status=case.status,
        split=case.split,
        flaky=case.flaky,
        milliseconds=case.milliseconds,
        place=case.place,
        rerun=case.rerun,
        curl=case.curl,
        request=case.request,
        live_status=case.live_status,
        said=case.said,
        finding_ids=case.finding_ids,
        follows=case.follows,
        rows=tuple(StoredRow(mark=r.mark, address=r.address, golden=r.golden, live=r.live) for r in case.rows),
    )


def _store_finding(finding: FindingReport) -> StoredFindingReport:
    return StoredFindingReport(
        id=finding.id,
        path=finding.path,
        kind=finding.kind,
        impact=finding.impact,
        cases=finding.cases,
        example=_store_difference(finding.example),
        also_at=finding.also_at,
        place=finding.place,
        consumers=finding.consumers,
        follows=finding.follows,
    )


def _store_difference(d: Difference) -> StoredDifference:
    return StoredDifference(path=d.path, kind=d.kind, expected=d.expected, actual=d.actual, note=d.note, words=d.words)


def _store_table(table: Table) -> StoredTable:
    rows = [
        StoredTableRow(effects=r.effects, subject=r.subject, routes=r.routes, evidence=r.evidence) for r in table.rows
    ]
    return StoredTable(consumers=table.consumers, rows=rows)


def _restore_summary(summary: StoredSummary) -> Summary:
    t = summary.values
    return Summary(
        exit_code=summary.exit_code,
        target=summary.target,
        seconds=summary.seconds,
        cases=summary.cases,
        passed=summary.passed,
        failed=summary.failed,
        blocked=summary.blocked,
        errors=summary.errors,
        skipped=summary.skipped,
        values=Tally(
            exact=t.exact, noise=t.noise, band=t.band, ignored=t.ignored, assumed=t.assumed, unkeyed=t.unkeyed
        ),
        splits=summary.splits,
        trouble=summary.trouble,
    )


def _restore_case(case: StoredCaseReport) -> CaseReport:
    return CaseReport(
        id=case.id,
        seq=case.seq,
        route=case.route,
        verdict=case.verdict,
        differences=tuple(map(_restore_difference, case.differences)),
        notices=tuple(map(_restore_difference, case.notices)),
        reason=case.reason,
        status=case.status,
        split=case.split,
        flaky=case.flaky,
        milliseconds=case.milliseconds,
        place=case.place,
        rerun=case.rerun,
        curl=case.curl,
        request=case.request,
        live_status=case.live_status,
        said=case.said,
        finding_ids=case.finding_ids,
        follows=case.follows,
        rows=tuple(Row(mark=r.mark, address=r.address, golden=r.golden, live=r.live) for r in case.rows),
    )


def _restore_finding(finding: StoredFindingReport) -> FindingReport:
    return FindingReport(
        id=finding.id,
        path=finding.path,
        kind=finding.kind,
        impact=finding.impact,
        cases=finding.cases,
        example=_restore_difference(finding.example),
        also_at=finding.also_at,
        place=finding.place,
        consumers=finding.consumers,
        follows=finding.follows,
    )


def _restore_difference(d: StoredDifference) -> Difference:
    return Difference(path=d.path, kind=d.kind, expected=d.expected, actual=d.actual, note=d.note, words=d.words)


def _restore_table(table: StoredTable) -> Table:
    rows = [TableRow(effects=r.effects, subject=r.subject, routes=r.routes, evidence=r.evidence) for r in table.rows]
    return Table(consumers=table.consumers, rows=rows)
