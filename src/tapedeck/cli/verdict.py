"""What the commands that judge a build say of it, and the report flags that they share."""

import os
from collections.abc import Callable, Iterable
from functools import wraps
from inspect import Parameter, signature
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer
from rich.text import Text

from tapedeck.cli import console
from tapedeck.report.writers import FORMATS, ReportFiles, write_reports

if TYPE_CHECKING:
    from tapedeck.model.rules import Settings
    from tapedeck.model.verdict import Run
    from tapedeck.report.value import Report

__all__ = ["ReportFiles", "reporting", "show", "show_report", "show_run"]


def reporting(command: Callable[..., None]) -> Callable[..., None]:
    """Give a command one `--report-…` flag for each format, in place of its `*, reports: ReportFiles`."""

    @wraps(command)
    def with_flags(**given: Any) -> None:
        files = {name: given.pop(f"report_{name}") for name in FORMATS}
        command(**given, reports={name: path for name, path in files.items() if path})

    own = [parameter for parameter in signature(command).parameters.values() if parameter.name != "reports"]
    flags = [_flag(name, how) for name, how in FORMATS.items()]
    vars(with_flags)["__signature__"] = signature(command).replace(parameters=[*own, *flags])
    return with_flags


def show(lines: Iterable[Text]) -> None:
    if listed := list(lines):
        console.out().print(Text("\n").join(listed))


def show_run(run: "Run", suite: Path, settings: "Settings", reports: ReportFiles | None) -> None:
    from tapedeck.report.build import report_of
    from tapedeck.report.source import source_of

    report = report_of(run, source_of(run, suite, settings))
    if settings.contracts:
        from tapedeck.contract.touch import name_consumers

        name_consumers(report, run, Path(settings.contracts))
    show_report(report, reports or {})


def show_report(report: "Report", reports: ReportFiles) -> None:
    """The files are written even if nobody reads the terminal to its end."""
    from tapedeck.report.terminal import lines

    try:
        show(lines(report))
        if report.summary.trouble:
            console.show_error(report.summary.trouble)
    finally:
        write_reports(report, reports)
    if os.environ.get("GITHUB_ACTIONS") == "true":
        _tell_github(report)


def _tell_github(report: "Report") -> None:
    from tapedeck.report import github

    github.add_summary(report)
    for line in github.annotations(report):
        typer.echo(line)


def _flag(name: str, how: str) -> Parameter:
    option = typer.Option(metavar="FILE", help=f"Write the report {how}.", rich_help_panel="Reports")
    return Parameter(f"report_{name}", Parameter.KEYWORD_ONLY, default=None, annotation=Annotated[Path | None, option])
