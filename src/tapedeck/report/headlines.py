"""What a report says to a person, before any format gives it a shape."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

from tapedeck.content.address import generalize_address
from tapedeck.model.phrases import count_of, list_some
from tapedeck.model.verdict import Difference, Verdict
from tapedeck.report import wording
from tapedeck.results.report import BandReport, CaseReport, FindingReport, Report


class Headline(NamedTuple):
    finding: FindingReport
    first: CaseReport
    change: str
    remark: str
    reach: str
    """How many cases show it, and on which routes."""

    @property
    def impact(self) -> str:
        return wording.IMPACTS[self.finding.impact] if self.finding.consumers is None else _whom(self.finding.consumers)


class Unjudged(NamedTuple):
    verdict: Verdict
    reason: str
    cases: list[CaseReport]

    @property
    def reach(self) -> str:
        return f"{count_of(len(self.cases), 'case')} · {list_some(case.id for case in self.cases)}"


def headlines(report: Report) -> Iterator[Headline]:
    cases = {case.id: case for case in report.cases}
    for finding in report.findings:
        reach = f"{count_of(len(finding.cases), 'case')} · {list_some(cases[name].route for name in finding.cases)}"
        also = f"also at {list_some(finding.also_at)}" if finding.also_at else ""
        remark = "; ".join(filter(None, (wording.remark(finding.example), also)))
        yield Headline(finding, cases[finding.cases[0]], wording.describe_change(finding.example), remark, reach)


def unjudged(report: Report) -> list[Unjudged]:
    groups: defaultdict[tuple[Verdict, str], list[CaseReport]] = defaultdict(list)
    for case in report.cases:
        if case.verdict in ("blocked", "error", "skipped"):
            groups[case.verdict, case.reason].append(case)
    return [Unjudged(*key, cases) for key, cases in groups.items()]


def notes(report: Report) -> list[str]:
    groups: defaultdict[tuple[str, str], list[Difference]] = defaultdict(list)
    for case in report.cases:
        for notice in case.notices:
            groups[generalize_address(notice.path), notice.note].append(notice)
    return [
        *(_notice(path, notices) for (path, _), notices in groups.items()),
        *(f"{band.rule} ({band.bounds}): {band_use(band)}" for band in report.bands),
        *(f"{rule} matched nothing" for rule in report.unused_rules),
        *report.notes,
    ]


def band_use(band: BandReport) -> str:
    if not band.values:
        return "no value moved within it"
    share = f"up to {band.used:.0%}" if band.used >= 0.01 else "less than 1%"
    return f"{count_of(band.values, 'value')} moved, by {share} of it"


def verdicts(report: Report) -> str:
    """The counts of a holdout are never summed with the others."""
    holdout = [case for case in report.cases if case.split == "holdout"]
    canary = [case for case in report.cases if case.split != "holdout"]
    parts = [f"{name}: {_counts(cases)}" for name, cases in (("canary", canary), ("holdout", holdout)) if cases]
    return f"{'; '.join(parts) if holdout else _counts(canary)} in {report.summary.seconds:.1f} s"


def _whom(consumers: Mapping[str, str]) -> str:
    phrases = {"breaks": "breaks", "touches": "touches", "unused": "unused by", "compatible": "compatible for"}
    names = {phrase: [name for name in consumers if consumers[name] == effect] for effect, phrase in phrases.items()}
    return (
        "; ".join(f"{phrase} {list_some(those, 8)}" for phrase, those in names.items() if those)
        or "touches no consumer"
    )


def _counts(cases: Sequence[CaseReport]) -> str:
    counts = Counter(case.verdict for case in cases)
    return ", ".join(
        f"{counts[v]:,} {word}" for v, word in wording.VERDICTS.items() if counts[v] or v in ("pass", "fail")
    )


def _notice(path: str, notices: list[Difference]) -> str:
    first = notices[0]
    change = f"{wording.describe_change(first)}   " if first.kind == "order" else ""
    return f"{path}  {change}{first.note}   {count_of(len(notices), 'time')}"
