"""A run for programs: the report that `--report-json` writes."""

from pathlib import Path

import msgspec
from msgspec import Struct

from tapedeck.files import atomic_write
from tapedeck.model.verdict import Difference, DifferenceKind, Impact, Result, RouteLatency, Run, Tally, Verdict
from tapedeck.report.curl import curl_line
from tapedeck.report.source import Source
from tapedeck.report.wording import ENCODER

FORMAT = 1


class Summary(Struct):
    exit_code: int
    target: str
    seconds: float
    cases: int
    passed: int
    failed: int
    blocked: int
    errors: int
    skipped: int
    values: Tally
    trouble: str


class CaseReport(Struct, omit_defaults=True):
    id: str
    seq: int
    route: str
    verdict: Verdict
    differences: tuple[Difference, ...]
    notices: tuple[Difference, ...] = ()
    reason: str = ""
    milliseconds: float = 0.0
    rerun: str = ""
    curl: str = ""


class FindingReport(Struct):
    id: str
    path: str
    kind: DifferenceKind
    impact: Impact
    cases: list[str]


class BandReport(Struct):
    rule: str
    values: int
    used: float


class Report(Struct):
    format: int
    summary: Summary
    findings: list[FindingReport]
    cases: list[CaseReport]
    bands: list[BandReport]
    unused_rules: list[str]
    latency: tuple[RouteLatency, ...]


def report(run: Run, source: Source) -> Report:
    counts = run.counts
    by_verdict = (counts["pass"], counts["fail"], counts["blocked"], counts["error"], counts["skipped"])
    return Report(
        format=FORMAT,
        summary=Summary(
            run.exit_code, run.target, round(run.seconds, 3), len(run.results), *by_verdict, run.tally, run.trouble
        ),
        findings=[
            FindingReport(f.id, f.path, f.example.kind, f.example.impact, [result.case.id for result in f.results])
            for f in run.findings
        ],
        cases=[_case(result, source) for result in run.results],
        bands=[BandReport(str(use.band), use.values, round(float(use.used), 4)) for use in run.bands],
        unused_rules=list(map(str, run.unused_rules)),
        latency=run.latency,
    )


def write_json(run: Run, source: Source, path: Path) -> None:
    with atomic_write(path) as file:
        file.write(msgspec.json.format(ENCODER.encode(report(run, source))) + b"\n")


def _case(result: Result, source: Source) -> CaseReport:
    case, failed = result.case, result.verdict not in ("pass", "skipped")
    return CaseReport(
        case.id, case.seq, case.route, result.verdict, result.differences, result.notices, result.reason, result.milliseconds,
        rerun=source.rerun(result) if failed else "",
        curl=curl_line(result.live) if failed and result.live else "",
    )  # fmt: skip
