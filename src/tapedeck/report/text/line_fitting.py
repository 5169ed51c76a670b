"""Break lines so that they fit a terminal. A command that was broken can still be pasted into a shell."""

import re
from collections.abc import Iterator
from itertools import zip_longest
from typing import Self

from rich.cells import cell_len, chop_cells
from rich.text import Text

_SHELL_WORD = re.compile(r"""(?:'[^']*'|"[^"]*"|[^\s'"])+""")
_PLAIN_WORD = re.compile(r"'[^']+'|[\w@%+=:,./-]+")
_SHORTEST_PIECE = 10  # with less room than this, a word is left whole, since its pieces could not be read
_HANGING_INDENT = 2  # sets the later lines off from the first
_INDENT = re.compile(r" *(?:[^\w\s$/] )?")
_BREAKS = ("   ", " · ", " → ", " ")
"""The separators at which a line may break, best first."""


class CommandLine(Text):
    """A label and a shell command."""

    label = command = ""

    @classmethod
    def of(cls, label: str, command: str, style: str = "dim") -> Self:
        line = cls()
        line.label = label
        line.command = command
        line.append(label, style).append(command)
        return line


def fit_line(line: Text, width: int) -> Iterator[Text]:
    if isinstance(line, CommandLine) and line.cell_len > width:
        yield from _fit_command(line, width)
        return
    for part in line.split("\n", allow_blank=True):
        yield from _fit_text(part, width)


def _fit_text(line: Text, width: int) -> Iterator[Text]:
    """Wrap text to the width, and indent the later lines below its first word."""
    margin = _INDENT.match(line.plain)
    first_word = margin.end() if margin else 0
    indent = min(first_word + _HANGING_INDENT, width // 2)
    while line.cell_len > width:
        end = _break_position(line.plain, width, indent)
        yield line[:end]
        rest = line.plain[end:].lstrip(" ").removeprefix("· ")
        rest_start = len(line.plain) - len(rest)
        line = Text(" " * indent) + line[rest_start:]
    yield line


def _break_position(text: str, width: int, indent: int) -> int:
    """Where the first line of a wide text ends. That is past the indent, so that each line takes some text."""
    head = text[: width * 2]  # measuring all of a long text for each of its lines would be slow
    fitting = len(chop_cells(head, width)[0])
    latest = max(fitting, indent + 1)
    earliest = width // 3  # a break before this would leave the line nearly empty
    for separator in _BREAKS:
        position = text.rfind(separator, earliest, latest + len(separator))
        if position > indent:
            return position
    return latest


def _fit_command(line: CommandLine, width: int) -> Iterator[Text]:
    """Wrap a shell command with backslashes. A flag stays with its value if both fit on a line."""
    indent = " " * min(cell_len(line.label) + _HANGING_INDENT, width // 4)
    room = width - len(" \\")
    program, *words = _SHELL_WORD.findall(line.command)
    part = line[: len(line.label)] + program
    for word, following in zip_longest(words, words[1:], fillvalue=""):
        needed = cell_len(word)
        if _is_flag_and_value(word, following):
            together = f"{word} {following}"
            if cell_len(indent + together) <= room:
                needed = cell_len(together)
        if part.cell_len + len(" ") + needed > room:
            yield part + " \\"
            part = Text(indent.removesuffix(" "))  # the space before the word completes the indent
        *pieces, last = _pieces_of_word(word, room - len(indent))
        part.append(" ")
        for piece in pieces:
            yield part + piece + "\\"
            part = Text()  # an indent would end the word
        part.append(last)
    yield part


def _is_flag_and_value(word: str, following: str) -> bool:
    return word.startswith("-") and bool(following) and not following.startswith("-")


def _pieces_of_word(word: str, room: int) -> list[str]:
    """A word that is too long, as pieces that a shell joins again. One with mixed quoting stays whole."""
    if cell_len(word) <= room or room < _SHORTEST_PIECE:
        return [word]
    if not _PLAIN_WORD.fullmatch(word):
        return [word]
    pieces = chop_cells(word.strip("'"), room - len("''"))
    return [f"'{piece}'" for piece in pieces]
