"""What calibration learned, or why it could not."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence

from rich.text import Text

from tapedeck.compare.findings import group_findings
from tapedeck.model.suite import Suite
from tapedeck.model.verdict import Departure, Result
from tapedeck.report.wording import change, counted, some

_MOST_CHANGES = 10


def learned(suite: Suite, runs: int, changed: Sequence[Result]) -> Iterator[Text]:
    cases = [case for case in suite.cases if case.calibrated]
    kinds = Counter(each.kind for case in cases for noise in case.noise.values() for each in noise)
    detail = ", ".join(f"{count:,} {kind}" for kind, count in kinds.most_common())
    yield Text(f"calibrated {counted(len(cases), 'case')} in {runs} runs; noise: {detail or 'none'}", "bold green")
    loose = [f"{at} in {case.id}" for case in cases for at, noise in case.noise.items() if noise[-1].kind == "varies"]
    if loose:
        yield Text(f"the baseline gives no one structure to {some(loose)}, so little is checked there", "yellow")
    if paused := [case for case in cases if case.pause]:
        yield Text(
            f"kept {counted(len(paused), 'pause')} that the baseline may need, before {some(c.id for c in paused)}"
        )
    if found := group_findings(changed):
        yield Text(
            f"in {counted(len(changed), 'case')} the baseline's answer is not the tape's, and is the golden now:"
        )
        for finding in found[:_MOST_CHANGES]:
            yield Text(f"  {finding.path}  {change(finding.example)}   {counted(len(finding.results), 'case')}")
        if len(found) > _MOST_CHANGES:
            yield Text(f"  … and {len(found) - _MOST_CHANGES} more")


def lost(features: Mapping[str, Sequence[str]]) -> Iterator[Text]:
    if count := sum(map(len, features.values())):
        yield Text(f"lost {counted(count, 'feature')} of the tape; richer seed data would bring them back:", "yellow")
    for route, names in list(features.items())[:_MOST_CHANGES]:
        yield Text(f"  {route}   {some(names)}")
    if len(features) > _MOST_CHANGES:
        yield Text(f"  … and more on {counted(len(features) - _MOST_CHANGES, 'route')}")


def not_reproducible(departures: Sequence[Departure]) -> Iterator[Text]:
    groups: defaultdict[tuple[str, str, str], list[str]] = defaultdict(list)
    for each in departures:
        groups[each.what, each.cause, each.remedy].append(each.case.id)
    for (what, cause, remedy), ids in groups.items():
        yield Text.assemble(
            ("✗ ", "bold red"), f"{what}   {cause}   ", (f"{counted(len(ids), 'case')} · {some(ids)}", "dim")
        )
        if remedy:
            yield Text(f"    {remedy}")
    yield Text(
        f"\n{counted(len(departures), 'case')} not reproducible on the baseline; nothing was calibrated", "bold red"
    )
    yield Text("mend the causes, or exclude a case, and those that need it, in tapedeck.toml:")
    yield Text(f'  [[exclude]]\n  case = "{departures[0].case.id}"\n  reason = "…"')
