"""`tapedeck merge`"""

from pathlib import Path
from typing import Annotated

import typer

from tapedeck.cli import console
from tapedeck.cli.verdict import ReportFiles, reporting, show_report


@reporting
def merge(
    files: Annotated[list[Path], typer.Argument(metavar="REPORT...", help="The JSON report of every shard.")],
    *,
    reports: ReportFiles,
) -> None:
    """Join the reports of a sharded replay, and fail if one is missing.

    Example: tapedeck merge shard-*.json --report-html report.html
    """
    from tapedeck.report.json_report import read_report
    from tapedeck.report.shards import merged

    report = merged({str(file): read_report(file) for file in files})
    show_report(report, reports)
    if report.findings:
        console.suggest_next(["explain", report.title, report.findings[0].cases[0]])
    raise typer.Exit(report.summary.exit_code)
