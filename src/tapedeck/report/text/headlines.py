"""The text that every format of a report shares: a headline for each finding, the notes, and the summary."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

from msgspec.structs import replace

from tapedeck.content.address import generalize_address
from tapedeck.model.phrases import count_of, list_some
from tapedeck.model.verdict import Difference, Verdict
from tapedeck.report.text import wording
from tapedeck.results.report import BandReport, CaseReport, FindingReport, Report


class Headline(NamedTuple):
    """A finding with its first case, and the phrases that every report format shows for it."""

    finding: FindingReport
    first: CaseReport
    change: str
    remark: str
    reach: str
    """How many cases show it, and on which routes."""

    @property
    def impact(self) -> str:
        consumers = self.finding.consumers
        return wording.IMPACTS[self.finding.impact] if consumers is None else _describe_consumers(consumers)


class UnjudgedGroup(NamedTuple):
    verdict: Verdict
    reason: str
    cases: list[CaseReport]

    @property
    def follows(self) -> str:
        return self.cases[0].follows

    @property
    def reach(self) -> str:
        return f"{count_of(len(self.cases), 'case')} · {list_some(case.id for case in self.cases)}"


def headlines(report: Report) -> Iterator[Headline]:
    """A headline for each finding, with each cause directly before its consequences."""
    cases = {case.id: case for case in report.cases}
    for finding in _causes_first(report.findings):
        reach = f"{count_of(len(finding.cases), 'case')} · {list_some(cases[name].route for name in finding.cases)}"
        also = f"also at {list_some(finding.also_at)}" if finding.also_at else ""
        remark = "; ".join(filter(None, (wording.remark(finding.example), also)))
        yield Headline(finding, cases[finding.cases[0]], wording.describe_change(finding.example), remark, reach)


def _causes_first(findings: Sequence[FindingReport]) -> Iterator[FindingReport]:
    """Put each finding after its cause. One whose cause is missing, or is itself a consequence, stands alone."""
    causes = {finding.id for finding in findings if not finding.follows}
    below: defaultdict[str, list[FindingReport]] = defaultdict(list)
    for finding in findings:
        below[finding.follows if finding.follows in causes else ""].append(finding)
    for finding in below[""]:
        yield replace(finding, follows="")
        yield from below[finding.id]


def unjudged(report: Report) -> list[UnjudgedGroup]:
    """The blocked, errored and skipped cases, grouped by verdict and reason."""
    groups: defaultdict[tuple[Verdict, str], list[CaseReport]] = defaultdict(list)
    for case in report.cases:
        if case.verdict in ("blocked", "error", "skipped"):
            groups[case.verdict, case.reason].append(case)
    return [UnjudgedGroup(*key, cases) for key, cases in groups.items()]


def notes(report: Report) -> list[str]:
    groups: defaultdict[tuple[str, str], list[Difference]] = defaultdict(list)
    for case in report.cases:
        for notice in case.notices:
            groups[generalize_address(notice.path), notice.note].append(notice)
    return [
        *(_describe_notice(path, notices) for (path, _), notices in groups.items()),
        *(f"{band.rule} ({band.bounds}): {_describe_band_use(band)}" for band in report.bands),
        *(f"{rule} matched nothing" for rule in report.unused_rules),
        *report.notes,
    ]


def verdicts(report: Report) -> str:
    """The counts of the verdicts, and the run's time. The holdout is always counted separately."""
    holdout = [case for case in report.cases if case.split == "holdout"]
    canary = [case for case in report.cases if case.split != "holdout"]
    parts = [f"{name}: {_count_verdicts(cases)}" for name, cases in (("canary", canary), ("holdout", holdout)) if cases]
    return f"{'; '.join(parts) if holdout else _count_verdicts(canary)} in {report.summary.seconds:.1f} s"


def _describe_consumers(consumers: Mapping[str, str]) -> str:
    phrases = {"breaks": "breaks", "touches": "touches", "unused": "unused by", "compatible": "compatible for"}
    names = {phrase: [name for name in consumers if consumers[name] == effect] for effect, phrase in phrases.items()}
    parts = [f"{phrase} {list_some(those, 8)}" for phrase, those in names.items() if those]
    return "; ".join(parts) or "touches no consumer"


def _count_verdicts(cases: Sequence[CaseReport]) -> str:
    counts = Counter(case.verdict for case in cases)
    listed = (verdict for verdict in wording.VERDICTS if counts[verdict] or verdict in ("pass", "fail"))
    return ", ".join(f"{counts[verdict]:,} {wording.VERDICTS[verdict]}" for verdict in listed)


def _describe_notice(path: str, notices: list[Difference]) -> str:
    first = notices[0]
    change = f"{wording.describe_change(first)}   " if first.kind == "order" else ""
    return f"{path}  {change}{first.note}   {count_of(len(notices), 'time')}"


def _describe_band_use(band: BandReport) -> str:
    if not band.values:
        return "no value moved within it"
    share = f"up to {band.used:.0%}" if band.used >= 0.01 else "less than 1%"
    return f"{count_of(band.values, 'value')} moved, by {share} of it"
