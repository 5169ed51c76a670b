"""Merge the reports of a run's shards. Each shard must be there exactly once."""

from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence

from msgspec.structs import replace

from tapedeck.compare.group_findings import finding_sort_key
from tapedeck.content.address import generalize_address
from tapedeck.errors import IncompleteError, UsageError
from tapedeck.model.verdict import RouteLatency, Shard, Tally
from tapedeck.report.wording import holdout_notes
from tapedeck.results.report import BandReport, CaseReport, FindingReport, Report, summary_of

_WORST_FIRST = (130, 3, 2, 1, 0)


def merge_shard_reports(named: Mapping[str, Report]) -> Report:
    """Merge reports, which are keyed by the names of their files."""
    _check_each_shard_once(named)
    reports = list(named.values())
    summaries = [report.summary for report in reports]
    cases = _merge_by((report.cases for report in reports), lambda case: case.id, _merge_case)
    cases.sort(key=lambda case: (case.seq, case.id))
    order = {case.id: number for number, case in enumerate(cases)}
    findings = _merge_by((r.findings for r in reports), lambda f: f.id, lambda same: _merge_finding(same, order))
    findings.sort(key=lambda f: (*finding_sort_key(f.example, len(f.cases)), order[f.cases[0]]))
    values = Tally()
    for summary in summaries:
        values.add(summary.values)
    return Report(
        title=reports[0].title,
        summary=summary_of(
            cases,
            exit_code=next(code for code in _WORST_FIRST if any(each.exit_code == code for each in summaries)),
            target=", ".join(dict.fromkeys(each.target for each in summaries)),
            seconds=max(each.seconds for each in summaries),
            values=values,
            trouble="\n".join(dict.fromkeys(each.trouble for each in summaries if each.trouble)),
        ),
        findings=findings,
        cases=cases,
        bands=_merge_by((report.bands for report in reports), lambda band: (band.rule, band.bounds), _merge_band),
        latency=tuple(_merge_by((report.latency for report in reports), lambda each: each.route, _slowest)),
        notes=_merge_notes(reports, cases),
    )


def _check_each_shard_once(named: Mapping[str, Report]) -> None:
    files: dict[Shard, str] = {}
    for name, report in named.items():
        if report.summary.trouble and not report.cases:
            raise IncompleteError(f"{name}: its run judged nothing: {report.summary.trouble}", "run that shard again")
        if not (shard := report.shard):
            raise UsageError(f"{name}: this is not the report of a shard", "merge the reports of runs with --shard I/N")
        first = next(iter(files), shard)
        if (shard.count, shard.digest) != (first.count, first.digest):
            hint = "every shard needs the same suite, filters and N"
            raise UsageError(f"{name} and {files[first]} are shards of different runs", hint)
        if files.setdefault(shard, name) != name:
            raise UsageError(f"{name} and {files[shard]} are both shard {shard.number}/{shard.count}", "leave one out")
    if not files:
        raise IncompleteError("there is no report to merge", "give the JSON report of every shard")
    count, found = next(iter(files)).count, {shard.number for shard in files}
    if missing := [f"{number}/{count}" for number in range(1, count + 1) if number not in found]:
        raise IncompleteError(f"no report of shard {', '.join(missing)}", "see whether its job ran, and kept its file")


def _merge_notes(reports: Sequence[Report], cases: Sequence[CaseReport]) -> list[str]:
    """The shards' notes, and the note on the holdout, which depends on the verdicts of all of them."""
    own = dict.fromkeys(note for report in reports for note in report.notes)
    return [*own, *holdout_notes(0, ((case.split, case.verdict, case.differences) for case in cases))]


def _merge_by[T](lists: Iterable[Iterable[T]], key: Callable[[T], Hashable], merge: Callable[[list[T]], T]) -> list[T]:
    groups: dict[Hashable, list[T]] = {}
    for items in lists:
        for item in items:
            groups.setdefault(key(item), []).append(item)
    return list(map(merge, groups.values()))


def _merge_case(same: Sequence[CaseReport]) -> CaseReport:
    """Pick one report of a case. Another shard reports it too if it sent the case unjudged and got an error."""
    return next((case for case in same if case.differences), max(same, key=lambda case: case.verdict == "error"))


def _merge_finding(same: Sequence[FindingReport], order: Mapping[str, int]) -> FindingReport:
    first = min(same, key=lambda finding: order[finding.cases[0]])
    addresses = {generalize_address(at) for finding in same for at in (finding.path, *finding.also_at)}
    shortest = min(addresses, key=lambda at: (len(at), at))
    return replace(
        first,
        path=first.path if all(finding.path == first.path for finding in same) else shortest,
        cases=sorted((case for finding in same for case in finding.cases), key=order.__getitem__),
        also_at=tuple(sorted(addresses - {shortest})),
    )


def _merge_band(same: Sequence[BandReport]) -> BandReport:
    return replace(same[0], values=sum(band.values for band in same), used=max(band.used for band in same))


def _slowest(same: Sequence[RouteLatency]) -> RouteLatency:
    return max(same, key=lambda each: each.p95_ms)
