"""Write report files. Each format is a module in this package, whose `render` returns the text of the file."""

from collections.abc import Mapping
from importlib import import_module
from pathlib import Path
from typing import TYPE_CHECKING, Literal

from tapedeck.files import atomic_write

if TYPE_CHECKING:
    from tapedeck.results.report import Report

type ReportFormat = Literal["json", "html", "junit", "markdown"]

FORMATS: dict[ReportFormat, str] = {
    "json": "as JSON",
    "html": "as one page that works offline",
    "junit": "as JUnit XML",
    "markdown": "for a pull-request comment",
}


def write_reports(report: "Report", files: Mapping[ReportFormat, Path]) -> None:
    for name, path in files.items():
        text = import_module(f"{__package__}.{name}_report").render(report)
        with atomic_write(path) as file:
            file.write(text.encode())
