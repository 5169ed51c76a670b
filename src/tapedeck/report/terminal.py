"""A report for a terminal. The cause comes first, once, however many cases share it."""

from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import islice

from rich.cells import cell_len, set_cell_size
from rich.text import Text

from tapedeck.model.phrases import count_of
from tapedeck.model.verdict import RACE
from tapedeck.report import headlines, wording
from tapedeck.report.curl import variables_in
from tapedeck.report.escaping import one_line
from tapedeck.report.line_fitting import CommandLine
from tapedeck.results.report import Report, Row, Table

_MOST_FINDINGS = 40
_LONGEST_CURL = 2000
_STYLES = {"breaking": "bold red", "changed": "red", "additive": "yellow"}
_MOST_ROWS_OF_A_KIND = 40
_EFFECT_STYLES = {"breaks": "bold red", "compatible": "green", "unused": "yellow"}


def report_lines(report: Report) -> Iterator[Text]:
    unjudged = headlines.unjudged(report)
    yield from table_lines(report.table) if report.table else _finding_lines(report, unjudged)
    yield from map(_unjudged_line, unjudged)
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


def _finding_lines(report: Report, unjudged: list[headlines.UnjudgedGroup]) -> Iterator[Text]:
    """The lines of the findings. A group of cases that is listed under a finding is removed from `unjudged`."""
    explained: set[str] = set()
    for headline in islice(headlines.headlines(report), _MOST_FINDINGS):
        finding = headline.finding
        yield _line(
            ("    ↳ " if finding.follows else "✗ ", _STYLES[finding.impact]),
            (finding.path, "bold"),
            ("  " + "".join(f"{part}   " for part in (headline.change, headline.remark) if part), ""),
            (f"{headline.reach} · {headline.impact} · finding {finding.id}", "dim"),
        )
        if finding.path == "status" and headline.first.said:
            yield _line((f"{'      ' if finding.follows else '    '}the service said: {headline.first.said}", ""))
        if headline.first.id not in explained and not (finding.example.accepted_because or finding.follows):
            explained.add(headline.first.id)
            yield from _reproduction_lines(headline)
        for group in [group for group in unjudged if group.follows == finding.id]:
            unjudged.remove(group)
            yield _unjudged_line(group, "    ↳ ")
    if (more := len(report.findings) - _MOST_FINDINGS) > 0:
        yield Text(f"… and {count_of(more, 'more finding')}; --report-html has them all")


def _unjudged_line(group: headlines.UnjudgedGroup, mark: str = "! ") -> Text:
    sign = ("- skipped", "dim") if group.verdict == "skipped" else (f"{mark}{group.verdict}", "bold yellow")
    return _line(sign, (f"  {group.reason}   ", ""), (group.reach, "dim"))


def _reproduction_lines(headline: headlines.Headline) -> Iterator[Text]:
    case = headline.first
    yield _line((f"    {case.id}   {headline.finding.place}".rstrip(), ""))
    if headline.finding.path == RACE:
        yield from _effect_lines(case.rows)
    if case.rerun:
        yield CommandLine.of("    rerun  ", one_line(case.rerun))
    if len(case.curl) > _LONGEST_CURL:
        yield _line(("    curl   ", "dim"), ("(long: --report-json has it)", ""))
    elif case.curl:
        yield CommandLine.of("    curl   ", one_line(case.curl))
        if variables := variables_in(case.curl):
            yield _line((f"           set {', '.join(variables)} first", "dim"))


def _effect_lines(rows: Sequence[Row]) -> Iterator[Text]:
    yield Text("    in turn  at once", "bold")
    for row in rows:
        yield _line((f"    {row.golden:>7}  {row.live:>7}  {row.address}", "red" if row.mark == "changed" else "dim"))


def _line(*parts: tuple[str, str]) -> Text:
    return Text.assemble(*((one_line(text), style) for text, style in parts))
