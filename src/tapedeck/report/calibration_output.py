"""What calibration learned, what calibrating again proposes, and why a case could not be reproduced."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence

from rich.text import Text

from tapedeck.compare.group_findings import group_findings
from tapedeck.content.address import generalize_address
from tapedeck.model.phrases import count_of, list_some
from tapedeck.model.suite import Case
from tapedeck.report.escaping import one_line
from tapedeck.report.wording import describe_change
from tapedeck.results.suites import Calibration, RecalibrationResult, UnreproducedCase

_MOST_CHANGES = 10
_MOST_MESSAGES = 2


def calibration_lines(calibration: Calibration) -> Iterator[Text]:
    suite, runs, changed = calibration.suite, calibration.runs, calibration.changed
    cases = [case for case in suite.cases if case.calibrated]
    kinds = Counter(each.kind for case in cases for noise in case.noise.values() for each in noise)
    detail = ", ".join(f"{count:,} {kind}" for kind, count in kinds.most_common())
    extra = f", {calibration.extra_runs} of them added to rule out chance" if calibration.extra_runs else ""
    yield Text(
        f"calibrated {count_of(len(cases), 'case')} in {runs} runs{extra}; noise: {detail or 'none'}", "bold green"
    )
    yield from _mapping_lines(cases)
    loose = [f"{at} in {case.id}" for case in cases for at, noise in case.noise.items() if noise[-1].kind == "varies"]
    if loose:
        yield Text(f"the baseline gives no one structure to {list_some(loose)}, so little is checked there", "yellow")
    if calls := sum(len(case.own_calls) for case in cases):
        shared = f", and {len(suite.shared_calls):,} that belong to no case" if suite.shared_calls else ""
        yield Text(
            f"they make {count_of(calls, 'call')} to {list_some(each.name for each in suite.dependencies)}{shared}"
        )
    if calibration.uncounted:
        routes = list_some(calibration.uncounted)
        yield Text(f"the baseline makes no steady number of calls to {routes}, so they are not counted", "yellow")
    yield from (Text(one_line(note), "yellow") for note in calibration.notes)
    if paused := [case.id for case in cases if case.pause]:
        yield Text(f"kept {count_of(len(paused), 'pause')} that the baseline may need, before {list_some(paused)}")
    if found := group_findings(changed):
        count, ending = count_of(len(changed), "case"), ":"
        if any(case.mapped for case in cases):  # other data has other values, and lists of other lengths
            found = tuple(each for each in found if each.example.kind != "value" and not each.path.endswith("[*]"))
            ending = "; beyond its data, it differs in:" if found else ""
        yield Text(f"in {count} the baseline's answer is not the tape's, and is the golden now{ending}")
        for finding in found[:_MOST_CHANGES]:
            count = count_of(len(finding.results), "case")
            yield Text(f"  {finding.path}  {describe_change(finding.example)}   {count}")
        if len(found) > _MOST_CHANGES:
            yield Text(f"  … and {len(found) - _MOST_CHANGES} more")
    yield from _lost_lines(calibration.lost)
    yield from _shortfall_lines(calibration.skipped, calibration.pointless)


def unreproduced_lines(unreproduced: Sequence[UnreproducedCase]) -> Iterator[Text]:
    yield from _cause_lines(unreproduced, ("✗ ", "bold red"))
    count = count_of(len(unreproduced), "case")
    yield Text(f"\n{count} not reproducible on the baseline; nothing was calibrated", "bold red")
    yield Text("mend the causes, pass --skip-unmatched, or exclude a case, and those that need it, in tapedeck.toml:")
    yield Text(f'  [[exclude]]\n  case = "{unreproduced[0].case.id}"\n  reason = "…"')


def _cause_lines(unreproduced: Sequence[UnreproducedCase], mark: tuple[str, str]) -> Iterator[Text]:
    groups: defaultdict[tuple[str, str, str], list[UnreproducedCase]] = defaultdict(list)
    for each in unreproduced:
        groups[each.what, each.cause, each.remedy].append(each)
    for (what, cause, remedy), group in groups.items():
        cases = f"{count_of(len(group), 'case')} · {list_some(each.case.id for each in group)}"
        yield Text.assemble(mark, one_line(f"{what}   {cause}   "), (cases, "dim"))
        for said in list(dict.fromkeys(filter(None, (each.said for each in group))))[:_MOST_MESSAGES]:
            yield Text(f"    the service said: {one_line(said)}")
        yield from (Text(f"    {one_line(line)}") for line in (remedy, *group[0].rule.splitlines()) if line)


def _mapping_lines(cases: Sequence[Case]) -> Iterator[Text]:
    kinds = Counter(kind for kind, _ in {(each.kind, each.recorded) for case in cases for each in case.mapped})
    if kinds:
        counts = ", ".join(f"{count:,} {kind}" for kind, count in kinds.most_common())
        yield Text(one_line(f"mapped to the baseline's data: {counts}; explain shows each case's values"))


def _shortfall_lines(skipped: Sequence[UnreproducedCase], pointless: Sequence[str]) -> Iterator[Text]:
    if skipped:
        count = count_of(len(skipped), "case")
        yield Text(f"skipped {count} that the baseline does not reproduce, and any that need them:", "yellow")
        yield from _cause_lines(skipped, ("- ", "yellow"))
    if pointless:
        yield Text(
            f"{count_of(len(pointless), 'case')} lost the point: the recording refused something that existed, and "
            f"the baseline has no such thing to refuse. Add one that another user owns: {list_some(pointless)}",
            "yellow",
        )


def recalibration_lines(outcome: RecalibrationResult) -> Iterator[Text]:
    """What a second calibration changed or proposes. Without a reason, no change in the holdout is even counted."""
    if outcome.new:
        yield Text(f"calibrated {count_of(len(outcome.new), 'new case')}: {list_some(outcome.new)}", "bold green")
    yield from _shortfall_lines(outcome.skipped, outcome.pointless)
    if outcome.is_older_build:
        yield Text("this build is from before accepted changes: the new cases allow them, and the old are unchanged")
        return
    places = defaultdict(list)
    for case, address in ((case, address) for case, found in outcome.noisier.items() for address in found):
        places[generalize_address(address)].append(case)
    for address, cases in places.items():
        yield Text(one_line(f"~ {address}   its noise is not as the suite has it   {list_some(cases)}"), "yellow")
    if outcome.applied:
        held = "" if outcome.holdout is None else f", and {len(outcome.holdout):,} of the holdout"
        yield Text(f"took {count_of(len(outcome.noisier), 'case')} of the canary anew{held}", "bold green")
        return
    yield Text("the old cases are unchanged" + ("; --reason TEXT applies what is proposed above" if places else ""))
    if outcome.holdout is not None:
        yield Text("the holdout is closed; with --reason TEXT, its answers are taken from this build")


def _lost_lines(features: Mapping[str, Sequence[str]]) -> Iterator[Text]:
    if count := sum(map(len, features.values())):
        yield Text(f"lost {count_of(count, 'feature')} of the tape; richer seed data would bring them back:", "yellow")
    for route, names in list(features.items())[:_MOST_CHANGES]:
        yield Text(f"  {route}   {list_some(names)}")
    if len(features) > _MOST_CHANGES:
        yield Text(f"  … and more on {count_of(len(features) - _MOST_CHANGES, 'route')}")
