"""What the commands that judge a build say of it, and the report flags that they share."""

import os
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from functools import wraps
from inspect import Parameter, signature
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer
from rich.text import Text

from tapedeck.cli import console
from tapedeck.errors import TapedeckError, UsageError
from tapedeck.report.writers import FORMATS, ReportFormat, write_reports

if TYPE_CHECKING:
    from tapedeck.model.rules import Settings
    from tapedeck.model.verdict import Run
    from tapedeck.report.value import Report

__all__ = ["ReportFiles", "reporting", "show", "show_report", "show_run"]

type ReportFiles = dict[ReportFormat, Path]
"""The reports that are still to be written."""


def reporting(command: Callable[..., None]) -> Callable[..., None]:
    """Give a command one `--report-…` flag for each format, in place of its `*, reports: ReportFiles`."""

    @wraps(command)
    def with_flags(**given: Any) -> None:
        files = {name: given.pop(f"report_{name}") for name in FORMATS}
        reports = {name: path for name, path in files.items() if path}
        _check_places(list(reports.values()))
        with _never_stale(reports, command.__name__):
            command(**given, reports=reports)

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
        from tapedeck.contract.check import add_affected_consumers

        add_affected_consumers(report, run, Path(settings.contracts))
    show_report(report, reports or {})


def show_report(report: "Report", reports: ReportFiles) -> None:
    """The files are written even if nobody reads the terminal to its end."""
    from tapedeck.report.terminal import lines

    try:
        show(lines(report))
        if report.summary.trouble:
            console.show_error(report.summary.trouble)
    finally:
        write_reports(report, {name: reports.pop(name) for name in list(reports)})
    if os.environ.get("GITHUB_ACTIONS") == "true":
        _tell_github(report)


def _check_places(paths: list[Path]) -> None:
    for path in paths:
        if path.is_dir():
            raise UsageError(f"{path}: this is a folder", "give the name of a file for the report")
        if paths.count(path) > 1:
            raise UsageError(f"{path}: two reports would be written here", "give each format a file of its own")


@contextmanager
def _never_stale(reports: ReportFiles, title: str) -> Iterator[None]:
    """A command that ends without a verdict says so in its reports, or an earlier run's would be taken for its own."""
    try:
        yield
    except (TapedeckError, KeyboardInterrupt) as error:
        if reports:
            from tapedeck.report.void import void_report

            with suppress(TapedeckError):  # the first error is the one to tell
                write_reports(void_report(title, error), reports)
        raise


def _tell_github(report: "Report") -> None:
    from tapedeck.report import github

    github.add_summary(report)
    for line in github.annotations(report):
        typer.echo(line)


def _flag(name: str, how: str) -> Parameter:
    option = typer.Option(metavar="FILE", help=f"Write the report {how}.", rich_help_panel="Reports")
    return Parameter(f"report_{name}", Parameter.KEYWORD_ONLY, default=None, annotation=Annotated[Path | None, option])
