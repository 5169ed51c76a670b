"""The report as GitHub's Markdown, short enough for a comment.

Text from a service or a user is always set as code, so that it cannot become a link, mention, emoji or HTML.
"""

import re
from collections.abc import Iterable, Iterator
from itertools import batched, islice

from tapedeck.report import headlines, wording
from tapedeck.report.escaping import escape_controls, one_line
from tapedeck.results.report import Report, Table

_MOST_CHARACTERS = 60_000  # a comment on GitHub holds 65,536
_LONGEST_CODE = 2000
_MOST_NOTES = 20
_OUTCOMES = {0: "✅ no differences", 1: "❌ differences", 2: "⚠️ nothing was judged", 3: "⚠️ the run was not completed"}


def render(report: Report) -> str:
    kept, room = [], _MOST_CHARACTERS
    for block in _blocks(report):
        room -= len(block) + 2
        if room < 0:
            kept.append("… and more. `--report-html` has it all.")
            break
        kept.append(block)
    return "\n\n".join(kept) + "\n"


def _blocks(report: Report) -> Iterator[str]:
    summary = report.summary
    yield f"### tapedeck on {_inline_code(report.title)}: {_OUTCOMES.get(summary.exit_code, _OUTCOMES[3])}"
    yield f"**{headlines.verdicts(report)}**{wording.describe_tally(summary.values)}"
    if summary.trouble:
        yield _code_block(summary.trouble.splitlines())
    yield from (f"- note: {_inline_code(note)}" for note in report.notes)
    yield from _tables(report.table) if report.table else map(_finding_block, headlines.headlines(report))
    for group in headlines.unjudged(report):
        yield f"- **{group.verdict}** {_inline_code(group.reason)} · {_inline_code(group.reach)}"
    others = (note for note in headlines.notes(report) if note not in report.notes)
    yield from (f"- note: {_inline_code(note)}" for note in islice(others, _MOST_NOTES))


def _finding_block(headline: headlines.Headline) -> str:
    finding, case = headline.finding, headline.first
    what = " ".join(map(_inline_code, filter(None, (headline.change, headline.remark))))
    text = f"#### {_inline_code(finding.path)} {headline.impact}\n\n{what}\\\n{_inline_code(headline.reach)}"
    if finding.path == "status" and case.said:
        text += f"\\\nthe service said {_inline_code(case.said)}"
    if finding.follows:
        text += f"\\\nit follows from finding {finding.follows}"
    commands = [f"# {case.id}   {finding.place}   finding {finding.id}", case.rerun, case.curl]
    short = [command for command in commands if 0 < len(command) <= _LONGEST_CODE]
    return f"{text}\n\n<details><summary>Reproduce</summary>\n\n{_code_block(map(one_line, short))}\n\n</details>"


def _tables(table: Table) -> Iterator[str]:
    """The table, split into short ones, so that a report that is too long loses only its last rows."""
    titles = [*map(_inline_code, table.consumers), "finding", "routes", "evidence"]
    for rows in batched(table.rows, 50):
        body = (
            [*r.effects, *(text and _inline_code(text) for text in (r.subject, r.routes, r.evidence))] for r in rows
        )
        lines = (titles, ["---"] * len(titles), *body)
        yield "\n".join("| " + " | ".join(cell.replace("|", "\\|") for cell in line) + " |" for line in lines)


def _inline_code(text: str) -> str:
    text = one_line(text[:_LONGEST_CODE] + "…" if len(text) > _LONGEST_CODE else text)
    ticks = _backtick_fence(text, 1)
    return f"{ticks} {text} {ticks}" if "`" in text or not text else f"`{text}`"


def _code_block(lines: Iterable[str]) -> str:
    text = escape_controls("\n".join(lines))
    fence = _backtick_fence(text, 3)
    return f"{fence}\n{text}\n{fence}"


def _backtick_fence(text: str, least: int) -> str:
    return "`" * max([least, *(len(run) + 1 for run in re.findall("`+", text))])
