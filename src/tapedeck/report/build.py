"""Build the report of a run."""

import shlex
from collections.abc import Iterator, Mapping, Sequence
from itertools import chain
from typing import NamedTuple

from msgspec.structs import replace

from tapedeck.content.address import generalize_address
from tapedeck.content.readable_text import error_text
from tapedeck.errors import TapedeckError
from tapedeck.model.phrases import count_of, list_some
from tapedeck.model.rules import HeaderChoice
from tapedeck.model.verdict import Finding, Result, Run, Tally
from tapedeck.report.side_by_side import side_by_side
from tapedeck.report.text.curl import curl_line
from tapedeck.report.text.rerun_commands import narrow_to_case
from tapedeck.report.text.wording import both_values, holdout_notes
from tapedeck.results.report import BandReport, CaseReport, FindingReport, Report, Row, summary_of
from tapedeck.results.suites import CaseHistory, RepeatedRun
from tapedeck.storage.suite.golden_line_numbers import GoldenLocator
from tapedeck.verdict.compare.consequences import Consequences

_SIDE_BY_SIDE_CASES_PER_FINDING = 5
_SIDE_BY_SIDE_FINDINGS = 200
_SIDE_BY_SIDE_ROUTES = 50
_WHOLE_ROWS_BYTES = 8 * 2**20
"""Once the rows of a report have this size, long values are cut and unchanged rows are left out."""


class ReportContext(NamedTuple):
    command: Sequence[str]
    """The words of a command that replays the suite, or none if no command reaches the service."""
    place: GoldenLocator = GoldenLocator()
    """Gives `FILE:LINE` for a golden, and an optional address in it."""
    title: str = ""
    headers: HeaderChoice = HeaderChoice()
    prefix: str = ""
    """The path under which the target is mounted."""

    def rerun(self, result: Result) -> str:
        return shlex.join(narrow_to_case(result.golden, self.command)) if self.command else ""


def build_report(run: Run, context: ReportContext) -> Report:
    rows, consequences = _rows_by_case(run.findings, context.headers), Consequences(run.results, run.findings)
    ids = {id(difference): finding.id for finding in run.findings for _, difference in finding.occurrences}
    cases = [
        _case_report(each, context, rows.get(each.id, ()), ids, consequences.of_case(each)) for each in run.results
    ]
    return Report(
        title=context.title,
        summary=summary_of(cases, run.exit_code, run.target, run.seconds, run.tally, run.trouble),
        findings=[_finding_report(finding, context, consequences.of_finding(finding)) for finding in run.findings],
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


def _rows_by_case(findings: Sequence[Finding], headers: HeaderChoice) -> dict[str, tuple[Row, ...]]:
    """Side-by-side rows by case id, for a sample of each finding's cases.

    Each finding's first case gets room for whole values first, then its first on each route, then its first few.
    """
    groups = [finding.results for finding in findings[:_SIDE_BY_SIDE_FINDINGS]]
    by_route = (list({each.route: each for each in reversed(group)}.values())[::-1] for group in groups)
    chosen = chain(
        (group[0] for group in groups),
        (each for group in by_route for each in group[:_SIDE_BY_SIDE_ROUTES]),
        (each for group in groups for each in group[:_SIDE_BY_SIDE_CASES_PER_FINDING]),
    )
    rows, room = {}, _WHOLE_ROWS_BYTES
    for result in {each.id: each for each in chosen}.values():
        rows[result.id] = found = side_by_side(result, headers, room // 4)
        room -= sum(len(row.address) + len(row.golden) + len(row.live) for row in found)
    return rows


def _case_report(
    result: Result, context: ReportContext, rows: tuple[Row, ...], finding_ids: Mapping[int, str], follows: str
) -> CaseReport:
    case, failed = result.case, result.verdict not in ("pass", "skipped")
    live = result.live.response if result.live else None
    return CaseReport(
        id=result.id,
        seq=case.seq,
        route=result.route,
        verdict=result.verdict,
        differences=result.differences,
        notices=result.notices,
        reason=result.reason,
        status=result.source.response.status,
        split=case.split,
        flaky=result.flaky,
        milliseconds=result.milliseconds,
        place=context.place(result.golden) if failed else "",
        rerun=context.rerun(result) if failed else "",
        curl=_curl_of(result, context.prefix) if failed else "",
        rows=rows,
        request=result.request_line,
        live_status=live.status if live and live.status != result.source.response.status else 0,
        said=error_text(live) if live and live.status != result.source.response.status else "",
        finding_ids=tuple(finding_ids.get(id(each), "") for each in result.differences),
        follows=follows,
    )


def _curl_of(result: Result, prefix: str) -> str:
    if not result.live or not result.live.origin:
        return ""
    return curl_line(replace(result.live, origin=result.live.origin + prefix))


def _finding_report(finding: Finding, context: ReportContext, follows: str) -> FindingReport:
    example, addresses = finding.example, dict.fromkeys(difference.path for _, difference in finding.occurrences)
    return FindingReport(
        id=finding.id,
        path=finding.path if len(addresses) > 1 else example.path,
        kind=example.kind,
        impact=example.impact,
        cases=[result.id for result in finding.results],
        example=example,
        also_at=tuple(sorted(set(map(generalize_address, addresses)) - {finding.path})),
        place=context.place(finding.results[0].golden, example.path),
        follows=follows,
    )


def _notes(run: Run) -> list[str]:
    hidden = count_of(run.tally.unkeyed, "hidden value")
    unkeyed = f"{hidden} checked for kind and consistency only: TAPEDECK_KEY is not the suite's key"
    results = () if run.shard or run.interrupted else run.results  # a part cannot show that the canary is green
    holdout = holdout_notes(run.closed, ((each.case.split, each.verdict, each.differences) for each in results))
    notes = [*run.notes, *holdout]
    return [unkeyed, *notes] if run.tally.unkeyed else notes


def aborted_report(title: str, cause: TapedeckError | KeyboardInterrupt) -> Report:
    code, trouble = (cause.exit_code, cause.message) if isinstance(cause, TapedeckError) else (130, "interrupted")
    return Report(title=title, summary=summary_of([], code, "", 0, Tally(), trouble), findings=[], cases=[])


def with_repeat_notes(repeated: RepeatedRun) -> Run:
    """The run of a repeated replay, with notes on the cases that changed or were flaky."""
    run, unsteady, times = repeated
    if times == 1:
        return run
    flaky = [case for case in unsteady if case.flaky]
    total = f"in {times} runs, {count_of(len(unsteady) - len(flaky), 'case')} changed and {len(flaky):,} flaky"
    return replace(run, notes=(*(note for case in unsteady for note in _variation_notes(case, times)), total))


def _variation_notes(case: CaseHistory, times: int) -> Iterator[str]:
    name = f"{'flaky' if case.flaky else 'changed'} {case.results[0].id}"
    for path, differences in case.by_place().items():
        values = [both_values(each)[1] for each in differences]
        if len(differences) < times or len(set(values)) > 1:
            change = f"{both_values(differences[0])[0]} → {list_some(values)}"
            yield f"{name}: {path} differed in {len(differences)} of {times} runs: {change}"
    for verdict in ("blocked", "error"):
        if case.flaky and (results := [result for result in case.results if result.verdict == verdict]):
            yield f"{name}: {verdict} in {len(results)} of {times} runs: {results[0].reason}"
