"""Break lines so that they fit a terminal. A command that was broken can still be pasted into a shell."""

import re
from collections.abc import Iterator
from typing import Self

from rich.cells import cell_len, chop_cells
from rich.text import Text

_SHELL_WORD = re.compile(r"""(?:'[^']*'|"[^"]*"|[^\s'"])+""")
_PLAIN_WORD = re.compile(r"'([^']+)'|([\w@%+=:,./-]+)")
_SHORTEST_PIECE = 10
_INDENT = re.compile(r" *(?:[^\w\s$/] )?")
_BREAKS = ("   ", " · ", " → ", " ")
"""The separators at which a line may break, best first."""


class CommandLine(Text):
    """A label and a shell command."""

    label = command = ""

    @classmethod
    def of(cls, label: str, command: str, style: str = "dim") -> Self:
        line = cls()
        line.label, line.command = label, command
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
    start = _INDENT.match(line.plain)
    indent = " " * min((start.end() if start else 0) + 2, width // 2)
    while line.cell_len > width:
        fitting = max(len(chop_cells(line.plain[: width * 2], width)[0]), len(indent) + 1)
        ends = (line.plain.rfind(mark, width // 3, fitting + len(mark)) for mark in _BREAKS)
        end = next((end for end in ends if end > len(indent)), fitting)
        rest = line.plain[end:]
        yield line[:end]
        line = Text(indent) + line[end + len(rest) - len(rest.lstrip(" ").removeprefix("· ")) :]
    yield line


def _fit_command(line: CommandLine, width: int) -> Iterator[Text]:
    """Wrap a shell command with backslashes. A flag stays with its value if both fit on a line."""
    indent, (first, *words) = " " * min(cell_len(line.label) + 2, width // 4), _SHELL_WORD.findall(line.command)
    part, room = line[: len(line.label)] + first, width - len(" \\")
    for word, following in zip(words, [*words[1:], "-"], strict=True):
        together = f"{word} {following}" if word.startswith("-") and not following.startswith("-") else word
        needed = cell_len(together if cell_len(indent + together) <= room else word)
        if part.cell_len + 1 + needed > room:
            yield part + " \\"
            part = Text(indent[1:])
        *pieces, last = _pieces_of_word(word, room - len(indent))
        part.append(" ")
        for piece in pieces:
            yield part + piece + "\\"
            part = Text()  # an indent would end the word
        part.append(last)
    yield part


def _pieces_of_word(word: str, room: int) -> list[str]:
    """A word that is too long, as pieces that a shell joins again. One with mixed quoting stays whole."""
    if cell_len(word) <= room or room < _SHORTEST_PIECE or not (plain := _PLAIN_WORD.fullmatch(word)):
        return [word]
    return [f"'{piece}'" for piece in chop_cells(plain[1] or plain[2], room - 2)]
