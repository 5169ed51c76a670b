"""Findings for a person to decide on, what accepting them did, and what the ledger knows."""

from collections.abc import Iterator, Sequence
from pathlib import Path

from rich.text import Text

from tapedeck.gate.accept import Accepted
from tapedeck.gate.ledger import Notes, Unrecorded
from tapedeck.model.rules import HeaderChoice
from tapedeck.model.suite import Suite
from tapedeck.model.verdict import Finding
from tapedeck.report import wording
from tapedeck.report.plain import one_line
from tapedeck.report.sides import side_by_side
from tapedeck.report.wording import counted, described, some
from tapedeck.suite.folder import locate_cases
from tapedeck.suite.ledger import Entry

_EXAMPLES = 5


def finding_lines(finding: Finding, number: int, total: int) -> Iterator[Text]:
    reach = f"{counted(len(finding.results), 'case')} · {wording.IMPACTS[finding.example.impact]}"
    yield Text.assemble(
        f"\n[{number}/{total}] ", (one_line(finding.path), "bold"), f"   {reach} · finding {finding.id}"
    )
    for result, difference in finding.occurrences[:_EXAMPLES]:
        yield Text(one_line(f"    {result.case.id}   {described(difference)}"))
    if len(finding.occurrences) > _EXAMPLES:
        yield Text(f"    … and {len(finding.occurrences) - _EXAMPLES:,} more")
    for case in (result.case for result in finding.results):
        if words := [*[case.provenance] * (case.provenance != "observed"), *filter(None, (case.name, case.note))]:
            yield Text(one_line(f"    {case.id}: {' · '.join(words)}"), "yellow")


def full_diff(finding: Finding, headers: HeaderChoice) -> Iterator[Text]:
    for result in finding.results:
        request = result.case.request
        yield Text("\n" + one_line(f"{result.case.id}   {request.method} {request.target}"), "bold")
        for row in side_by_side(result, headers):
            if row.mark == "changed":
                sides = (("-", row.golden, "red"), ("+", row.live, "green"))
                yield from (Text(one_line(f"{sign} {row.address}  {v}"), style) for sign, v, style in sides if v)
            else:
                yield Text(one_line(f"  {'… ' * (row.mark == 'fold')}{row.address}  {row.golden}".rstrip()), "dim")


def notes_of(accepted: Accepted) -> Notes:
    """For the ledger."""
    return {case: [described(each) for each in found] for case, found in accepted.differences.items()}


def accepted_lines(accepted: Accepted, waiting: int) -> Iterator[Text]:
    count, cases = sum(map(len, accepted.differences.values())), len(accepted.differences)
    left = f"; {counted(waiting, 'finding')} still waiting" * bool(waiting)
    yield Text(f"accepted {counted(count, 'difference')} in {counted(cases, 'case')}{left}", "bold green")
    if assumed := assumed_noise(accepted.suite):
        yield Text(one_line(f"only assumed to vary: {some(assumed)}"), "yellow")
    yield Text("one run cannot show what varies: if a new value does, calibrate on this build with --reason", "dim")


def assumed_noise(suite: Suite) -> list[str]:
    return [at for case in suite.cases for at, noise in case.noise.items() if any(each.assumed for each in noise)]


def unrecorded_lines(edits: Sequence[Unrecorded], path: Path) -> Iterator[Text]:
    places = locate_cases(path)
    for edit in edits:
        place = "   {}:{}".format(*places[edit.case]) if edit.case in places else ""
        yield Text.assemble(("✗ ", "bold red"), one_line(f"{edit.case}  {edit.what} without an entry{place}"))
    yield Text(f"\nthe ledger does not account for {counted(len(edits), 'case')}", "bold red")
    yield Text("restore the files from version control, or enter the edits with a reason")


def history(entries: Sequence[Entry]) -> Iterator[Text]:
    for entry in entries:
        signed = f"{entry.when:%Y-%m-%d %H:%M} UTC  {entry.who}  " if entry.when else ""
        yield Text(one_line(f"{signed}{entry.action} {counted(len(entry.changes), 'case')}  {entry.why}".rstrip()))
        for change in entry.changes:
            yield from (Text(one_line(f"    {change.case}  {what}"), "dim") for what in change.what)
