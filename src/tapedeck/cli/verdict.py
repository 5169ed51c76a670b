"""What the commands that judge a build say of the run."""

from collections.abc import Iterable
from pathlib import Path
from typing import TYPE_CHECKING

from rich.text import Text

from tapedeck.cli import console

if TYPE_CHECKING:
    from tapedeck.model.rules import Settings
    from tapedeck.model.verdict import Run


def show(lines: Iterable[Text]) -> None:
    console.out().print(Text("\n").join(lines))


def show_run(run: "Run", suite: Path, settings: "Settings", report_json: Path | None) -> None:
    from tapedeck.report.json_report import write_json
    from tapedeck.report.source import source_of
    from tapedeck.report.terminal import lines

    source = source_of(run, suite, settings)
    show(lines(run, source))
    if run.trouble:
        console.show_error(run.trouble)
    if report_json:
        write_json(run, source, report_json)
