"""The data for the script of the HTML report. Values are formatted here, since JavaScript's numbers are not exact."""

from collections import Counter
from collections.abc import Iterator, Mapping
from typing import Any

from tapedeck.content.address import generalize_address
from tapedeck.model.verdict import Difference
from tapedeck.report.text import headlines, wording
from tapedeck.report.text.curl import variables_in
from tapedeck.results.report import CaseReport, FindingReport, Report

_MOST_OF_A_FINDING = 50
"""The most differences of one finding that the page lists for one case."""
_LONGEST_VALUE, _SHORT_VALUE = 200_000, 300
_LONG_VALUES_BYTES = 8 * 2**20
_PLAIN = (
    "id", "route", "request", "verdict", "status", "live_status", "said", "reason", "split", "milliseconds", "place",
    "rerun", "curl", "rows",
)  # fmt: skip


def page_data(report: Report) -> dict[str, Any]:
    findings_by_case: dict[str, list[FindingReport]] = {case.id: [] for case in report.cases}
    for finding in report.findings:
        for name in finding.cases:
            findings_by_case[name].append(finding)
    writer = _CaseWriter(findings_by_case)
    return {
        "title": report.title,
        "summary": report.summary,
        "verdicts": headlines.verdicts(report),
        "differing": sum(len(case.differences) for case in report.cases),
        "findings": [_finding_data(headline) for headline in headlines.headlines(report)],
        "unjudged": [
            {
                "verdict": group.verdict,
                "reason": group.reason,
                "follows": group.follows,
                "cases": [c.id for c in group.cases],
            }
            for group in headlines.unjudged(report)
        ],
        "notes": headlines.notes(report),
        "bands": [{"rule": b.rule, "bounds": b.bounds, "used": b.used, "values": b.values} for b in report.bands],
        "latency": report.latency,
        "table": report.table,
        "cases": [writer.case_data(case) for case in report.cases],
    }


def _finding_data(headline: headlines.Headline) -> dict[str, Any]:
    finding = headline.finding
    plain = {name: getattr(finding, name) for name in ("id", "path", "impact", "cases", "place", "follows")}
    return plain | {"effect": headline.impact, "example": _difference_data(finding.example, finding.id, _SHORT_VALUE)}


class _CaseWriter:
    """Builds the page's data for each case. Once the page holds too many long values, later ones are cut short."""

    def __init__(self, findings_by_case: Mapping[str, list[FindingReport]]) -> None:
        self._findings_by_case, self._room = findings_by_case, _LONG_VALUES_BYTES

    def case_data(self, case: CaseReport) -> dict[str, Any]:
        counts, differences = Counter[str](), []
        for difference, finding in zip(case.differences, self._finding_ids(case), strict=True):
            counts[finding] += 1
            if counts[finding] <= _MOST_OF_A_FINDING:
                differences.append(
                    data := _difference_data(difference, finding, _LONGEST_VALUE if self._room > 0 else _SHORT_VALUE)
                )
                self._room -= max(len(data["golden"]) + len(data["live"]) - 2 * _SHORT_VALUE, 0)
        more = {
            "differences": differences,
            "more": len(case.differences) - len(differences),
            "needs": variables_in(case.curl),
        }
        return {name: value for name, value in ({name: getattr(case, name) for name in _PLAIN} | more).items() if value}

    def _finding_ids(self, case: CaseReport) -> Iterator[str]:
        """The finding id of each difference. A report on contracts stores none, so they are found by address."""
        if case.finding_ids:
            return iter(case.finding_ids)
        findings = self._findings_by_case[case.id]
        ids = {(generalize_address(at), each.kind): each.id for each in findings for at in (each.path, *each.also_at)}
        return (ids.get((generalize_address(each.path), each.kind), "") for each in case.differences)


def _difference_data(difference: Difference, finding: str, width: int) -> dict[str, str]:
    golden, live = wording.both_values(difference, width)
    said = {"finding": finding, "remark": wording.remark(difference), "words": difference.words}
    shown = {"path": difference.path, "golden": golden, "live": live, "change": wording.describe_change(difference)}
    return shown | {name: text for name, text in said.items() if text}
