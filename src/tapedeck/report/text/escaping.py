"""Escape the characters in recorded text that a terminal or a CI log would interpret.

A terminal gets control and direction characters spelled out. GitHub's log gets `::` at the start of a line, and `##[`,
with one character escaped. The other formats keep text from being obeyed too: HTML has it only in text nodes, under a
policy that allows no request; Markdown has it in code spans; and a curl line quotes each word.
"""

import os
import re

_UNPRINTABLE = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff\ufffe\uffff]")
_WORKFLOW_COMMAND = re.compile(r"(?<=##)\[|^[^\S\n]*::", re.MULTILINE)


def escape_controls(text: str) -> str:
    return _UNPRINTABLE.sub(_spell_out, text)


def _spell_out(match: re.Match[str]) -> str:
    return ascii(match.group()).strip("'")


def escape_workflow_commands(log: str) -> str:
    """Escape what GitHub Actions would obey in its log: `::` at the start of a line, and `##[` anywhere."""
    return _WORKFLOW_COMMAND.sub(_escape_last_character, log)


def _escape_last_character(match: re.Match[str]) -> str:
    text = match.group()
    return f"{text[:-1]}\\x{ord(text[-1]):x}"


def escape_for_log(text: str) -> str:
    """Escape control characters, and under GitHub Actions its commands too."""
    text = escape_controls(text)
    return escape_workflow_commands(text) if os.environ.get("GITHUB_ACTIONS") else text


def one_line(text: str) -> str:
    """Escape control characters and line feeds, so that the text prints as one line."""
    return escape_controls(text).replace("\n", "\\n")
