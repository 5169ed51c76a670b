"""Assert on a report, save it, and merge the reports of shards."""

from collections.abc import Sequence
from pathlib import Path

from tapedeck.api.options import AnyPath, as_list
from tapedeck.errors import UsageError
from tapedeck.report.files.json_report import read_report
from tapedeck.report.files.writers import FORMATS, ReportFormat, write_reports
from tapedeck.report.merge_shards import merge_shard_reports
from tapedeck.report.terminal import report_lines
from tapedeck.results.report import Report


def assert_passed(report: Report) -> None:
    """Raise an AssertionError that reads as the command's output, unless the command would exit 0."""
    __tracebackhide__ = True  # pytest then points at the caller
    if report.summary.exit_code:
        lines = [line.plain for line in report_lines(report)]
        lines.append(report.summary.trouble)
        raise AssertionError("\n".join(lines).strip())


def save_report(report: Report, path: AnyPath, format: ReportFormat = "json") -> None:
    """Write the report, as the `--report-…` flag of that format does."""
    if format not in FORMATS:
        raise UsageError(f'"{format}" is no format of a report', f"give one of {', '.join(FORMATS)}")
    write_reports(report, {format: Path(path)})


def merge_reports(files: AnyPath | Sequence[AnyPath]) -> Report:
    """One report from the JSON reports of all the shards of a run, as `tapedeck merge` gives it."""
    return merge_shard_reports({file: read_report(Path(file)) for file in as_list(files)})
