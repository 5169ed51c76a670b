"""A report for a terminal. The cause comes first, once, however many cases share it."""

from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import islice

from rich.cells import cell_len, set_cell_size
from rich.text import Text

from tapedeck.model.phrases import count_of
from tapedeck.model.verdict import RACE
from tapedeck.report import headlines, wording
from tapedeck.report.escaping import one_line
from tapedeck.results.report import Report, Row, Table

_MOST_FINDINGS = 40
_LONGEST_CURL = 2000
_STYLES = {"breaking": "bold red", "changed": "red", "additive": "yellow"}
_MOST_ROWS_OF_A_KIND = 40
_EFFECT_STYLES = {"breaks": "bold red", "compatible": "green", "unused": "yellow"}


def report_lines(report: Report) -> Iterator[Text]:
    yield from table_lines(report.table) if report.table else _finding_lines(report)
    for group in headlines.unjudged(report):
        sign = ("- skipped", "dim") if group.verdict == "skipped" else (f"! {group.verdict}", "bold yellow")
        yield _line(sign, (f"  {group.reason}   ", ""), (group.reach, "dim"))
    yield from (_line(("note  ", "cyan"), (note, "")) for note in headlines.notes(report))
    if any(case.verdict != "pass" for case in report.cases):
        yield Text()
    style = "bold red" if report.summary.exit_code else "bold green"
    yield Text.assemble((headlines.verdicts(report), style), wording.describe_tally(report.summary.values))


def table_lines(table: Table) -> Iterator[Text]:
    """The table of consumers: every row that breaks one, and a limited number of the other rows."""
    if not table.rows:
        return
    names = [one_line(name) for name in table.consumers]
    widths = [max(cell_len(name), len("compatible")) + 2 for name in names]
    yield Text("".join(map(set_cell_size, names, widths)) + "finding", "bold")
    shown = Counter[str]()
    for row in table.rows:
        kind = "breaks" if "breaks" in row.effects else "unchecked" if "unchecked" in row.effects else "other"
        shown[kind] += 1
        if kind == "breaks" or shown[kind] <= _MOST_ROWS_OF_A_KIND:
            columns = zip(row.effects, widths, strict=True)
            cells = (((effect or "·").ljust(width), _EFFECT_STYLES.get(effect, "dim")) for effect, width in columns)
            yield Text.assemble(*cells, one_line(row.subject), (one_line(f"   {row.routes}".rstrip()), "dim"))
            if row.evidence:
                yield Text(" " * (sum(widths) + 2) + one_line(row.evidence), "dim")
    if hidden := sum(max(shown[kind] - _MOST_ROWS_OF_A_KIND, 0) for kind in ("unchecked", "other")):
        yield Text(f"… and {hidden:,} more that break nobody; --report-html has them all")


def _finding_lines(report: Report) -> Iterator[Text]:
    explained: set[str] = set()
    for headline in islice(headlines.headlines(report), _MOST_FINDINGS):
        finding = headline.finding
        yield _line(
            ("✗ ", _STYLES[finding.impact]),
            (finding.path, "bold"),
            ("  " + "".join(f"{part}   " for part in (headline.change, headline.remark) if part), ""),
            (f"{headline.reach} · {headline.impact} · finding {finding.id}", "dim"),
        )
        if headline.first.id not in explained and not finding.example.accepted_because:
            explained.add(headline.first.id)
            yield from _reproduction_lines(headline)
    if (more := len(report.findings) - _MOST_FINDINGS) > 0:
        yield Text(f"… and {count_of(more, 'more finding')}; --report-html has them all")


def _reproduction_lines(headline: headlines.Headline) -> Iterator[Text]:
    case = headline.first
    yield _line((f"    {case.id}   {headline.finding.place}".rstrip(), ""))
    if headline.finding.path == RACE:
        yield from _effect_lines(case.rows)
    curl = case.curl if len(case.curl) <= _LONGEST_CURL else "(long: --report-json has it)"
    commands = (("rerun", case.rerun), ("curl", curl))
    yield from (_line((f"    {name:7}", "dim"), (command, "")) for name, command in commands if command)


def _effect_lines(rows: Sequence[Row]) -> Iterator[Text]:
    yield Text("    in turn  at once", "bold")
    for row in rows:
        yield _line((f"    {row.golden:>7}  {row.live:>7}  {row.address}", "red" if row.mark == "changed" else "dim"))


def _line(*parts: tuple[str, str]) -> Text:
    return Text.assemble(*((one_line(text), style) for text, style in parts))
