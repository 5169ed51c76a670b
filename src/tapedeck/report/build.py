"""From a run to its report."""

from collections import Counter
from collections.abc import Container, Sequence

from tapedeck.compare.findings import generalize_address
from tapedeck.model.suite import PROBE
from tapedeck.model.verdict import Finding, Result, Run, Tally
from tapedeck.report.curl import curl_line
from tapedeck.report.holdout import holdout_notes
from tapedeck.report.sides import side_by_side
from tapedeck.report.source import Source
from tapedeck.report.value import BandReport, CaseReport, FindingReport, Report, Summary
from tapedeck.report.wording import counted

_SHOWN_OF_A_FINDING = 5
_SHOWN_FINDINGS = 200


def report_of(run: Run, source: Source) -> Report:
    shown = {r.case.id for finding in run.findings[:_SHOWN_FINDINGS] for r in finding.results[:_SHOWN_OF_A_FINDING]}
    cases = [_case(result, source, shown) for result in run.results]
    return Report(
        title=source.title,
        summary=summary_of(cases, run.exit_code, run.target, run.seconds, run.tally, run.trouble),
        findings=[_finding(finding, source) for finding in run.findings],
        cases=cases,
        bands=[
            BandReport(rule=str(use.band), bounds=use.band.bounds, values=use.values, used=round(float(use.used), 4))
            for use in run.bands
        ],
        unused_rules=list(map(str, run.unused_rules)),
        latency=run.latency,
        shard=run.shard,
        notes=_notes(run),
    )


def summary_of(
    cases: Sequence[CaseReport], exit_code: int, target: str, seconds: float, values: Tally, trouble: str = ""
) -> Summary:
    counts = Counter(case.verdict for case in cases)
    apart = len({case.split for case in cases if case.verdict != "error"} - {""}) > 1  # a closed write may err too
    splits = sorted({case.split for case in cases})
    return Summary(
        exit_code=exit_code,
        target=target,
        seconds=round(seconds, 3),
        cases=len(cases),
        passed=None if apart else counts["pass"],
        failed=None if apart else counts["fail"],
        blocked=None if apart else counts["blocked"],
        errors=None if apart else counts["error"],
        skipped=None if apart else counts["skipped"],
        values=values,
        splits={name: dict(Counter(c.verdict for c in cases if c.split == name)) for name in splits if name},
        trouble=trouble,
    )


def _case(result: Result, source: Source, shown: Container[str]) -> CaseReport:
    case, failed = result.case, result.verdict not in ("pass", "skipped")
    return CaseReport(
        id=case.id,
        seq=case.seq,
        route=case.route,
        verdict=result.verdict,
        differences=result.differences,
        notices=result.notices,
        reason=result.reason,
        status=case.response.status,
        split=case.split,
        flaky=result.flaky,
        milliseconds=result.milliseconds,
        place=source.place(case.id) if failed else "",
        rerun=source.rerun(result) if failed else "",
        curl=curl_line(result.live) if failed and result.live and case.request.method != PROBE else "",
        rows=side_by_side(result, source.headers) if case.id in shown else (),
    )


def _finding(finding: Finding, source: Source) -> FindingReport:
    example, addresses = finding.example, dict.fromkeys(difference.path for _, difference in finding.occurrences)
    return FindingReport(
        id=finding.id,
        path=finding.path if len(addresses) > 1 else example.path,
        kind=example.kind,
        impact=example.impact,
        cases=[result.case.id for result in finding.results],
        example=example,
        also_at=tuple(sorted(set(map(generalize_address, addresses)) - {finding.path})),
        place=source.place(finding.results[0].case.id, example.path),
    )


def _notes(run: Run) -> list[str]:
    hidden = counted(run.tally.unkeyed, "hidden value")
    unkeyed = f"{hidden} checked for kind and consistency only: TAPEDECK_KEY is not the suite's key"
    results = () if run.shard or run.interrupted else run.results  # a part cannot show that the canary is green
    holdout = holdout_notes(run.closed, ((result.case.split, result.verdict) for result in results))
    return [*[unkeyed] * bool(run.tally.unkeyed), *run.notes, *holdout]
