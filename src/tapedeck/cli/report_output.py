"""The `--report-…` flags, and showing a report on the terminal and in those files."""

import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import wraps
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

import tapedeck
from tapedeck.cli import console, options
from tapedeck.errors import TapedeckError, UsageError
from tapedeck.report.files.writers import FORMATS, ReportFormat, write_reports

if TYPE_CHECKING:
    from tapedeck.results.report import Report


type ReportFiles = dict[ReportFormat, Path]
"""The reports that are still to be written."""


def with_report_flags(command: options.Command) -> options.Command:
    """Give a command a `--report-…` flag for each format, and pass the files as its `reports` parameter."""

    @wraps(command)
    def with_files(reports: dict[str, Path | None], **given: Any) -> None:
        files: ReportFiles = {}
        for name in FORMATS:
            if path := reports[f"report_{name}"]:
                files[name] = path
        _check_paths(list(files.values()))
        with _reporting_aborts(files, command.__name__):
            command(**given, reports=files)

    flags = {f"report_{name}": _report_flag(how) for name, how in FORMATS.items()}
    return options.gather_flags(with_files, "reports", {}, flags)


def show_report(report: "Report", reports: ReportFiles) -> None:
    """Print the report and write its files. They are written even if stdout is closed early."""
    from tapedeck.report.terminal import report_lines

    try:
        console.show_lines(report_lines(report))
        if report.summary.trouble:
            console.show_error(report.summary.trouble)
    finally:
        files = dict(reports)
        reports.clear()  # so that a later error does not replace them with the report of an aborted run
        write_reports(report, files)
    if os.environ.get("GITHUB_ACTIONS") == "true":
        _report_to_github(report)


@contextmanager
def showing_baseline_failures(suite: Path, exit_code: int = 1) -> Iterator[None]:
    """Show why the baseline cannot give golden answers, and exit."""
    from tapedeck.report.commands.calibration import unreproduced_lines

    try:
        yield
    except tapedeck.NotReproducibleError as error:
        console.show_lines(unreproduced_lines(error.cases))
        raise typer.Exit(exit_code) from None
    except tapedeck.CanaryFailedError as error:
        show_report(error.report, {})
        console.out().print(f"{error.message}; {error.hint}" if error.hint else error.message)
        if error.awaits_review:
            console.suggest_next(["review", str(suite)])
        raise typer.Exit(exit_code) from None


def _check_paths(paths: list[Path]) -> None:
    for path in paths:
        if path.is_dir():
            raise UsageError(f"{path}: this is a folder", "give the name of a file for the report")
        if paths.count(path) > 1:
            raise UsageError(f"{path}: two reports would be written here", "give each format a file of its own")


@contextmanager
def _reporting_aborts(reports: ReportFiles, title: str) -> Iterator[None]:
    """Write reports even if the command ends without a verdict, so that an earlier run's do not stay behind."""
    try:
        yield
    except (TapedeckError, KeyboardInterrupt) as error:
        if reports:
            from tapedeck.report.build import aborted_report

            with suppress(TapedeckError):  # the first error is the one to show
                write_reports(aborted_report(title, error), reports)
        raise


def _report_to_github(report: "Report") -> None:
    from tapedeck.report.files import github_actions

    github_actions.add_summary(report)
    for line in github_actions.annotations(report):
        typer.echo(line)


def _report_flag(how: str) -> Any:
    option = typer.Option(metavar="FILE", help=f"Write the report {how}.", rich_help_panel="Reports")
    return Annotated[Path | None, option]
