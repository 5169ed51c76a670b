"""Where a run's cases are stored, and the commands that run them again."""

import os
import shlex
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from tapedeck.config.keys import named_secrets
from tapedeck.model.rules import HeaderChoice, Settings
from tapedeck.model.suite import SECRET_PREFIX, Case
from tapedeck.model.verdict import Result, Run
from tapedeck.redact.sanitizer import Sanitizer
from tapedeck.report.places import Places
from tapedeck.suite.folder import locate_cases


class Source(NamedTuple):
    command: Sequence[str]
    """The words of a command that replays the suite."""
    place: Places = Places({})
    """Gives `FILE:LINE` for a case's id, and an optional address in its answer."""
    title: str = ""
    headers: HeaderChoice = HeaderChoice()

    def rerun(self, result: Result) -> str:
        return shlex.join(only(result.case, self.command))


def only(case: Case, replay: Sequence[str]) -> list[str]:
    """The words of a replay, narrowed to one case."""
    return [*replay, "--case", case.id, *["--split", "all"] * (case.split == "holdout")]


def source_of(run: Run, suite: Path, settings: Settings) -> Source:
    places = Places(locate_cases(suite) if run.exit_code else {})
    return Source(command("replay", suite, settings), places, str(suite), settings.headers)


def command(name: str, suite: Path, settings: Settings) -> list[str]:
    """A command on the same suite and service."""
    words = ["tapedeck", name, str(suite), "--target", settings.target or "URL"]
    for flag in ("start", "ready", "reset"):
        if value := getattr(settings, flag):
            words += [f"--{flag}", _without_secrets(value)]
    for flag, value in (("--ca", settings.ca), ("--client-cert", settings.client_cert)):
        words += [flag, value] * bool(value)
    words += ["--http2"] * settings.http2 + ["--insecure"] * settings.insecure
    return words + ["--allow-writes"] * settings.allow_writes + ["--strict"] * (settings.strict and name == "replay")


def _without_secrets(shell_command: str) -> str:
    for name, value in named_secrets().items():
        shell_command = shell_command.replace(value, f"${{{SECRET_PREFIX}{name}}}")
    return Sanitizer(os.urandom(32)).scrub_text(shell_command)
