"""The command lines that run a suite again on the same service."""

import os
from collections.abc import Sequence
from pathlib import Path

from tapedeck.config.keys import named_secrets
from tapedeck.model.settings import ReplaySettings
from tapedeck.model.suite import SECRET_PREFIX, Case
from tapedeck.redact.sanitizer import Sanitizer


def narrow_to_case(case: Case, replay: Sequence[str]) -> list[str]:
    """The words of a replay, narrowed to one case."""
    return [*replay, "--case", case.id, *(["--split", "all"] if case.split == "holdout" else [])]


def command_line(name: str, suite: Path, settings: ReplaySettings) -> list[str]:
    """The words of the command `name` on the same suite and service."""
    target, service = settings.target, settings.service
    words = ["tapedeck", name, str(suite), "--target", target.url + target.prefix or "URL"]
    commands = {"--start": service.start, "--ready": service.ready, "--reset": service.reset}
    for flag, value in (commands | {"--ca": target.ca, "--client-cert": target.client_cert}).items():
        if value:
            words += [flag, _without_secrets(value) if flag in commands else value]
    switches = {
        "--http2": target.http2,
        "--insecure": target.insecure,
        "--allow-writes": target.allow_writes,
        "--strict": settings.comparison.strict and name == "replay",
    }
    return words + [flag for flag, is_on in switches.items() if is_on]


def _without_secrets(shell_command: str) -> str:
    for name, value in named_secrets().items():
        shell_command = shell_command.replace(value, f"${{{SECRET_PREFIX}{name}}}")
    return Sanitizer(os.urandom(32)).scrub_text(shell_command)
