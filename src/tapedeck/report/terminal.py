"""A report for a terminal. The cause comes first, once, however many cases share it."""

from collections.abc import Iterator
from itertools import islice

from rich.text import Text

from tapedeck.report import digest, wording
from tapedeck.report.consumer_table import table_lines
from tapedeck.report.plain import one_line
from tapedeck.report.value import Report

_MOST_FINDINGS = 40
_LONGEST_CURL = 2000
_STYLES = {"breaking": "bold red", "changed": "red", "additive": "yellow"}


def lines(report: Report) -> Iterator[Text]:
    yield from table_lines(report.table) if report.table else _findings(report)
    for group in digest.unjudged(report):
        sign = ("- skipped", "dim") if group.verdict == "skipped" else (f"! {group.verdict}", "bold yellow")
        yield _line(sign, (f"  {group.reason}   ", ""), (group.reach, "dim"))
    yield from (_line(("note  ", "cyan"), (note, "")) for note in digest.notes(report))
    if any(case.verdict != "pass" for case in report.cases):
        yield Text()
    style = "bold red" if report.summary.exit_code else "bold green"
    yield Text.assemble((digest.verdicts(report), style), wording.checked(report.summary.values))


def _findings(report: Report) -> Iterator[Text]:
    explained: set[str] = set()
    for headline in islice(digest.headlines(report), _MOST_FINDINGS):
        finding = headline.finding
        yield _line(
            ("✗ ", _STYLES[finding.impact]),
            (finding.path, "bold"),
            ("  " + "".join(f"{part}   " for part in (headline.change, headline.remark) if part), ""),
            (f"{headline.reach} · {headline.impact} · finding {finding.id}", "dim"),
        )
        if headline.first.id not in explained:
            explained.add(headline.first.id)
            yield from _details(headline)
    if (more := len(report.findings) - _MOST_FINDINGS) > 0:
        yield Text(f"… and {wording.counted(more, 'more finding')}; --report-html has them all")


def _details(headline: digest.Headline) -> Iterator[Text]:
    case = headline.first
    yield _line((f"    {case.id}   {headline.finding.place}".rstrip(), ""))
    curl = case.curl if len(case.curl) <= _LONGEST_CURL else "(long: --report-json has it)"
    commands = (("rerun", case.rerun), ("curl", curl))
    yield from (_line((f"    {name:7}", "dim"), (command, "")) for name, command in commands if command)


def _line(*parts: tuple[str, str]) -> Text:
    return Text.assemble(*((one_line(text), style) for text, style in parts))
