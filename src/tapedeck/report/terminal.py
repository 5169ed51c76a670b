"""A run for a terminal. The cause comes first, once, however many cases share it."""

from collections import defaultdict
from collections.abc import Iterator

from rich.text import Text

from tapedeck.compare.findings import general_address
from tapedeck.model.verdict import Difference, Finding, Result, Run
from tapedeck.report import wording
from tapedeck.report.curl import curl_line
from tapedeck.report.source import Source
from tapedeck.report.wording import counted, some

_MOST_FINDINGS = 40
_LONGEST_CURL = 2000
_STYLES = {"breaking": "bold red", "changed": "red", "additive": "yellow"}


def lines(run: Run, source: Source) -> Iterator[Text]:
    explained: set[str] = set()
    for finding in run.findings[:_MOST_FINDINGS]:
        yield _headline(finding)
        result = finding.results[0]
        if result.case.id not in explained:
            explained.add(result.case.id)
            yield from _details(result, source)
    if len(run.findings) > _MOST_FINDINGS:
        yield Text(f"… and {counted(len(run.findings) - _MOST_FINDINGS, 'more finding')}; --report-json has them all")
    yield from _unjudged(run)
    yield from _notices(run)
    if any(result.verdict != "pass" for result in run.results):
        yield Text()
    yield Text.assemble(
        (wording.verdicts(run), "bold red" if run.exit_code else "bold green"), " · ", wording.values(run.tally)
    )


def _headline(finding: Finding) -> Text:
    example, results = finding.example, finding.results
    path = example.path if len({d.path for _, d in finding.occurrences}) == 1 else finding.path
    style, remark = _STYLES[example.impact], wording.remark(example)
    where = (
        f"{counted(len(results), 'case')} · {some(r.case.route for r in results)} · {wording.IMPACTS[example.impact]}"
    )
    return Text.assemble(
        ("✗ ", style),
        (path, "bold"),
        "  ",
        wording.change(example),
        f"   {remark}" * bool(remark),
        "   ",
        (where, "dim"),
    )


def _details(result: Result, source: Source) -> Iterator[Text]:
    place = source.places.get(result.case.id)
    yield Text(f"    {result.case.id}" + (f"   {place[0]}:{place[1]}" if place else ""))
    yield Text.assemble(("    rerun  ", "dim"), source.rerun(result))
    if result.live:
        curl = curl_line(result.live)
        yield Text.assemble(
            ("    curl   ", "dim"), curl if len(curl) <= _LONGEST_CURL else "(long: --report-json has it)"
        )


def _unjudged(run: Run) -> Iterator[Text]:
    groups: defaultdict[tuple[str, str], list[str]] = defaultdict(list)
    for result in run.results:
        if result.verdict in ("blocked", "error", "skipped"):
            groups[result.verdict, result.reason].append(result.case.id)
    for (verdict, reason), ids in groups.items():
        sign = ("- skipped", "dim") if verdict == "skipped" else (f"! {verdict}", "bold yellow")
        yield Text.assemble(sign, f"  {reason}   ", (f"{counted(len(ids), 'case')} · {some(ids)}", "dim"))


def _notices(run: Run) -> Iterator[Text]:
    groups: defaultdict[tuple[str, str], list[Difference]] = defaultdict(list)
    for result in run.results:
        for notice in result.notices:
            groups[general_address(notice.path), notice.note].append(notice)
    notes = [
        f"{path}  {wording.change(each[0]) + '   ' if each[0].kind == 'order' else ''}{note}   {counted(len(each), 'time')}"
        for (path, note), each in groups.items()
    ]
    notes += [
        f"{use.band} ({use.band.bounds}): {counted(use.values, 'value')} moved, by up to {use.used:.0%} of it"
        for use in run.bands
    ]
    notes += [f"{rule} matched nothing" for rule in run.unused_rules]
    if run.tally.unkeyed:
        notes.append(
            f"{counted(run.tally.unkeyed, 'hidden value')} checked for kind and consistency only: TAPEDECK_KEY is not the suite's key"
        )
    return (Text.assemble(("note  ", "cyan"), note) for note in notes)
