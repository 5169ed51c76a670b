"""The output of `audit`: the faults that would pass, the gaps in coverage, and the score."""

from collections import defaultdict
from collections.abc import Iterator
from math import floor

from rich.text import Text

from tapedeck.compare.group_findings import make_printable
from tapedeck.model.phrases import count_of, list_some
from tapedeck.model.verdict import Difference
from tapedeck.report.escaping import one_line
from tapedeck.report.wording import both_values
from tapedeck.results.audit import AuditScore, CoverageGap, CoverageGapKind, Fault

_BRIEF_ROWS = 8
_GAP_TITLES: dict[CoverageGapKind, str] = {
    "always equal": "Equal in every case, so one could be taken for another",
    "never varied": "Request options that are never varied",
    "one value": "Only ever seen with one value",
    "never null": "Never null",
}


def audit_lines(audit: AuditScore, *, scoped: bool, whole: bool) -> Iterator[Text]:
    """The audit's lists and score. The lists are cut short, unless the audit is `scoped` or `whole` is set."""
    most = None if scoped or whole else _BRIEF_ROWS
    if scoped:
        rows = [
            f"{route}   {count_of(len(ids), 'case')} · {list_some(ids, 8)}"
            for route, ids in audit.catching_cases.items()
        ]
        yield from _section("Pinned by", rows or ["no case"], most)
    yield from _section("Would pass unseen", _survivor_rows(audit), most * 5 if most else None)
    for kind, title in _GAP_TITLES.items():
        yield from _section(title, _gap_rows([gap for gap in audit.gaps if gap.kind == kind], most), most)
    caught = f"{len(audit.caught):,} of {count_of(len(audit.faults), 'seeded fault')}"
    yield Text(f"{percent(audit.score)} caught: {caught}, in {count_of(audit.cases, 'case')}", "bold")


def tape_score_lines(audit: AuditScore, taped: AuditScore) -> Iterator[Text]:
    """Score the suite and the tape on the tape's faults, so that a field which the suite lost counts against it."""
    faults = {fault for fault in taped.faults if not fault.follows_noise} or taped.faults
    whole, kept = (len(faults & each.caught) / len(faults) for each in (taped, audit))
    lost = sorted(faults & taped.caught - audit.caught, key=str)
    yield Text(
        f"of the tape's {count_of(len(faults), 'fault')}, its {count_of(taped.cases, 'exchange')} catch "
        f"{percent(whole)}, and this suite {percent(kept)}"
    )
    if lost:
        places = list_some(f"{fault.address} of {fault.route}" for fault in lost)
        yield Text(one_line(f"only the tape catches {places}"))


def percent(share: float) -> str:
    """Format a share as a percentage, rounded down so that 100% means all."""
    return f"{floor(share * 1000 + 1e-9) / 10:.1f}%"


def _section(title: str, rows: list[str], most: int | None) -> Iterator[Text]:
    if rows:
        yield Text(title, "bold")
        yield from (Text(f"  {one_line(row)}") for row in rows[:most])
        if most and len(rows) > most:
            yield Text(f"  … and {len(rows) - most:,} more; --all lists them", "dim")
        yield Text()


def _survivor_rows(audit: AuditScore) -> list[str]:
    groups: defaultdict[tuple[str, str], list[Fault]] = defaultdict(list)
    for fault, cause in audit.survivors.items():
        groups[cause, fault.address].append(fault)
    return [
        f"{address}  {list_some((f.kind for f in faults), 6)}   {cause}   {list_some(f.route for f in faults)}"
        for (cause, address), faults in sorted(groups.items(), key=lambda group: not group[0][0].startswith("[["))
    ]


def _gap_rows(gaps: list[CoverageGap], most: int | None) -> list[str]:
    by_route: defaultdict[str, list[str]] = defaultdict(list)
    for gap in gaps:
        value = both_values(make_printable(Difference("", "value", gap.value, gap.value)), 30)[0]
        terms = [*gap.addresses, value] if gap.kind in ("one value", "never varied") else gap.addresses
        by_route[gap.route].append(" = ".join(terms))
    return [f"{route}   {list_some(items, 4 if most else len(items))}" for route, items in by_route.items()]
