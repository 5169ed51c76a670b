"""What the commands that write a tape say of it."""

import sys
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from rich.control import Control
from rich.segment import ControlType
from rich.text import Text

from tapedeck.cli import console

if TYPE_CHECKING:
    from tapedeck.ingest.seal import SealSummary


def show_sealed(sealed: "SealSummary", skipped: Mapping[str, int] | None = None) -> None:
    first, last = sealed.tapes[0], sealed.tapes[-1]
    where = first if first == last else f"{len(sealed.tapes)} tapes, {first} to {last}"
    after = f" after {sealed.earlier:,} earlier" if sealed.earlier else ""
    out = console.out()
    out.print(f"{where}: {counted(sealed.exchanges, 'exchange')}{after}, {counted(sealed.replaced, 'value')} replaced")
    if skipped:
        out.print(f"not recorded: {_tally(skipped)}")
    if sealed.flaws:
        out.print(f"bodies that are not whole: {_tally(sealed.flaws)}")
    if sealed.withheld:
        warn(f"the sanitizer failed on {counted(sealed.withheld, 'exchange')}; the tape has a marker for each")


def suggest_reduce(tapes: Sequence[Path]) -> None:
    console.suggest_next(["reduce", *map(str, tapes), "-o", "suite"])


def warn(text: str) -> None:
    err = console.err()
    if sys.stderr.isatty():  # a progress bar may stand on the line
        err.control(Control(ControlType.CARRIAGE_RETURN, (ControlType.ERASE_IN_LINE, 2)))
    err.print(Text.assemble(("warning:", "bold yellow"), " ", text))


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'s' * (count != 1)}"


def _tally(counts: Mapping[str, int]) -> str:
    return ", ".join(f"{count:,} {what}" for what, count in counts.items())
