"""The `--report-…` flags, and showing a report on the terminal and in those files."""

import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import wraps
from inspect import Parameter, signature
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

import tapedeck
from tapedeck.cli import console
from tapedeck.cli.console import show_lines
from tapedeck.errors import TapedeckError, UsageError
from tapedeck.report.writers import FORMATS, ReportFormat, write_reports

if TYPE_CHECKING:
    from tapedeck.results.report import Report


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


def show_report(report: "Report", reports: ReportFiles) -> None:
    """The files are written even if nobody reads the terminal to its end."""
    from tapedeck.report.terminal import report_lines

    try:
        show_lines(report_lines(report))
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
            from tapedeck.report.build import aborted_report

            with suppress(TapedeckError):  # the first error is the one to tell
                write_reports(aborted_report(title, error), reports)
        raise


def _tell_github(report: "Report") -> None:
    from tapedeck.report import github_actions

    github_actions.add_summary(report)
    for line in github_actions.annotations(report):
        typer.echo(line)


def _flag(name: str, how: str) -> Parameter:
    option = typer.Option(metavar="FILE", help=f"Write the report {how}.", rich_help_panel="Reports")
    return Parameter(f"report_{name}", Parameter.KEYWORD_ONLY, default=None, annotation=Annotated[Path | None, option])


@contextmanager
def showing_baseline_failures(suite: Path, exit_code: int = 1) -> Iterator[None]:
    """Show why the baseline cannot give golden answers, and exit."""
    from tapedeck.report.calibration import unreproduced_lines

    try:
        yield
    except tapedeck.NotReproducibleError as error:
        show_lines(unreproduced_lines(error.cases))
        raise typer.Exit(exit_code) from None
    except tapedeck.CanaryFailedError as error:
        show_report(error.report, {})
        console.out().print(f"{error.message}; {error.hint}" if error.hint else error.message)
        if error.awaits_review:
            console.suggest_next(["review", str(suite)])
        raise typer.Exit(exit_code) from None
