"""The terminal: results on stdout, progress and errors on stderr. Strings are never markup; style with `Text`."""

import os
import sys
import time
import traceback
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from enum import StrEnum
from pathlib import Path
from typing import Any, Literal, TextIO

from rich.console import Console
from rich.control import Control
from rich.segment import ControlType, Segment
from rich.text import Text

from tapedeck.model.progress import OnProgress, Progress
from tapedeck.report.text.escaping import escape_controls, escape_workflow_commands
from tapedeck.report.text.line_fitting import CommandLine, fit_line
from tapedeck.report.text.shell_words import shell_line

_PIPE_WIDTH = 1000  # a pipe has no width, and its lines are to stay whole
_FIRST_LOG_SECONDS = 1.0  # quicker work shows no progress
_LOG_SECONDS = 5.0  # a log keeps every line, so it gets few
_WHOLE_LINE = 2  # the mode of the terminal's "erase in line" that clears all of it


class Color(StrEnum):
    AUTO = "auto"
    ALWAYS = "always"
    NEVER = "never"


_color = Color.AUTO


class _EscapingConsole(Console):
    """A console that escapes control characters, so that recorded text cannot control the terminal."""

    def _render_buffer(self, buffer: Iterable[Segment]) -> str:
        segments = []
        for segment in buffer:
            if not segment.control:
                segment = segment._replace(text=escape_controls(segment.text))
            segments.append(segment)
        text = super()._render_buffer(segments)
        if os.environ.get("GITHUB_ACTIONS"):
            return escape_workflow_commands(text)
        return text

    def on_broken_pipe(self) -> None:
        raise BrokenPipeError


def choose_color(color: Color | None) -> None:
    global _color
    if color:
        _color = color


def chosen_color() -> Color:
    return _color


def out() -> Console:
    return _make_console(sys.stdout)


def err() -> Console:
    return _make_console(sys.stderr)


def show_lines(lines: Iterable[Text | str]) -> None:
    texts = [Text(line) if isinstance(line, str) else line for line in lines]
    if texts:
        _print_fitted(out(), texts)


def _print_fitted(console: Console, lines: Iterable[Text]) -> None:
    """In a pipe or a log, each line stays whole."""
    if console.file.isatty():
        fitted: list[Text] = []
        for line in lines:
            fitted += fit_line(line, console.width)
        lines = fitted
    console.print(Text("\n").join(lines))


def warn(text: str) -> None:
    if sys.stderr.isatty():  # a progress bar may stand on the line
        err().control(Control(ControlType.CARRIAGE_RETURN, (ControlType.ERASE_IN_LINE, _WHOLE_LINE)))
    _print_fitted(err(), [Text.assemble(("warning:", "bold yellow"), " ", text)])


def show_error(message: str, hint: str = "") -> None:
    _print_fitted(err(), [Text.assemble(("error:", "bold red"), " ", message)])
    if hint:
        _print_fitted(err(), [Text.assemble(("hint:", "bold cyan"), " ", hint)])


def show_crash(error: Exception) -> None:
    """Show the traceback of a bug. The exception's own text may quote a secret, so it is left out."""
    err().print("".join(traceback.format_tb(error.__traceback__)), end="")
    show_error(
        f"tapedeck has a bug: {type(error).__name__} at the place above",
        "please report it; PYTHONDEVMODE=1 shows its text, which may hold secrets",
    )


def suggest_on_service(name: str, suite: Path, flags: Mapping[str, Any] = {}, *more: str, base: str = "") -> None:
    """Name the command to run next on the same suite and service."""
    suggest_next([*command_on_service(name, suite, flags), *(("--base", base) if base else ()), *more])


def suggest_on_fresh_service(name: str, suite: Path) -> None:
    """Name a next command that sends writes several times, and so needs a way to get fresh state."""
    from tapedeck.storage.config.settings import load_settings

    missing = [] if load_settings().for_replay().service.starts_fresh else ["--start", "COMMAND"]
    suggest_on_service(name, suite, {}, *missing)


def command_on_service(name: str, suite: Path, flags: Mapping[str, Any] = {}) -> list[str]:
    from tapedeck.report.text.rerun_commands import command_line
    from tapedeck.storage.config.settings import load_settings

    return command_line(name, suite, load_settings(**flags).for_replay())


def suggest_next(argv: Sequence[str]) -> None:
    """Name the command to run next, with or without the leading `tapedeck`."""
    words = argv if argv[0] == "tapedeck" else ["tapedeck", *argv]
    _print_fitted(err(), [CommandLine.of("next: ", shell_line(words), "bold cyan")])


@contextmanager
def progress() -> Iterator[OnProgress]:
    """Show the progress that the block reports: as a bar on a terminal, and as a few lines in a log."""
    display = _progress_bar() if sys.stderr.isatty() else _progress_log()
    with display as show:
        yield show


def _color_system() -> Literal["standard", "auto"] | None:
    """Rich's name for the colours to use, or None for no colour."""
    if _color == Color.ALWAYS:
        return "standard"
    if _color == Color.NEVER or os.environ.get("NO_COLOR"):
        return None
    return "auto"


def _make_console(stream: TextIO) -> Console:
    color_system = _color_system()
    return _EscapingConsole(
        file=stream,
        color_system=color_system,
        no_color=color_system is None,
        width=None if stream.isatty() else _PIPE_WIDTH,
        soft_wrap=True,
        markup=False,
        emoji=False,
        highlight=False,
    )


def _describe_progress(progress: Progress) -> str:
    if progress.total:
        return f"{progress.doing}: {progress.done:,} of {progress.total:,} done"
    if progress.done:
        return f"{progress.doing}: {progress.done:,} done"
    return progress.doing


@contextmanager
def _progress_bar() -> Iterator[OnProgress]:
    from rich import progress as rich

    columns = rich.SpinnerColumn(), rich.TextColumn("{task.description}", markup=False), rich.BarColumn()
    bar = rich.Progress(*columns, console=err(), transient=True, redirect_stdout=False, redirect_stderr=False)
    task = bar.add_task("", total=None)

    def show(now: Progress) -> None:
        bar.update(task, description=_describe_progress(now), completed=now.done, total=now.total)
        bar.start()  # not before the first progress, since a client command may be using the terminal

    try:
        yield show
    finally:
        bar.stop()


@contextmanager
def _progress_log() -> Iterator[OnProgress]:
    """Progress for a log file: a line after the first second, and few after that."""
    due = time.monotonic() + _FIRST_LOG_SECONDS

    def show(progress: Progress) -> None:
        nonlocal due
        if time.monotonic() >= due:
            due = time.monotonic() + _LOG_SECONDS
            err().print(_describe_progress(progress))

    yield show
